//! pytest, at any verbosity that prints the closing `1 failed, 2 passed in 0.04s`.

use std::collections::HashMap;
use std::ops::Range;

use super::lines::{is_duration, message, tally, total, with_following};
use super::summaries::Run;
use super::{Case, Counted, Mentions, Status};

const SHORT_SUMMARY: &str = "short test summary info";
const SECTIONS: [&str; 7] = ["ERRORS", "FAILURES", "XFAILURES", "PASSES", "XPASSES", "warnings summary", SHORT_SUMMARY];
const OUTCOMES: [&str; 6] = ["passed", "failed", "skipped", "deselected", "xfailed", "xpassed"];
/// Other tools end with the same words.
const COMMON_WORDS: [&str; 4] = ["error", "errors", "warning", "warnings"];

struct Session {
    start: usize,
    /// With -q there is no header, and the summary has no rule around it.
    is_quiet: bool,
    is_in_captured_output: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Landmark<'a> {
    Start,
    Progress,
    Section(&'a str),
    Captured,
    Summary { is_quiet: bool, is_distinctive: bool },
}

pub fn find(lines: &[&str]) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut open: Vec<Session> = Vec::new();
    let mut landmarks = lines.iter().enumerate().filter_map(|(at, line)| Some((at, landmark(line)?))).peekable();
    while let Some((at, landmark)) = landmarks.next() {
        let session = |is_quiet| Session { start: at, is_quiet, is_in_captured_output: false };
        let is_captured = open.last().is_some_and(|session| session.is_in_captured_output);
        match landmark {
            Landmark::Start => open.push(session(false)),
            Landmark::Progress | Landmark::Section(_) if open.is_empty() => open.push(session(true)),
            // Both come before any captured output of their own session.
            Landmark::Progress | Landmark::Section("ERRORS") if is_captured => open.push(session(true)),
            Landmark::Progress => {}
            Landmark::Section(_) | Landmark::Captured => {
                if let Some(session) = open.last_mut() {
                    session.is_in_captured_output = landmark == Landmark::Captured;
                }
            }
            Landmark::Summary { is_quiet, is_distinctive } => {
                let report_goes_on = landmarks.peek().is_some_and(|(_, next)| match next {
                    Landmark::Start | Landmark::Progress | Landmark::Section("ERRORS") => false,
                    Landmark::Section(_) | Landmark::Captured | Landmark::Summary { .. } => true,
                });
                if is_captured && report_goes_on {
                    continue;
                }
                while !is_quiet && open.pop_if(|session| session.is_quiet && !is_captured).is_some() {}
                match open.pop_if(|session| session.is_quiet == is_quiet) {
                    Some(session) => spans.push(session.start..at + 1),
                    None if is_distinctive => spans.push(at..at + 1),
                    None => {}
                }
            }
        }
    }
    spans
}

pub fn read(run: &Run) -> Option<Counted> {
    let (last, body) = run.own.split_last()?;
    let tallies = summary(last)?;
    let details = details(body);
    let mut mentions = Mentions::default();
    let mut note = |(name, status, brief): (&str, Status, &str)| {
        let detail = details.get(heading_of(name).as_str()).and_then(Option::as_deref);
        mentions.note(Case::new(name, status).explained(detail.unwrap_or(brief)));
    };
    let progress = body.iter().take_while(|line| !matches!(landmark(line), Some(Landmark::Section(_))));
    progress.filter_map(|line| verbose_line(line)).for_each(&mut note);
    // A short summary that another closing line follows is that of an inner session.
    let tail = body.rsplit(|line| summary(line).is_some()).next().unwrap_or_default();
    let short_summary = tail.iter().skip_while(|line| ruled(line, '=') != Some(SHORT_SUMMARY));
    short_summary.filter_map(|line| short_line(line)).for_each(&mut note);

    let failed = total(&tallies, &["failed", "error", "errors", "subtests failed"]);
    mentions.cases.retain(|case| failed > 0 || case.status != Status::Failed);
    Some(Counted {
        passed: total(&tallies, &["passed", "xpassed"]),
        failed,
        skipped: total(&tallies, &["skipped", "xfailed"]),
        cases: mentions.cases,
        ..Counted::by("pytest")
    })
}

fn landmark(line: &str) -> Option<Landmark<'_>> {
    let title = ruled(line, '=');
    if let Some(tallies) = summary(line) {
        let is_distinctive = tallies.is_empty() || tallies.iter().any(|(_, word)| OUTCOMES.contains(word));
        Some(Landmark::Summary { is_quiet: title.is_none(), is_distinctive })
    } else if line.ends_with('=') && line.contains("= test session starts =") {
        // With -s, an inner session's header follows the outer one's progress on the same line.
        Some(Landmark::Start)
    } else if let Some(title) = title {
        SECTIONS.contains(&title).then_some(Landmark::Section(title))
    } else if ruled(line, '-').is_some_and(|title| title.starts_with("Captured ")) {
        Some(Landmark::Captured)
    } else {
        let (marks, _) = line.strip_suffix("%]")?.split_once(" [")?;
        marks.trim_end().chars().all(|mark| ".FEsxXRu,".contains(mark)).then_some(Landmark::Progress)
    }
}

