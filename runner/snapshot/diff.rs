//! Which files differ between two snapshots.

use std::collections::BTreeMap;

use super::capture::Capture;
use super::tree::{Entry, empty_tree};
use super::{Files, Objects};
use crate::model::{Change, Digest, MovedSubmodule, RepoPath, Result};

pub struct Difference {
    pub path: RepoPath,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Difference {
    pub fn change(&self) -> Change {
        match (self.old, self.new) {
            (None, _) => Change::Added,
            (_, None) => Change::Deleted,
            _ => Change::Modified,
        }
    }
}

/// The differences, file by file and in order of path.
pub fn compare_listing<'a>(
    objects: &Objects,
    old: Digest,
    new: impl Iterator<Item = (&'a RepoPath, Entry)>,
) -> Result<Vec<Difference>> {
    let old = Files::Stored(objects, old).matching(&["*".to_owned()])?;
    Ok(differences_from(old.into_iter().collect(), new))
}

/// The same, for old files that are already listed.
pub fn differences_from<'a>(
    mut old: BTreeMap<RepoPath, Entry>,
    new: impl Iterator<Item = (&'a RepoPath, Entry)>,
) -> Vec<Difference> {
    let mut differences = Vec::new();
    for (path, entry) in new {
        let before = old.remove(path);
        if before != Some(entry) {
            differences.push(Difference {
                path: path.clone(),
                old: before,
                new: Some(entry),
            });
        }
    }
    differences.extend(old.into_iter().map(|(path, entry)| Difference {
        path,
        old: Some(entry),
        new: None,
    }));
    differences.sort_by(|a, b| a.path.cmp(&b.path));
    differences
}

/// The submodules that neither side has files for, and whose commit has changed or gone. Only a capture that was
/// just made from a repository knows those commits.
pub fn changed_absent_submodules(old: Files, new: Files) -> Vec<(RepoPath, Change)> {
    let (Files::Staged(old, _), Files::Staged(new, _)) = (old, new) else {
        return Vec::new();
    };
    let change = |folder: &RepoPath, commit| match new.absent_submodules.get(folder) {
        Some(now) => (now != commit).then_some(Change::Modified),
        None => new.snapshot.is_git.then_some(Change::Deleted),
    };
    let changes = old
        .absent_submodules
        .iter()
        .filter_map(|(folder, commit)| Some((folder.clone(), change(folder, commit)?)));
    changes.collect()
}

/// Each submodule without files that is new, gone or moved, with its commits.
pub fn moved_submodules(old: &Capture, new: &Capture) -> Vec<MovedSubmodule> {
    let [old, new] = [old, new].map(|capture| &capture.absent_submodules);
    let folders: std::collections::BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let moved = folders
        .into_iter()
        .filter(|folder| old.get(*folder) != new.get(*folder));
    let described = |folder: &RepoPath| MovedSubmodule {
        path: folder.clone(),
        from: old.get(folder).map(ToString::to_string),
        to: new.get(folder).map(ToString::to_string),
    };
    moved.map(described).collect()
}

/// The differences between two snapshots. Folders that are equal are never opened.
pub fn compare(old: Files, new: Files) -> Result<Vec<Difference>> {
    let mut differences = Vec::new();
    let mut folders = vec![(RepoPath::root(), old.id(), new.id())];
    while let Some((folder, old_id, new_id)) = folders.pop() {
        let old = old.tree(old_id)?;
        let new = new.tree(new_id)?;
        let only_old = old.entries().filter(|(name, _)| new.get(name).is_none());
        for (name, _) in new
            .entries()
            .chain(only_old)
            .filter(|(name, _)| old.get(name) != new.get(name))
        {
            let path = folder.join(name);
            let sides = [old.get(name), new.get(name)];
            let [old_id, new_id] =
                sides.map(|entry| entry.and_then(Entry::folder).unwrap_or_else(empty_tree));
            if old_id != new_id {
                folders.push((path.clone(), old_id, new_id));
            }
            let [old, new] = sides.map(|entry| entry.filter(|entry| entry.folder().is_none()));
            if old != new {
                differences.push(Difference { path, old, new });
            }
        }
    }
    differences.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(differences)
}
