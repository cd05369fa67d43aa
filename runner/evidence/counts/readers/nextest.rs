//! `cargo nextest run`: from `Starting 4 tests across 2 binaries` to `Summary`.

use super::cargo::explain_panic;
use crate::evidence::counts::lines::{is_duration, tally, total};
use crate::evidence::counts::runs::{Mark, Reader, Recorder};
use crate::evidence::counts::{Case, Counted, Status, list_once};

pub const CUES: &[&str] = &["^    Starting ", "s] ", " panicked at "];

/// Labels are aligned to the right of a column this wide, which tells them from those in a test's indented output.
const LABEL_WIDTH: usize = 12;

#[derive(Default)]
pub struct Nextest {
    start: Option<Mark>,
    flaky: Vec<String>,
    is_in_failure: bool,
}

impl Reader for Nextest {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if line.starts_with("    Starting ") && line.contains(" test") && line.contains(" across ")
        {
            *self = Self {
                start: Some(out.begin()),
                ..Self::default()
            };
        } else if let Some(tallies) = summary(line) {
            let Self { start, flaky, .. } = std::mem::take(self);
            let mut cases = out.take_cases(start);
            for case in cases.iter_mut().filter(|case| flaky.contains(&case.name)) {
                *case = Case::new(&case.name, Status::Passed);
            }
            let failed = total(&tallies, &["failed", "exec failed", "timed out"]);
            let counted = Counted::of(
                total(&tallies, &["passed"]),
                failed,
                total(&tallies, &["skipped"]),
            );
            out.finish(
                start,
                Counted {
                    cases,
                    flaky,
                    ..counted
                },
            );
        } else if self.start.is_some() {
            self.read_progress(line, out);
        }
    }
}

impl Nextest {
    fn read_progress(&mut self, line: &str, out: &mut Recorder) {
        let Some((label, name)) = labelled(line) else {
            if self.is_in_failure {
                explain_panic(line, out);
            }
            return;
        };
        let retried = label
            .strip_prefix("TRY ")
            .and_then(|rest| rest.split_once(' '));
        let status = match retried.map_or(label, |(_, ending)| ending) {
            "PASS" | "LEAK" => Status::Passed,
            "SKIP" => Status::Skipped,
            ending if is_failure(ending) => Status::Failed,
            _ => return,
        };
        if status == Status::Passed && retried.is_some() {
            list_once(&mut self.flaky, name);
        }
        self.is_in_failure = status == Status::Failed;
        out.note(Case::new(name, status));
    }
}

fn is_failure(label: &str) -> bool {
    matches!(
        label,
        "FAIL" | "XFAIL" | "TIMEOUT" | "TMT" | "ABORT" | "LEAK-FAIL" | "FAIL + LEAK"
    ) || label.starts_with("SIG")
}

/// Splits `        PASS [   0.011s] name`.
fn labelled(line: &str) -> Option<(&str, &str)> {
    let (label, rest) = line.split_at_checked(LABEL_WIDTH)?;
    let (duration, rest) = rest.strip_prefix(" [")?.split_once("] ")?;
    // The counter, as in `(2/4)`, depends on the order in which tests end.
    let rest = rest
        .strip_prefix('(')
        .and_then(|rest| rest.split_once(") "))
        .map_or(rest, |(_, name)| name);
    (duration.trim().is_empty() || is_duration(duration.trim())).then_some((label.trim(), rest))
}

fn summary(line: &str) -> Option<Vec<(u64, &str)>> {
    let ("Summary", rest) = labelled(line)? else {
        return None;
    };
    let (_, tallies) = rest.split_once(" run: ")?;
    // Details, as in `2 passed (1 slow, 1 flaky)`, become tallies of their own.
    Some(tallies.split([',', '(', ')']).filter_map(tally).collect())
}
