//! What a challenge has found stays found, until a person has looked at it.

use std::collections::BTreeSet;

use super::{GateCase, GateCode, GateReason};
use crate::evidence::Run;
use crate::model::{Challenge, Notice, Remark, RepoPath, Said, text};

impl GateCase {
    fn challenges(&self) -> impl Iterator<Item = (&Run, &Remark, &Challenge)> {
        let on_base = self.runs().filter(|run| self.is_on_base(run));
        on_base.flat_map(|run| {
            run.remarks
                .iter()
                .filter_map(move |remark| match &remark.said {
                    Said::Challenge { challenge } => Some((run, remark, challenge)),
                    _ => None,
                })
        })
    }

    /// Whether the gate itself asks for this check. Any other could be made to notice anything.
    fn relies_on(&self, run: &Run, number: usize) -> bool {
        let is_required = run.checks().any(|(at, check, _)| {
            at == number
                && self
                    .checks_of_base
                    .iter()
                    .any(|required| required.is_attempt_at(check))
        });
        let is_a_criterions = self
            .criteria_in_force()
            .is_some_and(|stated| stated.criteria_key() == run.criteria_key())
            && run
                .criteria
                .iter()
                .any(|criterion| criterion.checks.contains(&number));
        (is_required || is_a_criterions) && self.faults_of_environment(run).is_empty()
    }

    fn is_noticed(&self, path: &RepoPath) -> bool {
        self.challenges().any(|(run, _, challenge)| {
            let mut noticed = challenge
                .files
                .iter()
                .filter(|file| file.result == Notice::Noticed);
            noticed.any(|file| {
                file.path == *path && file.check.is_some_and(|number| self.relies_on(run, number))
            })
        })
    }

    /// Whether a person accepted a request after a challenge of it had named the file.
    fn is_waived_as_unnoticed(&self, path: &RepoPath) -> bool {
        self.challenges().any(|(run, made, challenge)| {
            challenge
                .paths(Notice::Unnoticed)
                .any(|unnoticed| unnoticed == path)
                && self
                    .acceptances()
                    .any(|(accepted, remark)| accepted.id == run.id && remark.at > made.at)
        })
    }

    pub(super) fn open_challenge(&self) -> Option<GateReason> {
        let found = self
            .challenges()
            .flat_map(|(_, _, challenge)| challenge.paths(Notice::Unnoticed));
        let unnoticed: BTreeSet<_> = found
            .filter(|path| !self.is_noticed(path) && !self.is_waived_as_unnoticed(path))
            .collect();
        if !unnoticed.is_empty() {
            let shown_in = self.challenges().find(|(_, _, challenge)| {
                challenge
                    .paths(Notice::Unnoticed)
                    .any(|path| unnoticed.contains(path))
            });
            return Some(GateReason::new(
                GateCode::UnnoticedChange,
                format!(
                    "A challenge found that no check notices the change to {}.",
                    text::some_of(&unnoticed)
                ),
                format!(
                    "Test that part, leave it out, or {}",
                    self.how_to_accept(shown_in.map(|(run, ..)| run))
                ),
            ));
        }
        let unsettled = |challenge: &Challenge| {
            let files = challenge
                .files
                .iter()
                .filter(|file| file.result != Notice::Test && !self.is_noticed(&file.path));
            text::some_of(files.map(|file| format!("{} ({})", file.path, file.result)))
        };
        let is_complete = self
            .challenges()
            .any(|(_, _, challenge)| unsettled(challenge).is_empty());
        if !self.rules.gate.challenge
            || is_complete
            || self.acceptances().any(|(run, _)| self.is_on_base(run))
        {
            return None;
        }
        let message = "The policy asks for a complete challenge against this base.";
        Some(match self.challenges().next() {
            Some((run, _, challenge)) => GateReason::new(
                GateCode::ChallengeRequired,
                format!(
                    "{message} No required check's test noticed {}.",
                    unsettled(challenge)
                ),
                format!("Challenge it again, or {}", self.how_to_accept(Some(run))),
            ),
            None => {
                let id =
                    super::people::id_or_placeholder(self.runs().find(|run| self.is_on_base(run)));
                GateReason::new(
                    GateCode::ChallengeRequired,
                    message,
                    format!("Run `{}`, then `proctor challenge {id}`.", self.rerun),
                )
            }
        })
    }
}
