//! Whether a test that failed on the base ran and passed on the change, when no name says so.
//!
//! A file that cannot be loaded on the base fails there whatever it holds, even if its one test is skipped.

use std::collections::HashSet;

use super::Side;
use crate::evidence::counts::Status;
use crate::model::{CheckResult, Outcome, Result, TestCounts};
use crate::snapshot::Difference;

const NONE_PASSED: &str =
    "No test that fails on the base ran and passed on the change: it was skipped, or not selected.";
/// pytest's status when a test that the command names is missing.
const USAGE_ERROR: i32 = 4;

/// The check's run on the change's source, with the suspect test files as the base has them.
pub struct Control {
    pub result: CheckResult,
    /// Whether the base had some of those files too.
    pub has_edited_tests: bool,
    /// What the change has in those files.
    pub source: String,
}

/// The changed test files that the base's failure points at, or else all of them.
pub fn suspects(mut tests: Vec<Difference>, base: Side) -> Vec<Difference> {
    let failures = base
        .tested
        .names(Status::Failed)
        .collect::<Vec<_>>()
        .join("\n");
    for text in [&failures, &base.tested.tail] {
        let is_named = |test: &Difference| {
            let name = String::from_utf8_lossy(test.path.name());
            let is_part_of_name = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
            text.split(|letter| !is_part_of_name(letter))
                .any(|word| word == name)
        };
        if tests.iter().any(is_named) {
            tests.retain(is_named);
            break;
        }
    }
    tests
}

/// Why the check is not demonstrated, though it fails on the base and succeeds on the change.
pub fn doubt(
    change: Side,
    base: Side,
    control: impl FnOnce() -> Result<Option<Control>>,
) -> Option<String> {
    // With no known runner, there is nothing but the exit code.
    let here = change.result.tests.as_ref()?;
    let there = base.result.tests.as_ref();
    let has_only_failed_tests =
        base.tested.has_failed_test() && base.tested.failures().all(|case| !case.is_whole_file());
    let skipped: HashSet<_> = change.tested.names(Status::Skipped).collect();
    match there {
        // Some other part of the check failed.
        Some(there) if there == here => return None,
        _ if here.passed == 0 && !here.partial => return Some(NONE_PASSED.to_owned()),
        Some(there) if has_only_failed_tests => {
            let mut failures = base.tested.names(Status::Failed).peekable();
            let are_all_skipped =
                failures.peek().is_some() && failures.all(|name| skipped.contains(name));
            if are_all_skipped || !here.partial && here.passed <= there.passed {
                return Some(NONE_PASSED.to_owned());
            }
            if here.partial || here.skipped <= there.skipped {
                return None;
            }
        }
        _ => {}
    }
    match control() {
        Ok(None) => None,
        Ok(Some(_)) if here.partial => Some(
            "The output does not show that the new tests ran on the change. Declare a report with --junit.".to_owned(),
        ),
        Ok(Some(control)) => control.doubt(change, here),
        Err(fault) => Some(format!("The change could not be run without its new tests: {fault}")),
    }
}

impl Control {
    fn doubt(&self, change: Side, here: &TestCounts) -> Option<String> {
        let without = self.result.tests.as_ref();
        let passed = without.map_or(0, |tests| tests.passed);
        let skips_no_more = here.skipped <= without.map_or(0, |tests| tests.skipped);
        let has_passed = match self.result.outcome {
            Outcome::Succeeded => {
                here.passed > passed
                    || self.has_edited_tests && here.passed == passed && skips_no_more
            }
            // The run may have ended early, so its numbers cannot simply be compared.
            Outcome::Failed if self.result.shortage().is_none() => {
                let had_no_tests = without.is_some_and(|tests| tests.ran() == 0)
                    && self.result.exit_code != Some(USAGE_ERROR);
                here.passed > passed && (skips_no_more || had_no_tests || self.names_a_pass(change))
            }
            outcome => {
                return Some(format!(
                    "The change was run without its new tests, and the outcome was {outcome}."
                ));
            }
        };
        (!has_passed).then(|| NONE_PASSED.to_owned())
    }

    /// Whether the suspect files name a test that passed, and none that was skipped.
    fn names_a_pass(&self, change: Side) -> bool {
        let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
        let words: HashSet<_> = self
            .source
            .split(|letter| !is_in_name(letter))
            .filter(|word| !word.is_empty())
            .collect();
        let is_named = |name: &str| {
            name.rsplit([':', '.', '#'])
                .next()
                .is_some_and(|last| words.contains(last))
        };
        change.tested.names(Status::Passed).any(is_named)
            && !change.tested.names(Status::Skipped).any(is_named)
    }
}
