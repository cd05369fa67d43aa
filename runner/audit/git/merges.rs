//! Finding the commits that are a gated change on a later base: merged, squashed or rebased.
//!
//! A squashed change's own commits may be gone. So the branch's later edits are taken back out of the commit, and what
//! is left must hash to the gated snapshot. That needs nothing of the change but its id.

use std::collections::{BTreeSet, HashMap, VecDeque};

use gix::ObjectId;
use gix::objs::tree::EntryKind;

use super::snapshots::Snapshots;
use super::trees::{Difference, Entry, differences, merge};
use crate::audit::facts::{Line, Merge};
use crate::model::{Digest, PathSet, RepoPath, Result};

/// For one commit, of the bases of changes to the same paths.
const MAX_BASES_TRIED: usize = 64;

/// A change that a gate was asked about.
pub struct Candidate {
    pub snapshot: Digest,
    pub base: Digest,
    pub paths: Option<PathSet>,
    /// How many commits it had.
    pub length: usize,
    pub commit: Option<String>,
    pub pull: Option<u64>,
}

/// Works out a merge that is known but for its snapshot and its trees.
fn work_out(snapshots: &mut Snapshots, line: &Line, guess: &Merge) -> Option<Vec<Merge>> {
    let objects = snapshots.objects;
    objects.forget_made();
    let tree = |place: usize| line.commits[place].tree;
    let base = tree(guess.base);
    let onto = tree(guess.first - 1);
    let on_base = |place| merge(objects, onto, tree(place), base);
    let change = match &guess.head {
        Some(head) => {
            let head = objects
                .commit(ObjectId::from_hex(head.as_bytes()).ok()?)?
                .tree;
            (merge(objects, base, onto, head)? == tree(guess.last)).then_some(head)?
        }
        None => on_base(guess.last)?,
    };
    let ids = snapshots.of(change).ok()?;
    let trees: Option<Vec<_>> = (guess.first..guess.last)
        .map(|place| Some(on_base(place)?.to_string()))
        .collect();
    let trees = trees?;
    let found = |snapshot, has_submodules| Merge {
        snapshot,
        has_submodules,
        trees: trees.clone(),
        ..guess.clone()
    };
    Some(
        [found(ids.snapshot(), false)]
            .into_iter()
            .chain(ids.with_submodules().map(|id| found(id, true)))
            .collect(),
    )
}

/// A forge may have dropped the change's own commits since, so both ways are tried.
pub(super) fn is_merge_of(snapshots: &mut Snapshots, line: &Line, stated: &Merge) -> bool {
    [
        stated.clone(),
        Merge {
            head: None,
            ..stated.clone()
        },
    ]
    .iter()
    .any(|merge| work_out(snapshots, line, merge).is_some_and(|found| found.contains(merge)))
}

#[derive(Default)]
struct Index<'a> {
    by_snapshot: HashMap<Digest, Vec<&'a Candidate>>,
    by_paths: HashMap<PathSet, Vec<&'a Candidate>>,
    by_pull: HashMap<u64, Vec<&'a Candidate>>,
    longest: usize,
}

pub fn find_merges(
    snapshots: &mut Snapshots,
    line: &Line,
    candidates: &[Candidate],
) -> Result<Vec<Merge>> {
    // Most changes land on the base that they were gated on, and need no search.
    let has_landed = |candidate: &Candidate| {
        let is_on_base =
            |&place: &usize| place > 0 && line.facts.contents[place - 1].is(candidate.base);
        candidate.snapshot == candidate.base
            || line.places_with(candidate.snapshot).iter().any(is_on_base)
    };
    let mut index = Index::default();
    for candidate in candidates
        .iter()
        .filter(|one| !line.places_with(one.base).is_empty() && !has_landed(one))
    {
        index
            .by_snapshot
            .entry(candidate.snapshot)
            .or_default()
            .push(candidate);
        candidate
            .paths
            .iter()
            .for_each(|paths| index.by_paths.entry(*paths).or_default().push(candidate));
        candidate
            .pull
            .iter()
            .for_each(|pull| index.by_pull.entry(*pull).or_default().push(candidate));
        index.longest = index.longest.max(candidate.length);
    }
    let mut merges = Vec::new();
    let mut recent = VecDeque::new();
    for last in (1..line.commits.len()).filter(|_| !index.by_snapshot.is_empty()) {
        let commit = &line.commits[last];
        recent.push_front(differences(
            snapshots.objects,
            line.commits[last - 1].tree,
            commit.tree,
        )?);
        // One more, for work that was not yet committed when the gate was asked.
        recent.truncate(if commit.is_merge() {
            1
        } else {
            index.longest + 1
        });
        for guess in index.guesses(snapshots, line, last, &recent) {
            let is_gated = |found: &Merge| {
                let mut known = index.by_snapshot.get(&found.snapshot).into_iter().flatten();
                known.any(|candidate| line.facts.contents[found.base].is(candidate.base))
            };
            let is_found = |known: &Merge| (known.first, known.base) == (guess.first, guess.base);
            if !merges
                .iter()
                .rev()
                .take_while(|known: &&Merge| known.last == last)
                .any(is_found)
            {
                merges.extend(
                    work_out(snapshots, line, &guess)
                        .into_iter()
                        .flatten()
                        .filter(is_gated),
                );
            }
        }
        if commit.is_merge() {
            recent.clear();
        }
    }
    Ok(merges)
}

