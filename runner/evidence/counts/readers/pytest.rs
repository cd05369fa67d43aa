//! pytest: from its header, or under -q its first progress, to `1 failed, 2 passed in 0.04s`.
//!
//! Under -qq there is no summary, and the progress gives the counts.

use std::collections::HashMap;

use crate::evidence::counts::lines::{
    all_tallies, is_duration, is_marks, number, starts_with_digit, strip_any, tally, total,
};
use crate::evidence::counts::runs::{Mark, Reader, Recorder, push_bounded};
use crate::evidence::counts::{
    Case, Counted, MAX_NAME_BYTES, Runner, Status, append, failures_in, list_once, shortened,
};

pub const CUES: &[&str] = &[
    "^=",
    " =",
    "%]",
    " [100",
    " in 0",
    " passed",
    " failed",
    " skipped",
    " deselected",
    " xfail",
    " xpass",
    " error",
    " collected",
    "^no tests ",
    "^___",
    "^E ",
    "- Captured ",
    "^FAILED ",
    "^ERROR ",
    "PASS",
    "RERUN",
    "^!!",
    "^Results (",
];
const SHORT_SUMMARY: &str = "short test summary info";
const SECTIONS: [&str; 7] = [
    "ERRORS",
    "FAILURES",
    "XFAILURES",
    "PASSES",
    "XPASSES",
    "warnings summary",
    SHORT_SUMMARY,
];
const OUTCOMES: [&str; 6] = [
    "passed",
    "failed",
    "skipped",
    "deselected",
    "xfailed",
    "xpassed",
];
/// Other tools end with the same words.
const COMMON_WORDS: [&str; 4] = ["error", "errors", "warning", "warnings"];

const MARKS: &str = ".FEsxXRuy,-";
const MAX_DETAILS: usize = 200;

#[derive(Default)]
pub struct Pytest {
    open: Vec<Session>,
}

#[derive(Default)]
struct Session {
    mark: Mark,
    /// With -q there is no header, and the summary has no rule around it.
    is_quiet: bool,
    part: Part,
    is_in_captured_output: bool,
    /// What the rows of marks show.
    so_far: Counted,
    has_reached_the_end: bool,
    /// The file that the latest row of marks is about.
    file: String,
    /// The test that was last tried again.
    retried: Option<String>,
    /// The `E` lines under each heading. A heading names no file, so one that comes twice explains nothing.
    details: HashMap<String, Option<String>>,
    heading: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    #[default]
    Progress,
    Report,
    ShortSummary,
}

/// A row such as `test_cart.py ..F.  [ 50%]`.
struct Row<'a> {
    file: Option<&'a str>,
    marks: &'a str,
    is_last: bool,
}

impl Reader for Pytest {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        let title = ruled(line, '=');
        if let Some(tallies) = summary(line) {
            self.close(&tallies, title.is_none(), out);
        } else if line.ends_with('=') && line.contains("= test session starts =") {
            // With -s, an inner session's header follows the outer one's progress on the same line.
            self.begin(false, out);
        } else if let Some(title) = title.filter(|title| SECTIONS.contains(title)) {
            self.forget_nested(out);
            // It comes before any captured output of its own session.
            if self
                .open
                .last()
                .is_none_or(|session| session.is_in_captured_output && title == "ERRORS")
            {
                self.begin(true, out);
            }
            if let Some(session) = self.open.last_mut() {
                session.part = if title == SHORT_SUMMARY {
                    Part::ShortSummary
                } else {
                    Part::Report
                };
                session.is_in_captured_output = false;
            }
        } else if let Some(row) = row(line) {
            self.forget_nested(out);
            let is_over = |session: &Session| {
                session.part != Part::Progress || session.is_quiet && session.has_reached_the_end
            };
            if row.file.is_none() && !row.marks.is_empty() && self.open.last().is_none_or(is_over) {
                self.begin(true, out);
            }
            self.open
                .last_mut()
                .into_iter()
                .for_each(|session| session.read_row(&row));
        } else if ruled(line, '!')
            .is_some_and(|title| title.contains("outcomes.Exit") || title == "KeyboardInterrupt")
        {
            // `pytest.exit` chooses the exit code, and its notice may come before the summary or after it.
            let counted = if let Some(session) = self.open.last_mut() {
                Some(&mut session.so_far)
            } else {
                out.latest()
            };
            counted
                .into_iter()
                .for_each(|counted| list_once(&mut counted.unfinished, Runner::Pytest.name()));
        } else if line.starts_with("Results (") && line.ends_with("s):") {
            // The summary of the plugins sugar and pretty.
            self.open
                .pop()
                .into_iter()
                .for_each(|session| session.settle(out));
        } else if let Some(session) = self.open.last_mut() {
            session.read(line, out);
        }
    }

    fn end(&mut self, out: &mut Recorder) {
        while let Some(mut session) = self.open.pop() {
            if session.has_ended_silently() {
                session.settle(out);
            } else {
                let cases = session.cases(out);
                out.abandon(session.mark, session.so_far.with_cases(cases));
            }
        }
    }
}

