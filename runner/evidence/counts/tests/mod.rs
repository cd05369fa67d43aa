mod mangled;
mod recorded;
mod reports;
mod streams;
mod written;

use std::path::{Path, PathBuf};

use super::{Counted, Scanner, Status, read_junit};
use crate::model::Stream;

/// Passed, failed and skipped.
type Numbers = (u64, u64, u64);

fn recordings() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/runners/recorded")
}

fn recording(name: &str) -> String {
    std::fs::read_to_string(recordings().join(name)).unwrap()
}

fn read_summaries(log: &[u8]) -> Option<Counted> {
    let mut scanner = Scanner::default();
    scanner.push(Stream::Stdout, log);
    scanner.finish()
}

fn summarised(log: &str) -> Counted {
    read_summaries(log.as_bytes()).expect(log)
}

fn reported(xml: &str) -> Counted {
    read_junit(xml.as_bytes()).unwrap()
}

fn numbers(counted: &Counted) -> Numbers {
    (counted.passed, counted.failed, counted.skipped)
}

fn names(counted: &Counted, status: Status) -> Vec<&str> {
    counted
        .cases
        .iter()
        .filter(|case| case.status == status)
        .map(|case| case.name.as_str())
        .collect()
}

fn message<'a>(counted: &'a Counted, name: &str) -> &'a str {
    counted
        .cases
        .iter()
        .find(|case| case.name == name)
        .expect(name)
        .message
        .as_deref()
        .expect(name)
}
