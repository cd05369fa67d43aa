//! mocha, which closes with `3 passing (57ms)` and then explains its failures.

use std::collections::BTreeMap;
use std::ops::Range;

use super::lines::{
    DEEPEST_SUITE, Outline, before_duration, indent, message, number, tally, total, with_following, without_duration,
};
use super::summaries::Run;
use super::{Case, Counted, Status};

/// Debian's build prints `undefined` for the tick.
const MARKS: [(&str, Status); 5] = [
    ("✔ ", Status::Passed),
    ("✓ ", Status::Passed),
    ("√ ", Status::Passed),
    ("undefined ", Status::Passed),
    ("- ", Status::Skipped),
];

pub fn find(lines: &[&str]) -> Vec<Range<usize>> {
    let is_passing = |line: &str| matches!(before_duration(line).and_then(summary_line), Some((_, "passing")));
    let is_more = |line: &&&str| matches!(summary_line(line), Some((_, "pending" | "failing")));
    let starts = with_following(lines).enumerate().filter(|(_, (line, _))| is_passing(line));
    starts.map(|(at, (_, following))| at..at + 1 + following.iter().take(2).take_while(is_more).count()).collect()
}

pub fn read(run: &Run) -> Option<Counted> {
    let tallies: Vec<_> = run.own.iter().filter_map(|line| summary_line(without_duration(line))).collect();
    let mut counted = Counted {
        passed: total(&tallies, &["passing"]),
        failed: total(&tallies, &["failing"]),
        skipped: total(&tallies, &["pending"]),
        ..Counted::by("mocha")
    };
    let mut failures = failures(run.after, counted.failed);
    let mut outline = Outline::default();
    let mut is_in_logged_value = false;
    for line in run.before {
        let (depth, text) = (indent(line), line.trim_start());
        if depth == 0 {
            is_in_logged_value = line.ends_with(['{', '[']);
        } else if let Some((title, status)) = MARKS.iter().find_map(|(mark, is)| Some((text.strip_prefix(mark)?, *is)))
        {
            is_in_logged_value = false;
            if status == Status::Passed || counted.skipped > 0 {
                counted.list(Case::new(&outline.full_name(depth, without_duration(title)), status));
            }
        } else if let Some((position, _)) = numbered(text) {
            failures.remove(&position).into_iter().for_each(|case| counted.list(case));
        } else if !is_in_logged_value && depth % 2 == 0 && !(text.starts_with("at ") && text.contains(':')) {
            outline.enter(depth, text);
        }
    }
    failures.into_values().for_each(|case| counted.list(case));
    Some(counted)
}

fn summary_line(line: &str) -> Option<(u64, &str)> {
    (indent(line) == 2).then(|| tally(line)).flatten()
}

/// Splits `1) title`.
fn numbered(text: &str) -> Option<(u64, &str)> {
    let (position, title) = text.split_once(") ")?;
    Some((number(position)?, title))
}

/// Each failure is headed by its titles, one a line, with a colon after the last.
fn failures(lines: &[&str], count: u64) -> BTreeMap<u64, Case> {
    let mut failures = BTreeMap::new();
    let mut positions = (1..=count).peekable();
    for (line, following) in with_following(lines) {
        let Some((position, first)) = line.strip_prefix("  ").and_then(numbered) else { continue };
        if positions.next_if_eq(&position).is_none() {
            continue;
        }
        // Titles are indented by 7, 9 and so on, and the error by 5 or 6.
        let inner = following.iter().take(DEEPEST_SUITE).zip((7..).step_by(2));
        let inner = inner.take_while(|(line, depth)| indent(line) == *depth).map(|(line, _)| line.trim());
        let titles: Vec<&str> = [first].into_iter().chain(inner).collect();
        let name = titles.join(" > ");
        let message = message(following.get(titles.len() - 1..).unwrap_or_default(), |line| indent(line) > 2);
        failures.insert(position, Case::failed(name.strip_suffix(':').unwrap_or(&name), &message));
    }
    failures
}
