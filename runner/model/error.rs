//! Why a command stopped. A failing check is a value, and never one of these.

use super::{Blocker, BlockerCode, named_enum};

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
        NotFound = "not_found",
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
    /// Ctrl-C or SIGTERM arrived before there was a check to cancel.
    Interrupted,
    /// A fault of proctor's own, or of the machine beneath it.
    Fault(anyhow::Error),
}

impl Error {
    pub fn invalid(code: InputCode, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Invalid { code, message: message.into(), remedy: remedy.into() }
    }

    pub fn refused(code: BlockerCode, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Refused(Blocker::new(code, message, remedy))
    }

    /// What this error means for a check that has not started: it could not run.
    pub fn into_blocker(self) -> Blocker {
        match self {
            Self::Refused(blocker) => blocker,
            Self::Invalid { message, remedy, .. } => Blocker::new(BlockerCode::SandboxUnavailable, message, remedy),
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
            Self::Invalid { message, .. } | Self::Refused(Blocker { message, .. }) => f.write_str(message),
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
