//! Plain data and pure rules. Nothing here reads a file, a clock or the environment.

mod address;
mod backend;
mod blocker;
mod change;
mod check;
pub mod cluster;
mod command;
mod environment;
mod error;
mod finding;
mod id;
pub mod identity;
mod judgement;
mod layer;
mod member;
mod observation;
mod occasion;
mod outcome;
mod path;
mod pattern;
mod person;
pub mod plain;
mod pull;
mod quantity;
mod record;
mod remark;
mod request;
mod requirement;
pub mod settings;
mod snapshot;
mod test_counts;
pub mod text;

pub use address::{Address, HostPattern};
pub use backend::{BackendKind, WorkspaceMode};
pub use blocker::{Blocker, BlockerCode};
pub use change::{
    Adoption, Asked, Base, Criterion, Judging, ProtectedChange, ProtectedKind, Repository, Task,
};
pub use check::{Check, CheckDraft, WarmDraft, WrittenCheck, checks_from_json};
pub use command::Command;
pub use environment::{
    Activation, Enforced, Environment, EnvironmentSpec, Host, Image, Limit, Limits, differences,
};
pub use error::{DeclineCode, Error, InputCode, Problem, Result};
pub use finding::{Effect, Finding, FindingCode};
pub use id::{Digest, Hasher, IdPrefix, RequestId, RunnerId};
pub use judgement::*;
pub use layer::{BuiltOn, Layer, LayerKind, SetupStep};
pub use member::{Action, Member, Role, Standing, TeamName};
pub use observation::{Change, Ending, Exit, KeptOutput, Observation, Stream, Write};
pub use occasion::{MAX_SERIES, Occasion, PathSet, Position};
pub use outcome::{Outcome, Verdict, exit_status};
pub use path::{HostPath, RepoPath};
pub use pattern::{PathPatterns, matches_name};
pub use person::{Identity, is_same_name};
pub use pull::*;
pub use quantity::{Cpus, Size, Span};
pub use record::{Approval, Artifact, Attempt, Attempts, CheckResult, Record, ReusedFrom, State};
pub use remark::{
    BlockingFinding, Challenge, ChallengedFile, Notice, Remark, Review, ReviewVerdict, Said,
    standing_openings,
};
pub use request::{AdmittedPolicy, Request};
pub use requirement::Requirement;
pub use settings::Cluster;
pub use snapshot::*;
pub use test_counts::{BaseResult, BaseRun, RestsOn, TestCounts, TestFailure};

/// Declares an enum whose variants have one permanent name, in JSON and in messages.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            #[allow(dead_code)]
            pub const ALL: &[Self] = &[$(Self::$variant),+];
            pub const NAMES: &[&str] = &[$($text),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> std::result::Result<Self, String> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(format!("expected one of: {}", Self::NAMES.join(", "))),
                }
            }
        }
    };
}
pub(crate) use named_enum;

/// Stores a type as the text that its `Display` writes and its `FromStr` reads.
macro_rules! serde_as_text {
    ($name:ident) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(
                &self,
                to: S,
            ) -> std::result::Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(
                from: D,
            ) -> std::result::Result<Self, D::Error> {
                String::deserialize(from)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;
