//! A tree that has been read, and is not yet in the store.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Context as _;
use rayon::prelude::*;

use super::context::Context;
use super::forms::{FormCache, Standing};
use super::intake::{Content, Listed};
use super::listing_cache::NewListings;
use super::stat_cache::StatCache;
use super::tree::{self, Entry, Mode, Tree};
use super::watch::Watch;
use super::{ItemKind, Objects, Staging, all_items};
use crate::credentials::{FileScanner, Secrets, Treatment};
use crate::ecosystem::manifest_named;
use crate::model::{Digest, Origin, PROJECT_FILE, RepoPath, Result, Snapshot, View};

const MAX_PROJECT_FOLDERS: usize = 2000;
/// For fewer files, waking a thread takes longer than the work.
const MIN_FILES_FOR_THREADS: usize = 5000;

/// The commit of each submodule that has no files to capture.
pub type AbsentSubmodules = BTreeMap<RepoPath, gix::ObjectId>;

#[derive(Default)]
pub struct Capture {
    pub snapshot: Snapshot,
    pub(super) files: Vec<Listed>,
    pub(super) trees: Trees,
    cache: Option<StatCache>,
    forms: Option<FormCache>,
    pub(super) listings: Option<NewListings>,
    pub(super) absent_submodules: AbsentSubmodules,
    /// The dependency folders, each ecosystem's as a capture of its own.
    pub(super) layers: Vec<Capture>,
    pub(super) watch: Option<Watch>,
    project_folders: Vec<RepoPath>,
}

impl Capture {
    /// `files` are in order of path, and all have been read.
    pub(super) fn assemble(
        mut files: Vec<Listed>,
        mut skipped: Vec<RepoPath>,
        origin: Origin,
        cache: Option<StatCache>,
    ) -> Self {
        let mut bytes = 0;
        let is_withheld = |file: &mut Listed| {
            let is_withheld = file.content == Content::Withheld;
            bytes += if is_withheld { 0 } else { file.size };
            is_withheld
        };
        let withheld = files
            .extract_if(.., is_withheld)
            .map(|file| file.path)
            .collect();
        skipped.sort();
        let ((id, trees), (manifests, project_folders)) = if files.len() < MIN_FILES_FOR_THREADS {
            (trees_of(&files, 0), manifests_in(&files))
        } else {
            rayon::join(|| trees_by_top_folder(&files), || manifests_in(&files))
        };
        let snapshot = Snapshot {
            id,
            files: files.len() as u64,
            bytes,
            withheld,
            skipped,
            manifests,
            origin,
            ..Snapshot::default()
        };
        Self {
            snapshot,
            files,
            trees,
            cache,
            project_folders,
            ..Self::default()
        }
    }

    /// Takes git's view from the forms that the files have been given.
    pub(super) fn add_view(&mut self, forms: FormCache, absent_submodules: AbsentSubmodules) {
        self.snapshot
            .skipped
            .extend(absent_submodules.keys().cloned());
        self.snapshot.skipped.sort();
        self.absent_submodules = absent_submodules;
        self.snapshot.view = view_of(&self.files);
        self.forms = Some(forms);
    }

    /// They are stored when this capture is.
    pub fn add_layers(&mut self, layers: Vec<Self>) {
        self.layers.extend(layers);
    }

    /// Each captured file, in order of path.
    pub fn listing(&self) -> impl Iterator<Item = (&RepoPath, Entry)> {
        self.files
            .iter()
            .filter_map(|file| Some((&file.path, file.entry()?)))
    }

    /// The folders that hold a project's manifest or only a placeholder, shallowest first.
    pub fn project_folders(&self) -> &[RepoPath] {
        &self.project_folders
    }

    /// True if the tree certainly still holds the captured bytes. False says only that it must be read again.
    pub fn is_surely_unchanged(&self, context: &Context) -> bool {
        self.watch
            .as_ref()
            .is_some_and(|watch| watch.sees_no_change(&self.files, context))
    }

    /// Refuses a capture that holds a protected value in the name of a file or folder.
    pub(super) fn refuse_protected_names(&self, context: &Context) -> Result<()> {
        let Some(staging) = context.staging else {
            return Ok(());
        };
        for (_, body) in self.unstored_trees(staging) {
            if let Some(source) = context.secrets.find(body) {
                return Err(source
                    .refusal("The name of a file or folder", "Rename it.")
                    .into());
            }
        }
        Ok(())
    }

    /// Parents come before their children. A stored tree stands for all that is beneath it.
    fn unstored_trees(&self, staging: &Staging) -> Vec<(Digest, &[u8])> {
        let doubt_all = self.cache.as_ref().is_none_or(|cache| cache.is_cold);
        let mut unstored = Vec::new();
        let mut to_visit = vec![self.snapshot.id];
        while let Some(id) = to_visit.pop() {
            let Some(body) = self.trees.get(&id) else {
                continue;
            };
            if doubt_all || !staging.objects.has(id, body.len() as u64) {
                to_visit.extend(
                    Tree::parse(body)
                        .unwrap_or_default()
                        .entries()
                        .filter_map(|(_, entry)| entry.folder()),
                );
                unstored.push((id, body.as_slice()));
            }
        }
        unstored
    }

    /// Puts the capture in the store. `durable` is for a capture that is not about to be used.
    pub fn store(&self, staging: &Staging, durable: bool) -> Result<()> {
        self.layers
            .iter()
            .try_for_each(|layer| layer.store(staging, false))?;
        let store = || {
            staging.publish()?;
            // Children first, so that a crash never leaves a tree without its contents.
            let mut trees = self.unstored_trees(staging);
            trees.reverse();
            staging.publish_in_order(&trees)?;
            if durable {
                staging.sync()?;
            }
            self.forms
                .iter()
                .try_for_each(|forms| forms.save(staging))?;
            self.listings
                .iter()
                .try_for_each(|listings| listings.save(staging))?;
            self.cache
                .iter()
                .try_for_each(|cache| cache.save(&self.files, staging))
        };
        Ok(store().context("storing the snapshot")?)
    }
}

