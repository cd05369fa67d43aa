//! Why a command stopped. A failing check is a value, and never one of these.

use super::{Blocker, BlockerCode, exit_status, named_enum};

const FAULT_REMEDY: &str = "Check that the store's disk has room and can be written. If it does, this is a bug in proctor: please report it.";

pub type Result<T, E = Error> = std::result::Result<T, E>;

named_enum! {
    /// Which of the user's inputs was wrong.
    InputCode {
        Usage = "invalid_usage",
        Check = "invalid_check",
        Config = "invalid_config",
        Policy = "invalid_policy",
        Path = "invalid_path",
        Revision = "invalid_revision",
        Tar = "invalid_tar",
        Key = "invalid_key",
        Image = "invalid_image",
        Manifest = "invalid_manifest",
        Id = "invalid_id",
        Bundle = "invalid_bundle",
        Checkpoint = "invalid_checkpoint",
        Criteria = "invalid_criteria",
        Review = "invalid_review",
        Upload = "invalid_upload",
        NotFound = "not_found",
    }
}

named_enum! {
    /// Why a server did not take a call.
    DeclineCode {
        Unauthenticated = "unauthenticated",
        Forbidden = "forbidden",
        Conflict = "conflict",
        MissingObjects = "missing_objects",
        TooLarge = "too_large",
        TooSlow = "too_slow",
        /// A queue is full, or a rate was passed. Trying again later will help.
        Overloaded = "overloaded",
        ServerUnavailable = "server_unavailable",
        /// The key service is down. What has run is kept, and is signed once it is back.
        SignerUnavailable = "signer_unavailable",
    }
}

#[derive(Debug)]
pub enum Error {
    Invalid {
        code: InputCode,
        message: String,
        remedy: String,
    },
    Refused(Blocker),
    Declined {
        code: DeclineCode,
        message: String,
        remedy: String,
    },
    /// Ctrl-C or SIGTERM arrived before there was a check to cancel.
    Interrupted,
    /// A fault of proctor's own, or of the machine beneath it.
    Fault(anyhow::Error),
}

impl Error {
    pub fn invalid(code: InputCode, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Invalid {
            code,
            message: message.into(),
            remedy: remedy.into(),
        }
    }

    pub fn refused(
        code: BlockerCode,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self::Refused(Blocker::new(code, message, remedy))
    }

    pub fn declined(
        code: DeclineCode,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self::Declined {
            code,
            message: message.into(),
            remedy: remedy.into(),
        }
    }

    /// The error object of the JSON interface.
    pub fn problem(&self) -> Problem {
        let (code, message, remedy) = match self {
            Self::Invalid { code, remedy, .. } => (code.name(), self.to_string(), remedy.as_str()),
            Self::Declined { code, remedy, .. } => (code.name(), self.to_string(), remedy.as_str()),
            Self::Refused(blocker) => (blocker.code.name(), self.to_string(), &*blocker.remedy),
            Self::Interrupted => (
                "cancelled",
                "Interrupted before it started any check.".to_owned(),
                "Run the command again.",
            ),
            Self::Fault(cause) => ("internal", format!("Failed while {cause:#}."), FAULT_REMEDY),
        };
        Problem {
            code: code.to_owned(),
            message,
            remedy: remedy.to_owned(),
        }
    }

    /// Whether a key is what went wrong, so that whatever needs no signature can go on.
    pub fn is_about_signer(&self) -> bool {
        matches!(
            self,
            Self::Invalid {
                code: InputCode::Key,
                ..
            } | Self::Declined {
                code: DeclineCode::SignerUnavailable,
                ..
            }
        )
    }

    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Invalid { .. } => exit_status::INVALID,
            Self::Refused(_) | Self::Declined { .. } => exit_status::REFUSED,
            Self::Interrupted => exit_status::CANCELLED,
            Self::Fault(_) => exit_status::FAULT,
        }
    }

    /// What this error means for a check that has not started: it could not run.
    pub fn into_blocker(self) -> Blocker {
        match self {
            Self::Refused(blocker) => blocker,
            Self::Invalid {
                message, remedy, ..
            } => Blocker::new(BlockerCode::SandboxUnavailable, message, remedy),
            other => Blocker::new(
                BlockerCode::SandboxUnavailable,
                format!("The sandbox could not be prepared: {other}."),
                "Mend the cause (is the disk full?), then run the check again.",
            ),
        }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Invalid { message, .. }
            | Self::Declined { message, .. }
            | Self::Refused(Blocker { message, .. }) => f.write_str(message),
            Self::Interrupted => f.write_str("interrupted"),
            Self::Fault(cause) => write!(f, "{cause:#}"),
        }
    }
}

impl From<Blocker> for Error {
    fn from(blocker: Blocker) -> Self {
        Self::Refused(blocker)
    }
}

impl From<anyhow::Error> for Error {
    fn from(cause: anyhow::Error) -> Self {
        Self::Fault(cause)
    }
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Problem {
    pub code: String,
    pub message: String,
    pub remedy: String,
}

impl From<Problem> for Error {
    /// A code that this version does not know is a refusal.
    fn from(problem: Problem) -> Self {
        let Problem {
            code,
            message,
            remedy,
        } = problem;
        match (code.parse(), code.parse(), code.parse()) {
            (Ok(code), ..) => Self::invalid(code, message, remedy),
            (_, Ok(code), _) => Self::refused(code, message, remedy),
            (.., Ok(code)) => Self::declined(code, message, remedy),
            _ if code == "internal" => Self::Fault(anyhow::anyhow!("asking the server. {message}")),
            _ => Self::declined(
                DeclineCode::ServerUnavailable,
                format!("{code}: {message}"),
                remedy,
            ),
        }
    }
}
