//! Why a check never started.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::named_enum;

named_enum! {
    BlockerCode {
        ProtectedCredential = "protected_credential",
        EnvironmentMismatch = "environment_mismatch",
        SourceChanged = "source_changed",
        EvidenceExpired = "evidence_expired",
        ApprovalRequired = "approval_required",
        PolicyDenied = "policy_denied",
        SandboxUnavailable = "sandbox_unavailable",
        ImageUnavailable = "image_unavailable",
        CommandNotStarted = "command_not_started",
        SetupFailed = "setup_failed",
        BudgetExhausted = "budget_exhausted",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Blocker {
    pub code: BlockerCode,
    pub message: String,
    pub remedy: String,
}

impl Blocker {
    pub fn new(code: BlockerCode, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            remedy: remedy.into(),
        }
    }

    pub fn request_expired(at: Timestamp) -> Self {
        let message = format!(
            "The request was not run by {at:.0}, when it expired (`retention.unexecuted`)."
        );
        Self::new(
            BlockerCode::EvidenceExpired,
            message,
            "Capture the source again, and make a new request.",
        )
    }

    pub fn snapshot_pruned(id: impl std::fmt::Display, remedy: &str) -> Self {
        let message = format!("The snapshot {id:.12} has been pruned (`retention.snapshots`).");
        Self::new(BlockerCode::EvidenceExpired, message, remedy)
    }

    /// A refusal that names the limit and the policy setting that moves it.
    pub fn over_limit(message: impl Into<String>, advice: &str, setting: &str) -> Self {
        let remedy = format!("{advice}, or raise `{setting}` in a policy file.");
        Self::new(BlockerCode::PolicyDenied, message, remedy)
    }
}
