//! What is signed with a gate's answer, so that an audit can tie it to commits and tell whether it came before them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Digest, Error, InputCode, RepoPath, Result};

/// A forge rebases no longer series.
pub const MAX_SERIES: usize = 250;

/// Where a change stood in its repository when the gate was asked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Position {
    /// The trusted branch's commit. Whatever it lacks had not been merged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tip: Option<String>,
    /// The commits on the first-parent line from the base, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<String>,
    /// git's tree of each, by which it is known after a rebase.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trees: Vec<String>,
    /// When a commit hook asks: the author's date of the commit that git is making, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub committing: Option<i64>,
}

impl Position {
    pub fn is_unknown(&self) -> bool {
        *self == Self::default()
    }

    /// For a client's, which is about to be signed.
    pub fn refuse_unfit(&self) -> Result<()> {
        let is_id = |id: &String| {
            [40, 64].contains(&id.len()) && id.bytes().all(|digit| digit.is_ascii_hexdigit())
        };
        let mut ids = self.tip.iter().chain(&self.commits).chain(&self.trees);
        if self.commits.len().max(self.trees.len()) <= MAX_SERIES && ids.all(is_id) {
            return Ok(());
        }
        Err(Error::invalid(
            InputCode::Usage,
            format!(
                "`position` holds something else than a tip and up to {MAX_SERIES} commits with their trees."
            ),
            "Give git's full ids, or leave it out.",
        ))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Occasion {
    #[serde(flatten)]
    pub position: Position,
    /// The commit that was asked about. A work tree may have none.
    pub commit: Option<String>,
    /// `URL@BRANCH`, where a server answered for a pull request, and had just fetched the tip itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The base, as git would store it.
    pub base_view: Digest,
    pub paths: PathSet,
    /// The digest of the `proctor.toml` that said what is required, if that was not the base's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<Digest>,
    /// The keys that the gate knew to be revoked, each with the ledger's index from which it was.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub revoked: BTreeMap<Digest, u64>,
}

impl Occasion {
    /// The trusted branch moves all the time, and the first answer for a commit says most.
    pub fn repeats(&self, earlier: &Self) -> bool {
        let mut same = self.clone();
        if self.commit.is_some() {
            same.position.tip.clone_from(&earlier.position.tip);
        }
        same == *earlier
    }
}

/// Equal for changes to the same paths. It only narrows a search, and proves nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PathSet(Digest);

impl PathSet {
    pub fn of<'a>(paths: impl IntoIterator<Item = &'a RepoPath>) -> Self {
        let mut set = Self::default();
        paths.into_iter().for_each(|path| set.toggle(path));
        set
    }

    /// Adds a path, or takes out one that it has.
    pub fn toggle(&mut self, path: &RepoPath) {
        for (own, other) in self.0.0.iter_mut().zip(Digest::of(path.as_bytes()).0) {
            *own ^= other;
        }
    }
}