impl Objects {
    /// Searches a stored snapshot, which may have been captured before these values were protected.
    pub fn refuse_protected_values(&self, snapshot: Digest, secrets: &Secrets) -> Result<()> {
        if !secrets.has_values() {
            return Ok(());
        }
        all_items(self, snapshot)?.par_iter().try_for_each(|item| {
            let ItemKind::File(entry) = item.kind else {
                return Ok(());
            };
            let mut scanner = FileScanner::new(secrets, &item.path);
            self.open_blob(entry.id)?.copy_to(&mut scanner)?;
            match scanner.marks.treatment(&item.path, true, true) {
                Treatment::Refuse(blocker) => Err(blocker.into()),
                Treatment::Capture | Treatment::Withhold => Ok(()),
            }
        })
    }
}

type Trees = HashMap<Digest, Vec<u8>>;

fn built<'a>(listing: impl Iterator<Item = (&'a [u8], &'static str, &'a [u8])>) -> (Digest, Trees) {
    let mut trees = Trees::new();
    let seal = |body: Vec<u8>| {
        let id = tree::tree_id(&body);
        trees.insert(id, body);
        id.0
    };
    (Digest(tree::build(listing, seal)), trees)
}

/// The first `shared` bytes of each path are the folder whose tree this is.
fn trees_of(files: &[Listed], shared: usize) -> (Digest, Trees) {
    built(files.iter().filter_map(|file| {
        Some((
            &file.path.as_bytes()[shared..],
            file.mode.octal(),
            &file.id()?.0[..],
        ))
    }))
}

/// The same for the root, on several threads.
fn trees_by_top_folder(files: &[Listed]) -> (Digest, Trees) {
    fn top(file: &Listed) -> &[u8] {
        file.path.components().next().unwrap_or_default()
    }
    let entries = files
        .par_chunk_by(|a, b| top(a) == top(b))
        .filter_map(|files| match files {
            [file] if top(file) == file.path.as_bytes() => {
                Some((top(file), file.mode, (*file.id()?, Trees::new())))
            }
            _ => Some((
                top(&files[0]),
                Mode::Folder,
                trees_of(files, top(&files[0]).len() + 1),
            )),
        });
    let entries: Vec<_> = entries.collect();
    let (id, mut trees) = built(
        entries
            .iter()
            .map(|(name, mode, (id, _))| (*name, mode.octal(), &id.0[..])),
    );
    trees.extend(entries.into_iter().flat_map(|(.., (_, inner))| inner));
    (id, trees)
}

/// Git keeps no empty folder, so one that tests write to is committed with a single file in it.
fn is_placeholder(files: &[Listed], at: usize) -> bool {
    let (folder, name) = files[at].path.split();
    let is_readme = || {
        name.get(..6)
            .is_some_and(|start| start.eq_ignore_ascii_case(b"readme"))
    };
    let is_beside = |other: Option<usize>| {
        let other = other.and_then(|other| files.get(other));
        other.is_some_and(|other| other.path.split().0 == folder)
    };
    (matches!(name, b".gitkeep" | b".keep" | b".gitignore") || is_readme())
        && !is_beside(at.checked_sub(1))
        && !is_beside(Some(at + 1))
}

/// The names of the manifests, and the folders that hold one or only a placeholder.
fn manifests_in(files: &[Listed]) -> (Vec<String>, Vec<RepoPath>) {
    let mut names = BTreeSet::new();
    let mut folders = Vec::new();
    for (at, file) in files.iter().enumerate() {
        if is_placeholder(files, at) {
            folders.extend(file.path.parent());
        } else if file.path.as_bytes() == PROJECT_FILE.as_bytes() {
            names.insert(PROJECT_FILE);
        } else if let Some(known) = manifest_named(file.path.name()) {
            names.insert(known);
            folders.extend(file.path.parent());
        }
    }
    folders.sort_by_cached_key(|folder| (folder.components().count(), folder.clone()));
    folders.dedup();
    folders.truncate(MAX_PROJECT_FOLDERS);
    (names.into_iter().map(str::to_owned).collect(), folders)
}

/// `None` if git would store these very bytes, and nothing is in doubt.
pub fn view_of(files: &[Listed]) -> Option<View> {
    let with_forms = files.iter().enumerate();
    let with_forms: Vec<_> = with_forms
        .filter_map(|(at, file)| Some((at, file, **file.form.as_ref()?)))
        .collect();
    let forms = || with_forms.iter().copied();
    let with = |standing| -> Vec<_> {
        forms()
            .filter(|(.., form)| form.standing == standing)
            .map(|(_, file, _)| file.path.clone())
            .collect()
    };
    let mut positions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (at, _, form) in forms() {
        form.applied
            .each()
            .for_each(|conversion| positions.entry(conversion).or_default().push(at));
    }
    let unverified = with(Standing::Unverified);
    let unfiltered = with(Standing::Unfiltered);
    if positions.is_empty() && unverified.is_empty() && unfiltered.is_empty() {
        return None;
    }
    let listing = files.iter().filter_map(|file| {
        let id = file.form.as_ref().map(|form| &form.id).or(file.id())?;
        Some((file.path.as_bytes(), file.mode.octal(), &id.0[..]))
    });
    Some(View {
        id: Digest(tree::build(listing, |body| tree::tree_id(&body).0)),
        converted: positions
            .iter()
            .map(|(conversion, files)| (*conversion, files.len()))
            .collect(),
        unverified,
        unfiltered,
        positions,
    })
}