impl Index<'_> {
    /// `recent` holds what each commit up to `last` changed, latest first.
    fn guesses(
        &self,
        snapshots: &mut Snapshots,
        line: &Line,
        last: usize,
        recent: &VecDeque<Vec<Difference>>,
    ) -> Vec<Merge> {
        let commit = &line.commits[last];
        let guess = |candidate: &Candidate, first: usize, head: Option<String>| {
            let base = line
                .latest_with(candidate.base, first)
                .filter(|&base| base + 1 < first)?;
            Some(Merge {
                base,
                snapshot: Digest::default(),
                has_submodules: false,
                first,
                last,
                head,
                trees: Vec::new(),
            })
        };
        let mut guesses = Vec::new();
        if let [_, head] = commit.parents[..]
            && let Some(ids) = snapshots
                .objects
                .commit(head)
                .and_then(|head| snapshots.of(head.tree).ok())
        {
            let own = [ids.snapshot()].into_iter().chain(ids.with_submodules());
            let candidates = own.filter_map(|id| self.by_snapshot.get(&id)).flatten();
            guesses.extend(
                candidates.filter_map(|candidate| guess(candidate, last, Some(head.to_string()))),
            );
        }
        // A squash changes other paths than its pull request did, where the branch has made some of the same edits.
        let numbers = commit.subject.split(['#', '!']).skip(1);
        let numbers = numbers.filter_map(|rest| {
            rest.split(|next: char| !next.is_ascii_digit())
                .next()?
                .parse()
                .ok()
        });
        for candidate in numbers
            .filter_map(|number: u64| self.by_pull.get(&number))
            .flatten()
        {
            guesses.extend(guess(candidate, last, candidate.commit.clone()));
        }

        let mut tried = BTreeSet::new();
        let mut net = NetChange::default();
        for (earlier, changes) in recent.iter().enumerate() {
            changes.iter().for_each(|change| net.add_earlier(change));
            let candidates = self.by_paths.get(&net.paths).into_iter().flatten();
            for candidate in candidates.filter(|candidate| earlier <= candidate.length) {
                if let Some(found) = guess(candidate, last - earlier, None) {
                    tried.insert((found.base, found.first, candidate.commit.as_ref()));
                }
            }
        }
        for (base, first, head) in tried.into_iter().rev().take(MAX_BASES_TRIED) {
            let heads = [None].into_iter().chain(head.cloned().map(Some));
            guesses.extend(heads.map(|head| Merge {
                base,
                snapshot: Digest::default(),
                has_submodules: false,
                first,
                last,
                head,
                trees: Vec::new(),
            }));
        }
        guesses
    }
}

/// The files that a series of commits leaves changed.
#[derive(Default)]
struct NetChange<'a> {
    paths: PathSet,
    /// What each path ends as, and whether it is in `paths`.
    ends: HashMap<&'a RepoPath, (Option<Entry>, bool)>,
}

impl<'a> NetChange<'a> {
    fn add_earlier(&mut self, change: &'a Difference) {
        let file = |entry: Option<Entry>| entry.filter(|entry| entry.kind != EntryKind::Commit);
        let (end, is_changed) = self
            .ends
            .entry(&change.path)
            .or_insert((file(change.new), false));
        if *is_changed != (file(change.old) != *end) {
            *is_changed = !*is_changed;
            self.paths.toggle(&change.path);
        }
    }
}
