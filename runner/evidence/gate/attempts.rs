//! Every start on a snapshot counts, in any environment and with its findings, so that retrying opens nothing.

use super::{GateCase, GateCode, GateReason};
use crate::evidence::Run;
use crate::model::{Attempt, Check, CheckResult, Effect, FindingCode, Outcome, RequestId, text};

/// A start that speaks against a check.
struct Setback {
    request: RequestId,
    number: usize,
    outcome: Outcome,
    /// Completes the sentence "A start …".
    what: String,
}

impl GateCase {
    /// Until the check `has_passed`, the lack of evidence already says that its starts were lowered.
    pub(super) fn unsuccessful_start(
        &self,
        wanted: &Check,
        role: &str,
        has_passed: bool,
    ) -> Option<GateReason> {
        let elsewhere = self.starts_elsewhere.iter().filter_map(|(run, number)| {
            let start = run.checks().find(|row| row.0 == *number)?;
            self.setback_of_start(run, start, wanted)
                .filter(|_| start.1.is_attempt_at(wanted))
        });
        let here = self.runs().flat_map(|run| self.setbacks_in(run, wanted));
        let mut setbacks = here.chain(elsewhere);
        let setback = setbacks.find(|setback| match setback.outcome {
            Outcome::Running => has_passed,
            outcome => {
                (has_passed || outcome != Outcome::Succeeded) && !self.is_waived(setback, wanted)
            }
        })?;
        let to_accept = self
            .runs()
            .find(|run| run.receipt.is_some() && shows(run, &setback, wanted));
        let remedy = match setback.outcome {
            Outcome::Running => {
                "Wait for its end, since it may yet fail. Then ask, or export, again.".to_owned()
            }
            _ => format!(
                "Mend the code. If the check is unreliable, {}",
                self.how_to_accept(to_accept)
            ),
        };
        Some(GateReason::new(
            GateCode::UnsuccessfulAttempt,
            format!(
                "A start of the {role} `{}` on this tree {}, in {:.12}.",
                wanted.label(),
                setback.what,
                setback.request
            ),
            remedy,
        ))
    }

    fn setbacks_in(&self, run: &Run, wanted: &Check) -> Vec<Setback> {
        let mut setbacks = Vec::new();
        for (number, check, result) in run
            .checks()
            .filter(|(_, check, _)| check.is_attempt_at(wanted))
        {
            setbacks.extend(self.setback_of_start(run, (number, check, result), wanted));
            // A receipt that is verified alone knows its earlier attempts only by its own list.
            let listed = result.earlier_attempts.listed.iter();
            setbacks.extend(listed.filter_map(|attempt| self.setback_of(attempt)));
        }
        setbacks
    }

    fn setback_of_start(
        &self,
        run: &Run,
        (number, check, result): (usize, &Check, &CheckResult),
        wanted: &Check,
    ) -> Option<Setback> {
        Some(Setback {
            request: run.id,
            number,
            outcome: result.outcome,
            what: self.fault_of_start(run, check, result, wanted)?,
        })
    }

    /// For a start that is known only from a list.
    fn setback_of(&self, attempt: &Attempt) -> Option<Setback> {
        let is_setback = attempt.is_unsuccessful() || attempt.outcome == Outcome::Running;
        let mut known = self
            .runs()
            .chain(self.starts_elsewhere.iter().map(|(run, _)| run));
        (is_setback && known.all(|run| run.id != attempt.request)).then(|| Setback {
            request: attempt.request,
            number: attempt.check,
            outcome: attempt.outcome,
            what: ending(attempt.outcome, &attempt.lowered_by),
        })
    }

    fn fault_of_start(
        &self,
        run: &Run,
        check: &Check,
        result: &CheckResult,
        wanted: &Check,
    ) -> Option<String> {
        result.started_at?;
        if result.outcome == Outcome::Succeeded && check.expected_exit != wanted.expected_exit {
            return Some(format!("ended with the status {}", check.expected_exit));
        }
        // What was lowered only because the requester asked for more than the gate does says nothing against the code.
        let would_lower = |code: FindingCode| match code {
            FindingCode::PassesOnBase => wanted.fails_on_base && self.is_on_base(run),
            FindingCode::TooFewTests => {
                let has_enough = result
                    .tests
                    .as_ref()
                    .map_or(wanted.min_tests.is_none_or(|least| least == 0), |tests| {
                        tests.ran() >= wanted.min_tests.unwrap_or(1)
                    });
                !has_enough || (check.min_tests, &check.junit) == (wanted.min_tests, &wanted.junit)
            }
            _ => true,
        };
        let lowering = result
            .findings
            .iter()
            .filter(|finding| finding.effect == Effect::Lowers);
        let lowered_by: Vec<_> = lowering
            .map(|finding| finding.code)
            .filter(|&code| would_lower(code))
            .collect();
        (result.outcome != Outcome::Succeeded || !lowered_by.is_empty())
            .then(|| ending(result.outcome, &lowered_by))
    }

    fn is_waived(&self, setback: &Setback, wanted: &Check) -> bool {
        self.acceptances()
            .any(|(run, _)| shows(run, setback, wanted))
    }
}

/// Whether someone who looks at this run sees the setback.
fn shows(run: &Run, setback: &Setback, wanted: &Check) -> bool {
    let mut earlier = run
        .checks()
        .filter(|(_, check, _)| check.is_attempt_at(wanted))
        .map(|row| &row.2.earlier_attempts);
    run.id == setback.request
        || earlier.any(|earlier| {
            earlier.listed.iter().any(|attempt| {
                (attempt.request, attempt.check, attempt.outcome)
                    == (setback.request, setback.number, setback.outcome)
            })
        })
}

fn ending(outcome: Outcome, lowered_by: &[FindingCode]) -> String {
    match outcome {
        Outcome::Succeeded => format!("was lowered by {}", text::some_of(lowered_by)),
        Outcome::Running => "has not ended".to_owned(),
        outcome => format!("ended as {outcome}"),
    }
}
