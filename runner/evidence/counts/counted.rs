//! Tests and their numbers, in bounded memory.

use std::collections::HashMap;

use super::Runner;

pub(super) const MAX_CASES: usize = 100_000;
/// For each of the short lists of names, such as the flaky tests.
pub(super) const MAX_LISTED: usize = 200;
pub(super) const MAX_NAME_BYTES: usize = 500;
pub(super) const MAX_MESSAGE_BYTES: usize = 1_000;
const SOURCE_ENDINGS: [&str; 9] = [
    ".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx",
];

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
    /// It is no test, but a file or package that could not be compiled or imported.
    pub is_load_failure: bool,
}

impl Case {
    pub(super) fn new(name: &str, status: Status) -> Self {
        Self {
            name: shortened(name.trim(), MAX_NAME_BYTES).to_owned(),
            status,
            message: None,
            is_load_failure: false,
        }
    }

    pub(super) fn failed(name: &str, message: &str) -> Self {
        Self::new(name, Status::Failed).explained(message)
    }

    pub(super) fn unloadable(name: &str) -> Self {
        Self {
            is_load_failure: true,
            ..Self::new(name, Status::Failed)
        }
    }

    /// Only a failure keeps a message.
    pub(super) fn explained(self, message: &str) -> Self {
        let message = shortened(message.trim(), MAX_MESSAGE_BYTES);
        Self {
            message: (self.status == Status::Failed && !message.is_empty())
                .then(|| message.to_owned()),
            ..self
        }
    }

    /// Whether it stands for a whole file or package, and so says nothing about any one test.
    pub fn is_whole_file(&self) -> bool {
        self.is_load_failure
            || SOURCE_ENDINGS
                .iter()
                .any(|ending| self.name.ends_with(ending))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counted {
    /// Each runner that was read, with the number of its runs that reached their end.
    pub runners: Vec<(Runner, u64)>,
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    /// The tests that the source names, in order. Past the bound, failures are kept before all others.
    pub cases: Vec<Case>,
    /// The source gives no number of tests, as with Gradle when all pass: the counts are then lower bounds.
    pub is_partial: bool,
    /// The tests that failed, and then passed when the runner tried them again. Each counts once, as passed.
    pub flaky: Vec<String>,
    /// What began and never reached its end, such as `pytest`.
    pub unfinished: Vec<String>,
    /// Go packages that printed `ok` and nothing else. Under -v, that shows that they stopped before their tests.
    pub silent_packages: Vec<String>,
    /// Failures that a report's header claims, and none of its cases shows.
    pub claimed_failures: u64,
}

impl Counted {
    pub fn add(&mut self, other: Counted) {
        for (runner, runs) in other.runners {
            match self.runners.iter_mut().find(|(known, _)| *known == runner) {
                Some((_, known)) => *known += runs,
                None => self.runners.push((runner, runs)),
            }
        }
        self.count(Status::Passed, other.passed);
        self.count(Status::Failed, other.failed);
        self.count(Status::Skipped, other.skipped);
        self.is_partial |= other.is_partial;
        self.claimed_failures = self.claimed_failures.saturating_add(other.claimed_failures);
        other
            .flaky
            .iter()
            .for_each(|name| list_once(&mut self.flaky, name));
        other
            .unfinished
            .iter()
            .for_each(|name| list_once(&mut self.unfinished, name));
        other
            .silent_packages
            .iter()
            .for_each(|name| list_once(&mut self.silent_packages, name));
        other.cases.into_iter().for_each(|case| self.list(case));
    }

    pub fn finished_runs(&self, runner: Runner) -> u64 {
        self.runners
            .iter()
            .find(|(known, _)| *known == runner)
            .map_or(0, |(_, runs)| *runs)
    }

    pub fn total(&self) -> u64 {
        self.passed
            .saturating_add(self.failed)
            .saturating_add(self.skipped)
    }

    pub(super) fn of(passed: u64, failed: u64, skipped: u64) -> Self {
        Self {
            passed,
            failed,
            skipped,
            ..Self::default()
        }
    }

    /// For a runner that gives the number of all its tests, and not of those that passed.
    pub(super) fn out_of(total: u64, failed: u64, skipped: u64) -> Self {
        Self::of(
            total.saturating_sub(failed).saturating_sub(skipped),
            failed,
            skipped,
        )
    }

    pub(super) fn with_cases(self, cases: Vec<Case>) -> Self {
        Self { cases, ..self }
    }

    pub(super) fn count(&mut self, status: Status, number: u64) {
        let total = match status {
            Status::Passed => &mut self.passed,
            Status::Failed => &mut self.failed,
            Status::Skipped => &mut self.skipped,
        };
        *total = total.saturating_add(number);
    }

    /// This may pass the bound on cases by an eighth, because trimming in batches keeps the work linear.
    pub(super) fn list(&mut self, case: Case) {
        self.cases.push(case);
        if self.cases.len() > MAX_CASES + MAX_CASES / 8 {
            self.trim();
        }
    }

    /// Counts and lists a test that no summary has counted.
    pub(super) fn record(&mut self, case: Case) {
        self.count(case.status, 1);
        self.list(case);
    }

    pub(super) fn trim(&mut self) {
        if self.cases.len() <= MAX_CASES {
            return;
        }
        let mut room_for_others = 0..MAX_CASES.saturating_sub(failures_in(&self.cases));
        self.cases
            .retain(|case| case.status == Status::Failed || room_for_others.next().is_some());
        self.cases.truncate(MAX_CASES);
    }
}

pub(super) fn failures_in(cases: &[Case]) -> usize {
    cases
        .iter()
        .filter(|case| case.status == Status::Failed)
        .count()
}

pub(super) fn list_once(names: &mut Vec<String>, name: &str) {
    let name = shortened(name.trim(), MAX_NAME_BYTES);
    if names.len() < MAX_LISTED && !names.iter().any(|known| known == name) {
        names.push(name.to_owned());
    }
}

/// One case for each name, for a runner that may name a test several times. A failure outranks any other mention.
pub(super) fn distinct(mentions: Vec<Case>) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    let mut positions = HashMap::new();
    for case in mentions {
        match positions
            .get(&case.name)
            .and_then(|&position: &usize| cases.get_mut(position))
        {
            Some(known) if case.status == Status::Failed && known.message.is_none() => {
                *known = case
            }
            Some(_) => {}
            None => {
                positions.insert(case.name.clone(), cases.len());
                cases.push(case);
            }
        }
    }
    cases
}

pub(super) fn append(message: &mut String, line: &str) {
    if let Some(room) = MAX_MESSAGE_BYTES.checked_sub(message.len()) {
        message.push_str(shortened(line.trim(), room));
        message.push('\n');
    }
}

pub(super) fn shortened(text: &str, max_bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(max_bytes))
        .unwrap_or_default()
}
