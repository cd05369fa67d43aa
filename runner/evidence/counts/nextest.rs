//! `cargo nextest run`: from `Starting 4 tests across 2 binaries` to `Summary`.

use std::collections::HashSet;
use std::ops::Range;

use super::cargo::panic_message;
use super::lines::{is_duration, tally, total, with_following};
use super::summaries::Run;
use super::{Case, Counted, Mentions, Status};

/// Labels are aligned to the right of a column this wide, which tells them from those in a test's indented output.
const LABEL_WIDTH: usize = 12;

pub fn find(lines: &[&str]) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut start = None;
    for (at, line) in lines.iter().enumerate() {
        if line.starts_with("    Starting ") && line.contains(" across ") {
            start = Some(at);
        } else if summary(line).is_some() {
            spans.push(start.take().unwrap_or(at)..at + 1);
        }
    }
    spans
}

pub fn read(run: &Run) -> Option<Counted> {
    let tallies = summary(run.own.last()?)?;
    let mut mentions = Mentions::default();
    // Only the list after the summary tells a last try from an earlier one.
    let last_tries: HashSet<_> = run.after.iter().map_while(|line| labelled(line)).collect();
    for (line, following) in with_following(run.own) {
        let Some((label, name)) = labelled(line) else { continue };
        let retried = label.strip_prefix("TRY ").and_then(|rest| rest.split_once(' '));
        match retried.map_or(label, |(_, ending)| ending) {
            "PASS" | "LEAK" => mentions.note(Case::new(name, Status::Passed)),
            "SKIP" => mentions.note(Case::new(name, Status::Skipped)),
            ending if retried.map_or(is_failure(ending), |_| last_tries.contains(&(label, name))) => {
                let output = following.split(|line| labelled(line).is_some()).next().unwrap_or_default();
                mentions.note(Case::failed(name, &panic_message(output)));
            }
            _ => {}
        }
    }
    Some(Counted {
        passed: total(&tallies, &["passed"]),
        failed: total(&tallies, &["failed", "exec failed", "timed out"]),
        skipped: total(&tallies, &["skipped"]),
        cases: mentions.cases,
        ..Counted::by("cargo")
    })
}

fn is_failure(label: &str) -> bool {
    matches!(label, "FAIL" | "XFAIL" | "TIMEOUT" | "TMT" | "ABORT" | "LEAK-FAIL" | "FAIL + LEAK")
        || label.starts_with("SIG")
}

/// Splits `        PASS [   0.011s] name`.
fn labelled(line: &str) -> Option<(&str, &str)> {
    let (label, rest) = line.split_at_checked(LABEL_WIDTH)?;
    let (duration, rest) = rest.strip_prefix(" [")?.split_once("] ")?;
    // The counter, as in `(2/4)`, depends on the order in which tests end.
    let rest = rest.strip_prefix('(').and_then(|rest| rest.split_once(") ")).map_or(rest, |(_, name)| name);
    (duration.trim().is_empty() || is_duration(duration.trim())).then_some((label.trim(), rest))
}

fn summary(line: &str) -> Option<Vec<(u64, &str)>> {
    let ("Summary", rest) = labelled(line)? else { return None };
    let (_, tallies) = rest.split_once(" run: ")?;
    // Details, as in `2 passed (1 slow, 1 flaky)`, become tallies of their own.
    Some(tallies.split([',', '(', ')']).filter_map(tally).collect())
}
