//! Capturing a commit from a repository's objects, with no checkout and no filter.

use std::path::Path;

use gix::objs::tree::EntryKind;

use super::git::{self, Location};
use super::intake::{Content, Listed, ReadFault};
use super::stat_cache::StatCache;
use super::tree::{self, Mode};
use super::{Capture, Context};
use crate::model::{Error, InputCode, Origin, RepoPath, Result};

pub fn capture_revision(location: &Location, revision: &str, context: &Context) -> Result<Capture> {
    let root = &location.root;
    let invalid = |problem: &str, remedy: &str| {
        Error::invalid(InputCode::Revision, format!("`{revision}` {problem} at {}.", root.display()), remedy)
    };
    if !location.is_git {
        return Err(invalid(
            "cannot be read: there is no git repository",
            "Leave out --rev to capture the folder as it is.",
        ));
    }
    let repository = git::open(root)?;
    let commit = git::find_commit(&repository, root, revision)?;
    let tree = commit.tree_id().map_err(|cause| git::unreadable(root, &cause))?.detach();

    let mut reader =
        Reader { root, context, repositories: vec![repository.clone()], files: Vec::new(), skipped: Vec::new() };
    reader.list(0, tree, &RepoPath::root(), 0)?;
    reader.files.sort_by(|a, b| a.0.path.cmp(&b.0.path));
    let (mut files, sources): (Vec<_>, Vec<_>) = reader.files.into_iter().unzip();
    context.limits.check(&files)?;

    let mut cache = StatCache::load(&[root.as_os_str().as_encoded_bytes(), b"\0revisions"].concat(), context);
    cache.recall(&mut files);
    for (file, (owner, id)) in files.iter_mut().zip(sources).filter(|(file, _)| file.content == Content::Unread) {
        let blob = reader.repositories[owner].find_blob(id).map_err(|cause| git::unreadable(root, &cause))?;
        file.take_in(blob.data.as_slice(), context).map_err(|fault| match fault {
            ReadFault::Other(error) => error,
            ReadFault::WrongSize | ReadFault::Unreadable(_) => {
                git::unreadable(root, &format!("the object {id} is damaged"))
            }
        })?;
    }
    let mut capture = Capture::assemble(files, reader.skipped, Origin::Revision { path: root.into() }, Some(cache));
    capture.snapshot.commit = Some(commit.id.to_string());
    capture.snapshot.is_git = true;
    capture.refuse_protected_names(context)?;
    Ok(capture)
}

struct Reader<'a> {
    root: &'a Path,
    context: &'a Context<'a>,
    /// The repository and its submodules.
    repositories: Vec<gix::Repository>,
    /// Each file, with the repository and the blob that hold its bytes.
    files: Vec<(Listed, (usize, gix::ObjectId))>,
    skipped: Vec<RepoPath>,
}

impl Reader<'_> {
    fn list(&mut self, owner: usize, tree: gix::ObjectId, folder: &RepoPath, depth: usize) -> Result<()> {
        self.context.check_interrupt()?;
        self.context.limits.check_depth(folder, depth)?;
        let root = self.root;
        let damaged = |cause: &dyn std::fmt::Display| git::unreadable(root, cause);
        let entries: Vec<_> = {
            let tree = self.repositories[owner].find_tree(tree).map_err(|cause| damaged(&cause))?;
            let entries = tree.decode().map_err(|cause| damaged(&cause))?.entries;
            entries.iter().map(|entry| (entry.filename.to_vec(), entry.mode.kind(), entry.oid.to_owned())).collect()
        };
        let mut names = std::collections::HashSet::new();
        for (name, kind, id) in &entries {
            let path = folder.join(name);
            if !tree::is_entry_name(name) || name == b".git" || !names.insert(name) {
                return Err(damaged(&format!("the commit holds the forbidden path {path}")));
            }
            if self.files.len() as u64 > self.context.limits.files {
                break;
            }
            let mode = match kind {
                EntryKind::Blob => Mode::File,
                EntryKind::BlobExecutable => Mode::Executable,
                EntryKind::Link => Mode::Link,
                EntryKind::Tree => {
                    self.list(owner, *id, &path, depth + 1)?;
                    continue;
                }
                EntryKind::Commit => {
                    self.list_submodule(*id, path, depth + 1)?;
                    continue;
                }
            };
            let size = self.repositories[owner].find_header(*id).map_err(|cause| damaged(&cause))?.size();
            let mut stamp = [0; 48];
            stamp.iter_mut().zip(id.as_bytes()).for_each(|(to, from)| *to = *from);
            let tracked = Some((mode, git::short_id(id)));
            self.files.push((Listed { tracked, stamp: Some(stamp), ..Listed::new(path, mode, size) }, (owner, *id)));
        }
        Ok(())
    }

    fn list_submodule(&mut self, commit: gix::ObjectId, path: RepoPath, depth: usize) -> Result<()> {
        let folder = self.root.join(path.as_path());
        if !git::has_repository(&folder) {
            self.skipped.push(path);
            return Ok(());
        }
        let repository = git::open(&folder)?;
        let tree = repository.find_commit(commit).ok().and_then(|commit| Some(commit.tree_id().ok()?.detach()));
        let tree = tree.ok_or_else(|| {
            let message = format!("The submodule {path} does not have the commit {commit} that the revision names.");
            Error::invalid(InputCode::Revision, message, "Fetch it, with `git fetch` in the submodule.")
        })?;
        self.repositories.push(repository);
        self.list(self.repositories.len() - 1, tree, &path, depth)
    }
}
