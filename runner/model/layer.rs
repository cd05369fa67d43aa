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
    /// Captured files that it sees as empty Rust programs.
    pub stubs: Vec<String>,
    /// What is kept of its writes, as in `.gitignore`.
    pub outputs: Vec<String>,
    pub network: bool,
}
