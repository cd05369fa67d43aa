//! The modification times of captured files. A snapshot holds none, and make decides by them what is stale.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{Digest, RepoPath, Result};
use crate::snapshot::{Item, ItemKind, MODIFIED, Objects};

/// From one group of edits to the next.
const STEP_SECONDS: u64 = 60;
/// Between the outputs of a warm build and a check's first edit. The builds that take up from it date their edits here.
const STEPS_OF_BUILDS: u64 = 20;

/// The date for the outputs of a warm build. It must be later than the toolchain's own files, such as system headers,
/// and leave room before the present for the edits that follow.
pub fn date_of_outputs(now: u64) -> u64 {
    now.saturating_sub(86_400).max(MODIFIED + 1)
}

fn steps_to(date: u64) -> u64 {
    date.saturating_sub(MODIFIED).div_ceil(STEP_SECONDS)
}

/// How many steps later than the rest each file is dated. A folder stands for the files in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dates(BTreeMap<RepoPath, u64>);

impl Dates {
    /// `edits` are groups of paths, oldest first.
    pub fn of(edits: &[Vec<RepoPath>]) -> Self {
        Self(
            (1..)
                .zip(edits)
                .flat_map(|(steps, group)| group.iter().map(move |path| (path.clone(), steps)))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Dates the files as if nothing had ever changed them.
    pub fn reset(&mut self, paths: impl IntoIterator<Item = RepoPath>) {
        let dated: Vec<_> = paths
            .into_iter()
            .filter(|path| self.steps(path) > 0)
            .collect();
        self.0.extend(dated.into_iter().map(|path| (path, 0)));
    }

    /// For a build that takes up from `earlier` ones. Tools note a source's date and size, so no other build and no
    /// check may give the same date to other bytes.
    pub fn of_build(paths: Vec<RepoPath>, outputs: u64, earlier: u32) -> Self {
        let steps = steps_to(outputs) + u64::from(earlier);
        Self(paths.into_iter().map(|path| (path, steps)).collect())
    }

    /// Leaves none of these files at the usual date. Edits stay later than the files that were not edited.
    pub fn raise(&mut self, paths: Vec<RepoPath>) {
        let was_reset = |path: &&RepoPath| paths.iter().any(|raised| path.is_within(raised));
        let reset = self.0.iter().filter(|(_, steps)| **steps == 0);
        let reset = reset.map(|(path, _)| path).filter(was_reset);
        let usual = paths.iter().filter(|path| self.steps(path) == 0);
        let raised: Vec<_> = usual.chain(reset).cloned().collect();
        if !raised.is_empty() {
            let later = self.0.values_mut().filter(|steps| **steps > 0);
            later.for_each(|steps| *steps += 1);
            self.0.extend(raised.into_iter().map(|path| (path, 1)));
        }
    }

    /// Moves every edit past the outputs of a warm build.
    pub fn follow(&mut self, outputs: u64) {
        let edited = self.0.values_mut().filter(|steps| **steps > 0);
        edited.for_each(|steps| *steps += steps_to(outputs) + STEPS_OF_BUILDS);
    }

    /// Dates the files after all others.
    pub fn touch(&mut self, paths: impl IntoIterator<Item = RepoPath>) {
        let latest = self.0.values().max().map_or(1, |steps| steps + 1);
        self.0.extend(paths.into_iter().map(|path| (path, latest)));
    }

    fn steps(&self, path: &RepoPath) -> u64 {
        path.ancestors()
            .find_map(|path| self.0.get(&path).copied())
            .unwrap_or(0)
    }

    /// Sets the time of each item that is dated later than usual.
    pub fn apply(&self, objects: &Objects, items: &mut [Item]) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        for item in items {
            let ItemKind::File(entry) = item.kind else {
                continue;
            };
            let steps = self.steps(&item.path);
            // A compiled file stays older than every source, however new it is to git.
            if steps > 0 && objects.open_blob(entry.id)?.modified() == MODIFIED {
                item.modified = Some(MODIFIED + steps * STEP_SECONDS);
            }
        }
        Ok(())
    }

    /// The snapshot's files that `other` may date differently, and the folders above them. `None` if there are
    /// more than `most`.
    pub fn items_unlike(
        &self,
        other: &Self,
        objects: &Objects,
        snapshot: Digest,
        most: usize,
    ) -> Result<Option<Vec<Item>>> {
        let paths = self.0.keys().chain(other.0.keys());
        let unlike: BTreeSet<_> = paths
            .filter(|path| self.0.get(path) != other.0.get(path))
            .collect();
        if unlike.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let above: BTreeSet<_> = unlike.iter().flat_map(|path| path.parents()).collect();
        let mut items = Vec::new();
        let mut folders = vec![(
            RepoPath::root(),
            snapshot,
            unlike.contains(&RepoPath::root()),
        )];
        while let Some((folder, tree, is_all_unlike)) = folders.pop() {
            for (name, entry) in objects.tree(tree)?.entries() {
                let path = folder.join(name);
                let is_unlike = is_all_unlike || unlike.contains(&path);
                let kind = match entry.folder() {
                    Some(tree) if is_unlike || above.contains(&path) => {
                        folders.push((path.clone(), tree, is_unlike));
                        ItemKind::Folder
                    }
                    None if is_unlike => ItemKind::File(entry),
                    _ => continue,
                };
                items.push(Item::new(path, kind));
            }
            if items.len() > most {
                return Ok(None);
            }
        }
        Ok(Some(items))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> RepoPath {
        text.parse().unwrap()
    }

    #[test]
    fn a_file_has_the_date_of_the_nearest_path_that_is_named() {
        let mut dates = Dates::of(&[vec![path("gen")], vec![path("gen/in.txt")]]);
        dates.reset([path("gen/old.txt")]);
        dates.touch([path("top.txt")]);
        let steps = [
            "gen/old.txt",
            "gen/out.txt",
            "gen/in.txt",
            "top.txt",
            "general",
        ]
        .map(|text| dates.steps(&path(text)));
        assert_eq!(steps, [0, 1, 2, 3, 0]);
    }

    #[test]
    fn raising_a_folder_reaches_every_file_in_it_and_keeps_edits_later() {
        let mut dates = Dates::of(&[vec![path("gen")]]);
        dates.reset([path("gen/old.txt")]);
        dates.raise(vec![RepoPath::root()]);
        let steps = ["gen/old.txt", "gen/in.txt", "top.txt"].map(|text| dates.steps(&path(text)));
        assert_eq!(steps, [1, 2, 1]);
    }
}
