//! Turns the contents of an overlay's upper folder into writes against the capture.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context as _;

use super::WrittenFile;
use crate::model::{Change, Digest, RepoPath, Result};
use crate::snapshot::{Entry, Objects, Tree, blob_id};

/// One entry of the upper folder.
pub enum Upper<'a> {
    Whiteout,
    /// `remade` is set for a folder that may hide the captured one, instead of adding to it.
    Folder {
        remade: bool,
    },
    /// A file or a link. `content` is read only if it could equal the captured one.
    File(WrittenFile<'a>),
    Other,
}

pub struct Writes<'a> {
    objects: &'a Objects,
    /// The captured folders that the upper folder also has.
    folders: BTreeMap<RepoPath, Tree>,
    remade: BTreeSet<RepoPath>,
    /// Captured paths that the upper folder has an entry for.
    present: BTreeSet<RepoPath>,
    changes: BTreeMap<RepoPath, Change>,
}

impl<'a> Writes<'a> {
    pub fn new(objects: &'a Objects, snapshot: Digest) -> Result<Self> {
        let (remade, present, changes) = Default::default();
        Ok(Self {
            objects,
            folders: BTreeMap::from([(RepoPath::root(), objects.tree(snapshot)?)]),
            remade,
            present,
            changes,
        })
    }

    /// Whether the snapshot has the path, given that its folder has been noted.
    pub fn is_captured(&self, path: &RepoPath) -> bool {
        path.parent()
            .and_then(|parent| self.folders.get(&parent)?.get(path.name()))
            .is_some()
    }

    /// Takes one entry, after its folder. Returns whether the entries beneath it matter: a new folder
    /// is one write, whatever it holds.
    pub fn note(&mut self, path: RepoPath, upper: Upper) -> Result<bool> {
        let Some(parent) = path.parent() else {
            return Ok(true);
        };
        let Some(folder) = self.folders.get(&parent) else {
            return Ok(false);
        };
        let Some(captured) = folder.get(path.name()) else {
            if !matches!(upper, Upper::Whiteout) {
                self.changes.insert(path, Change::Added);
            }
            return Ok(false);
        };
        self.present.insert(path.clone());
        let change = match (upper, captured.folder()) {
            (Upper::Folder { remade }, Some(tree)) => {
                if remade || self.remade.contains(&parent) {
                    self.remade.insert(path.clone());
                }
                self.folders.insert(path, self.objects.tree(tree)?);
                return Ok(true);
            }
            (Upper::Whiteout, _) => Change::Deleted,
            (Upper::File(file), None) => {
                // Opening a file for writing, or touching it, copies it up unchanged.
                if self.is_unchanged(captured, file)? {
                    return Ok(false);
                }
                Change::Modified
            }
            _ => Change::Modified,
        };
        self.changes.insert(path, change);
        Ok(false)
    }

    fn is_unchanged(&self, captured: Entry, file: WrittenFile) -> Result<bool> {
        if file.mode != captured.mode || file.size != self.objects.size(captured.id)? {
            return Ok(false);
        }
        let id = blob_id(file.size, file.content);
        Ok(id.context("reading a file that the check wrote")? == captured.id)
    }

    /// The captured entries that each remade folder has no entry of its own for. They share one fate.
    fn covered(&self) -> impl Iterator<Item = Vec<RepoPath>> {
        self.folders
            .iter()
            .filter(|(folder, _)| self.remade.contains(folder))
            .map(|(folder, tree)| {
                tree.entries()
                    .map(|(name, _)| folder.join(name))
                    .filter(|path| !self.present.contains(path))
                    .collect()
            })
    }

    /// For a backend that cannot tell which folders were really remade: one path to look for in each.
    pub fn witnesses(&self) -> Vec<RepoPath> {
        self.covered()
            .filter_map(|covered| covered.into_iter().next())
            .collect()
    }

    /// `visible` are the witnesses that the workspace still has.
    pub fn finish(mut self, visible: &BTreeSet<RepoPath>) -> Vec<(RepoPath, Change)> {
        let hidden = self
            .covered()
            .filter(|covered| covered.first().is_some_and(|path| !visible.contains(path)));
        let deleted: Vec<_> = hidden
            .flatten()
            .map(|path| (path, Change::Deleted))
            .collect();
        self.changes.extend(deleted);
        self.changes.into_iter().collect()
    }
}
