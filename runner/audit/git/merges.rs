//! Finding the commits that are a gated change on a later base: merged, squashed or rebased.
//!
//! A squashed change's own commits may be gone. So the branch's later edits are taken back out of the commit, and what
//! is left must hash to the gated snapshot. That needs nothing of the change but its id.

use std::collections::{BTreeSet, HashMap, VecDeque};

use gix::ObjectId;
use gix::objs::tree::EntryKind;

use super::bases::Bases;
use super::snapshots::Snapshots;
use super::trees::{Difference, Entry, differences, merge};
use crate::audit::facts::{Base, Line, Merge};
use crate::model::{Digest, PathSet, RepoPath, Result};

/// For one commit, among the changes to the same paths. Those on the latest bases come first.
const MAX_GUESSES: usize = 128;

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

/// What may be a merge. With no head, it is worked out backwards.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Guess {
    base: Base,
    first: usize,
    head: Option<String>,
}

impl Guess {
    /// One for the snapshot without its submodules, and one for that with them.
    fn work_out(&self, snapshots: &mut Snapshots, line: &Line, last: usize) -> Option<Vec<Merge>> {
        let objects = snapshots.objects;
        objects.forget_made();
        let tree = |place: usize| line.commits[place].tree;
        let tree_of = |name: &str| {
            Some(
                objects
                    .commit(ObjectId::from_hex(name.as_bytes()).ok()?)?
                    .tree,
            )
        };
        let base = tree_of(&self.base.commit)?;
        let onto = tree(self.first - 1);
        // Taking the branch's edits out does not notice one that the commit has undone. Putting them back does.
        let on_base = |place| {
            merge(objects, onto, tree(place), base)
                .filter(|&change| merge(objects, base, onto, change) == Some(tree(place)))
        };
        let change = match &self.head {
            Some(head) => tree_of(head)
                .filter(|&head| merge(objects, base, onto, head) == Some(tree(last)))?,
            None => on_base(last)?,
        };
        let ids = snapshots.of(change).ok()?;
        let trees: Option<Vec<_>> = (self.first..last)
            .map(|place| Some(on_base(place)?.to_string()))
            .collect();
        let own = Merge {
            base: self.base.clone(),
            snapshot: ids.snapshot(),
            has_submodules: false,
            first: self.first,
            last,
            head: self.head.clone(),
            trees: trees?,
        };
        let whole = ids.with_submodules().map(|snapshot| Merge {
            snapshot,
            has_submodules: true,
            ..own.clone()
        });
        Some([own].into_iter().chain(whole).collect())
    }
}

/// A clone may lack the change's own commits, so both ways are tried.
pub(super) fn is_merge_of(snapshots: &mut Snapshots, line: &Line, stated: &Merge) -> bool {
    [stated.head.clone(), None].into_iter().any(|head| {
        let guess = Guess {
            base: stated.base.clone(),
            first: stated.first,
            head: head.clone(),
        };
        let found = guess.work_out(snapshots, line, stated.last);
        found.is_some_and(|found| {
            found.contains(&Merge {
                head,
                ..stated.clone()
            })
        })
    })
}

pub fn find_merges(
    snapshots: &mut Snapshots,
    line: &Line,
    bases: &Bases,
    candidates: &[Candidate],
) -> Result<Vec<Merge>> {
    let mut index = Index::new(line, bases, candidates);
    let mut merges: Vec<Merge> = Vec::new();
    let mut recent = VecDeque::new();
    if index.by_snapshot.is_empty() {
        return Ok(merges);
    }
    for last in 1..line.commits.len() {
        let commit = &line.commits[last];
        index.advance_to(last, &merges);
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
        let mut found: Vec<Merge> = Vec::new();
        for guess in index
            .by_name(snapshots, last)
            .into_iter()
            .chain(index.by_paths(last, &recent))
        {
            if !found
                .iter()
                .any(|known| known.first == guess.first && known.base == guess.base)
            {
                let worked_out = guess.work_out(snapshots, line, last).into_iter().flatten();
                found.extend(worked_out.filter(|merge| index.has(merge)));
            }
        }
        merges.extend(found);
        if commit.is_merge() {
            recent.clear();
        }
    }
    Ok(merges)
}