impl Pytest {
    /// Drops the sessions that turned out to be the output of another runner's test.
    fn forget_nested(&mut self, out: &mut Recorder) {
        self.open.retain(|session| out.is_open(session.mark));
    }

    fn begin(&mut self, is_quiet: bool, out: &mut Recorder) {
        self.forget_nested(out);
        if let Some(session) = self
            .open
            .pop_if(|session| session.has_ended_silently() && !session.is_in_captured_output)
        {
            session.settle(out);
        }
        let session = Session {
            mark: out.begin(),
            is_quiet,
            ..Session::default()
        };
        push_bounded(&mut self.open, session);
    }

    fn close(&mut self, tallies: &[(u64, &str)], is_quiet: bool, out: &mut Recorder) {
        self.forget_nested(out);
        let failed = total(tallies, &["failed", "error", "errors", "subtests failed"]);
        let mut counted = Counted::of(
            total(tallies, &["passed", "xpassed"]),
            failed,
            total(tallies, &["skipped", "xfailed"]),
        );
        let position = match is_quiet {
            true => self
                .open
                .len()
                .checked_sub(1)
                .filter(|&last| self.open[last].may_end_with(&counted)),
            false => self.open.iter().rposition(|session| !session.is_quiet),
        };
        let Some(mut session) = position.and_then(|at| self.open.drain(at..).next()) else {
            if tallies.is_empty() || tallies.iter().any(|(_, word)| OUTCOMES.contains(word)) {
                out.finish(None, counted);
            }
            return;
        };
        counted.cases = session.cases(out);
        counted
            .cases
            .retain(|case| failed > 0 || case.status != Status::Failed);
        if failed == 0 && total(tallies, &["rerun"]) > 0 && session.so_far.flaky.is_empty() {
            list_once(&mut session.so_far.flaky, "a test that pytest did not name");
        }
        let Counted {
            flaky, unfinished, ..
        } = session.so_far;
        out.finish(
            Some(session.mark),
            Counted {
                flaky,
                unfinished,
                ..counted
            },
        );
    }
}

impl Session {
    /// As under -qq, which prints no summary.
    fn has_ended_silently(&self) -> bool {
        self.is_quiet && (self.has_reached_the_end || self.part != Part::Progress)
    }

    /// A bare summary may be a test's own output, or belong to the run after one under -qq.
    fn may_end_with(&self, counted: &Counted) -> bool {
        let is_other = match self.is_in_captured_output {
            true => {
                self.has_reached_the_end && counted.passed != self.so_far.passed
                    || counted.total() == 0
            }
            false => {
                self.so_far.failed > 0 && counted.failed == 0
                    || self.so_far.total() > 0 && counted.total() == 0
            }
        };
        self.is_quiet && !is_other
    }

    fn settle(mut self, out: &mut Recorder) {
        let cases = self.cases(out);
        let failed = self.so_far.failed.max(failures_in(&cases) as u64);
        out.settle(
            Some(self.mark),
            Counted {
                cases,
                failed,
                is_partial: !self.has_reached_the_end,
                ..self.so_far
            },
        );
    }

    fn cases(&mut self, out: &mut Recorder) -> Vec<Case> {
        let explained = |case: Case| match self.details.get(&heading_of(&case.name)) {
            Some(Some(detail)) if !detail.is_empty() => case.explained(detail),
            _ => case,
        };
        out.take_cases(Some(self.mark))
            .into_iter()
            .map(explained)
            .collect()
    }

    fn read_row(&mut self, row: &Row) {
        if let Some(file) = row.file {
            shortened(file, MAX_NAME_BYTES).clone_into(&mut self.file);
        }
        for mark in row.marks.chars() {
            match mark {
                '.' | 'X' => self.so_far.count(Status::Passed, 1),
                'F' | 'E' => self.so_far.count(Status::Failed, 1),
                's' | 'x' => self.so_far.count(Status::Skipped, 1),
                _ => {}
            }
        }
        if row.marks.contains("R.") && !self.file.is_empty() {
            list_once(&mut self.so_far.flaky, &format!("a test in {}", self.file));
        }
        self.has_reached_the_end |= row.is_last;
    }

    fn read(&mut self, line: &str, out: &mut Recorder) {
        match self.part {
            Part::Progress => self.read_verbose(line, out),
            Part::Report => self.read_report(line),
            Part::ShortSummary => {
                if let Some((name, status, brief)) = short_line(line) {
                    let is_load_failure = status == Status::Failed && !name.contains("::");
                    out.note(Case {
                        is_load_failure,
                        ..Case::new(name, status).explained(brief)
                    });
                }
            }
        }
    }

    fn read_verbose(&mut self, line: &str, out: &mut Recorder) {
        let Some((name, word)) = verbose_line(line) else {
            return;
        };
        if word == "RERUN" {
            self.retried = Some(shortened(name, MAX_NAME_BYTES).to_owned());
        } else if let Some(status) = status(word) {
            if self.retried.take_if(|retried| retried == name).is_some() && status == Status::Passed
            {
                list_once(&mut self.so_far.flaky, name);
            }
            self.so_far.count(status, 1);
            out.note(Case::new(name, status));
        }
    }

