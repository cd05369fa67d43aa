//! The description of a captured tree.

use serde::{Deserialize, Serialize};

use super::{Digest, HostPath, Layer, RepoPath, named_enum};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The git tree id in the SHA-256 object format.
    pub id: Digest,
    pub files: u64,
    pub bytes: u64,
    /// A commit that holds exactly these bytes.
    pub commit: Option<String>,
    /// Untracked files that look like credentials, and were left out.
    pub withheld: Vec<RepoPath>,
    /// Pipes, sockets, devices and absent submodules, which have no bytes to capture.
    pub skipped: Vec<RepoPath>,
    /// Ignored files that `--include` brought in.
    pub included: Vec<RepoPath>,
    /// A few of the small ignored files that were left out, in case a check misses one.
    pub ignored: Vec<RepoPath>,
    /// The dependency folders in the tree. They are no part of the snapshot's id.
    pub dependencies: Vec<Layer>,
    /// The names of the project manifests that it holds, in any folder.
    pub manifests: Vec<String>,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Origin {
    /// A git work tree or a plain folder, with the patterns that chose its files.
    Tree {
        path: HostPath,
        #[serde(flatten)]
        selection: Selection,
    },
    Revision {
        path: HostPath,
    },
    Tar,
    /// A client sent it to a server, which has only the client's word for its commit.
    Upload {
        #[serde(default)]
        by: String,
        #[serde(flatten)]
        selection: Selection,
    },
}

/// Patterns that change which files are captured.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// Files that are captured although they look like credentials.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed: Vec<String>,
    /// Files that are captured although they are ignored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
}

impl Snapshot {
    /// The member's own upload of these bytes, or else the first capture. What another member said about the
    /// bytes is no part of their id, and could be anything.
    pub fn for_member(mut captures: Vec<Self>, member: &str) -> Option<Self> {
        captures.sort_by_key(|capture| capture.origin.uploader() != Some(member));
        let capture = captures.into_iter().next()?;
        if capture.origin.uploader().is_none_or(|uploader| uploader == member) {
            return Some(capture);
        }
        let (commit, withheld, skipped, included, ignored, dependencies) = Default::default();
        Some(Self { commit, withheld, skipped, included, ignored, dependencies, ..capture })
    }
}

impl Origin {
    pub fn uploader(&self) -> Option<&str> {
        if let Self::Upload { by, .. } = self { Some(by) } else { None }
    }

    pub fn is_revision(&self) -> bool {
        matches!(self, Self::Revision { .. })
    }

    pub fn path(&self) -> Option<&HostPath> {
        match self {
            Self::Tree { path, .. } | Self::Revision { path } => Some(path),
            Self::Tar | Self::Upload { .. } => None,
        }
    }
}

named_enum! {
    /// Whether the tree on disk still holds the bytes that were captured.
    Applicability {
        Unchanged = "unchanged",
        Changed = "changed",
        NotChecked = "not_checked",
    }
}
