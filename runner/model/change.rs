//! The change that a request is about, and what it is asked to achieve.

use serde::{Deserialize, Serialize};

use super::{Change, Digest, Finding, Limits, RepoPath, Requirement, WorkspaceMode, named_enum};

/// The part of a request that judges a change. All of it is optional.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Judging {
    pub base: Option<Base>,
    pub spec: Option<String>,
    pub criteria: Vec<Criterion>,
    pub task: Option<Task>,
    /// What admission found, about the change as a whole.
    pub findings: Vec<Finding>,
    pub asked: Asked,
}

/// What a change started from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    /// A snapshot's id.
    pub id: Digest,
    pub commit: Option<String>,
    pub files_changed: usize,
    /// Suspicious ones are the last to be left out.
    pub protected: Vec<ProtectedChange>,
    pub protected_omitted: usize,
}

named_enum! {
    ProtectedKind {
        Test = "test",
        /// Configuration of a test runner, or a script that runs tests.
        Runner = "runner",
        IgnoreFile = "ignore_file",
        ProjectFile = "project_file",
        /// One of the policy's `judging.protected_paths`.
        Listed = "listed",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProtectedChange {
    pub path: RepoPath,
    pub change: Change,
    pub kind: ProtectedKind,
    /// False for an ordinary new test.
    pub suspicious: bool,
}

impl std::fmt::Display for ProtectedChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.path, self.change)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Criterion {
    pub id: String,
    pub text: String,
    /// The numbers of the checks that bear on it.
    pub checks: Vec<usize>,
    pub needs_reviewer: bool,
    /// Covers its text and the whole definition of its checks, so evidence for one wording is none for another.
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    pub attempt: u32,
    /// The attempts that the task was allowed when this one was admitted.
    pub budget: u32,
}

/// The environment as flags and `proctor.toml` asked for it. The gate compares it with what the base asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Asked {
    pub image: Option<String>,
    pub workspace: Option<WorkspaceMode>,
    /// `NAME=value`, or `NAME` for the host's value.
    pub env: Vec<String>,
    pub limits: Limits,
    pub require: Vec<Requirement>,
    pub git: bool,
    /// The digest of the `[setup]` table.
    pub setup: Option<Digest>,
}

impl Judging {
    /// Equal for requests that carry the same specification and criteria.
    pub fn criteria_digest(&self) -> Option<Digest> {
        let digests: Vec<_> = self.criteria.iter().map(|criterion| criterion.digest).collect();
        (!digests.is_empty()).then(|| Digest::of_json(&(digests, &self.spec)))
    }
}
