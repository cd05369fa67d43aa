//! `cargo test`: one section for each test binary, from `running 3 tests` to `test result:`.

use std::collections::HashSet;

use crate::evidence::counts::lines::{indent, strip_any, tally, total};
use crate::evidence::counts::runs::{Mark, Reader, Recorder, push_bounded};
use crate::evidence::counts::{Case, Counted, Status, distinct};

pub const CUES: &[&str] = &[
    "^running ",
    "^test ",
    " stdout ----",
    "^failures:",
    "^successes:",
    " panicked at ",
    "^error: test failed",
];

#[derive(Default)]
pub struct Cargo {
    open: Vec<Section>,
    has_seen_cargo: bool,
}

#[derive(Default)]
struct Section {
    mark: Mark,
    announced: u64,
    /// Any script may say `running 3 tests`.
    is_certain: bool,
    part: Part,
    so_far: Counted,
    /// With --nocapture, a test's own output takes the place of its ending.
    last_test_may_be_running: bool,
    /// How many names the closing list of failures has.
    listed: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    #[default]
    Progress,
    Successes,
    Failures,
    CapturedOutput,
}

impl Reader for Cargo {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if let Some((announced, "test" | "tests")) = line.strip_prefix("running ").and_then(tally) {
            let section = Section {
                is_certain: out.follows_blank || self.has_seen_cargo,
                mark: out.begin(),
                announced,
                ..Section::default()
            };
            push_bounded(&mut self.open, section);
        } else if let Some(tallies) = result(line) {
            self.close(&tallies, out);
        } else if line.starts_with("     Running ") || line.starts_with("   Doc-tests ") {
            self.has_seen_cargo |= line.ends_with(')') || line.starts_with("   Doc");
        } else if let Some(section) = self.open.last_mut() {
            section.read(line, out);
        }
    }

    fn end(&mut self, out: &mut Recorder) {
        while let Some(section) = self.open.pop() {
            if !section.is_certain {
                out.cancel(section.mark);
                continue;
            }
            let mut cases = out.take_mentions(Some(section.mark));
            cases.pop_if(|case| section.last_test_may_be_running && case.status == Status::Passed);
            out.abandon(section.mark, section.so_far.with_cases(distinct(cases)));
        }
    }
}

impl Cargo {
    fn close(&mut self, tallies: &[(u64, &str)], out: &mut Recorder) {
        self.has_seen_cargo = true;
        self.open.retain(|section| out.is_open(section.mark));
        let passed = total(tallies, &["passed", "measured"]);
        let counted = Counted::of(
            passed,
            total(tallies, &["failed"]),
            total(tallies, &["ignored"]),
        );
        // A test can print such a line too. The real one adds up, and is not within a test's output.
        let fits = |section: &Section| {
            section.announced == counted.total() && section.part != Part::CapturedOutput
        };
        let Some(section) = self
            .open
            .iter()
            .rposition(fits)
            .and_then(|at| self.open.drain(at..).next())
        else {
            return out.finish(None, counted);
        };
        let mut cases = out.take_mentions(Some(section.mark));
        let listed: HashSet<_> = cases
            .iter()
            .rev()
            .take(section.listed)
            .map(|case| case.name.clone())
            .collect();
        cases.retain(|case| {
            case.status != Status::Failed || counted.failed > 0 && listed.contains(&case.name)
        });
        out.finish(Some(section.mark), counted.with_cases(distinct(cases)));
    }
}

impl Section {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if let "failures:" | "successes:" = line {
            self.part = if line == "failures:" {
                Part::Failures
            } else {
                Part::Successes
            };
            self.listed = 0;
            out.stop_explaining();
        } else if let Some(name) = line
            .strip_prefix("---- ")
            .and_then(|rest| rest.strip_suffix(" stdout ----"))
        {
            self.part = Part::CapturedOutput;
            out.note(Case::new(name, Status::Failed));
        } else if self.part == Part::CapturedOutput {
            explain_panic(line, out);
        } else if self.part == Part::Failures && indent(line) == 4 {
            self.listed += 1;
            out.note(Case::new(line, Status::Failed));
        } else if self.part == Part::Progress {
            self.read_progress(line, out);
        }
    }

    fn read_progress(&mut self, line: &str, out: &mut Recorder) {
        if let Some((name, ending)) = test_line(line) {
            let status = status(ending);
            self.is_certain = true;
            self.last_test_may_be_running = status.is_none();
            status
                .into_iter()
                .for_each(|status| self.so_far.count(status, 1));
            out.note(Case::new(name, status.unwrap_or(Status::Passed)));
        } else if let Some(target) = line.strip_prefix("error: test failed, to rerun pass ") {
            self.so_far.count(Status::Failed, 1);
            if std::mem::take(&mut self.last_test_may_be_running) {
                out.noted().pop();
            }
            out.note(Case::failed(
                target.trim_matches('`'),
                "the test binary ended without a result",
            ));
        }
    }
}

fn result(line: &str) -> Option<Vec<(u64, &str)>> {
    let rest = line.strip_prefix("test result: ")?;
    let rest = strip_any(rest, &["ok. ", "FAILED. "])?;
    let tallies: Vec<_> = rest.split("; ").map_while(tally).collect();
    matches!(tallies.as_slice(), [(_, "passed"), (_, "failed"), ..]).then_some(tallies)
}

fn test_line(line: &str) -> Option<(&str, &str)> {
    let (name, ending) = line.strip_prefix("test ")?.split_once(" ...")?;
    // The list of failures has names without these.
    let modes = [" - should panic", " - compile fail", " - compile"];
    Some((
        modes
            .iter()
            .find_map(|mode| name.strip_suffix(mode))
            .unwrap_or(name)
            .trim(),
        ending.trim(),
    ))
}

fn status(ending: &str) -> Option<Status> {
    match ending.split([' ', ',']).next()? {
        "ok" => Some(Status::Passed),
        "FAILED" => Some(Status::Failed),
        "ignored" => Some(Status::Skipped),
        _ => None,
    }
}

/// A failure's message is the last panic in its output, or else the start of that output.
pub fn explain_panic(line: &str, out: &mut Recorder) {
    let text = line.trim_start();
    if text.starts_with("thread '") && text.contains(" panicked at ") {
        out.explain_anew();
        // The line holds a thread's number and the place. Before Rust 1.73 it held the message too.
        if !text.ends_with(':') {
            out.explain(text);
        }
    } else if strip_any(text, &["note: run with ", "stack backtrace:", "────"]).is_some() {
        out.stop_explaining();
    } else {
        out.explain(text);
    }
}
