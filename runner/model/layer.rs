//! What lies beneath the source in a workspace: dependencies and caches, as immutable layers.

use serde::{Deserialize, Serialize};

use super::{Digest, RepoPath, named_enum};

named_enum! {
    LayerKind {
        /// Dependency folders that were captured with the tree.
        Installed = "installed",
        /// Dependencies that a setup step installed.
        Setup = "setup",
        /// Dependencies that were compiled ahead, to save a check the time.
        WarmCache = "warm_cache",
        /// What a check's own build made on the base.
        WarmBuild = "warm_build",
        /// A made-up repository that holds the snapshot as its one commit.
        Git = "git",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Layer {
    pub kind: LayerKind,
    /// The ecosystem, or whoever else asked for it.
    pub name: String,
    pub digest: Digest,
    /// The folders that it provides.
    pub paths: Vec<RepoPath>,
    /// Each host and port that its setup step reached.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    /// Only for a warm build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub built_on: Option<BuiltOn>,
}

impl Layer {
    pub fn new(kind: LayerKind, name: &str, digest: Digest) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            digest,
            paths: Vec::new(),
            hosts: Vec::new(),
            built_on: None,
        }
    }
}

/// The base on which a warm build was made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BuiltOn {
    pub snapshot: Digest,
    pub commit: String,
    /// How many builds, each on an ancestor of the commit, it took up from.
    pub earlier_builds: u32,
    /// The date of its outputs, in seconds since 1970. A check's edits are dated later.
    pub dated: u64,
    /// The size of the layer.
    pub bytes: u64,
}

/// A command that makes a layer, in a sandbox of its own that sees only its inputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SetupStep {
    pub kind: LayerKind,
    pub name: String,
    pub command: String,
    pub cwd: RepoPath,
    /// The captured files that it sees, as in `.gitignore`.
    pub inputs: Vec<String>,
    pub inputs_digest: Digest,
    /// Captured files that it sees empty, or in Rust as empty programs.
    pub stubs: Vec<String>,
    /// What is kept of its writes, as in `.gitignore`.
    pub outputs: Vec<String>,
    /// Whether it reaches the registries.
    pub network: bool,
    /// The digest of the machine's registry settings, without their logins, and of the policy's hosts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registries: Option<Digest>,
    /// The command that installs the same on the host, which makes the step needless.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by_hand: Option<String>,
}

impl SetupStep {
    /// The name of the step that `proctor.toml` declares.
    pub const PROJECT: &str = "project";

    pub fn is_built_in(&self) -> bool {
        self.name != Self::PROJECT
    }
}
