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

impl GateReason {
    pub fn new(code: GateCode, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            remedy: remedy.into(),
        }
    }
}
