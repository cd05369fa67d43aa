//! Searching what a project had committed before a change.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use gix::ObjectId;
use gix::objs::tree::EntryKind;

use super::fork_point;
use super::git::{self, Location};
use crate::credentials::Baseline;
use crate::model::RepoPath;

/// The given base, the trusted ref and the merge base with it. Where there is none of these, the revision itself.
pub struct Bases {
    /// Any folder of the work tree.
    pub folder: PathBuf,
    pub revision: String,
    pub given: Option<String>,
    pub trusted_ref: Option<String>,
    pub interrupted: Arc<AtomicBool>,
    /// The work tree's root, and the bases' trees.
    pub found: OnceLock<Option<(PathBuf, Vec<ObjectId>)>>,
}

impl Bases {
    fn find(&self) -> Option<(PathBuf, Vec<ObjectId>)> {
        let location = Location::of(&self.folder)
            .ok()
            .filter(|location| location.is_git)?;
        let repository = git::open(&location.root).ok()?;
        let tree_of = |name: &String| {
            git::tree_of(&repository, super::refs::commit_of(&repository, name)?.id)
        };
        let fork = fork_point(&location, &self.revision, self.trusted_ref.as_deref())
            .ok()
            .and_then(Result::ok);
        let trusted = fork.iter().flat_map(|fork| [&fork.base, &fork.tip]);
        let mut trees: Vec<_> = self
            .given
            .iter()
            .chain(trusted)
            .filter_map(tree_of)
            .collect();
        trees.dedup();
        if trees.is_empty() {
            trees.extend(tree_of(&self.revision));
        }
        Some((location.root, trees))
    }

    /// Shows each entry that is `wanted`, in folders and submodules that are.
    fn read(&self, wanted: &dyn Fn(&RepoPath) -> bool, visit: &mut dyn FnMut(&[u8])) {
        let Some((root, trees)) = self.found.get_or_init(|| self.find()) else {
            return;
        };
        let Ok(repository) = git::open(root) else {
            return;
        };
        let mut repositories = vec![repository];
        let mut folders: Vec<_> = trees
            .iter()
            .map(|&tree| (0, tree, RepoPath::root()))
            .collect();
        let mut seen = HashSet::new();
        while let Some((owner, tree, folder)) = folders.pop() {
            for (path, kind, id) in entries(&repositories[owner], tree, &folder) {
                if self.interrupted.load(Ordering::Relaxed) {
                    return;
                } else if !wanted(&path) {
                    continue;
                }
                visit(path.as_bytes());
                match kind {
                    _ if !seen.insert(id) => {}
                    EntryKind::Tree => folders.push((owner, id, path)),
                    EntryKind::Commit => {
                        let on_disk = root.join(path.as_path());
                        if git::has_repository(&on_disk)
                            && let Ok(submodule) = git::open(&on_disk)
                            && let Some(tree) = git::tree_of(&submodule, id)
                        {
                            folders.push((repositories.len(), tree, path));
                            repositories.push(submodule);
                        }
                    }
                    EntryKind::Blob | EntryKind::BlobExecutable | EntryKind::Link => {
                        repositories[owner]
                            .find_blob(id)
                            .iter()
                            .for_each(|blob| visit(&blob.data));
                    }
                }
            }
        }
    }
}

impl Baseline for Bases {
    fn read_file(&self, file: &RepoPath, visit: &mut dyn FnMut(&[u8])) {
        self.read(&|path| file.is_within(path), visit);
    }

    fn read_all(&self, visit: &mut dyn FnMut(&[u8])) {
        self.read(&|_| true, visit);
    }
}

fn entries(
    repository: &gix::Repository,
    tree: ObjectId,
    folder: &RepoPath,
) -> Vec<(RepoPath, EntryKind, ObjectId)> {
    let Ok(tree) = repository.find_tree(tree) else {
        return Vec::new();
    };
    let entries = tree.decode().map(|tree| tree.entries).unwrap_or_default();
    let named = entries
        .iter()
        .filter(|entry| super::tree::is_entry_name(entry.filename));
    named
        .map(|entry| {
            (
                folder.join(entry.filename),
                entry.mode.kind(),
                entry.oid.to_owned(),
            )
        })
        .collect()
}
