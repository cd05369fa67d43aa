//! Repositories on a forge, and their pull requests, as a server knows them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Change, Digest, Problem, ProtectedChange, ProtectedKind, RepoPath, RequestId, named_enum,
};

named_enum! {
    ForgeKind {
        Gitea = "gitea",
        Forgejo = "forgejo",
        Github = "github",
        Gitlab = "gitlab",
    }
}

impl ForgeKind {
    /// Between a repository's address and a pull request's number.
    pub fn pulls_path(self) -> &'static str {
        match self {
            Self::Gitea | Self::Forgejo => "pulls",
            Self::Github => "pull",
            Self::Gitlab => "-/merge_requests",
        }
    }
}

/// A repository that a team's admin has registered. It holds no secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registration {
    pub name: String,
    pub url: String,
    /// The trusted branch. Pull requests into any other are passed over.
    pub branch: String,
    /// The name of its statuses.
    pub context: String,
    /// A fork's pull request runs without an approval.
    pub run_forks: bool,
    /// The forge's name for the account that the server posts as.
    pub account: String,
}

impl Registration {
    /// The name by which signed evidence knows its trusted branch.
    pub fn branch_name(&self) -> String {
        format!("{}@{}", self.url, self.branch)
    }
}

/// The pull request for which a server made a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PullRef {
    pub repository: String,
    pub number: u64,
    /// Equal for changes that have the same diff, whatever their bases.
    pub diff: Digest,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub submodules: Vec<MovedSubmodule>,
}

/// Its commit is no part of a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct MovedSubmodule {
    pub path: RepoPath,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl PullRef {
    /// No check has seen what a submodule moved to, so a person must.
    pub fn protected(&self) -> impl Iterator<Item = ProtectedChange> {
        self.submodules.iter().map(|moved| ProtectedChange {
            path: moved.path.clone(),
            change: match (&moved.from, &moved.to) {
                (None, _) => Change::Added,
                (_, None) => Change::Deleted,
                _ => Change::Modified,
            },
            kind: ProtectedKind::Listed,
            suspicious: true,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pull {
    pub repository: String,
    pub number: u64,
    #[serde(flatten)]
    pub facts: PullFacts,
    /// Its heads and its merge queue's commits, oldest first.
    pub commits: Vec<PullCommit>,
    pub comment: Option<PostedComment>,
    pub updated_at: Timestamp,
}

/// What the forge says of a pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullFacts {
    pub title: String,
    pub opener: String,
    pub head: String,
    /// The name of the branch that it comes from.
    pub branch: String,
    /// Whoever opened it may have no right to write.
    pub is_fork: bool,
    pub is_merged: bool,
    /// And aimed at the trusted branch.
    pub is_open: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PostedComment {
    pub id: u64,
    pub text: Digest,
}

/// A commit that a merge queue has made for a pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueEntry {
    pub number: u64,
    pub commit: String,
    pub reference: String,
    /// GitLab's, to which the status must be added.
    pub pipeline: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullCommit {
    pub commit: String,
    pub queued: Option<QueueEntry>,
    /// It is the head of an open pull request, or is in the queue.
    pub is_live: bool,
    /// The commit that it was judged against.
    pub base: Option<String>,
    /// Stands for the required checks, and for the policy's settings that bear on their run.
    pub terms: Option<Digest>,
    pub request: Option<RequestId>,
    pub status: CommitStatus,
}

named_enum! {
    GateState {
        // From the best to the worst.
        Open = "open",
        Running = "running",
        NeedsPerson = "needs_person",
        CouldNotRun = "could_not_run",
        Closed = "closed",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitStatus {
    pub state: GateState,
    pub description: String,
    /// The gate's reasons, or why nothing could run.
    pub reasons: Vec<Problem>,
}

impl CommitStatus {
    pub fn new(state: GateState, description: impl Into<String>) -> Self {
        Self {
            state,
            description: description.into(),
            reasons: Vec::new(),
        }
    }
}

impl PullCommit {
    pub fn new(commit: String, queued: Option<QueueEntry>) -> Self {
        Self {
            commit,
            queued,
            is_live: true,
            base: None,
            terms: None,
            request: None,
            status: CommitStatus::new(GateState::Running, "The checks are running."),
        }
    }
}

impl Pull {
    pub fn head(&self) -> Option<&PullCommit> {
        self.commits
            .iter()
            .find(|one| one.commit == self.facts.head)
    }

    /// The latest commit that the request answers for.
    pub fn commit_of(&self, request: RequestId) -> Option<&PullCommit> {
        let own = self
            .commits
            .iter()
            .filter(|one| one.request == Some(request));
        own.max_by_key(|one| one.is_live)
    }

    /// The path of its page, beneath its team's.
    pub fn page(&self) -> String {
        format!("repositories/{}/pulls/{}", self.repository, self.number)
    }
}

impl std::fmt::Display for Pull {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}#{}", self.repository, self.number)
    }
}
