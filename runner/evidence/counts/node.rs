//! `node --test` with its spec reporter, and the closing numbers that its TAP reporter prints too.

use std::ops::Range;

use super::lines::{Outline, before_duration, indent, message, number, total, with_following};
use super::summaries::Run;
use super::{Case, Counted, Status};

const SUMMARY: [&str; 7] = ["tests", "suites", "pass", "fail", "cancelled", "skipped", "todo"];

pub fn find(lines: &[&str]) -> Vec<Range<usize>> {
    let starts = (0..lines.len()).filter(|&at| lines.get(at..).and_then(summary).is_some());
    starts.map(|at| at..at + SUMMARY.len()).collect()
}

/// The numbers, if the lines begin with them.
pub fn summary(lines: &[&str]) -> Option<Counted> {
    let mark = ["ℹ ", "# "].into_iter().find(|mark| lines.first().is_some_and(|line| line.starts_with(mark)))?;
    let tally = |(line, word): (&&str, &'static str)| {
        Some((number(line.strip_prefix(mark)?.strip_prefix(word)?.strip_prefix(' ')?)?, word))
    };
    let tallies: Vec<_> = lines.get(..SUMMARY.len())?.iter().zip(SUMMARY).map(tally).collect::<Option<_>>()?;
    Some(Counted {
        passed: total(&tallies, &["pass"]),
        failed: total(&tallies, &["fail", "cancelled"]),
        skipped: total(&tallies, &["skipped", "todo"]),
        ..Counted::by("tap")
    })
}

pub fn read(run: &Run) -> Option<Counted> {
    let mut counted = summary(run.own)?;
    let mut outline = Outline::default();
    let mut last_failure_depth = None;
    let mut failed_suites = 0;
    for (line, following) in with_following(run.before) {
        let (depth, text) = (indent(line), line.trim_start());
        let Some((title, status)) = result_line(text) else {
            if let Some(title) = text.strip_prefix("▶ ") {
                outline.enter(depth, title);
                last_failure_depth = last_failure_depth.map(|failure: usize| failure.min(depth));
            }
            continue;
        };
        let is_suite = outline.leave(depth) == Some(title);
        let is_explained = last_failure_depth.is_some_and(|failure| failure > depth);
        if status == Status::Failed {
            last_failure_depth = Some(depth);
        }
        if !is_suite || status == Status::Failed && !is_explained {
            failed_suites += u64::from(is_suite);
            let message = message(following, |line| indent(line) > depth);
            counted.list(Case::new(&outline.full_name(depth, title), status).explained(&message));
        }
    }
    // A suite whose hook fails is in none of the numbers.
    counted.failed = counted.failed.max(failed_suites);
    Some(counted)
}

/// Reads `✔ title (0.2ms)`, which a reason follows if the test is skipped or still to do.
fn result_line(text: &str) -> Option<(&str, Status)> {
    let (mark, rest) = text.split_once(' ')?;
    let status = match mark {
        // Early versions close a suite with the mark that opened it.
        "✔" | "▶" => Status::Passed,
        "✖" => Status::Failed,
        "﹣" | "⚠" => Status::Skipped,
        _ => return None,
    };
    match rest.find("ms) # ") {
        Some(end) => Some((before_duration(rest.get(..end + "ms)".len())?)?, Status::Skipped)),
        None => Some((before_duration(rest)?, status)),
    }
}
