//! A work tree's files beside git's index: what git fills in, what it converts, and whether it calls them clean.

use std::collections::{BTreeSet, HashSet};
use std::os::fd::BorrowedFd;

use gix::index::entry::Flags;

use super::archive::{MAX_PATH_BYTES, is_link_target};
use super::attributes::is_attribute_file;
use super::capture::AbsentSubmodules;
use super::checkout::{Checkout, Plan};
use super::forms::{FormCache, Standing};
use super::git::Repository;
use super::intake::{Listed, OnDisk};
use super::tree::Mode;
use super::walk::Nested;
use super::{Context, live, refs, staged};
use crate::model::{RepoPath, Result};

pub struct Status<'a> {
    root: BorrowedFd<'a>,
    /// A repository comes before any that holds it, so the top one is last.
    checkouts: Vec<Checkout<'a>>,
}

/// The files outside a sparse checkout.
#[derive(Default)]
pub struct Sparse {
    /// In order of path.
    plans: Vec<(RepoPath, Plan)>,
    /// What a partial clone has no objects for.
    pub absent: BTreeSet<RepoPath>,
}

impl<'a> Status<'a> {
    pub fn new(
        root: BorrowedFd<'a>,
        top: Option<&'a Repository>,
        nested: &'a [Nested],
        files: &[Listed],
    ) -> Self {
        let nested = nested
            .iter()
            .map(|nested| (nested.folder.clone(), &*nested.repository));
        let repositories = nested.chain(top.map(|top| (RepoPath::root(), top)));
        let mut checkouts: Vec<_> = repositories
            .map(|(folder, repository)| Checkout::new(root, folder, repository))
            .collect();
        checkouts.sort_by(|a, b| b.folder.cmp(&a.folder));
        for file in files
            .iter()
            .filter(|file| is_attribute_file(&file.path) && file.mode != Mode::Link)
        {
            let owner = checkouts
                .iter_mut()
                .find(|checkout| file.path.is_within(&checkout.folder));
            owner
                .into_iter()
                .for_each(|owner| owner.add_attribute_file(file.path.clone(), None));
        }
        Self { root, checkouts }
    }

