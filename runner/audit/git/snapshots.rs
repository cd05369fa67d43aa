//! The snapshot ids of git's trees. Each object is hashed once, however many commits have it.

use std::collections::HashMap;

use gix::ObjectId;
use gix::objs::tree::EntryKind;

use super::objects::Objects;
use super::trees::{MAX_DEPTH, entries, too_large};
use crate::model::{Digest, PROJECT_FILE, Result};
use crate::snapshot::{self, Mode};
use crate::text_file;

/// An id is `None` for a folder with no files, which no snapshot has.
#[derive(Clone, Copy)]
pub struct TreeIds {
    own: Option<Digest>,
    with_submodules: Option<Digest>,
    pub has_submodules: bool,
}

impl TreeIds {
    pub fn snapshot(&self) -> Digest {
        self.own.unwrap_or_else(snapshot::empty_tree)
    }

    pub fn with_submodules(&self) -> Option<Digest> {
        self.with_submodules
            .filter(|_| self.with_submodules != self.own)
    }
}

pub struct Snapshots<'a> {
    pub(super) objects: &'a Objects,
    blobs: HashMap<ObjectId, Digest>,
    trees: HashMap<ObjectId, TreeIds>,
    projects: HashMap<ObjectId, Option<Digest>>,
}

impl<'a> Snapshots<'a> {
    pub fn new(objects: &'a Objects) -> Self {
        Self {
            objects,
            blobs: HashMap::new(),
            trees: HashMap::new(),
            projects: HashMap::new(),
        }
    }

    pub(super) fn of(&mut self, tree: ObjectId) -> Result<TreeIds> {
        self.tree(tree, 0)
    }

    /// The digest of the text of a tree's `proctor.toml`.
    pub(super) fn project_in(&mut self, tree: ObjectId) -> Result<Option<Digest>> {
        let mut all = entries(self.objects, tree)?.into_iter();
        let Some((_, entry)) = all.find(|(name, entry)| {
            name == PROJECT_FILE.as_bytes() && entry.kind != EntryKind::Commit
        }) else {
            return Ok(None);
        };
        if !self.projects.contains_key(&entry.id) {
            let text = text_file::decode(&self.objects.needed(entry.id)?);
            self.projects.insert(entry.id, text.ok().map(Digest::of));
        }
        Ok(self.projects[&entry.id])
    }

    fn blob(&mut self, id: ObjectId) -> Result<Digest> {
        if let Some(known) = self.blobs.get(&id) {
            return Ok(*known);
        }
        let digest = snapshot::id_of_blob(&self.objects.needed(id)?);
        self.blobs.insert(id, digest);
        Ok(digest)
    }

    /// `None` for one that is not at hand.
    pub(super) fn submodule(&mut self, commit: ObjectId, depth: usize) -> Option<Digest> {
        self.tree(self.objects.commit(commit)?.tree, depth + 1)
            .ok()?
            .with_submodules
    }

    fn tree(&mut self, id: ObjectId, depth: usize) -> Result<TreeIds> {
        if let Some(known) = self.trees.get(&id) {
            return Ok(*known);
        } else if depth > MAX_DEPTH {
            return Err(too_large());
        }
        let mut own = Vec::new();
        let mut whole = Vec::new();
        let mut has_submodules = false;
        for (name, entry) in entries(self.objects, id)? {
            let (mode, ids) = match entry.kind {
                EntryKind::Blob => (Mode::File, [Some(self.blob(entry.id)?); 2]),
                EntryKind::BlobExecutable => (Mode::Executable, [Some(self.blob(entry.id)?); 2]),
                EntryKind::Link => (Mode::Link, [Some(self.blob(entry.id)?); 2]),
                EntryKind::Tree => {
                    let inner = self.tree(entry.id, depth + 1)?;
                    has_submodules |= inner.has_submodules;
                    (Mode::Folder, [inner.own, inner.with_submodules])
                }
                EntryKind::Commit => {
                    has_submodules = true;
                    (Mode::Folder, [None, self.submodule(entry.id, depth)])
                }
            };
            own.extend(ids[0].map(|id| (name.clone(), mode, id)));
            whole.extend(ids[1].map(|id| (name, mode, id)));
        }
        let own = sealed(&own);
        // git sorts a submodule as a file, and a snapshot has it as a folder.
        let with_submodules = has_submodules.then(|| {
            whole.sort_by(|a, b| {
                gix::objs::tree::name_order(&a.0, a.1 == Mode::Folder, &b.0, b.1 == Mode::Folder)
            });
            sealed(&whole)
        });
        let ids = TreeIds {
            own,
            with_submodules: with_submodules.unwrap_or(own),
            has_submodules,
        };
        self.trees.insert(id, ids);
        Ok(ids)
    }
}

fn sealed(entries: &[(Vec<u8>, Mode, Digest)]) -> Option<Digest> {
    let mut body = Vec::new();
    for (name, mode, id) in entries {
        for part in [mode.octal().as_bytes(), b" ", name, b"\0", &id.0] {
            body.extend_from_slice(part);
        }
    }
    (!body.is_empty()).then(|| snapshot::tree_id(&body))
}
