//! Capturing a commit from a repository's objects, with its submodules, as this checkout would hold it.

use std::fs::File;
use std::os::fd::AsFd as _;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::objs::tree::EntryKind;

use super::attributes::is_attribute_file;
use super::capture::AbsentSubmodules;
use super::checkout::{Checkout, Plan};
use super::forms::FormCache;
use super::git::{self, Location, Repository};
use super::intake::Listed;
use super::stat_cache::StatCache;
use super::tree::{self, Mode};
use super::{Capture, Context, live};
use crate::model::{Error, InputCode, Origin, RepoPath, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// With the checkout's line ends, encodings and LFS content.
    Checkout,
    /// The blobs as git stores them.
    Blobs,
}

pub fn capture_revision(
    location: &Location,
    revision: &str,
    layout: Layout,
    context: &Context,
) -> Result<Capture> {
    let root = &location.root;
    if !location.is_git {
        let message = format!(
            "`{revision}` cannot be read: there is no git repository at {}.",
            root.display()
        );
        return Err(Error::invalid(
            InputCode::Revision,
            message,
            "Leave out --rev to capture the folder as it is.",
        ));
    }
    let objects = git::open(root)?;
    let commit = git::find_commit(&objects, root, revision)?.id;
    let mut reader = Reader {
        root,
        context,
        parts: Vec::new(),
        files: Vec::new(),
        absent: AbsentSubmodules::new(),
    };
    reader.list_commit(Part {
        folder: RepoPath::root(),
        repository: Repository::of(&objects, root)?,
        objects,
        commit,
    })?;
    reader.files.sort_by(|a, b| a.0.path.cmp(&b.0.path));
    let (mut files, sources): (Vec<_>, Vec<_>) = reader.files.into_iter().unzip();
    context.limits.check(&files)?;

    let top = File::open(root).map_err(|cause| live::unreadable(&RepoPath::root(), cause))?;
    let mut checkouts: Vec<_> = reader
        .parts
        .iter()
        .map(|part| Checkout::new(top.as_fd(), part.folder.clone(), &part.repository))
        .collect();
    for (file, source) in files.iter().zip(&sources) {
        if is_attribute_file(&file.path) && file.mode != Mode::Link {
            checkouts[source.part].add_attribute_file(file.path.clone(), Some(source.blob));
        }
    }
    let plan = |(file, source): (&mut Listed, &Source)| match layout {
        Layout::Checkout => checkouts[source.part].plan(file, source.blob),
        Layout::Blobs => Plan::as_stored(file, source.blob),
    };
    let plans: Vec<_> = files.iter_mut().zip(&sources).map(plan).collect();

    let key = [root.as_os_str().as_encoded_bytes(), b"\0revisions"].concat();
    let mut cache = StatCache::load(&key, context);
    let mut forms = FormCache::new(&key, context);
    cache.recall(&mut files);
    for ((file, source), plan) in files.iter_mut().zip(&sources).zip(&plans) {
        checkouts[source.part].lay_out(file, plan, &mut forms, context)?;
    }
    context.limits.check(&files)?;
    let mut capture = Capture::assemble(
        files,
        Vec::new(),
        Origin::Revision { path: root.into() },
        Some(cache),
    );
    capture.add_view(forms, reader.absent);
    capture.snapshot.commit = Some(commit.to_string());
    capture.snapshot.is_git = true;
    capture.refuse_protected_names(context)?;
    Ok(capture)
}

/// The repository, or one of its submodules.
struct Part {
    folder: RepoPath,
    repository: Repository,
    objects: gix::Repository,
    commit: ObjectId,
}

/// What holds a file's bytes.
struct Source {
    part: usize,
    blob: ObjectId,
}

struct Reader<'a> {
    root: &'a Path,
    context: &'a Context<'a>,
    parts: Vec<Part>,
    files: Vec<(Listed, Source)>,
    absent: AbsentSubmodules,
}

