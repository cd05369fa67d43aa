//! The commits that a change can have had as its base: those of the line, and those that its merges brought in.

use std::collections::{HashMap, HashSet, VecDeque};

use gix::ObjectId;

use super::objects::Objects;
use super::snapshots::Snapshots;
use crate::audit::commit::Commit;
use crate::audit::facts::{Base, Line};
use crate::model::{Digest, Result};

/// Of one merge. The line's oldest merges lead on into all the history before it.
const MAX_BROUGHT_IN: usize = 1000;

pub(super) struct Branches<'a> {
    objects: &'a Objects,
    seen: HashSet<ObjectId>,
}

impl<'a> Branches<'a> {
    pub fn new(objects: &'a Objects, line: &[Commit]) -> Self {
        let own = line.iter().flat_map(|commit| {
            [commit.id]
                .into_iter()
                .chain(commit.parents.first().copied())
        });
        Self {
            objects,
            seen: own.collect(),
        }
    }

    /// Ask about the line's commits oldest first.
    pub fn brought_in_by(&mut self, merge: &Commit) -> Vec<Commit> {
        let mut found = Vec::new();
        let mut to_visit = VecDeque::from(merge.parents.clone());
        while let Some(id) = to_visit
            .pop_front()
            .filter(|_| found.len() < MAX_BROUGHT_IN)
        {
            if self.seen.insert(id)
                && let Some(commit) = self.objects.commit(id)
            {
                to_visit.extend(&commit.parents);
                found.push(commit);
            }
        }
        found
    }
}

struct Known {
    place: usize,
    commit: ObjectId,
    project: Option<Digest>,
}

/// By their snapshots, oldest first.
pub struct Bases(HashMap<Digest, Vec<Known>>);

impl Bases {
    pub fn of(snapshots: &mut Snapshots, line: &Line) -> Result<Self> {
        let mut all: HashMap<_, Vec<_>> = HashMap::new();
        let mut branches = Branches::new(snapshots.objects, &line.commits);
        for (place, (commit, contents)) in line.commits.iter().zip(&line.facts.contents).enumerate()
        {
            snapshots.objects.stop_if_interrupted()?;
            for merged in branches.brought_in_by(commit) {
                // A partial clone may lack its files.
                let Ok(ids) = snapshots.of(merged.tree) else {
                    continue;
                };
                let project = snapshots.project_in(merged.tree)?;
                for snapshot in [ids.snapshot()].into_iter().chain(ids.with_submodules()) {
                    all.entry(snapshot).or_default().push(Known {
                        place,
                        commit: merged.id,
                        project,
                    });
                }
            }
            for snapshot in contents.snapshots() {
                all.entry(snapshot).or_default().push(Known {
                    place,
                    commit: commit.id,
                    project: contents.project,
                });
            }
        }
        Ok(Self(all))
    }

    /// The place from which the branch has had a commit with these files.
    pub fn since(&self, snapshot: Digest) -> Option<usize> {
        Some(self.0.get(&snapshot)?.first()?.place)
    }

    /// The latest with these files that the branch had before the commit at `end`.
    pub(super) fn before(&self, snapshot: Digest, end: usize) -> Option<Base> {
        let known = self
            .0
            .get(&snapshot)?
            .iter()
            .rfind(|known| known.place < end)?;
        Some(Base {
            place: known.place,
            commit: known.commit.to_string(),
            snapshot,
            project: known.project,
        })
    }

    pub(super) fn has(&self, base: &Base) -> bool {
        let is_it = |known: &Known| {
            known.place <= base.place
                && base.commit.parse().ok() == Some(known.commit)
                && known.project == base.project
        };
        self.0
            .get(&base.snapshot)
            .is_some_and(|all| all.iter().any(is_it))
    }
}
