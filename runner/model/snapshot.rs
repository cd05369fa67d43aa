//! The description of a captured tree.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Digest, HostPath, Layer, RepoPath, named_enum};

pub const PROJECT_FILE: &str = "proctor.toml";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Snapshot {
    /// The git tree id in the SHA-256 object format.
    pub id: Digest,
    pub files: u64,
    pub bytes: u64,
    /// A commit of which these bytes are a checkout.
    pub commit: Option<String>,
    /// Only where git would not store these very bytes.
    #[serde(default)]
    pub view: Option<View>,
    /// Untracked files that look like credentials, and were left out.
    pub withheld: Vec<RepoPath>,
    /// Pipes, sockets, devices and absent submodules, which have no bytes to capture.
    pub skipped: Vec<RepoPath>,
    /// Ignored files that `--include` brought in.
    pub included: Vec<RepoPath>,
    /// A few of the small ignored files that were left out, in case a check misses one.
    pub ignored: Vec<RepoPath>,
    /// A few of the folders that hold nothing to capture, in case a check misses one.
    #[serde(default)]
    pub empty_folders: Vec<RepoPath>,
    /// The dependency folders in the tree. They are no part of the snapshot's id.
    pub dependencies: Vec<Layer>,
    /// The names of the project manifests that it holds, in any folder.
    pub manifests: Vec<String>,
    pub origin: Origin,
    /// It came from a git repository, so its checks get a made-up one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_git: bool,
    /// The files that the change touched, in groups, oldest first. Each group is dated later than the one before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Vec<RepoPath>>,
}

/// Git's view of a snapshot: the tree that it would store for those bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct View {
    /// In the same format as a snapshot's id. It rests only on conversions that proctor worked out itself.
    pub id: Digest,
    /// How many files each conversion changes.
    pub converted: BTreeMap<Conversion, usize>,
    /// Files under a filter that proctor does not know. Only git's index says that they are the commit's.
    pub unverified: Vec<RepoPath>,
    /// Files that hold git's blob, because what their filter makes of it was not at hand.
    pub unfiltered: Vec<RepoPath>,
    /// The converted files, by their places in order of path. Only an upload carries them.
    #[serde(default, skip_serializing)]
    pub positions: BTreeMap<Conversion, Vec<usize>>,
}

named_enum! {
    /// What git does to a file between the work tree and a commit.
    Conversion {
        Lfs = "git_lfs",
        Encoding = "encoding",
        LineEnds = "line_ends",
        Ident = "ident",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
    #[default]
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
    /// Whether its checks get a made-up repository without asking. A gate takes evidence for these bytes wherever
    /// they came from, so a project that declares checks has one also when it comes as a tar or a copy.
    pub fn has_repository(&self) -> bool {
        self.is_git || self.manifests.iter().any(|name| name == PROJECT_FILE)
    }

    /// The id of the tree that git would store. Checkouts of one commit share it, whatever their conversions.
    pub fn view_id(&self) -> Digest {
        self.view.as_ref().map_or(self.id, |view| view.id)
    }

    /// With what a server needs to work the view out again.
    pub fn description_for_upload(&self) -> serde_json::Value {
        let mut description = serde_json::json!(self);
        if let Some(view) = &self.view {
            description["view"]["positions"] = serde_json::json!(view.positions);
        }
        description
    }

    /// The member's own upload of these bytes, or else the first capture. What another member said about the
    /// bytes is no part of their id, and could be anything.
    pub fn for_member(mut captures: Vec<Self>, member: &str) -> Option<Self> {
        captures.sort_by_key(|capture| capture.origin.uploader() != Some(member));
        let capture = captures.into_iter().next()?;
        if capture
            .origin
            .uploader()
            .is_none_or(|uploader| uploader == member)
        {
            return Some(capture);
        }
        Some(Self {
            commit: None,
            view: None,
            withheld: Vec::new(),
            skipped: Vec::new(),
            included: Vec::new(),
            ignored: Vec::new(),
            empty_folders: Vec::new(),
            dependencies: Vec::new(),
            ..capture
        })
    }
}

impl Origin {
    pub fn uploader(&self) -> Option<&str> {
        if let Self::Upload { by, .. } = self {
            Some(by)
        } else {
            None
        }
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
