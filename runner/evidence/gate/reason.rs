//! Why a gate is closed.

use serde::{Deserialize, Serialize};

use crate::model::named_enum;

named_enum! {
    GateCode {
        NoBase = "no_base",
        NoRequiredChecks = "no_required_checks",
        NoEvidence = "no_evidence",
        UnsuccessfulAttempt = "unsuccessful_attempt",
        ProtectedPathChanged = "protected_path_changed",
        SubmoduleUnseen = "submodule_unseen",
        JudgementRequired = "judgement_required",
        TestLost = "test_lost",
        ExpectationChanged = "expectation_changed",
        EvidenceWeakened = "evidence_weakened",
        HeldOutFailed = "held_out_failed",
        CriterionUnverified = "criterion_unverified",
        UnnoticedChange = "unnoticed_change",
        ChallengeRequired = "challenge_required",
        ReviewRequired = "review_required",
        ChangesRequested = "changes_requested",
        Rejected = "rejected",
        SignOffRequired = "sign_off_required",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateReason {
    pub code: GateCode,
    pub message: String,
    pub remedy: String,
}

impl GateCode {
    /// Those that sum up a judgement's concerns.
    pub const OF_CONCERNS: [Self; 3] = [
        Self::TestLost,
        Self::ExpectationChanged,
        Self::EvidenceWeakened,
    ];

    pub fn is_of_concerns(self) -> bool {
        Self::OF_CONCERNS.contains(&self)
    }
}

impl GateReason {
    pub fn new(code: GateCode, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            remedy: remedy.into(),
        }
    }
}
