//! `node --test` with its spec reporter, and the closing numbers that its TAP reporter prints too.

use crate::evidence::counts::lines::{Outline, before_duration, indent, number, total};
use crate::evidence::counts::runs::{Mark, Reader, Recorder};
use crate::evidence::counts::{Case, Counted, Status};

pub const CUES: &[&str] = &["ℹ", "✔", "✖", "▶", "﹣", "⚠", "^test at "];
const SUMMARY: [&str; 7] = [
    "tests",
    "suites",
    "pass",
    "fail",
    "cancelled",
    "skipped",
    "todo",
];

#[derive(Default)]
pub struct Node {
    start: Option<Mark>,
    summary: Summary,
    outline: Outline,
    last_failure_depth: Option<usize>,
    failed_suites: u64,
    /// After its summary, it names the failures again.
    is_in_recap: bool,
    follows_recap_heading: bool,
}

/// The closing numbers, as far as they have come.
#[derive(Default)]
pub struct Summary(Vec<(u64, &'static str)>);

impl Summary {
    /// Takes a line without its leading mark, and gives the numbers after the last.
    pub fn read(&mut self, text: &str) -> Option<Counted> {
        let (word, count) = text.split_once(' ')?;
        let position = SUMMARY.iter().position(|known| *known == word)?;
        if position == 0 {
            self.0.clear();
        }
        self.0.extend(
            number(count)
                .filter(|_| position == self.0.len())
                .map(|count| (count, SUMMARY[position])),
        );
        (self.0.len() == SUMMARY.len()).then(|| {
            let tallies = std::mem::take(&mut self.0);
            let failed = total(&tallies, &["fail", "cancelled"]);
            Counted::of(
                total(&tallies, &["pass"]),
                failed,
                total(&tallies, &["skipped", "todo"]),
            )
        })
    }
}

impl Reader for Node {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        let depth = indent(line);
        let text = line.trim_start();
        if let Some(counted) = line
            .strip_prefix("ℹ ")
            .and_then(|text| self.summary.read(text))
        {
            let Self {
                start,
                failed_suites,
                ..
            } = std::mem::take(self);
            let cases = out.take_mentions(None);
            // A suite whose hook fails is in none of the numbers.
            out.settle(
                start,
                Counted {
                    cases,
                    failed: counted.failed.max(failed_suites),
                    ..counted
                },
            );
        } else if line == "✖ failing tests:" {
            self.is_in_recap = true;
        } else if self.is_in_recap && line.starts_with("test at ") {
            self.follows_recap_heading = true;
        } else if let Some((title, status)) = result_line(text) {
            let is_repeated =
                std::mem::take(&mut self.follows_recap_heading) || status == Status::Failed;
            self.is_in_recap &= is_repeated;
            if !self.is_in_recap {
                self.read_result(depth, title, status, text, out);
            }
        } else if let Some(title) = text.strip_prefix("▶ ") {
            self.outline.enter(depth, title);
            self.last_failure_depth = self.last_failure_depth.map(|failure| failure.min(depth));
        } else if self
            .last_failure_depth
            .is_some_and(|failure| depth > failure)
        {
            out.explain(line);
        } else {
            out.stop_explaining();
        }
    }
}

impl Node {
    fn read_result(
        &mut self,
        depth: usize,
        title: &str,
        status: Status,
        text: &str,
        out: &mut Recorder,
    ) {
        // Other tools print ticks and times too, but not to the nanosecond.
        let fraction = text
            .rsplit_once("ms)")
            .and_then(|(before, _)| before.rsplit_once('.'));
        if !self.start.is_some_and(|mark| out.is_open(mark)) {
            let is_precise =
                fraction.is_some_and(|(_, digits)| digits.len() > 3 && number(digits).is_some());
            self.start = is_precise.then(|| out.begin());
        }
        let is_suite = self
            .outline
            .leave(depth)
            .is_some_and(|suite| suite == title);
        let is_explained = self
            .last_failure_depth
            .is_some_and(|failure| failure > depth);
        if status == Status::Failed {
            self.last_failure_depth = Some(depth);
        }
        out.stop_explaining();
        if !is_suite || status == Status::Failed && !is_explained {
            self.failed_suites += u64::from(is_suite);
            out.note(Case::new(&self.outline.full_name(depth, title), status));
        }
    }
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
        Some(end) => Some((
            before_duration(rest.get(..end + "ms)".len())?)?,
            Status::Skipped,
        )),
        None => Some((before_duration(rest)?, status)),
    }
}
