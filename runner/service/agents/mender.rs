//! Why work is unverified, and whether the agent can do anything about that.

use crate::evidence::GateCode;
use crate::model::{Blocker, BlockerCode, Error, InputCode};
use crate::service::Judged;
use crate::service::judging::Gate;

pub enum Unverified {
    Judged(Box<Judged>),
    /// The gate was only asked, and nothing was run.
    Closed(Box<Gate>),
    /// The gate is open, but on a base that holds the work's own commits.
    OwnBase {
        gate: Box<Gate>,
        earlier_base: String,
    },
    StillRunning,
    Failed(Error),
}

/// The later ones outweigh the earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mender {
    /// A person, once the agent has done its part.
    PersonLast,
    Agent,
    /// No edit will help until a person has acted.
    PersonFirst,
}

impl Unverified {
    pub fn gate(&self) -> Option<&Gate> {
        match self {
            Self::Judged(judged) => Some(&judged.gate),
            Self::Closed(gate) | Self::OwnBase { gate, .. } => Some(gate),
            Self::StillRunning | Self::Failed(_) => None,
        }
    }

    /// What kept a check from running.
    pub fn blocker(&self) -> Option<&Blocker> {
        let Self::Judged(judged) = self else {
            return None;
        };
        let report = judged.result.as_ref()?;
        let of_a_check = || {
            report
                .checks
                .iter()
                .find_map(|check| check.blocker.as_ref())
        };
        report.blocker.as_ref().or_else(of_a_check)
    }

    pub(super) fn is_for_the_agent(&self) -> bool {
        let reasons = self.gate().into_iter().flat_map(|gate| &gate.reasons);
        let of_error = match self {
            Self::Failed(error) => Some(of_error(error)),
            Self::OwnBase { .. } => Some(Mender::PersonFirst),
            Self::Judged(_) | Self::Closed(_) | Self::StillRunning => None,
        };
        let menders = reasons
            .map(|reason| of_reason(reason.code))
            .chain(self.blocker().map(of_blocker))
            .chain(of_error);
        menders.max() == Some(Mender::Agent)
    }

    /// Whether the checks pass, and a person could accept the change as it is.
    pub(super) fn needs_only_a_waiver(&self) -> bool {
        let is_acceptable =
            |gate: &Gate| gate.reasons.iter().all(|reason| is_waivable(reason.code));
        self.blocker().is_none() && self.gate().is_some_and(is_acceptable)
    }
}

/// A check that fails also lacks evidence, so an unsuccessful attempt alone is a flaky one.
fn is_waivable(code: GateCode) -> bool {
    match code {
        GateCode::UnsuccessfulAttempt
        | GateCode::ProtectedPathChanged
        | GateCode::TestLost
        | GateCode::ExpectationChanged
        | GateCode::EvidenceWeakened
        | GateCode::UnnoticedChange
        | GateCode::ReviewRequired
        | GateCode::SignOffRequired => true,
        GateCode::NoEvidence
        | GateCode::JudgementRequired
        | GateCode::HeldOutFailed
        | GateCode::SubmoduleUnseen
        | GateCode::CriterionUnverified
        | GateCode::ChallengeRequired
        | GateCode::ChangesRequested
        | GateCode::NoBase
        | GateCode::NoRequiredChecks
        | GateCode::Rejected => false,
    }
}

fn of_reason(code: GateCode) -> Mender {
    match code {
        GateCode::NoEvidence
        | GateCode::UnsuccessfulAttempt
        | GateCode::ProtectedPathChanged
        | GateCode::JudgementRequired
        | GateCode::TestLost
        | GateCode::ExpectationChanged
        | GateCode::EvidenceWeakened
        | GateCode::HeldOutFailed
        | GateCode::SubmoduleUnseen
        | GateCode::CriterionUnverified
        | GateCode::UnnoticedChange
        | GateCode::ChallengeRequired
        | GateCode::ChangesRequested => Mender::Agent,
        GateCode::ReviewRequired | GateCode::SignOffRequired => Mender::PersonLast,
        GateCode::NoBase | GateCode::NoRequiredChecks | GateCode::Rejected => Mender::PersonFirst,
    }
}

/// Whatever an edit can have caused, an edit can mend.
fn of_blocker(blocker: &Blocker) -> Mender {
    match blocker.code {
        BlockerCode::ProtectedCredential
        | BlockerCode::SourceChanged
        | BlockerCode::CommandNotStarted
        | BlockerCode::SetupFailed => Mender::Agent,
        BlockerCode::EnvironmentMismatch
        | BlockerCode::EvidenceExpired
        | BlockerCode::ApprovalRequired
        | BlockerCode::PolicyDenied
        | BlockerCode::SandboxUnavailable
        | BlockerCode::ImageUnavailable
        | BlockerCode::BudgetExhausted => Mender::PersonFirst,
    }
}

fn of_error(error: &Error) -> Mender {
    match error {
        Error::Refused(blocker) => of_blocker(blocker),
        Error::Invalid {
            code: InputCode::Config | InputCode::Check | InputCode::Manifest,
            ..
        } => Mender::Agent,
        Error::Invalid { .. } | Error::Declined { .. } | Error::Interrupted | Error::Fault(_) => {
            Mender::PersonFirst
        }
    }
}
