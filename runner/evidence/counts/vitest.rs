//! vitest, which closes with `Test Files` and `Tests`.

use std::ops::Range;

use super::lines::{is_duration, message, number, tally, total, with_following};
use super::summaries::Run;
use super::{Case, Counted, Mentions, Status};

const MARKS: [(&str, Status); 3] = [(" ✓ ", Status::Passed), (" × ", Status::Failed), (" ↓ ", Status::Skipped)];

pub fn find(lines: &[&str]) -> Vec<Range<usize>> {
    let span = |(at, (line, following)): (usize, (&str, &[&str]))| {
        if line.strip_prefix("No test files found, exiting with code ").and_then(number).is_some() {
            return Some(at..at + 1);
        }
        tallies(line, " Test Files  ").and_then(|_| tallies(following.first()?, "      Tests  ")).map(|_| at..at + 2)
    };
    with_following(lines).enumerate().filter_map(span).collect()
}

pub fn read(run: &Run) -> Option<Counted> {
    let [files, tests] = run.own else { return Some(Counted::by("vitest")) };
    let (files, tests) = (tallies(files, " Test Files  ")?, tallies(tests, "      Tests  ")?);
    let mut mentions = Mentions::default();
    let mut broken_suites = Mentions::default();
    let mut is_in_failed_suites = false;
    let mut shared_message = None;
    for (line, following) in with_following(run.before) {
        if let Some(name) = failure(line) {
            // Tests that fail with the same error are listed together above it.
            let message = shared_message.get_or_insert_with(|| {
                let names = following.iter().take_while(|line| failure(line).is_some()).count();
                message(following.get(names..).unwrap_or_default(), |line| !line.trim_start().starts_with(['❯', '⎯']))
            });
            let list = if is_in_failed_suites { &mut broken_suites } else { &mut mentions };
            list.note(Case::failed(name, message));
            continue;
        }
        shared_message = None;
        if line.starts_with('⎯') && line.contains(" Failed ") {
            is_in_failed_suites = line.contains(" Failed Suites ");
        } else if let Some(case) = verbose_line(line) {
            mentions.note(case);
        }
    }
    let mut counted = Counted {
        passed: total(&tests, &["passed"]),
        failed: total(&tests, &["failed"]),
        skipped: total(&tests, &["skipped", "todo", "expected fail"]),
        cases: mentions.cases,
        ..Counted::by("vitest")
    };
    broken_suites.cases.into_iter().for_each(|case| counted.record(case));
    counted.failed = counted.failed.max(total(&files, &["failed"]));
    let unhandled = run.after.iter().take(2).find_map(|line| tally(line.strip_prefix("     Errors  ")?));
    counted.count(Status::Failed, unhandled.map_or(0, |(errors, _)| errors));
    Some(counted)
}

/// Reads `1 failed | 2 passed (3)`.
fn tallies<'a>(line: &'a str, title: &str) -> Option<Vec<(u64, &'a str)>> {
    let rest = line.strip_prefix(title)?;
    if rest == "no tests" {
        return Some(Vec::new());
    }
    let (parts, all) = rest.strip_suffix(')')?.rsplit_once('(')?;
    number(all)?;
    parts.split('|').filter(|part| !part.trim().is_empty()).map(tally).collect()
}

fn failure(line: &str) -> Option<&str> {
    let name = line.strip_prefix(" FAIL  ")?;
    Some(name.split_once(" [ ").filter(|_| name.ends_with(" ]")).map_or(name, |(name, _)| name))
}

/// Only the verbose reporter gives a passing test the full name that a failure has.
fn verbose_line(line: &str) -> Option<Case> {
    let (mut name, status) = MARKS.iter().find_map(|(mark, status)| Some((line.strip_prefix(mark)?, *status)))?;
    for note in [" (repeat x", " (retry x"] {
        name = name.rsplit_once(note).map_or(name, |(name, _)| name);
    }
    let timed = name.rsplit_once(' ').filter(|(_, last)| last.ends_with("ms") && is_duration(last));
    name.contains(" > ").then(|| Case::new(timed.map_or(name, |(name, _)| name), status))
}
