//! What a backend saw, and the one rule that turns it into an outcome.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Blocker, Check, Digest, Enforced, Outcome, RepoPath, named_enum};

named_enum! {
    Stream {
        Stdout = "stdout",
        Stderr = "stderr",
    }
}

named_enum! {
    Change {
        Added = "added",
        Modified = "modified",
        Deleted = "deleted",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Write {
    pub path: RepoPath,
    pub change: Change,
    pub declared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The command is known not to have started.
    NotStarted(Blocker),
    /// Its start and its end were both seen.
    Exited(Exit),
    TimedOut,
    Cancelled,
    /// It may have started, and its end was not seen. The text says what broke.
    Lost(String),
}

#[derive(Debug)]
pub struct Observation {
    pub ending: Ending,
    pub duration: Option<Duration>,
    pub peak_memory: Option<u64>,
    pub out_of_memory: bool,
    /// It was killed because the disk was nearly full, or it failed while the disk was full.
    pub out_of_disk: bool,
    pub enforced: Option<Enforced>,
    /// The check's writes against the capture, or why they could not be read.
    pub writes: Result<Vec<(RepoPath, Change)>, String>,
}

impl Observation {
    /// An ending with nothing measured.
    pub fn bare(ending: Ending) -> Self {
        Self {
            ending,
            duration: None,
            peak_memory: None,
            out_of_memory: false,
            out_of_disk: false,
            enforced: None,
            writes: Ok(Vec::new()),
        }
    }

    pub fn outcome(&self, check: &Check) -> Outcome {
        match self.ending {
            Ending::NotStarted(_) => Outcome::Blocked,
            Ending::Lost(_) => Outcome::Unknown,
            Ending::Cancelled => Outcome::Cancelled,
            Ending::TimedOut => Outcome::TimedOut,
            Ending::Exited(_) if self.duration > Some(Duration::from_millis(check.timeout_ms)) => {
                Outcome::TimedOut
            }
            // Engines report a kill for memory as 137, which must not satisfy `--expect-exit 137`.
            Ending::Exited(Exit::Code(137)) if self.out_of_memory => Outcome::Failed,
            Ending::Exited(Exit::Code(code)) if code == i32::from(check.expected_exit) => {
                Outcome::Succeeded
            }
            Ending::Exited(_) => Outcome::Failed,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptOutput {
    /// The digest of the stored log.
    pub sha256: Digest,
    /// How much the check printed, after redaction.
    pub bytes: u64,
    pub dropped_bytes: u64,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::record::tests::check;

    fn exited(exit: Exit) -> Observation {
        Observation {
            duration: Some(Duration::from_millis(5)),
            ..Observation::bare(Ending::Exited(exit))
        }
    }

    #[test]
    fn an_exit_after_the_deadline_is_a_timeout() {
        assert_eq!(
            exited(Exit::Code(0)).outcome(&check(&[])),
            Outcome::Succeeded
        );
        assert_eq!(
            exited(Exit::Code(0)).outcome(&Check {
                timeout_ms: 4,
                ..check(&[])
            }),
            Outcome::TimedOut
        );
    }

    #[test]
    fn a_kill_is_never_the_expected_exit() {
        let expects_137 = Check {
            expected_exit: 137,
            ..check(&[])
        };
        assert_eq!(
            exited(Exit::Code(137)).outcome(&expects_137),
            Outcome::Succeeded
        );
        assert_eq!(
            exited(Exit::Signal(9)).outcome(&expects_137),
            Outcome::Failed
        );
        let out_of_memory = Observation {
            out_of_memory: true,
            ..exited(Exit::Code(137))
        };
        assert_eq!(out_of_memory.outcome(&expects_137), Outcome::Failed);
    }
}
