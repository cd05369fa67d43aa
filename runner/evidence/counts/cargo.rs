//! `cargo test`: one section for each test binary, from `running 3 tests` to `test result:`.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::lines::{indent, message, tally, total, with_following};
use super::summaries::{Run, has_cut};
use super::{Case, Counted, Mentions, Status};

const DEEPEST_NESTING: usize = 16;

struct Section {
    start: usize,
    announced: u64,
    has_captured_output: bool,
}

pub fn find(lines: &[&str]) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut open: Vec<Section> = Vec::new();
    let unfinished = |section: Section| section.start..section.start + 1;
    let mut previous = "";
    for (at, line) in lines.iter().enumerate() {
        if let Some((announced, "test" | "tests")) = line.strip_prefix("running ").and_then(tally) {
            if open.len() == DEEPEST_NESTING {
                spans.push(unfinished(open.remove(0)));
            }
            open.push(Section { start: at, announced, has_captured_output: false });
        } else if let Some(tallies) = result(line) {
            // A test can print such a line too. The real one adds up, and follows a list of names if output is shown.
            let ran = total(&tallies, &["passed", "failed", "ignored", "measured"]);
            let fits =
                |section: &Section| section.announced == ran && (!section.has_captured_output || indent(previous) == 4);
            let closed = open.iter().rposition(fits).and_then(|position| open.drain(position..).next());
            spans.push(closed.map_or(at, |section| section.start)..at + 1);
        } else if let (Some(_), Some(section)) = (captured_test(line), open.last_mut()) {
            section.has_captured_output = true;
        }
        previous = line;
    }
    spans.extend(open.into_iter().map(unfinished));
    spans
}

pub fn read(run: &Run) -> Option<Counted> {
    let (last, body) = run.own.split_last()?;
    let Some(tallies) = result(last) else { return read_unfinished(run.after) };
    let body = if body.is_empty() { run.before } else { body };
    let failed = total(&tallies, &["failed"]);
    let listed = body.iter().rev().take_while(|line| failed > 0 && indent(line) == 4).count();
    let failures: Vec<&str> = body.iter().skip(body.len() - listed).map(|line| line.trim()).collect();
    let is_failure: HashSet<&str> = failures.iter().copied().collect();

    let mut mentions = Mentions::default();
    let progress = body.iter().take_while(|line| !matches!(**line, "failures:" | "successes:"));
    for (name, ending) in progress.filter_map(|line| test_line(line)) {
        // With --nocapture, a test's own output takes the place of its ending.
        match status(ending) {
            _ if is_failure.contains(name) => mentions.note(Case::new(name, Status::Failed)),
            Some(Status::Failed) => {}
            status => mentions.note(Case::new(name, status.unwrap_or(Status::Passed))),
        }
    }
    let mut outputs = captured_outputs(body);
    for name in failures {
        let output = outputs.remove(name).unwrap_or_default();
        mentions.note(Case::failed(name, &panic_message(output)));
    }
    Some(Counted {
        passed: total(&tallies, &["passed", "measured"]),
        failed,
        skipped: total(&tallies, &["ignored"]),
        cases: mentions.cases,
        ..Counted::by("cargo")
    })
}

/// A binary that died, or whose result was cut from the log.
fn read_unfinished(lines: &[&str]) -> Option<Counted> {
    let mut counted = Counted { is_partial: true, ..Counted::by("cargo") };
    if has_cut(lines) {
        return Some(counted);
    }
    for line in lines {
        if let Some((name, Some(status))) = test_line(line).map(|(name, ending)| (name, status(ending))) {
            counted.record(Case::new(name, status));
        } else if let Some(target) = line.strip_prefix("error: test failed, to rerun pass ") {
            counted.record(Case::failed(target.trim_matches('`'), "the test binary ended without a result"));
        }
    }
    (!counted.cases.is_empty()).then_some(counted)
}

fn result(line: &str) -> Option<Vec<(u64, &str)>> {
    let rest = line.strip_prefix("test result: ")?;
    let rest = rest.strip_prefix("ok. ").or_else(|| rest.strip_prefix("FAILED. "))?;
    let tallies: Vec<_> = rest.split("; ").map_while(tally).collect();
    matches!(tallies.as_slice(), [(_, "passed"), (_, "failed"), ..]).then_some(tallies)
}

fn test_line(line: &str) -> Option<(&str, &str)> {
    let (name, ending) = line.strip_prefix("test ")?.split_once(" ...")?;
    // The list of failures has names without these.
    let modes = [" - should panic", " - compile fail", " - compile"];
    Some((modes.iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name).trim(), ending.trim()))
}

fn status(ending: &str) -> Option<Status> {
    match ending.split([' ', ',']).next()? {
        "ok" => Some(Status::Passed),
        "FAILED" => Some(Status::Failed),
        "ignored" => Some(Status::Skipped),
        _ => None,
    }
}

fn captured_test(line: &str) -> Option<&str> {
    line.strip_prefix("---- ")?.strip_suffix(" stdout ----")
}

fn captured_outputs<'a>(body: &'a [&'a str]) -> HashMap<&'a str, &'a [&'a str]> {
    let output = |(line, following): (&'a str, &'a [&'a str])| {
        Some((captured_test(line)?, following.split(|line| captured_test(line).is_some()).next()?))
    };
    with_following(body).filter_map(output).collect()
}

/// The last panic in a test's output, or else the start of that output.
pub fn panic_message(output: &[&str]) -> String {
    let is_panic = |line: &&str| line.trim_start().starts_with("thread '") && line.contains(" panicked at ");
    let start = match output.iter().enumerate().rfind(|(_, line)| is_panic(line)) {
        // The first line holds a thread's number and the place. Before Rust 1.73 it held the message too.
        Some((at, line)) => at + usize::from(line.ends_with(':')),
        None => 0,
    };
    let ends = ["note: run with ", "stack backtrace:", "failures:", "────"];
    message(output.get(start..).unwrap_or_default(), |line| !ends.iter().any(|end| line.trim_start().starts_with(end)))
}
