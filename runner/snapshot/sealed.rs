//! Layers and images are stored as trees, like snapshots. What a git tree cannot hold goes in a note at
//! the root, which is therefore part of the digest: empty folders, and the times of Python sources,
//! without which every compiled `.pyc` beside them would be void.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::intake::{Content, Listed, ReadFault};
use super::stat_cache::StatCache;
use super::tree::{Entry, MODIFIED, Mode};
use super::{Capture, Context, Item, ItemKind, Objects, all_items};
use crate::model::{Digest, Error, Origin, RepoPath, Result};

const NOTE: &[u8] = b".proctor-layer";
/// A year before captured files, so that every source looks newer than anything that was built from one.
const SEALED_MODIFIED: u64 = MODIFIED - 365 * 86_400;

#[derive(Default, Serialize, Deserialize)]
struct Note {
    times: BTreeMap<RepoPath, u64>,
    empty_folders: BTreeSet<RepoPath>,
    /// The time of every file, where that is not the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    modified: Option<u64>,
}

/// `files` are in order of path, and all have been read.
pub fn seal(
    mut files: Vec<Listed>,
    folders: BTreeSet<RepoPath>,
    cache: Option<StatCache>,
    modified: Option<u64>,
    context: &Context,
) -> Result<Capture> {
    files.retain(|file| file.path.as_bytes() != NOTE);
    let is_empty = |folder: &RepoPath| {
        let inside = folder.join(b"");
        files
            .get(files.partition_point(|file| file.path < inside))
            .is_none_or(|file| !file.path.is_within(folder) || file.id().is_none())
    };
    // What a build only copied up from a layer beneath must stay as old as what was made from it there.
    let keeps_its_time = files.iter().filter(|file| match modified {
        Some(_) => file.modified == SEALED_MODIFIED,
        None => file.path.name().ends_with(b".py") && file.modified > 0,
    });
    let note = Note {
        modified,
        times: keeps_its_time
            .map(|file| (file.path.clone(), file.modified))
            .collect(),
        empty_folders: folders
            .into_iter()
            .filter(|folder| !folder.is_root() && is_empty(folder))
            .collect(),
    };
    let note = serde_json::to_vec(&note).context("describing a layer")?;
    let mut listed = Listed::new(RepoPath::root().join(NOTE), Mode::File, note.len() as u64);
    listed
        .take_in(note.as_slice(), context)
        .map_err(into_error)?;
    files.insert(
        files.partition_point(|file| file.path < listed.path),
        listed,
    );
    let capture = Capture::assemble(files, Vec::new(), Origin::Tar, cache);
    capture.refuse_protected_names(context)?;
    Ok(capture)
}

/// Everything in a sealed tree, each folder before its contents.
pub fn sealed_items(objects: &Objects, tree: Digest) -> Result<Vec<Item>> {
    let mut items = all_items(objects, tree)?;
    items.retain(|item| item.path.as_bytes() != NOTE);
    let note = match objects.tree(tree)?.get(NOTE) {
        Some(entry) => {
            serde_json::from_slice(&objects.blob(entry.id)?).context("reading a layer's note")?
        }
        None => Note::default(),
    };
    let known: BTreeSet<_> = items.iter().map(|item| &item.path).collect();
    let missing = note.empty_folders.iter().flat_map(RepoPath::ancestors);
    // A note that came from a client could name a folder beneath a link.
    let files: BTreeSet<_> = items
        .iter()
        .filter(|item| matches!(item.kind, ItemKind::File(_)))
        .map(|item| &item.path)
        .collect();
    let is_beneath_a_file =
        |folder: &RepoPath| folder.parents().any(|above| files.contains(&above));
    let missing: BTreeSet<_> = missing
        .filter(|folder| !folder.is_root() && !known.contains(folder) && !is_beneath_a_file(folder))
        .collect();
    items.extend(
        missing
            .into_iter()
            .map(|path| Item::new(path, ItemKind::Folder)),
    );
    for item in &mut items {
        item.modified = note
            .times
            .get(&item.path)
            .copied()
            .or(note.modified)
            .or(Some(SEALED_MODIFIED));
    }
    Ok(items)
}

fn into_error(fault: ReadFault) -> Error {
    match fault {
        ReadFault::Other(error) => error,
        ReadFault::Unreadable(cause) => anyhow::Error::new(cause)
            .context("reading a file for a layer")
            .into(),
        ReadFault::WrongSize => anyhow::anyhow!("reading a file for a layer: it is cut off").into(),
    }
}

/// Collects a tree from entries that come in any order. A later entry replaces whatever is in its way.
pub struct TreeBuilder<'a> {
    context: Context<'a>,
    files: BTreeMap<RepoPath, Listed>,
    folders: BTreeSet<RepoPath>,
    bytes: u64,
    /// Where the files that are still unread lie.
    on_disk: PathBuf,
}

