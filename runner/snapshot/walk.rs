//! Lists a tree's files as git would choose them, in parallel, without opening any but `.gitignore`.

use std::ffi::CStr;
use std::io::Read as _;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType, OFlags};
use rustix::io::Errno;

use super::Limits;
use super::children::{Child, Listing, is_empty};
use super::git::{self, Repository};
use super::intake::Listed;
use super::listing_cache::ListingCache;
use super::live::{mode_of, open_at, unreadable};
use super::stamp::{Stamp, now, settled_stamp};
use super::tree::Mode;
use crate::ecosystem::{installer_of, is_tool_cache};
use crate::model::{Error, PathPatterns, RepoPath, Result};

const FILES_PER_TASK: usize = 256;
const MAX_IGNORED_FILES_NOTED: usize = 100;
const MAX_IGNORE_FILE_BYTES: u64 = 16 << 20;

pub struct Walk<'a> {
    root: &'a Path,
    limits: &'a Limits,
    interrupted: &'a AtomicBool,
    /// Ignored files to list all the same. `None` lists everything, as for a dependency folder.
    include: Option<&'a PathPatterns>,
    known: &'a ListingCache,
    started: Duration,
    listed: AtomicU64,
    notes: Mutex<Notes>,
}

/// What a walk saw besides its files.
#[derive(Default)]
pub struct Notes {
    pub skipped: Vec<RepoPath>,
    pub included: Vec<RepoPath>,
    pub ignored: Vec<RepoPath>,
    /// Each dependency folder, with its ecosystem.
    pub dependencies: Vec<(&'static str, RepoPath)>,
    pub nested: Vec<Nested>,
    /// The folders that hold nothing to capture, without those above them.
    pub empty: Vec<RepoPath>,
    pub folders: Vec<ListedFolder>,
}

pub struct ListedFolder {
    pub path: RepoPath,
    /// From before it was listed.
    pub stamp: Option<Stamp>,
    pub listing: Listing,
}

/// A repository beneath the top one.
pub struct Nested {
    pub folder: RepoPath,
    pub repository: Arc<Repository>,
}

/// One folder, with what its ancestors say about it.
#[derive(Clone, Copy)]
struct Place<'a> {
    path: &'a RepoPath,
    depth: usize,
    repository: Option<&'a Repository>,
    /// The length of the path above the repository's root, slash included.
    repository_at: usize,
    /// The part of the index that lies in this folder.
    tracked: &'a [gix::index::Entry],
    ignores: Option<&'a Ignores<'a>>,
    /// The folder is ignored, and is entered only for its tracked files.
    ignored: bool,
}

/// A `.gitignore`, read only if an untracked entry has to be tested against it.
struct Ignores<'a> {
    folder: BorrowedFd<'a>,
    path_length: usize,
    patterns: OnceLock<PathPatterns>,
    outer: Option<&'a Ignores<'a>>,
}

/// Runs of files. Joined in order, they are in order of path.
type Runs = Vec<Vec<Listed>>;

impl<'a> Walk<'a> {
    pub fn new(
        root: &'a Path,
        limits: &'a Limits,
        interrupted: &'a AtomicBool,
        include: Option<&'a PathPatterns>,
        known: &'a ListingCache,
    ) -> Self {
        Self {
            root,
            limits,
            interrupted,
            include,
            known,
            started: now(),
            listed: AtomicU64::new(0),
            notes: Mutex::default(),
        }
    }

    /// Lists the folder at `path`, which is open as `folder`.
    pub fn list(
        &self,
        folder: BorrowedFd,
        path: &RepoPath,
        repository: Option<&Repository>,
    ) -> Result<Vec<Listed>> {
        let place = Place {
            path,
            depth: path.components().count(),
            repository,
            repository_at: 0,
            tracked: repository.map_or(&[], |repository| repository.index.entries()),
            ignores: None,
            ignored: false,
        };
        self.visit(folder, place).map(joined)
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        crate::machine::locked(&self.notes)
    }

    fn visit(&self, folder: BorrowedFd, place: Place) -> Result<Runs> {
        if self.interrupted.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        if self.listed.load(Ordering::Relaxed) > self.limits.files {
            return Ok(Runs::new());
        }
        let stamp = rustix::fs::fstat(folder)
            .ok()
            .and_then(|stat| settled_stamp(&stat, self.started));
        let known = stamp.and_then(|stamp| self.known.recall(&stamp));
        let listing = known
            .map_or_else(|| Listing::of(folder), Ok)
            .map_err(|cause| unreadable(place.path, cause.into()))?;
        let runs = self.visit_children(folder, listing.children(), place)?;
        self.notes().folders.push(ListedFolder {
            path: place.path.clone(),
            stamp,
            listing,
        });
        Ok(runs)
    }