struct Index<'a> {
    line: &'a Line,
    bases: &'a Bases,
    by_snapshot: HashMap<Digest, Vec<&'a Candidate>>,
    /// Only those whose base has come, and which have not been found. A busy file has thousands in all.
    by_paths: HashMap<PathSet, Vec<&'a Candidate>>,
    /// The others, by the place of their base.
    waiting: HashMap<usize, Vec<&'a Candidate>>,
    by_pull: HashMap<u64, Vec<&'a Candidate>>,
    longest: usize,
}

impl<'a> Index<'a> {
    fn new(line: &'a Line, bases: &'a Bases, candidates: &'a [Candidate]) -> Self {
        let mut index = Self {
            line,
            bases,
            by_snapshot: HashMap::new(),
            by_paths: HashMap::new(),
            waiting: HashMap::new(),
            by_pull: HashMap::new(),
            longest: 0,
        };
        for candidate in candidates {
            // Most changes land on the base that they were gated on, and need no search.
            let is_on_base =
                |&place: &usize| place > 0 && line.facts.contents[place - 1].is(candidate.base);
            if candidate.snapshot == candidate.base
                || line.places_with(candidate.snapshot).iter().any(is_on_base)
            {
                continue;
            }
            index
                .by_snapshot
                .entry(candidate.snapshot)
                .or_default()
                .push(candidate);
            if let Some(place) = bases.since(candidate.base) {
                index.waiting.entry(place).or_default().push(candidate);
            }
            if let Some(pull) = candidate.pull {
                index.by_pull.entry(pull).or_default().push(candidate);
            }
            index.longest = index.longest.max(candidate.length);
        }
        index
    }

    /// One that was found stays for one more commit, which may be an empty one of its own.
    fn advance_to(&mut self, last: usize, found: &[Merge]) {
        for candidate in self.waiting.remove(&(last - 1)).into_iter().flatten() {
            if let Some(paths) = candidate.paths {
                self.by_paths.entry(paths).or_default().push(candidate);
            }
        }
        let earlier = found.iter().rev().skip_while(|merge| merge.last + 2 > last);
        for merge in earlier.take_while(|merge| merge.last + 2 == last) {
            let paths = self
                .by_snapshot
                .get(&merge.snapshot)
                .into_iter()
                .flatten()
                .filter_map(|candidate| candidate.paths);
            for paths in paths {
                let same = self.by_paths.entry(paths).or_default();
                same.retain(|one| {
                    (one.snapshot, one.base) != (merge.snapshot, merge.base.snapshot)
                });
            }
        }
    }

    fn has(&self, merge: &Merge) -> bool {
        let mut known = self.by_snapshot.get(&merge.snapshot).into_iter().flatten();
        known.any(|candidate| candidate.base == merge.base.snapshot)
    }

    /// `None` also where the change would be on its own base, which takes no merge.
    fn guess(&self, candidate: &Candidate, first: usize, head: Option<String>) -> Option<Guess> {
        let base = self.bases.before(candidate.base, first)?;
        (!self.line.facts.contents[first - 1].is(candidate.base)).then_some(Guess {
            base,
            first,
            head,
        })
    }

    /// By a merge's second parent, or by the number of a pull request in the subject.
    fn by_name(&self, snapshots: &mut Snapshots, last: usize) -> Vec<Guess> {
        let commit = &self.line.commits[last];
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
                candidates
                    .filter_map(|candidate| self.guess(candidate, last, Some(head.to_string()))),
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
        let candidates = numbers
            .filter_map(|number: u64| self.by_pull.get(&number))
            .flatten();
        guesses.extend(
            candidates
                .filter_map(|candidate| self.guess(candidate, last, candidate.commit.clone())),
        );
        guesses
    }

    /// `recent` holds what each commit up to `last` changed, latest first.
    fn by_paths(&self, last: usize, recent: &VecDeque<Vec<Difference>>) -> Vec<Guess> {
        let mut guesses = BTreeSet::new();
        let mut net = NetChange::default();
        for (earlier, changes) in recent.iter().enumerate() {
            changes.iter().for_each(|change| net.add_earlier(change));
            let candidates = self.by_paths.get(&net.paths).into_iter().flatten();
            for candidate in candidates.filter(|candidate| earlier <= candidate.length) {
                let heads = [None, candidate.commit.clone()].into_iter();
                guesses
                    .extend(heads.filter_map(|head| self.guess(candidate, last - earlier, head)));
            }
        }
        guesses.into_iter().rev().take(MAX_GUESSES).collect()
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
