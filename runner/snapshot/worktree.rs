//! Capturing a git work tree or a plain folder, as it is on disk, with what a sparse checkout leaves out.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicBool;

use rayon::prelude::*;
use rustix::fs::OFlags;

use super::forms::FormCache;
use super::git::{Location, Repository};
use super::intake::{Content, Listed, OnDisk};
use super::listing_cache::ListingCache;
use super::live::read;
use super::stat_cache::StatCache;
use super::status::Status;
use super::tree::Mode;
use super::walk::{Notes, Walk};
use super::watch::Watch;
use super::{Capture, Context, Limits, Objects, limits, live, sealed, stamp};
use crate::credentials::is_withheld_by_name;
use crate::model::{
    Digest, Hasher, Layer, LayerKind, Origin, PathPatterns, RepoPath, Result, Selection,
};

/// Of the ignored files, a failed check names this many, if they are this small.
const MAX_IGNORED_FILES_NAMED: usize = 10;
const MAX_NAMED_FILE_BYTES: u64 = 64 * 1024;
const MAX_UNINDEXED_BYTES: u64 = 16 << 20;
const UNLIKELY_TO_BE_MISSED: [&str; 8] = [
    ".gitignore",
    ".pyc",
    ".o",
    ".d",
    ".log",
    ".swp",
    ".DS_Store",
    ".coverage",
];

/// A tree's files, listed and not yet read.
pub struct Survey {
    location: Location,
    selection: Selection,
    root: OwnedFd,
    files: Vec<Listed>,
    notes: Notes,
    repository: Option<Repository>,
    listings: ListingCache,
}

impl Survey {
    /// `objects` are where earlier captures have left their listings.
    pub fn of(
        location: &Location,
        selection: &Selection,
        limits: &Limits,
        interrupted: &AtomicBool,
        objects: Option<&Objects>,
    ) -> Result<Self> {
        let root = OwnedFd::from(
            File::open(&location.root)
                .map_err(|cause| live::unreadable(&RepoPath::root(), cause))?,
        );
        let include = PathPatterns::from_lines(&selection.include);
        let mut listings = ListingCache::default();
        // A repository stays open only on this thread.
        let repository = rayon::in_place_scope(|scope| {
            if let Some(objects) = objects {
                scope.spawn(|_| listings = ListingCache::load(&location.root, objects));
            }
            location.is_git.then(|| Repository::read(&location.root))
        });
        let repository = repository.transpose()?;
        let walk = Walk::new(
            &location.root,
            limits,
            interrupted,
            Some(&include),
            &listings,
        );
        let files = walk.list(root.as_fd(), &RepoPath::root(), repository.as_ref())?;
        let notes = std::mem::take(&mut *walk.notes());
        limits.check(&files)?;
        Ok(Self {
            location: location.clone(),
            selection: selection.clone(),
            root,
            files,
            notes,
            repository,
            listings,
        })
    }

    pub fn largest_paths(&self) -> String {
        limits::largest_paths(&self.files, false)
    }

    /// They have no files to stand for them.
    fn absent_submodules(&self) -> Hasher {
        let status = Status::new(
            self.root.as_fd(),
            self.repository.as_ref(),
            &self.notes.nested,
            &[],
        );
        let mut hasher = Hasher::default();
        for (folder, commit) in status.absent_submodules() {
            hasher.update([folder.as_bytes(), commit.as_bytes()].join(&0));
        }
        hasher
    }

    /// Changes whenever a listed file does. `None` while one has not settled.
    pub fn stamps(&self) -> Option<Digest> {
        let mut hasher = self.absent_submodules();
        for file in &self.files {
            hasher.update(file.path.as_bytes());
            hasher.update([0]);
            hasher.update(file.stamp?);
        }
        Some(hasher.finish())
    }

