//! RSpec, which closes with `4 examples, 1 failure`. Only a random order shows its start.

use crate::evidence::counts::lines::{
    all_tallies, indent, is_marks, number, numbered, starts_with_digit, total,
};
use crate::evidence::counts::runs::{Mark, Reader, Recorder};
use crate::evidence::counts::{Case, Counted, Runner, Status, list_once};

pub const CUES: &[&str] = &[
    " example",
    "Randomized with seed",
    "^Failures:",
    "^An error occurred",
    "Failure/Error",
];
const MARKS: &str = ".*F";

#[derive(Default)]
pub struct Rspec {
    start: Option<Mark>,
    /// It names its seed at the start, and again after the summary.
    seed: Option<u64>,
    /// The lines that begin with a mark, and the length of the last if it has nothing else.
    rows: u64,
    marks: Option<u64>,
    /// Rows from before another run are that run's.
    epoch: u64,
    is_in_failures: bool,
}

impl Reader for Rspec {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if let Some(seed) = line.strip_prefix("Randomized with seed ").and_then(number) {
            if self.seed.take() != Some(seed) || self.start.is_some() {
                *self = Self {
                    start: Some(out.begin()),
                    seed: Some(seed),
                    ..Self::default()
                };
            }
        } else if let Some(tallies) = summary(line) {
            self.close(&tallies, out);
        } else if let Some(file) = line.strip_prefix("An error occurred while loading ") {
            out.note(Case::unloadable(file.trim_end_matches('.')));
        } else if line == "Failures:" {
            self.is_in_failures = true;
        } else if let Some((_, name)) =
            numbered(line.trim_start()).filter(|_| self.is_in_failures && indent(line) == 2)
        {
            out.note(Case::new(name, Status::Failed));
        } else if line.trim_start().starts_with("# ") || line.starts_with("Finished in ") {
            out.stop_explaining();
        } else if out.is_explaining() {
            out.explain(line);
        } else if line.starts_with(|first| MARKS.contains(first)) {
            self.rows = if std::mem::replace(&mut self.epoch, out.epoch()) == out.epoch() {
                self.rows + 1
            } else {
                1
            };
            self.marks = is_marks(line, MARKS).then_some(line.len() as u64);
        }
    }
}

impl Rspec {
    fn close(&mut self, tallies: &[(u64, &str)], out: &mut Recorder) {
        let examples = total(tallies, &["example", "examples"]);
        let mut counted = Counted::out_of(
            examples,
            total(tallies, &["failure", "failures"]),
            total(tallies, &["pending"]),
        );
        let outside = [
            "error occurred outside of examples",
            "errors occurred outside of examples",
        ];
        counted.count(Status::Failed, total(tallies, &outside));
        // An example that calls `exit` is counted, gets no mark, and is the last to run.
        if self.rows == 1 && self.marks.is_some_and(|marks| marks + 1 == examples) {
            list_once(&mut counted.unfinished, Runner::Rspec.name());
        }
        let start = self.start.filter(|&mark| out.is_open(mark));
        *self = Self {
            seed: self.seed,
            ..Self::default()
        };
        let cases = out.take_mentions(None);
        out.settle(start, Counted { cases, ..counted });
    }
}

fn summary(line: &str) -> Option<Vec<(u64, &str)>> {
    let tallies = starts_with_digit(line).then(|| all_tallies(line))??;
    matches!(
        tallies.as_slice(),
        [(_, "example" | "examples"), (_, "failure" | "failures"), ..]
    )
    .then_some(tallies)
}
