//! `go test`: one closing line for each package, and one line for each test that fails or runs under -v.

use std::collections::HashMap;
use std::ops::Range;

use super::lines::{before_duration, indent, is_duration, message, with_following};
use super::summaries::{Run, has_cut};
use super::{Case, Counted, LONGEST_NAME, Status, shortened};

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Passed,
    Failed,
    NotBuilt,
    NoTests,
}

pub fn find(lines: &[&str]) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut start = None;
    for (at, line) in lines.iter().enumerate() {
        if package_line(line).is_some() {
            spans.push(start.take().unwrap_or(at)..at + 1);
        } else if start.is_none() && (line.starts_with("=== RUN ") || line.starts_with("--- FAIL: ")) {
            start = Some(at);
        }
    }
    spans
}

pub fn read(run: &Run) -> Option<Counted> {
    let (last, body) = run.own.split_last()?;
    let (package, ending) = package_line(last)?;
    let package = shortened(package, LONGEST_NAME);
    let mut counted = Counted::by("go");
    // Under -v a test's output follows the line that names it as running, and otherwise its result.
    let mut outputs = HashMap::new();
    for (line, following) in with_following(body) {
        if let Some(name) = ["=== RUN ", "=== CONT ", "=== NAME "].iter().find_map(|mark| line.strip_prefix(mark)) {
            if following.first().is_some_and(|line| is_output(line)) {
                outputs.insert(name.trim(), following);
            }
        } else if let Some((name, status)) = result_line(line) {
            // In a package that passed, a failure is one that a test printed.
            if status != Status::Failed || ending == Ending::Failed {
                let output = outputs.remove(name).unwrap_or(following);
                counted.record(Case::new(&format!("{package}.{name}"), status).explained(&message(output, is_output)));
            }
        }
    }
    let is_verbose = body.iter().any(|line| line.starts_with("=== RUN "));
    let warned = run.before.iter().rev().take(3).any(|line| *line == "testing: warning: no tests to run");
    counted.is_partial = match ending {
        Ending::NoTests | Ending::NotBuilt => false,
        Ending::Passed | Ending::Failed => !is_verbose && !warned || has_cut(body),
    };
    if ending == Ending::NotBuilt {
        let errors = run.before.rsplit(|line| line.starts_with("# ")).next().unwrap_or_default();
        counted.record(Case::failed(package, &format!("the build failed\n{}", message(errors, |_| true))));
    } else if ending == Ending::Failed && counted.failed == 0 {
        let panic = run.before.iter().chain(body).find(|line| line.starts_with("panic: "));
        counted.record(Case::failed(package, panic.unwrap_or(&"the package failed, though no test reported it")));
    }
    Some(counted)
}

fn package_line(line: &str) -> Option<(&str, Ending)> {
    if !line.starts_with(['o', 'F', '?', '\t']) {
        return None;
    }
    let (verdict, rest) = line.split_once('\t')?;
    let (package, rest) = rest.split_once(['\t', ' '])?;
    let is_timed = rest.split(['\t', ' ']).next().is_some_and(|time| time == "(cached)" || is_duration(time));
    let ending = match verdict {
        "ok  " if is_timed && rest.ends_with("[no tests to run]") => Ending::NoTests,
        "ok  " if is_timed => Ending::Passed,
        "FAIL" if is_timed => Ending::Failed,
        "FAIL" if matches!(rest, "[build failed]" | "[setup failed]") => Ending::NotBuilt,
        "?   " if rest == "[no test files]" => Ending::NoTests,
        "" if rest == "\tcoverage: 0.0% of statements" => Ending::NoTests,
        _ => return None,
    };
    Some((package, ending))
}

fn result_line(line: &str) -> Option<(&str, Status)> {
    // Output without a line end may come first.
    let (word, name) = before_duration(line)?.rsplit_once("--- ")?.1.split_once(": ")?;
    let status = match word {
        "PASS" => Status::Passed,
        "FAIL" => Status::Failed,
        "SKIP" => Status::Skipped,
        _ => return None,
    };
    // Only a subtest's result is indented. Any other is one that a test logged.
    (indent(line) == 0 || name.contains('/')).then_some((name, status))
}

fn is_output(line: &str) -> bool {
    (indent(line) >= 4 || line.starts_with("panic: ")) && result_line(line).is_none()
}