    fn owner(&self, path: &RepoPath) -> Option<&Checkout<'a>> {
        self.checkouts
            .iter()
            .find(|checkout| path.is_within(&checkout.folder))
    }

    /// Each submodule in an index that is not checked out, with the commit that the index records.
    pub fn absent_submodules(&self) -> AbsentSubmodules {
        let mut absent = AbsentSubmodules::new();
        for checkout in &self.checkouts {
            let recorded = checkout.repository.submodules();
            absent.extend(recorded.map(|(path, commit)| (checkout.folder.join(path), commit)));
        }
        absent.retain(|folder, _| self.checkouts.iter().all(|other| other.folder != *folder));
        absent
    }

    /// Lists the files that a sparse checkout leaves in git's objects. In any other checkout, a file that is missing
    /// has been deleted, whatever its `skip-worktree` bit says.
    pub fn add_sparse(&mut self, files: &mut Vec<Listed>) -> Result<Sparse> {
        let mut sparse = Sparse::default();
        let mut added = Vec::new();
        for checkout in self
            .checkouts
            .iter_mut()
            .filter(|checkout| checkout.repository.config.is_sparse)
        {
            let index = &checkout.repository.index;
            let mut outside = Vec::new();
            for entry in index
                .entries()
                .iter()
                .filter(|entry| entry.flags.contains(Flags::SKIP_WORKTREE))
            {
                let path = checkout
                    .folder
                    .resolve(entry.path(index))
                    .filter(|path| is_free(path, files));
                let Some(path) = path.filter(|_| !entry.mode.is_submodule()) else {
                    continue;
                };
                let tracked = Repository::tracked(entry);
                let header = checkout
                    .objects()?
                    .find_header(entry.id)
                    .ok()
                    .filter(|_| tracked.0 != Mode::Folder);
                let Some(size) = header.map(|header| header.size()) else {
                    sparse.absent.insert(highest_absent(path, files));
                    continue;
                };
                if is_attribute_file(&path) && tracked.0 != Mode::Link {
                    checkout.add_attribute_file(path.clone(), Some(entry.id));
                }
                let file = Listed {
                    tracked: Some(tracked),
                    on_disk: OnDisk::Absent,
                    ..Listed::new(path, tracked.0, size)
                };
                outside.push((file, entry.id));
            }
            for (mut file, blob) in outside {
                sparse
                    .plans
                    .push((file.path.clone(), checkout.plan(&mut file, blob)));
                added.push(file);
            }
        }
        if !added.is_empty() {
            files.extend(added);
            files.sort_by(|a, b| a.path.cmp(&b.path));
            sparse.plans.sort_by(|a, b| a.0.cmp(&b.0));
        }
        Ok(sparse)
    }

    pub fn lay_out(
        &self,
        sparse: &Sparse,
        files: &mut [Listed],
        cache: &mut FormCache,
        context: &Context,
    ) -> Result<()> {
        let outside = files
            .iter_mut()
            .filter(|file| file.on_disk == OnDisk::Absent);
        for ((path, plan), file) in sparse.plans.iter().zip(outside) {
            self.owner(path)
                .into_iter()
                .try_for_each(|owner| owner.lay_out(file, plan, cache, context))?;
        }
        Ok(())
    }

    /// Gives each file that differs from the index the mode and the form that git sees in it.
    pub fn convert(
        &self,
        files: &mut [Listed],
        cache: &mut FormCache,
        context: &Context,
    ) -> Result<()> {
        for file in files
            .iter_mut()
            .filter(|file| file.on_disk != OnDisk::Absent && file.id().is_some())
        {
            let is_as_tracked = file.is_as_tracked();
            if is_as_tracked && file.tracked.is_some_and(|(mode, _)| mode == file.mode) {
                continue;
            }
            context.check_interrupt()?;
            let Some(owner) = self.owner(&file.path).filter(|_| file.mode != Mode::Link) else {
                continue;
            };
            if let Some(mode) = self
                .mode_from_index(file, owner.repository)
                .filter(|&mode| mode != file.mode)
            {
                file.on_disk = OnDisk::WithMode(file.mode);
                file.mode = mode;
            }
            if !is_as_tracked && file.mode != Mode::Link {
                file.form = owner.form_of(file, cache).map(Box::new);
            }
        }
        Ok(())
    }

    /// For a regular file, where git disregards the mode on disk.
    fn mode_from_index(&self, file: &Listed, repository: &Repository) -> Option<Mode> {
        let (mode, _) = file.tracked?;
        let text =
            || live::read_beneath(self.root, &file.path, file.mode, MAX_PATH_BYTES as u64 + 1);
        let applies = match mode {
            Mode::File | Mode::Executable => repository.config.ignores_modes,
            Mode::Link => {
                repository.config.has_no_symlinks && text().is_ok_and(|text| is_link_target(&text))
            }
            Mode::Folder => false,
        };
        applies.then_some(mode)
    }

    /// HEAD, if the files are a checkout of it and of its submodules' commits.
    pub fn commit(&self, files: &[Listed]) -> Option<String> {
        let mut count = 0;
        for file in files.iter().filter(|file| file.id().is_some()) {
            if file.tracked?.0 != file.mode || !has_indexed_content(file) {
                return None;
            }
            count += 1;
        }
        let indexes = self
            .checkouts
            .iter()
            .map(|checkout| &checkout.repository.index);
        let tracked = indexes.flat_map(|index| index.entries());
        if count != tracked.filter(|entry| !entry.mode.is_submodule()).count() {
            return None;
        }
        let head = |checkout: &Checkout| {
            checkout
                .repository
                .head_if_unstaged(checkout.objects().ok()?)
        };
        let (top, nested) = self
            .checkouts
            .split_last()
            .filter(|(top, _)| top.folder.is_root())?;
        let is_at_recorded_commit = |checkout: &Checkout| {
            head(checkout).is_some_and(|head| self.recorded_commit(checkout) == Some(head))
        };
        nested
            .iter()
            .all(is_at_recorded_commit)
            .then(|| head(top))?
            .map(|head| head.to_string())
    }

    /// What the repository above this one records for it.
    fn recorded_commit(&self, nested: &Checkout) -> Option<gix::ObjectId> {
        let parent = self.owner(&nested.folder.parent()?)?;
        let entry = parent
            .repository
            .index
            .entry_by_path(parent.within(&nested.folder).into())?;
        entry.mode.is_submodule().then_some(entry.id)
    }

    /// The files whose content is not HEAD's, without those that are `included`. None before the first commit.
    pub fn edited(&self, files: &[Listed], included: &[RepoPath]) -> Vec<RepoPath> {
        let mut staged = HashSet::new();
        for checkout in &self.checkouts {
            let recorded = self
                .recorded_commit(checkout)
                .map(|commit| commit.to_string());
            let Ok(objects) = checkout.objects() else {
                continue;
            };
            match recorded
                .iter()
                .map(String::as_str)
                .chain(["HEAD"])
                .find_map(|name| refs::commit_of(objects, name))
            {
                Some(commit) => {
                    let paths = staged::paths(&checkout.repository.index, objects, &commit);
                    staged.extend(paths.into_iter().map(|path| checkout.folder.join(path)));
                }
                None if checkout.folder.is_root() => return Vec::new(),
                None => {}
            }
        }
        let is_edited = |file: &&Listed| {
            !has_indexed_content(file) || !staged.is_empty() && staged.contains(&file.path)
        };
        let edited = files
            .iter()
            .filter(|file| file.id().is_some())
            .filter(is_edited);
        edited
            .map(|file| &file.path)
            .filter(|path| included.binary_search(path).is_err())
            .cloned()
            .collect()
    }
}

fn has_indexed_content(file: &Listed) -> bool {
    file.is_as_tracked()
        || file
            .form
            .as_ref()
            .is_some_and(|form| form.standing != Standing::Differs)
}

fn has_file_in(folder: &RepoPath, files: &[Listed]) -> bool {
    let inside = folder.join(b"");
    files
        .get(files.partition_point(|file| file.path < inside))
        .is_some_and(|file| file.path.is_within(folder))
}

/// Whether a file can go there, beside those on disk.
fn is_free(path: &RepoPath, files: &[Listed]) -> bool {
    let is_file = |path: RepoPath| files.binary_search_by(|file| file.path.cmp(&path)).is_ok();
    path.components().all(|name| name != b".git")
        && !has_file_in(path, files)
        && !path.ancestors().any(is_file)
}

/// One folder stands for all the files in it.
fn highest_absent(path: RepoPath, files: &[Listed]) -> RepoPath {
    path.parents()
        .take_while(|folder| !folder.is_root() && !has_file_in(folder, files))
        .last()
        .unwrap_or(path)
}
