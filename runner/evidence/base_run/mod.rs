//! Whether a check that passes on a change fails without it.

mod demonstration;
mod side;

use std::collections::HashSet;

pub use demonstration::{Control, suspects};
pub use side::Side;

use super::counts::Status;
use crate::model::{BaseResult, BaseRun, Digest, Outcome, RestsOn, Result};

const MAX_NAMES: usize = 200;

/// `snapshot` is the base with the change's tests. `control` is run only if names and counts leave a doubt.
pub fn compare_with_base(
    change: Side,
    base: Side,
    snapshot: Digest,
    control: impl FnOnce() -> Result<Option<Control>>,
) -> BaseRun {
    let [fixed, broken] = match base.result.outcome {
        Outcome::Succeeded | Outcome::Failed => [turned(base, change), turned(change, base)],
        _ => Default::default(),
    };
    let shortage = base
        .result
        .shortage()
        .map(|lacking| format!("On the base it ran out of {lacking}."));
    let doubt = match (base.result.outcome, change.result.outcome) {
        (Outcome::Succeeded, _) => None,
        (Outcome::Failed, _) if shortage.is_some() => shortage,
        (Outcome::Failed, _) if base.lacked_a_program() => {
            Some("On the base, a program could not be started.".to_owned())
        }
        (Outcome::Failed, Outcome::Succeeded) if !change.tested.unfinished.is_empty() => {
            Some("On the change, its tests did not run to their end.".to_owned())
        }
        (Outcome::Failed, Outcome::Succeeded) if fixed.is_empty() => {
            demonstration::doubt(change, base, control)
        }
        (Outcome::Failed, Outcome::Succeeded) => None,
        (Outcome::Failed, _) => Some("It fails on the base, and on the change too.".to_owned()),
        (outcome, _) => {
            let cause = base
                .result
                .blocker
                .as_ref()
                .map(|blocker| &blocker.message)
                .or(base.result.reason.as_ref());
            Some(
                format!(
                    "Its outcome on the base was {outcome}. {}",
                    cause.map_or("", String::as_str)
                )
                .trim_end()
                .to_owned(),
            )
        }
    };
    let result = match (&doubt, base.result.outcome) {
        (Some(_), _) => BaseResult::NotMeasured,
        (None, Outcome::Succeeded) => BaseResult::AlreadyPassing,
        (None, _) => BaseResult::Demonstrated,
    };
    BaseRun {
        rests_on: (result == BaseResult::Demonstrated).then_some(if fixed.is_empty() {
            RestsOn::ExitCode
        } else {
            RestsOn::NamedTests
        }),
        result,
        reason: doubt,
        snapshot: Some(snapshot),
        outcome: Some(base.result.outcome),
        exit_code: base.result.exit_code,
        output: base.result.output.clone(),
        tests: base.result.tests.clone(),
        fixed,
        broken,
    }
}

/// The tests that fail in one run, and pass in the other.
fn turned(failing: Side, passing: Side) -> Vec<String> {
    let (Some(there), Some(here)) = (&failing.result.tests, &passing.result.tests) else {
        return Vec::new();
    };
    let [passed, failed] = [Status::Passed, Status::Failed]
        .map(|status| passing.tested.names(status).collect::<HashSet<_>>());
    // Many runners name only failures. Both runs have the same test files, so equal totals mean the same tests.
    let ran_the_same = passed.is_empty()
        && !here.partial
        && here.ran() == there.ran()
        && here.skipped == there.skipped
        && here.failed == failed.len() as u64
        && failing.tested.failures().all(|case| !case.is_whole_file());
    let passes = |name: &&str| !failed.contains(name) && (passed.contains(name) || ran_the_same);
    failing
        .tested
        .names(Status::Failed)
        .filter(passes)
        .take(MAX_NAMES)
        .map(str::to_owned)
        .collect()
}
