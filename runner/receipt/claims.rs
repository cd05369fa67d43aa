//! What a verifier reads of a receipt.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Opened;
use crate::model::{
    Command, Digest, KeptOutput, Outcome, Record, RepoPath, RequestId, Selection, Verdict,
};

/// The parts of a predicate that a verifier reads. Codes stay text, so that a later release's still open.
#[derive(Deserialize)]
pub struct Claims {
    pub request: RequestId,
    pub verdict: String,
    pub snapshot: ClaimedSnapshot,
    pub policy: ClaimedPolicy,
    pub checks: Vec<ClaimedCheck>,
}

#[derive(Deserialize)]
pub struct ClaimedSnapshot {
    pub origin: Selection,
    pub view: Option<ClaimedView>,
}

#[derive(Deserialize)]
pub struct ClaimedView {
    pub id: Digest,
    pub converted: BTreeMap<String, usize>,
}

#[derive(Deserialize)]
pub struct ClaimedPolicy {
    pub digest: Digest,
}

#[derive(Deserialize)]
pub struct ClaimedCheck {
    pub index: usize,
    pub command: Command,
    pub cwd: RepoPath,
    pub expected_exit: u8,
    pub outcome: String,
    pub exit_code: Option<i32>,
    pub output: Option<KeptOutput>,
    pub earlier_attempts: ClaimedAttempts,
    started_at: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct ClaimedAttempts {
    pub count: u64,
    pub unsuccessful: u64,
}

impl Claims {
    pub fn is_passing(&self) -> bool {
        let succeeded = |check: &ClaimedCheck| check.outcome == Outcome::Succeeded.name();
        self.verdict == Verdict::Pass.name()
            && !self.checks.is_empty()
            && self.checks.iter().all(succeeded)
    }

    pub fn started(&self) -> impl Iterator<Item = &ClaimedCheck> {
        self.checks
            .iter()
            .filter(|check| check.started_at.is_some())
    }
}

impl Opened<Claims> {
    /// Whether the store's record of a request says what its receipt does.
    pub fn agrees_with(&self, record: &Record) -> bool {
        let claims = &self.predicate;
        let request = &record.request;
        let signed = claims.checks.iter().map(|check| {
            (
                &check.command,
                &check.cwd,
                check.expected_exit,
                check.outcome.as_str(),
                check.exit_code,
                &check.output,
            )
        });
        let stored = record.checks().map(|(_, check, result)| {
            (
                &check.command,
                &check.cwd,
                check.expected_exit,
                result.outcome.name(),
                result.exit_code,
                &result.output,
            )
        });
        (claims.request, self.snapshot, claims.policy.digest)
            == (
                request.id,
                request.snapshot.id,
                Digest::of_json(&request.policy.settings),
            )
            && record
                .verdict_to_sign()
                .is_some_and(|verdict| verdict.name() == claims.verdict)
            && signed.eq(stored)
    }
}