    /// Stands for the files' contents. Only those are read that git's index does not vouch for. `None` if they are many.
    pub fn contents(&self) -> Option<Digest> {
        let repository = self.repository.as_ref()?;
        let index = &repository.index;
        let mut budget = MAX_UNINDEXED_BYTES;
        let mut hasher = self.absent_submodules();
        for file in &self.files {
            let stamp = file.stamp?;
            let entry = index.entry_by_path(file.path.as_bytes().into());
            let blob = match entry.filter(|entry| repository.is_fresh(entry, &stamp)) {
                Some(entry) => entry.id,
                None => {
                    budget = budget.checked_sub(file.size)?;
                    let bytes =
                        live::read_beneath(self.root.as_fd(), &file.path, file.mode, file.size + 1)
                            .ok()?;
                    gix::objs::compute_hash(index.object_hash(), gix::objs::Kind::Blob, &bytes)
                        .ok()?
                }
            };
            hasher.update(file.path.as_bytes());
            hasher.update([0]);
            hasher.update(file.mode.octal());
            hasher.update(blob.as_bytes());
        }
        Some(hasher.finish())
    }

    /// Reads the files that have changed since the last capture.
    pub fn capture(mut self, context: &Context) -> Result<Capture> {
        let key = self.location.root.as_os_str().as_encoded_bytes();
        let mut cache = StatCache::load(key, context);
        let mut forms = FormCache::new(key, context);
        let mut files = std::mem::take(&mut self.files);
        let mut skipped = std::mem::take(&mut self.notes.skipped);
        self.notes.included.sort();

        let mut status = Status::new(
            self.root.as_fd(),
            self.repository.as_ref(),
            &self.notes.nested,
            &files,
        );
        let sparse = status.add_sparse(&mut files)?;
        context.limits.check(&files)?;
        read_changed(self.root.as_fd(), &mut files, &mut cache, context)?;
        status.lay_out(&sparse, &mut files, &mut forms, context)?;
        status.convert(&mut files, &mut forms, context)?;
        skipped.extend(sparse.absent);
        let absent_submodules = status.absent_submodules();
        let commit = context.staging.and_then(|_| status.commit(&files));
        let has_edits = context.staging.is_some() && self.repository.is_some() && commit.is_none();
        let edited = if has_edits {
            status.edited(&files, &self.notes.included)
        } else {
            Vec::new()
        };
        drop(status);

        let origin = Origin::Tree {
            path: self.location.root.clone().into(),
            selection: self.selection.clone(),
        };
        let mut capture = Capture::assemble(files, skipped, origin, Some(cache));
        capture.add_view(forms, absent_submodules);
        if context.staging.is_none() {
            return Ok(capture);
        }
        capture.refuse_protected_names(context)?;
        self.add_dependencies(&mut capture, context)?;

        let root = self.location.root;
        let mut notes = self.notes;
        let repositories = self
            .repository
            .iter()
            .chain(notes.nested.iter().map(|nested| &*nested.repository));
        let ignore_files = notes
            .ignored
            .iter()
            .filter(|path| path.name() == b".gitignore");
        let deciding = ignore_files
            .chain(&capture.snapshot.withheld)
            .map(|path| root.join(path.as_path()));
        let others = deciding
            .map(|path| (stamp::stamp_at(&path), path))
            .map(|(stamp, path)| (path, stamp));
        let others = others
            .chain(repositories.flat_map(|repository| repository.sources.clone()))
            .collect();

        notes.empty.sort();
        notes
            .empty
            .retain(|path| context.secrets.find(path.as_bytes()).is_none());
        notes.empty.truncate(MAX_IGNORED_FILES_NAMED);
        notes.ignored.sort();
        notes.ignored.retain(|path| {
            !UNLIKELY_TO_BE_MISSED
                .iter()
                .any(|ending| path.name().ends_with(ending.as_bytes()))
        });
        let is_small = |path: &RepoPath| {
            root.join(path.as_path())
                .symlink_metadata()
                .is_ok_and(|found| found.len() <= MAX_NAMED_FILE_BYTES)
        };
        let is_nameable =
            |path: &RepoPath| context.secrets.find(path.as_bytes()).is_none() && is_small(path);
        capture.snapshot.ignored = notes
            .ignored
            .into_iter()
            .filter(is_nameable)
            .take(MAX_IGNORED_FILES_NAMED)
            .collect();
        capture.snapshot.included = notes.included;
        capture.snapshot.empty_folders = notes.empty;
        capture
            .snapshot
            .edits
            .extend((!edited.is_empty()).then_some(edited));
        capture.snapshot.commit = commit;
        capture.snapshot.is_git = self.repository.is_some();
        capture.listings =
            self.listings
                .updated(self.root.as_fd(), &notes.folders, context.secrets);
        capture.watch = Some(Watch {
            root,
            folders: notes.folders,
            others,
        });
        Ok(capture)
    }

