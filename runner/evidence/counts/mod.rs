//! How many tests ran and how each ended, from JUnit reports and from what test runners print.

mod cargo;
mod go;
mod jest;
mod junit;
mod lines;
mod mocha;
mod nextest;
mod node;
mod pytest;
mod summaries;
mod tap;
#[cfg(test)]
mod tests;
mod vitest;
mod xml_source;

use std::collections::HashMap;

pub use junit::read_junit;
pub use summaries::read_summaries;

const MOST_CASES: usize = 100_000;
const LONGEST_NAME: usize = 500;
const LONGEST_MESSAGE: usize = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Passed,
    Failed,
    /// Also a test that is expected to fail, or is still to be written.
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    pub name: String,
    pub status: Status,
    pub message: Option<String>,
}

impl Case {
    fn new(name: &str, status: Status) -> Self {
        Self { name: shortened(name.trim(), LONGEST_NAME).to_owned(), status, message: None }
    }

    fn failed(name: &str, message: &str) -> Self {
        Self::new(name, Status::Failed).explained(message)
    }

    /// Only a failure keeps a message.
    fn explained(self, message: &str) -> Self {
        let message = shortened(message.trim(), LONGEST_MESSAGE);
        Self { message: (self.status == Status::Failed && !message.is_empty()).then(|| message.to_owned()), ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counted {
    pub runners: Vec<&'static str>,
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    /// Every test that the source names, in order. Past the bound, failures are kept before all others.
    pub cases: Vec<Case>,
    /// The source gives no number of tests, as with `go test` without -v: the counts are then lower bounds.
    pub is_partial: bool,
}

impl Counted {
    pub fn add(&mut self, other: Counted) {
        self.absorb(other);
        self.trim();
    }

    fn by(runner: &'static str) -> Self {
        Self { runners: vec![runner], ..Self::default() }
    }

    /// Like `list` and `record`, this may pass the bound on cases until the next `trim`.
    fn absorb(&mut self, other: Counted) {
        for runner in other.runners {
            if !self.runners.contains(&runner) {
                self.runners.push(runner);
            }
        }
        self.count(Status::Passed, other.passed);
        self.count(Status::Failed, other.failed);
        self.count(Status::Skipped, other.skipped);
        self.is_partial |= other.is_partial;
        other.cases.into_iter().for_each(|case| self.list(case));
    }

    fn count(&mut self, status: Status, number: u64) {
        let total = match status {
            Status::Passed => &mut self.passed,
            Status::Failed => &mut self.failed,
            Status::Skipped => &mut self.skipped,
        };
        *total = total.saturating_add(number);
    }

    fn list(&mut self, case: Case) {
        self.cases.push(case);
        // Trimming in batches keeps the work linear.
        if self.cases.len() > MOST_CASES + MOST_CASES / 8 {
            self.trim();
        }
    }

    /// Counts and lists a test that no summary has counted.
    fn record(&mut self, case: Case) {
        self.count(case.status, 1);
        self.list(case);
    }

    fn trim(&mut self) {
        if self.cases.len() <= MOST_CASES {
            return;
        }
        let failures = self.cases.iter().filter(|case| case.status == Status::Failed).count();
        let mut room_for_others = 0..MOST_CASES.saturating_sub(failures);
        self.cases.retain(|case| case.status == Status::Failed || room_for_others.next().is_some());
        self.cases.truncate(MOST_CASES);
    }
}

/// The cases of a runner that may name one test several times. A failure outranks any other mention.
#[derive(Default)]
struct Mentions {
    cases: Vec<Case>,
    positions: HashMap<String, usize>,
}

impl Mentions {
    fn note(&mut self, case: Case) {
        match self.positions.get(&case.name).and_then(|&position| self.cases.get_mut(position)) {
            Some(known) if case.status == Status::Failed && known.message.is_none() => *known = case,
            Some(_) => {}
            None => {
                self.positions.insert(case.name.clone(), self.cases.len());
                self.cases.push(case);
            }
        }
    }
}

fn shortened(text: &str, most_bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(most_bytes)).unwrap_or_default()
}
