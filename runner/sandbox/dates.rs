//! The modification times of captured files. A snapshot holds none, and make decides by them what is stale.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{Digest, RepoPath, Result};
use crate::snapshot::{Item, ItemKind, MODIFIED, Objects};

/// From one group of edits to the next.
const STEP_SECONDS: u64 = 60;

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
}