    fn visit_children(
        &self,
        folder: BorrowedFd,
        mut children: Vec<Child>,
        place: Place,
    ) -> Result<Runs> {
        let has_git = children
            .extract_if(.., |child| child.name.to_bytes() == b".git")
            .count()
            > 0;
        let path_length = place.path.as_bytes().len() + usize::from(!place.path.is_root());

        let nested;
        let mut place = place;
        let on_disk = || self.root.join(place.path.as_path());
        if has_git
            && self.include.is_some()
            && place.depth > 0
            && place.tracked.is_empty()
            && git::has_repository(&on_disk())
        {
            // A gitfile that leads nowhere leaves an ordinary folder.
            if let Ok(repository) = Repository::read(&on_disk()) {
                nested = Arc::new(repository);
                self.notes().nested.push(Nested {
                    folder: place.path.clone(),
                    repository: nested.clone(),
                });
                let repository = Some(&*nested);
                let tracked = nested.index.entries();
                place = Place {
                    repository,
                    repository_at: path_length,
                    tracked,
                    ignores: None,
                    ignored: false,
                    ..place
                };
            }
        }
        let ignores = Ignores {
            folder,
            path_length,
            patterns: OnceLock::new(),
            outer: place.ignores,
        };
        if self.include.is_some()
            && children
                .iter()
                .any(|child| child.name.to_bytes() == b".gitignore")
        {
            place.ignores = Some(&ignores);
        }

        let tasks: Vec<_> = children
            .chunk_by(|a, b| !a.is_folder && !b.is_folder)
            .flat_map(|run| run.chunks(FILES_PER_TASK))
            .collect();
        let runs = tasks.into_par_iter().map(|task| match task {
            [child] if child.is_folder => self.enter(folder, child, place),
            files => Ok(vec![self.list_files(folder, files, place)?]),
        });
        Ok(runs
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect())
    }

    fn enter(&self, parent: BorrowedFd, child: &Child, place: Place) -> Result<Runs> {
        let path = place.path.join(child.name.to_bytes());
        let submodule = { place }
            .pass(&path)
            .filter(|entry| entry.mode.is_submodule());
        let tracked = place.tracked_beneath(&path);
        let mut ignored = submodule.is_none() && place.ignores(&path, true);
        let mut may_include = self.include.is_some_and(|include| include.may_reach(&path));
        if self.include.is_none() && is_tool_cache(&path) {
            return Ok(Runs::new());
        }
        // Tracked files never count as dependencies.
        let may_be_installed = self.include.is_some()
            && !place.ignored
            && submodule.is_none()
            && (ignored || tracked.is_empty());
        if let Some(ecosystem) = may_be_installed
            .then(|| ecosystem_of(parent, child.name))
            .flatten()
        {
            self.notes().dependencies.push((ecosystem, path.clone()));
            ignored = true;
            may_include = false;
        }
        if ignored && tracked.is_empty() && !may_include {
            if !place.ignored && is_empty(parent, child.name) {
                self.note_empty(path);
            }
            return Ok(Runs::new());
        }
        self.limits.check_depth(&path, place.depth + 1)?;
        match open_at(parent, child.name, OFlags::DIRECTORY) {
            Ok(folder) => {
                let place = Place {
                    path: &path,
                    depth: place.depth + 1,
                    tracked,
                    ignored,
                    ..place
                };
                let runs = self.visit(folder.as_fd(), place)?;
                if submodule.is_none() && runs.iter().all(Vec::is_empty) {
                    self.note_empty(path);
                }
                Ok(runs)
            }
            Err(Errno::NOENT) => Ok(Runs::new()),
            Err(cause) => Err(unreadable(&path, cause.into())),
        }
    }

    fn note_empty(&self, folder: RepoPath) {
        let empty = &mut self.notes().empty;
        if empty.len() < MAX_IGNORED_FILES_NOTED
            && !empty.iter().any(|inner| inner.is_within(&folder))
        {
            empty.push(folder);
        }
    }