    fn read_report(&mut self, line: &str) {
        if let Some(title) = ruled(line, '_').filter(|title| !title.starts_with("_ ")) {
            let stages = [
                "ERROR at setup of ",
                "ERROR at teardown of ",
                "ERROR collecting ",
            ];
            let title = strip_any(title, &stages).unwrap_or(title);
            self.heading = (self.details.len() < MAX_DETAILS)
                .then(|| shortened(title, MAX_NAME_BYTES).to_owned());
            if let Some(heading) = &self.heading {
                self.details
                    .entry(heading.clone())
                    .and_modify(|known| *known = None)
                    .or_insert(Some(String::new()));
            }
        } else if ruled(line, '-').is_some_and(|title| title.starts_with("Captured ")) {
            self.is_in_captured_output = true;
            self.heading = None;
        } else if let Some(error) = line.strip_prefix("E  ")
            && let Some(Some(detail)) = self
                .heading
                .as_ref()
                .and_then(|heading| self.details.get_mut(heading))
        {
            append(detail, error);
        }
    }
}

fn row(line: &str) -> Option<Row<'_>> {
    let (before, progress) = line.strip_suffix(']')?.rsplit_once(" [")?;
    let is_last = match progress.trim_start().split_once('/') {
        Some((done, all)) => number(done)? == number(all)?,
        None => {
            number(
                progress
                    .strip_suffix('%')
                    .filter(|percent| percent.len() == 3)?
                    .trim_start(),
            )? == 100
        }
    };
    let before = before.trim_end();
    let (file, marks) = before
        .rsplit_once(' ')
        .map_or((None, before), |(file, marks)| (Some(file), marks));
    (marks.is_empty() || is_marks(marks, MARKS)).then_some(Row {
        file,
        marks,
        is_last,
    })
}

/// The title in `==== title ====`.
fn ruled(line: &str, rule: char) -> Option<&str> {
    line.strip_prefix(rule)?
        .strip_suffix(rule)?
        .trim_matches(rule)
        .strip_prefix(' ')?
        .strip_suffix(' ')
}

fn summary(line: &str) -> Option<Vec<(u64, &str)>> {
    let line = ruled(line, '=').unwrap_or(line);
    if !starts_with_digit(line) && !line.starts_with("no tests ") {
        return None;
    }
    let (parts, time) = line.rsplit_once(" in ")?;
    // A long run adds the time on a clock, as in `75.20s (0:01:15)`.
    let time = time.split_once(" (").map_or(time, |(seconds, _)| seconds);
    let (_, fraction) = time.split_once('.')?;
    if !is_duration(time) || !matches!(fraction.get(2..), Some("s" | " seconds")) {
        return None;
    }
    if parts == "no tests ran"
        || parts.contains(" tests collected")
        || parts.contains(" test collected")
    {
        return Some(parts.split(", ").skip(1).filter_map(tally).collect());
    }
    let tallies = all_tallies(parts)?;
    tallies
        .iter()
        .any(|(_, word)| OUTCOMES.contains(word) || COMMON_WORDS.contains(word))
        .then_some(tallies)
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
        true => text
            .find(&format!("]{separator}"))
            .map_or(text.len(), |bracket| bracket + 1),
        false => plain_end,
    };
    let (id, rest) = text.split_at_checked(end).unwrap_or((text, ""));
    (id, rest.strip_prefix(separator).unwrap_or(rest))
}

/// Splits `a.py::test PASSED [ 50%]`, or from xdist `[gw0] [ 50%] PASSED a.py::test`, into the id and the word.
fn verbose_line(line: &str) -> Option<(&str, &str)> {
    if let Some(rest) = line.strip_prefix("[gw") {
        let (_, rest) = rest.split_once("] ")?;
        let rest = if rest.starts_with('[') {
            rest.split_once("] ")?.1
        } else {
            rest
        };
        return rest.split_once(' ').map(|(word, name)| (name, word));
    }
    let (name, rest) = split_id(line, " ");
    // With -vv, an inherited test names the file that defines it.
    let word = rest
        .split(' ')
        .nth(if rest.starts_with("<- ") { 2 } else { 0 })?;
    name.contains("::").then_some((name, word))
}

/// Reads `FAILED a.py::test - message`. Skips are listed by their place, which is no name.
fn short_line(line: &str) -> Option<(&str, Status, &str)> {
    let (word, rest) = line
        .split_once(' ')
        .filter(|(_, rest)| !rest.starts_with(['[', '(']))?;
    let (name, brief) = split_id(rest, " - ");
    Some((name, status(word)?, brief))
}

/// What the report calls a test above its traceback.
fn heading_of(name: &str) -> String {
    let name = name.split_once("::").map_or(name, |(_, name)| name);
    let (path, parameters) = name
        .split_at_checked(name.find('[').unwrap_or(name.len()))
        .unwrap_or((name, ""));
    path.replace("::", ".") + parameters
}