/// The title in `==== title ====`.
fn ruled(line: &str, rule: char) -> Option<&str> {
    line.strip_prefix(rule)?.strip_suffix(rule)?.trim_matches(rule).strip_prefix(' ')?.strip_suffix(' ')
}

fn summary(line: &str) -> Option<Vec<(u64, &str)>> {
    let line = ruled(line, '=').unwrap_or(line);
    if !line.starts_with(|first: char| first.is_ascii_digit()) && !line.starts_with("no tests ") {
        return None;
    }
    let (parts, time) = line.rsplit_once(" in ")?;
    // A long run adds the time on a clock, as in `75.20s (0:01:15)`.
    let time = time.split_once(" (").map_or(time, |(seconds, _)| seconds);
    let (_, fraction) = time.split_once('.')?;
    if !is_duration(time) || !matches!(fraction.get(2..), Some("s" | " seconds")) {
        return None;
    }
    if parts == "no tests ran" || parts.contains(" tests collected") || parts.contains(" test collected") {
        return Some(parts.split(", ").skip(1).filter_map(tally).collect());
    }
    let tallies: Vec<_> = parts.split(", ").map(tally).collect::<Option<_>>()?;
    tallies.iter().any(|(_, word)| OUTCOMES.contains(word) || COMMON_WORDS.contains(word)).then_some(tallies)
}

fn status(word: &str) -> Option<Status> {
    match word {
        "PASSED" | "XPASS" => Some(Status::Passed),
        "FAILED" | "ERROR" => Some(Status::Failed),
        "SKIPPED" | "XFAIL" => Some(Status::Skipped),
        _ => None,
    }
}

/// Splits a line after the test's id, whose parameters may hold anything.
fn split_id<'a>(text: &'a str, separator: &str) -> (&'a str, &'a str) {
    let plain_end = text.find(separator).unwrap_or(text.len());
    let has_parameters = text.find('[').is_some_and(|bracket| bracket < plain_end);
    let end = match has_parameters {
        true => text.find(&format!("]{separator}")).map_or(text.len(), |bracket| bracket + 1),
        false => plain_end,
    };
    let (id, rest) = text.split_at_checked(end).unwrap_or((text, ""));
    (id, rest.strip_prefix(separator).unwrap_or(rest))
}

/// Reads `a.py::test PASSED [ 50%]`, or from xdist `[gw0] [ 50%] PASSED a.py::test`.
fn verbose_line(line: &str) -> Option<(&str, Status, &str)> {
    if let Some(rest) = line.strip_prefix("[gw") {
        let (_, rest) = rest.split_once("] ")?;
        let rest = if rest.starts_with('[') { rest.split_once("] ")?.1 } else { rest };
        let (word, name) = rest.split_once(' ')?;
        return Some((name, status(word)?, ""));
    }
    let (name, rest) = split_id(line, " ");
    // With -vv, an inherited test names the file that defines it.
    let word = rest.split(' ').nth(if rest.starts_with("<- ") { 2 } else { 0 })?;
    name.contains("::").then_some((name, status(word)?, ""))
}

/// Reads `FAILED a.py::test - message`. Skips are listed by their place, which is no name.
fn short_line(line: &str) -> Option<(&str, Status, &str)> {
    let (word, rest) = line.split_once(' ').filter(|(_, rest)| !rest.starts_with('['))?;
    let (name, brief) = split_id(rest, " - ");
    Some((name, status(word)?, brief))
}

/// What the report calls a test above its traceback.
fn heading_of(name: &str) -> String {
    let name = name.split_once("::").map_or(name, |(_, name)| name);
    let (path, parameters) = name.split_at_checked(name.find('[').unwrap_or(name.len())).unwrap_or((name, ""));
    path.replace("::", ".") + parameters
}

/// The `E` lines under each heading, as the short summary cuts messages to the terminal's width.
/// A heading names no file, so one that comes twice explains nothing.
fn details<'a>(body: &'a [&'a str]) -> HashMap<&'a str, Option<String>> {
    let is_error = |line: &str| line == "E" || line.starts_with("E  ");
    let heading = |line: &'a str| ruled(line, '_').filter(|title| !title.starts_with("_ "));
    let mut details = HashMap::new();
    for (line, following) in with_following(body) {
        let Some(title) = heading(line) else { continue };
        let stages = ["ERROR at setup of ", "ERROR at teardown of ", "ERROR collecting "];
        let title = stages.iter().find_map(|stage| title.strip_prefix(stage)).unwrap_or(title);
        let traceback = following.iter().take_while(|line| heading(line).is_none() && landmark(line).is_none());
        let errors: Vec<&str> = traceback.filter(|line| is_error(line)).filter_map(|line| line.get(1..)).collect();
        let detail = (!errors.is_empty()).then(|| message(&errors, |_| true));
        details.entry(title).and_modify(|known| *known = None).or_insert(detail);
    }
    details
}
