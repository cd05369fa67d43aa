//! vitest: from its `RUN` banner to `Test Files` and `Tests`.

use crate::evidence::counts::lines::{
    is_duration, number, starts_with_digit, strip_any, tally, total,
};
use crate::evidence::counts::runs::{Mark, Reader, Recorder};
use crate::evidence::counts::{Case, Counted, Runner, Status, list_once};

pub const CUES: &[&str] = &[
    " RUN  v",
    " Test Files  ",
    " Tests  ",
    " Errors  ",
    "No test files",
    " FAIL ",
    " BENCH ",
    "⎯",
    "✓",
    "×",
    "↓",
];
const MARKS: [(&str, Status); 3] = [
    (" ✓ ", Status::Passed),
    (" × ", Status::Failed),
    (" ↓ ", Status::Skipped),
];
/// The word for the total in brackets.
const ALL: &str = "all";

#[derive(Default)]
pub struct Vitest {
    start: Option<Mark>,
    /// Set between the two lines of the summary.
    failed_files: Option<u64>,
    is_in_failed_suites: bool,
    failed_suites: u64,
    /// Tests that fail with the same error are listed together above it.
    sharing_an_error: usize,
    follows_failure: bool,
    flaky: Vec<String>,
}

impl Reader for Vitest {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if strip_any(line, &[" RUN  v", " DEV  v"]).is_some_and(starts_with_digit) {
            *self = Self {
                start: Some(out.begin()),
                ..Self::default()
            };
        } else if line
            .strip_prefix("No test files found, exiting with code ")
            .and_then(number)
            .is_some()
        {
            out.settle(self.start.take(), Counted::default());
        } else if line.starts_with(" BENCH  Summary") {
            self.start
                .take()
                .into_iter()
                .for_each(|mark| out.cancel(mark));
        } else if let Some(files) = tallies(line, " Test Files  ") {
            self.failed_files = Some(total(&files, &["failed"]));
        } else if let (Some(failed_files), Some(tests)) =
            (self.failed_files, tallies(line, "      Tests  "))
        {
            self.close(failed_files, &tests, out);
        } else if let Some((errors, _)) = line.strip_prefix("     Errors  ").and_then(tally) {
            out.latest()
                .into_iter()
                .for_each(|latest| latest.count(Status::Failed, errors));
        } else {
            self.read_results(line, out);
        }
    }
}

impl Vitest {
    fn close(&mut self, failed_files: u64, tests: &[(u64, &str)], out: &mut Recorder) {
        self.share_error(out);
        let Self {
            start,
            failed_suites,
            flaky,
            ..
        } = std::mem::take(self);
        let skipped = total(tests, &["skipped", "todo", "expected fail"]);
        let mut counted = Counted::of(
            total(tests, &["passed"]),
            total(tests, &["failed"]),
            skipped,
        );
        // The tests of a worker that died are in the total alone.
        if counted.total() < total(tests, &[ALL]) {
            list_once(&mut counted.unfinished, Runner::Vitest.name());
        }
        let failed = counted
            .failed
            .saturating_add(failed_suites)
            .max(failed_files);
        let cases = out.take_cases(None);
        out.finish(
            start,
            Counted {
                failed,
                cases,
                flaky,
                ..counted
            },
        );
    }

    fn read_results(&mut self, line: &str, out: &mut Recorder) {
        let follows_failure = std::mem::replace(&mut self.follows_failure, failure(line).is_some());
        if let Some(name) = failure(line) {
            if !follows_failure {
                self.share_error(out);
            }
            self.sharing_an_error += 1;
            self.failed_suites += u64::from(self.is_in_failed_suites);
            let is_file = self.is_in_failed_suites && !name.contains(" > ");
            out.note(if is_file {
                Case::unloadable(name)
            } else {
                Case::new(name, Status::Failed)
            });
        } else if line.trim_start().starts_with(['❯', '⎯']) {
            self.share_error(out);
            if line.contains(" Failed ") {
                self.is_in_failed_suites = line.contains(" Failed Suites ");
            }
        } else if let Some(case) = verbose_line(line) {
            self.share_error(out);
            if case.status == Status::Passed && line.contains(" (retry x") {
                list_once(&mut self.flaky, &case.name);
            }
            out.note(case);
            out.stop_explaining();
        } else {
            out.explain(line);
        }
    }

    fn share_error(&mut self, out: &mut Recorder) {
        let sharing = std::mem::take(&mut self.sharing_an_error).min(out.noted().len());
        let first = out.noted().len() - sharing;
        let cases = out.noted().split_off(first);
        let message = cases
            .last()
            .and_then(|case| case.message.clone())
            .unwrap_or_default();
        cases
            .into_iter()
            .for_each(|case| out.note(case.explained(&message)));
        out.stop_explaining();
    }
}

/// Reads `1 failed | 2 passed (3)`.
fn tallies<'a>(line: &'a str, title: &str) -> Option<Vec<(u64, &'a str)>> {
    let rest = line.strip_prefix(title)?;
    if rest == "no tests" {
        return Some(Vec::new());
    }
    let (parts, all) = rest.strip_suffix(')')?.rsplit_once('(')?;
    let tallies = parts
        .split('|')
        .filter(|part| !part.trim().is_empty())
        .map(tally);
    tallies.chain([number(all).map(|all| (all, ALL))]).collect()
}

fn failure(line: &str) -> Option<&str> {
    let name = line.strip_prefix(" FAIL  ")?;
    Some(
        name.split_once(" [ ")
            .filter(|_| name.ends_with(" ]"))
            .map_or(name, |(name, _)| name),
    )
}

/// Only the verbose reporter gives a passing test the full name that a failure has.
fn verbose_line(line: &str) -> Option<Case> {
    let (mut name, status) = MARKS
        .iter()
        .find_map(|(mark, status)| Some((line.strip_prefix(mark)?, *status)))?;
    for note in [" (repeat x", " (retry x"] {
        name = name.rsplit_once(note).map_or(name, |(name, _)| name);
    }
    let timed = name
        .rsplit_once(' ')
        .filter(|(_, last)| last.ends_with("ms") && is_duration(last));
    name.contains(" > ")
        .then(|| Case::new(timed.map_or(name, |(name, _)| name), status))
}