impl Reader<'_> {
    fn list_commit(&mut self, part: Part) -> Result<()> {
        let tree = part
            .objects
            .find_commit(part.commit)
            .map_err(|cause| part.lacks(&cause))?
            .tree_id()
            .map(gix::Id::detach);
        let tree = tree.map_err(|cause| part.lacks(&cause))?;
        let folder = part.folder.clone();
        self.parts.push(part);
        self.list(self.parts.len() - 1, tree, &folder)
    }

    fn list(&mut self, part: usize, tree: ObjectId, folder: &RepoPath) -> Result<()> {
        self.context.check_interrupt()?;
        self.context
            .limits
            .check_depth(folder, folder.components().count())?;
        let entries: Vec<_> = {
            let part = &self.parts[part];
            let tree = part
                .objects
                .find_tree(tree)
                .map_err(|cause| part.lacks(&cause))?;
            let entries = tree
                .decode()
                .map_err(|cause| git::unreadable(self.root, &cause))?
                .entries;
            entries
                .iter()
                .map(|entry| {
                    (
                        entry.filename.to_vec(),
                        entry.mode.kind(),
                        entry.oid.to_owned(),
                    )
                })
                .collect()
        };
        let mut names = std::collections::HashSet::new();
        for (name, kind, id) in &entries {
            let path = folder.join(name);
            if !tree::is_entry_name(name) || name == b".git" || !names.insert(name) {
                return Err(git::unreadable(
                    self.root,
                    &format!("the commit holds the forbidden path {path}"),
                ));
            }
            if self.files.len() as u64 > self.context.limits.files {
                break;
            }
            let mode = match kind {
                EntryKind::Blob => Mode::File,
                EntryKind::BlobExecutable => Mode::Executable,
                EntryKind::Link => Mode::Link,
                EntryKind::Tree => {
                    self.list(part, *id, &path)?;
                    continue;
                }
                EntryKind::Commit => {
                    match self.parts[part].submodule(self.root, &path, *id)? {
                        Some(submodule) => self.list_commit(submodule)?,
                        None => _ = self.absent.insert(path, *id),
                    }
                    continue;
                }
            };
            let size = self.parts[part]
                .objects
                .find_header(*id)
                .map_err(|cause| self.parts[part].lacks(&cause))?
                .size();
            let file = Listed {
                tracked: Some((mode, git::short_id(id))),
                ..Listed::new(path, mode, size)
            };
            self.files.push((file, Source { part, blob: *id }));
        }
        Ok(())
    }
}

impl Part {
    fn lacks(&self, cause: &dyn std::fmt::Display) -> Error {
        git::absent_object(&self.objects, &self.repository.root, self.commit, cause)
    }

    /// `None` for one that the work tree leaves empty, or that is nowhere on this machine.
    fn submodule(&self, root: &Path, folder: &RepoPath, commit: ObjectId) -> Result<Option<Self>> {
        let on_disk = root.join(folder.as_path());
        let within = &folder.as_bytes()
            [self.folder.as_bytes().len() + usize::from(!self.folder.is_root())..];
        let is_present = git::has_repository(&on_disk);
        let is_in_place = git::has_repository(&root.join(self.folder.as_path()));
        if !is_present
            && is_in_place
            && self.repository.submodules().any(|(path, _)| path == within)
        {
            return Ok(None);
        }
        let in_place = is_present.then(|| git::open(&on_disk)).transpose()?;
        // One that has since been moved or removed is looked for where git keeps it, and then among the others.
        let elsewhere = std::iter::once_with(|| self.git_dirs_of_submodules(within)).flatten();
        let mut candidates = in_place
            .into_iter()
            .chain(elsewhere.filter_map(|git_dir| git::open_git_dir(&git_dir).ok()));
        match candidates.find(|objects| {
            objects.object_hash() == commit.kind() && objects.find_commit(commit).is_ok()
        }) {
            Some(objects) => {
                let repository = Repository::of(&objects, objects.workdir().unwrap_or(&on_disk))?;
                Ok(Some(Self {
                    folder: folder.clone(),
                    repository,
                    objects,
                    commit,
                }))
            }
            None if is_present => {
                let message = format!(
                    "The submodule {folder} does not have the commit {commit} that the revision names."
                );
                let remedy =
                    format!("Fetch it, with `git fetch origin {commit}` in the submodule.");
                Err(Error::invalid(InputCode::Revision, message, remedy))
            }
            None => Ok(None),
        }
    }

    fn git_dirs_of_submodules(&self, likeliest: &[u8]) -> Vec<PathBuf> {
        let homes = [self.objects.git_dir(), self.objects.common_dir()];
        let name = self.name_of_submodule(likeliest);
        let kept = name
            .iter()
            .flat_map(|name| homes.map(|home| home.join("modules").join(name.as_path())));
        let folders = self
            .repository
            .submodules()
            .filter_map(|(path, _)| RepoPath::root().resolve(path));
        kept.chain(folders.map(|folder| self.repository.root.join(folder.as_path()).join(".git")))
            .collect()
    }

    fn name_of_submodule(&self, path: &[u8]) -> Option<RepoPath> {
        let tree = self.objects.find_commit(self.commit).ok()?.tree().ok()?;
        let text = tree.find_entry(".gitmodules")?.object().ok()?;
        let modules =
            gix::submodule::File::from_bytes(&text.data, None, &Default::default()).ok()?;
        RepoPath::root().resolve(modules.name_by_path(path.into()).ok()??)
    }
}
