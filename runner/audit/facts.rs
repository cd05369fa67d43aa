//! A first-parent line, and what only its files can tell. The exporter has those, and signs these facts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use gix::ObjectId;
use serde::{Deserialize, Serialize};

use super::commit::Commit;
use crate::model::{Digest, MovedSubmodule, RepoPath};

/// Every number in it is a place on the line.
#[derive(Default, Serialize, Deserialize)]
pub struct Facts {
    /// Where the range begins. What lies before it holds the bases of its first changes.
    pub first: usize,
    /// One for each commit.
    pub contents: Vec<Contents>,
    pub merges: Vec<Merge>,
    /// For commits off the line that an answer names as its tip: where their own first-parent line leaves this one.
    pub forks: BTreeMap<String, usize>,
    /// The latest commit that each trusted ref has now, by its name in a policy. The default one's name is empty.
    pub trunks: BTreeMap<String, usize>,
    pub watch: Option<Watch>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Contents {
    /// The id of a snapshot of just the commit's own files.
    pub snapshot: Digest,
    /// The same with its submodules' files, where any were at hand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub with_submodules: Option<Digest>,
    /// It has submodules, and none was at hand.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_submodules: bool,
    /// The digest of the text of its `proctor.toml`.
    pub project: Option<Digest>,
    /// Since its first parent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub submodules: Vec<MovedSubmodule>,
    /// Those of them whose files are not in `with_submodules`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<RepoPath>,
    /// For a merge, the snapshot of its second parent. Its runs say why a change was not gated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merged: Option<Digest>,
    /// For a merge, the authors of the commits that it brings in.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub merged_authors: BTreeSet<String>,
}

impl Contents {
    pub fn snapshots(&self) -> impl Iterator<Item = Digest> + use<> {
        [self.snapshot].into_iter().chain(self.with_submodules)
    }

    pub fn is(&self, snapshot: Digest) -> bool {
        self.snapshots().any(|own| own == snapshot)
    }
}

/// A commit in the branch's history, on which a change was gated.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Base {
    /// Its own place, or that of the merge which brought it in.
    pub place: usize,
    pub commit: String,
    pub snapshot: Digest,
    pub project: Option<Digest>,
}

/// The commits `first..=last` are the change from `base` to `snapshot`, merged with no conflict onto a later commit.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    pub base: Base,
    pub snapshot: Digest,
    /// The snapshot holds the files of its submodules.
    pub has_submodules: bool,
    pub first: usize,
    pub last: usize,
    /// A commit that has the snapshot's files, where the merge was worked out from that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<String>,
    /// The trees that the commits before `last` would have on the base.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trees: Vec<String>,
}

/// A server is this branch's required check.
#[derive(Clone, Serialize, Deserialize)]
pub struct Watch {
    pub branch: String,
    /// The latest commit of the line that the branch has.
    pub through: usize,
    /// The stretches of the ledger in which it was registered.
    pub periods: Vec<Range<u64>>,
}

/// Oldest first.
pub struct Line {
    pub commits: Vec<Commit>,
    pub facts: Facts,
    places: HashMap<ObjectId, usize>,
    by_snapshot: HashMap<Digest, Vec<usize>>,
}

impl Line {
    pub fn new(commits: Vec<Commit>, facts: Facts) -> Self {
        let mut by_snapshot: HashMap<_, Vec<_>> = HashMap::new();
        for (place, contents) in facts.contents.iter().enumerate() {
            for snapshot in contents.snapshots() {
                by_snapshot.entry(snapshot).or_default().push(place);
            }
        }
        Self {
            places: commits
                .iter()
                .zip(0..)
                .map(|(commit, place)| (commit.id, place))
                .collect(),
            commits,
            facts,
            by_snapshot,
        }
    }

    /// Without the commits before `start`, and the merges that are not `wanted`.
    pub fn cut(mut self, start: usize, wanted: &BTreeSet<Digest>) -> Self {
        let facts = &mut self.facts;
        facts
            .merges
            .retain(|merge| wanted.contains(&merge.snapshot));
        let bases = facts.merges.iter().map(|merge| merge.base.place);
        let start = bases.fold(start.min(facts.first.saturating_sub(1)), usize::min);
        self.commits.drain(..start);
        facts.contents.drain(..start);
        facts.contents[0].submodules.clear();
        facts.first -= start;
        for merge in &mut facts.merges {
            [&mut merge.base.place, &mut merge.first, &mut merge.last]
                .into_iter()
                .for_each(|place| *place -= start);
        }
        Self::new(self.commits, self.facts)
    }

    /// Whether every place in the facts is on the line.
    pub(super) fn is_whole(&self) -> bool {
        let length = self.commits.len();
        let is_ordered = |merge: &Merge| {
            merge.base.place < merge.first && merge.first <= merge.last && merge.last < length
        };
        self.facts.contents.len() == length
            && self.facts.first < length
            && self.facts.merges.iter().all(is_ordered)
            && self.facts.forks.values().all(|&place| place < length)
    }

    pub fn place_of(&self, id: ObjectId) -> Option<usize> {
        self.places.get(&id).copied()
    }

    pub fn place_named(&self, name: &str) -> Option<usize> {
        self.place_of(ObjectId::from_hex(name.as_bytes()).ok()?)
    }

    pub fn places_with(&self, snapshot: Digest) -> &[usize] {
        self.by_snapshot.get(&snapshot).map_or(&[], Vec::as_slice)
    }

    /// The latest commit before `end` that has these files.
    pub fn latest_with(&self, snapshot: Digest, end: usize) -> Option<usize> {
        let places = self.places_with(snapshot);
        places[..places.partition_point(|&place| place < end)]
            .last()
            .copied()
    }

    /// The snapshots whose evidence bears on the range.
    pub fn snapshots(&self) -> BTreeSet<Digest> {
        let Facts {
            first,
            contents,
            merges,
            ..
        } = &self.facts;
        let merged = merges.iter().filter(|merge| merge.last >= *first);
        let own = contents[*first..].iter().flat_map(Contents::snapshots);
        let heads = contents[*first..]
            .iter()
            .filter_map(|contents| contents.merged);
        own.chain(heads)
            .chain(merged.map(|merge| merge.snapshot))
            .collect()
    }
}