impl<'a> TreeBuilder<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self {
            context,
            files: BTreeMap::new(),
            folders: BTreeSet::new(),
            bytes: 0,
            on_disk: PathBuf::new(),
        }
    }

    pub fn add_folder(&mut self, path: RepoPath) {
        for folder in std::iter::successors(Some(path), RepoPath::parent) {
            self.files.remove(&folder);
            if !self.folders.insert(folder) {
                break;
            }
        }
    }

    pub fn add_file(
        &mut self,
        path: RepoPath,
        mode: Mode,
        size: u64,
        modified: u64,
        content: impl Read,
    ) -> Result<()> {
        let mut file = self.admit(path, mode, size, modified)?;
        file.take_in(content, &self.context).map_err(into_error)?;
        self.insert(file);
        Ok(())
    }

    /// For a regular file at this path in `folder`, which is the same for all. They are read side by side when the
    /// tree is sealed.
    pub fn add_in_place(
        &mut self,
        folder: &Path,
        path: RepoPath,
        mode: Mode,
        size: u64,
        modified: u64,
    ) -> Result<()> {
        folder.clone_into(&mut self.on_disk);
        let file = self.admit(path, mode, size, modified)?;
        self.insert(file);
        Ok(())
    }

    fn admit(&mut self, path: RepoPath, mode: Mode, size: u64, modified: u64) -> Result<Listed> {
        self.bytes = self.bytes.saturating_add(size);
        let limits = self.context.limits;
        limits.check_file(&path, size)?;
        limits.check_depth(&path, path.components().count().saturating_sub(1))?;
        limits.check_totals(
            (self.files.len() + self.folders.len()) as u64,
            self.bytes,
            &[],
        )?;
        Ok(Listed {
            modified,
            ..Listed::new(path, mode, size)
        })
    }

    /// Adds an object that is already stored.
    pub fn add_stored(&mut self, path: RepoPath, entry: Entry) {
        self.add_dated(path, entry, 0);
    }

    pub fn add_dated(&mut self, path: RepoPath, entry: Entry, modified: u64) {
        self.insert(Listed {
            modified,
            ..Listed::stored(path, entry, 0)
        });
    }

    /// Gives an earlier file a second name. Returns false if there is no such file.
    pub fn add_link(&mut self, path: RepoPath, earlier: &RepoPath) -> bool {
        let copy = self.files.get(earlier).map(|file| Listed {
            content: file.content,
            modified: file.modified,
            ..Listed::new(path, file.mode, file.size)
        });
        copy.map(|copy| self.insert(copy)).is_some()
    }

    fn insert(&mut self, file: Listed) {
        if let Some(parent) = file.path.parent() {
            self.remove(&file.path);
            self.add_folder(parent);
            self.files.insert(file.path.clone(), file);
        }
    }

    pub fn remove(&mut self, path: &RepoPath) {
        self.files.remove(path);
        if self.folders.remove(path) {
            self.empty(path);
        }
    }

    /// Removes what a folder holds.
    pub fn empty(&mut self, folder: &RepoPath) {
        let first = if folder.is_root() {
            RepoPath::root().join(b"\0")
        } else {
            folder.join(b"")
        };
        let is_inside = |path: &&RepoPath| path.is_within(folder);
        let files = self.files.range(&first..).map(|(path, _)| path);
        let folders = self.folders.range(&first..).take_while(is_inside);
        let inside: Vec<_> = files
            .take_while(is_inside)
            .chain(folders)
            .cloned()
            .collect();
        for path in &inside {
            self.files.remove(path);
            self.folders.remove(path);
        }
    }

    /// As a layer or an image.
    pub fn seal(self) -> Result<Capture> {
        self.seal_dated(None)
    }

    pub fn seal_dated(self, modified: Option<u64>) -> Result<Capture> {
        let mut files: Vec<_> = self.files.into_values().collect();
        // Sizes differ widely, so the shares are small.
        let all = files.par_iter_mut().with_max_len(8);
        all.filter(|file| file.content == Content::Unread)
            .try_for_each(|file| {
                let content = File::open(self.on_disk.join(file.path.as_path()))
                    .map_err(ReadFault::Unreadable);
                content
                    .and_then(|content| file.take_in(content, &self.context))
                    .map_err(into_error)
            })?;
        seal(files, self.folders, None, modified, &self.context)
    }

    /// As a snapshot.
    pub fn finish(self) -> Capture {
        Capture::assemble(
            self.files.into_values().collect(),
            Vec::new(),
            Origin::Tar,
            None,
        )
    }
}
