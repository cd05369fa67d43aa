//! jest, which closes with `Test Suites:` and `Tests:`.

use std::ops::Range;

use super::lines::{Outline, indent, message, number, tally, total, with_following, without_duration};
use super::summaries::Run;
use super::{Case, Counted, LONGEST_NAME, Mentions, Status, shortened};

const MARKS: [(&str, Status); 6] = [
    ("✓ ", Status::Passed),
    ("√ ", Status::Passed),
    ("✕ ", Status::Failed),
    ("× ", Status::Failed),
    ("○ skipped ", Status::Skipped),
    ("✎ todo ", Status::Skipped),
];

pub fn find(lines: &[&str]) -> Vec<Range<usize>> {
    let span = |(at, (line, following)): (usize, (&str, &[&str]))| {
        if line.strip_prefix("No tests found, exiting with code ").and_then(number).is_some() {
            return Some(at..at + 1);
        }
        tallies(line, "Test Suites:").and_then(|_| tallies(following.first()?, "Tests:")).map(|_| at..at + 2)
    };
    with_following(lines).enumerate().filter_map(span).collect()
}

pub fn read(run: &Run) -> Option<Counted> {
    let [suites, tests] = run.own else { return Some(Counted::by("jest")) };
    let (suites, tests) = (tallies(suites, "Test Suites:")?, tallies(tests, "Tests:")?);
    let mut mentions = Mentions::default();
    let mut broken_files = Mentions::default();
    let mut outline = Outline::default();
    let (mut file, mut has_failed, mut is_in_tree) = ("", false, false);
    for (line, following) in with_following(run.before) {
        let text = line.trim_start();
        let header = text.strip_prefix("PASS ").or_else(|| text.strip_prefix("FAIL "));
        if let Some(path) = header.filter(|_| indent(line) < 2) {
            let path = shortened(path.trim(), LONGEST_NAME);
            file = path.split_once(" (").filter(|_| path.ends_with(')')).map_or(path, |(path, _)| path);
            (has_failed, is_in_tree) = (text.starts_with("FAIL"), true);
            outline.enter(0, file);
        } else if let Some(title) = line.strip_prefix("  ● ") {
            is_in_tree = false;
            let message = message(following, |line| indent(line) >= 4 && !is_source(line));
            match title {
                _ if !has_failed => {}
                "Console" => {}
                "Test suite failed to run" => broken_files.note(Case::failed(file, &message)),
                _ => mentions.note(Case::failed(&format!("{file} > {}", title.replace(" › ", " > ")), &message)),
            }
        } else if line.starts_with("  console.") {
            is_in_tree = false;
        } else if is_in_tree && indent(line) >= 2 {
            match MARKS.iter().find_map(|(mark, status)| Some((text.strip_prefix(mark)?, *status))) {
                Some((title, status)) => {
                    mentions.note(Case::new(&outline.full_name(indent(line), without_duration(title)), status));
                }
                None => outline.enter(indent(line), text),
            }
        }
    }
    let mut counted = Counted {
        passed: total(&tests, &["passed"]),
        failed: total(&tests, &["failed"]),
        skipped: total(&tests, &["skipped", "todo"]),
        cases: mentions.cases,
        ..Counted::by("jest")
    };
    // A file that cannot be loaded has no failed test.
    broken_files.cases.into_iter().for_each(|case| counted.record(case));
    counted.failed = counted.failed.max(total(&suites, &["failed"]));
    Some(counted)
}

fn tallies<'a>(line: &'a str, title: &str) -> Option<Vec<(u64, &'a str)>> {
    line.strip_prefix(title).filter(|rest| rest.ends_with(" total"))?.split(", ").map(tally).collect()
}

/// Whether the line is from an excerpt of the test, as in `> 3 | expect(…)`.
fn is_source(line: &str) -> bool {
    line.trim_start_matches([' ', '>']).split_once(" |").and_then(|(place, _)| number(place)).is_some()
}