    /// Captures the tree's dependency folders, as one layer for each ecosystem.
    pub fn add_dependencies(&mut self, capture: &mut Capture, context: &Context) -> Result<()> {
        let context = &Context {
            is_package: true,
            ..*context
        };
        // In the order that their files will have.
        self.notes
            .dependencies
            .sort_by_cached_key(|(ecosystem, folder)| (*ecosystem, folder.join(b"")));
        for folders in self.notes.dependencies.chunk_by(|a, b| a.0 == b.0) {
            let name = folders[0].0;
            let paths: Vec<_> = folders.iter().map(|(_, folder)| folder.clone()).collect();
            let walk = Walk::new(
                &self.location.root,
                context.limits,
                context.interrupted,
                None,
                &self.listings,
            );
            let mut files = Vec::new();
            for path in &paths {
                let folder = live::open_at(self.root.as_fd(), path.as_path(), OFlags::DIRECTORY)
                    .map_err(|cause| live::unreadable(path, cause.into()))?;
                files.extend(walk.list(folder.as_fd(), path, None)?);
            }
            files.retain(|file| {
                capture
                    .files
                    .binary_search_by(|captured| captured.path.cmp(&file.path))
                    .is_err()
            });
            context.limits.check(&files)?;
            let root = self.location.root.as_os_str().as_encoded_bytes();
            let mut cache = StatCache::load(&[root, b"\0", name.as_bytes()].concat(), context);
            read_changed(self.root.as_fd(), &mut files, &mut cache, context)?;
            let all_folders = std::mem::take(&mut walk.notes().folders)
                .into_iter()
                .map(|folder| folder.path)
                .collect();
            let layer = sealed::seal(files, all_folders, Some(cache), None, context)?;
            capture
                .snapshot
                .withheld
                .extend(layer.snapshot.withheld.iter().cloned());
            capture.snapshot.dependencies.push(Layer {
                paths,
                ..Layer::new(LayerKind::Installed, name, layer.snapshot.id)
            });
            capture.layers.push(layer);
        }
        Ok(())
    }
}

fn read_changed(
    root: BorrowedFd,
    files: &mut Vec<Listed>,
    cache: &mut StatCache,
    context: &Context,
) -> Result<()> {
    cache.recall(files);
    let mut unread = Vec::new();
    for file in files
        .iter_mut()
        .filter(|file| file.on_disk != OnDisk::Absent)
    {
        let untracked = file.tracked.is_none() && file.mode != Mode::Link;
        if untracked && is_withheld_by_name(&file.path) && !context.allowed.covers(&file.path) {
            file.content = Content::Withheld;
        } else if file.content == Content::Unread {
            unread.push(file);
        }
    }
    let all = unread.par_iter_mut().with_min_len(8);
    all.try_for_each(|file| read(root, file, context))?;
    // What is still unread was deleted after it was listed.
    if unread.iter().any(|file| file.content == Content::Unread) {
        files.retain(|file| file.content != Content::Unread || file.on_disk == OnDisk::Absent);
    }
    Ok(())
}