    fn list_files(
        &self,
        folder: BorrowedFd,
        children: &[Child],
        place: Place,
    ) -> Result<Vec<Listed>> {
        let mut files = Vec::with_capacity(children.len());
        let mut unpassed = place;
        for child in children {
            let path = place.path.join(child.name.to_bytes());
            let tracked = unpassed.pass(&path).map(Repository::tracked);
            if tracked.is_none() && place.ignores(&path, false) {
                let is_included = self.include.is_some_and(|include| include.covers(&path));
                let mut notes = self.notes();
                if !is_included {
                    // A `.gitignore` that ignores itself still decides what is captured.
                    let is_worth_noting = notes.ignored.len() < MAX_IGNORED_FILES_NOTED
                        && !place.ignored
                        || child.name.to_bytes() == b".gitignore";
                    notes.ignored.extend(is_worth_noting.then_some(path));
                    continue;
                }
                notes.included.push(path.clone());
            }
            let stat = match rustix::fs::statat(folder, child.name, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(stat) => stat,
                Err(Errno::NOENT) => continue,
                Err(cause) => return Err(unreadable(&path, cause.into())),
            };
            let Some(mode) = mode_of(&stat) else {
                self.notes().skipped.push(path);
                continue;
            };
            files.push(Listed {
                tracked,
                stamp: settled_stamp(&stat, self.started),
                modified: stat.st_mtime.max(0).cast_unsigned(),
                ..Listed::new(path, mode, stat.st_size.cast_unsigned())
            });
        }
        self.listed.fetch_add(files.len() as u64, Ordering::Relaxed);
        Ok(files)
    }
}

impl<'a> Place<'a> {
    /// Finds a path in the index, and drops the entries up to it. The next file is then usually the first.
    fn pass(&mut self, path: &RepoPath) -> Option<&'a gix::index::Entry> {
        let index = &self.repository?.index;
        let wanted = &path.as_bytes()[self.repository_at..];
        if **self.tracked.first()?.path(index) < *wanted {
            self.tracked = &self.tracked[self
                .tracked
                .partition_point(|entry| **entry.path(index) < *wanted)..];
        }
        let (entry, rest) = self
            .tracked
            .split_first()
            .filter(|(entry, _)| **entry.path(index) == *wanted)?;
        self.tracked = rest;
        Some(entry)
    }

    fn tracked_beneath(&self, folder: &RepoPath) -> &'a [gix::index::Entry] {
        let Some(repository) = self.repository else {
            return &[];
        };
        let prefix = [&folder.as_bytes()[self.repository_at..], b"/"].concat();
        let from = &self.tracked[self
            .tracked
            .partition_point(|entry| **entry.path(&repository.index) < *prefix)..];
        &from[..from.partition_point(|entry| entry.path(&repository.index).starts_with(&prefix))]
    }

    fn ignores(&self, path: &RepoPath, is_folder: bool) -> bool {
        let fold_case = self
            .repository
            .is_some_and(|repository| repository.config.fold_case);
        let decide = |patterns: &PathPatterns, from: usize| {
            patterns.decide(&path.as_bytes()[from..], is_folder, fold_case)
        };
        self.ignored
            || std::iter::successors(self.ignores, |ignores| ignores.outer)
                .find_map(|ignores| decide(ignores.patterns(), ignores.path_length))
                .or_else(|| decide(&self.repository?.excludes, self.repository_at))
                .unwrap_or(false)
    }
}

impl Ignores<'_> {
    /// As in git, a `.gitignore` that is a link or cannot be read ignores nothing.
    fn patterns(&self) -> &PathPatterns {
        self.patterns.get_or_init(|| {
            let mut text = Vec::new();
            let stat = rustix::fs::statat(self.folder, c".gitignore", AtFlags::SYMLINK_NOFOLLOW);
            if stat.is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file())
                && let Ok(file) = open_at(self.folder, c".gitignore", OFlags::NONBLOCK)
            {
                let _ = std::fs::File::from(file)
                    .take(MAX_IGNORE_FILE_BYTES)
                    .read_to_end(&mut text);
            }
            PathPatterns::parse(&text)
        })
    }
}

/// Touching fresh memory takes most of the time, so every thread does a share of that first.
fn joined(runs: Runs) -> Vec<Listed> {
    let places = (0..runs.iter().map(Vec::len).sum())
        .into_par_iter()
        .with_min_len(4096);
    let mut files: Vec<_> = places
        .map(|_: usize| Listed::new(RepoPath::root(), Mode::File, 0))
        .collect();
    files
        .iter_mut()
        .zip(runs.into_iter().flatten())
        .for_each(|(place, file)| *place = file);
    files
}

/// Which ecosystem installed this folder, if one did.
fn ecosystem_of(parent: BorrowedFd, name: &CStr) -> Option<&'static str> {
    installer_of(name.to_bytes(), |file| {
        let marker = [name.to_bytes(), b"/", file.as_bytes()].concat();
        rustix::fs::statat(parent, marker, AtFlags::SYMLINK_NOFOLLOW).is_ok()
    })
}
