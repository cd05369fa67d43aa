//! What a verifier reads of a receipt.

use serde::Deserialize;

use crate::model::{Command, KeptOutput, RepoPath, Selection, Verdict};

/// The parts of a predicate that a verifier reads. Codes stay text, so that a later release's still open.
#[derive(Deserialize)]
pub struct Claims {
    pub request: String,
    pub verdict: String,
    pub snapshot: ClaimedSnapshot,
    pub checks: Vec<ClaimedCheck>,
}

#[derive(Deserialize)]
pub struct ClaimedSnapshot {
    pub origin: Selection,
}

#[derive(Deserialize)]
pub struct ClaimedCheck {
    pub index: usize,
    pub command: Command,
    pub cwd: RepoPath,
    pub expected_exit: u8,
    pub outcome: String,
    pub output: Option<KeptOutput>,
}

impl Claims {
    pub fn is_passing(&self) -> bool {
        let succeeded = |check: &ClaimedCheck| check.outcome == crate::model::Outcome::Succeeded.name();
        self.verdict == Verdict::Pass.name() && !self.checks.is_empty() && self.checks.iter().all(succeeded)
    }
}
