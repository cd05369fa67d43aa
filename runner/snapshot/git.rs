//! Reading git repositories. Only gix's readers are used, so nothing in a repository's config is ever run.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};

use gix::index::entry::stat::Options as StatOptions;
use gix::index::entry::{Flags, Mode as IndexMode};
use sha1::Digest as _;

use super::git_config::Config;
use super::intake::GitId;
use super::refs;
use super::stamp::{Stamp, stamp_at};
use super::tree::{self, Mode};
use crate::model::{Error, InputCode, PathPatterns, RepoPath, Result};

/// The tree around a folder.
#[derive(Clone, Debug)]
pub struct Location {
    /// The top of the git work tree, or else the folder itself.
    pub root: PathBuf,
    pub here: RepoPath,
    pub is_git: bool,
}

impl Location {
    pub fn of(folder: &Path) -> Result<Self> {
        let folder = Self::exactly(folder)?.root;
        let root = folder
            .ancestors()
            .find(|candidate| has_repository(candidate));
        let here = root
            .and_then(|root| folder.strip_prefix(root).ok())
            .unwrap_or(Path::new(""));
        Ok(Self {
            here: RepoPath::root()
                .resolve(here.as_os_str().as_encoded_bytes())
                .unwrap_or_default(),
            is_git: root.is_some(),
            root: root.unwrap_or(&folder).to_owned(),
        })
    }

    /// The folder as the top of a tree, whatever lies above it.
    pub fn exactly(folder: &Path) -> Result<Self> {
        let root = folder.join(".").canonicalize().map_err(|cause| {
            let message = format!("The folder {} cannot be opened: {cause}.", folder.display());
            Error::invalid(InputCode::Path, message, "Name a folder that exists.")
        })?;
        Ok(Self {
            is_git: has_repository(&root),
            root,
            here: RepoPath::root(),
        })
    }
}

pub fn has_repository(folder: &Path) -> bool {
    let marker = folder.join(".git");
    marker
        .metadata()
        .is_ok_and(|found| found.is_file() || marker.join("HEAD").exists())
}

thread_local! {
    /// By their git folders. `None` while no `KeptOpen` lives.
    static KEPT: RefCell<Option<BTreeMap<PathBuf, gix::Repository>>> = const { RefCell::new(None) };
}

/// While it lives, this thread opens each repository once. Refs and objects are still read anew, but the config is
/// not, so drop it before waiting for anything.
pub struct KeptOpen(());

impl KeptOpen {
    pub fn from_now() -> Self {
        KEPT.set(Some(BTreeMap::new()));
        Self(())
    }
}

impl Drop for KeptOpen {
    fn drop(&mut self) {
        KEPT.set(None);
    }
}

pub fn open(root: &Path) -> Result<gix::Repository> {
    open_git_dir(&root.join(".git")).map_err(|cause| unreadable(root, &cause))
}

pub fn open_git_dir(git_dir: &Path) -> gix::Result<gix::Repository> {
    KEPT.with_borrow_mut(|kept| {
        let Some(kept) = kept else {
            return open_anew(git_dir);
        };
        let repository = match kept.entry(git_dir.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(open_anew(git_dir)?),
        };
        Ok(repository.clone())
    })
}

fn open_anew(git_dir: &Path) -> gix::Result<gix::Repository> {
    let mut permissions = gix::open::Permissions::all();
    // Finding git's own config would run git.
    permissions.config.git_binary = false;
    permissions.attributes.git_binary = false;
    let options = gix::open::Options::default()
        .permissions(permissions)
        .with_trust(gix::sec::Trust::Full)
        .open_path_as_is(true)
        .lossy_config(true)
        .config_overrides(["core.useReplaceRefs=false"]);
    gix::open_opts(git_dir, options)
}

pub fn unreadable(root: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::invalid(
        InputCode::Path,
        format!(
            "The git repository at {} cannot be read: {cause}.",
            root.display()
        ),
        "Repair it; `git status` there should say what is wrong.",
    )
}

pub fn find_commit<'a>(
    repository: &'a gix::Repository,
    root: &Path,
    revision: &str,
) -> Result<gix::Commit<'a>> {
    refs::commit_of(repository, revision).ok_or_else(|| {
        let message = format!(
            "`{revision}` is not a commit in the repository at {}.",
            root.display()
        );
        Error::invalid(
            InputCode::Revision,
            message,
            "Name a commit, branch or tag that `git log` knows.",
        )
    })
}

/// For an object of `commit` that cannot be read. A partial clone leaves objects on the remote until git needs them.
pub fn absent_object(
    repository: &gix::Repository,
    root: &Path,
    commit: gix::ObjectId,
    cause: &dyn std::fmt::Display,
) -> Error {
    let config = repository.config_snapshot();
    let is_promisor =
        |remote: gix::bstr::BString| config.boolean(format!("remote.{remote}.promisor").as_str());
    let is_partial = config.string("extensions.partialClone").is_some()
        || repository
            .remote_names()
            .into_iter()
            .any(|remote| is_promisor(remote.to_vec().into()) == Some(true));
    if !is_partial {
        return unreadable(root, cause);
    }
    let folder = root.display().to_string().replace('\'', r"'\''");
    let nothing = gix::ObjectId::empty_tree(repository.object_hash());
    Error::invalid(
        InputCode::Revision,
        format!(
            "{} is a partial clone, and lacks files of the commit {}.",
            root.display(),
            commit.to_hex_with_len(12)
        ),
        // A diff asks the remote for all of them in one request.
        format!("Fetch them with `git -C '{folder}' diff --shortstat {nothing} {commit}`."),
    )
}

pub fn tree_of(repository: &gix::Repository, commit: gix::ObjectId) -> Option<gix::ObjectId> {
    let commit = repository.find_commit(commit).ok()?;
    commit.tree_id().ok().map(gix::Id::detach)
}

pub fn short_id(id: &gix::oid) -> GitId {
    id.as_bytes().first_chunk().copied().unwrap_or_default()
}

/// What decides which of a repository's files are captured.
pub struct Repository {
    pub root: PathBuf,
    git_dir: PathBuf,
    /// A sparse index has its folders opened out.
    pub index: gix::index::State,
    pub config: Config,
    /// `core.excludesFile` and then `info/exclude`.
    pub excludes: PathPatterns,
    /// The files that the above were read from, as they were just before.
    pub sources: Vec<(PathBuf, Option<Stamp>)>,
}

impl Repository {
    pub fn read(root: &Path) -> Result<Self> {
        Self::of(&open(root)?, root)
    }

    pub fn of(repository: &gix::Repository, root: &Path) -> Result<Self> {
        let index_file = repository.git_dir().join("index");
        let stamped = |file: &Path| (file.to_owned(), stamp_at(file));
        let mut sources = vec![
            stamped(&index_file),
            stamped(&repository.common_dir().join("config")),
        ];
        let index = gix::index::File::at_or_default(
            index_file,
            repository.object_hash(),
            true,
            Default::default(),
        )
        .map_err(|cause| unreadable(root, &cause))?;
        let mut index = gix::index::State::from(index);
        if index.is_sparse() {
            expand_folders(&mut index, repository);
        }
        let config = repository.config_snapshot();
        let personal = config
            .trusted_path("core.excludesFile")
            .ok()
            .flatten()
            .map(|path| root.join(path));
        let personal =
            personal.or_else(|| gix::path::env::xdg_config("ignore", &mut gix::path::env::var));
        let mut lines = Vec::new();
        for file in personal
            .into_iter()
            .chain([repository.common_dir().join("info/exclude")])
        {
            sources.push(stamped(&file));
            // The config may name a pipe or a device, which must not be opened.
            if file.is_file() {
                lines.extend(std::fs::read(file).unwrap_or_default());
                lines.push(b'\n');
            }
        }
        Ok(Self {
            sources,
            root: root.to_owned(),
            git_dir: repository.git_dir().to_owned(),
            index,
            config: Config::of(repository, root),
            excludes: PathPatterns::parse(&lines),
        })
    }

    /// Gix's handle cannot be shared between threads, so it is not kept.
    pub fn open(&self) -> Result<gix::Repository> {
        open_git_dir(&self.git_dir).map_err(|cause| unreadable(&self.root, &cause))
    }

    /// Each submodule in the index, with its commit.
    pub fn submodules(&self) -> impl Iterator<Item = (&[u8], gix::ObjectId)> {
        let submodules = self
            .index
            .entries()
            .iter()
            .filter(|entry| entry.mode.is_submodule());
        submodules.map(|entry| (&**entry.path(&self.index), entry.id))
    }

    /// Whether the file is untouched since git last compared it with the entry. The bits and settings that make
    /// git look less closely count for nothing.
    pub fn is_fresh(&self, entry: &gix::index::Entry, stamp: &Stamp) -> bool {
        let fields = stamp
            .as_chunks()
            .0
            .iter()
            .map(|field| u64::from_le_bytes(*field));
        let nanoseconds = |time: gix::index::entry::stat::Time| {
            u64::from(time.secs) * 1_000_000_000 + u64::from(time.nsecs)
        };
        let stat = entry.stat;
        let recorded = [
            stat.size.into(),
            nanoseconds(stat.mtime),
            nanoseconds(stat.ctime),
            stat.ino.into(),
        ];
        // The index keeps the low half of a size and of an inode's number.
        let kept = [u32::MAX.into(), u64::MAX, u64::MAX, u32::MAX.into()];
        let is_racy = stat.is_racy(
            self.index.timestamp(),
            StatOptions {
                use_nsec: true,
                ..Default::default()
            },
        );
        !is_racy
            && fields
                .zip(kept)
                .map(|(field, kept)| field & kept)
                .eq(recorded)
    }

    pub fn tracked(entry: &gix::index::Entry) -> (Mode, GitId) {
        let mode = match entry.mode {
            IndexMode::FILE => Mode::File,
            IndexMode::FILE_EXECUTABLE => Mode::Executable,
            IndexMode::SYMLINK => Mode::Link,
            _ => Mode::Folder,
        };
        (mode, short_id(&entry.id))
    }

    /// The commit at HEAD, if the index holds exactly its tree.
    pub fn head_if_unstaged(&self, repository: &gix::Repository) -> Option<gix::ObjectId> {
        let head = refs::commit_of(repository, "HEAD")?;
        let listing = self.index.entries().iter().map(|entry| {
            let octal = if entry.mode.is_submodule() {
                "160000"
            } else {
                Self::tracked(entry).0.octal()
            };
            (&**entry.path(&self.index), octal, entry.id.as_bytes())
        });
        let staged = tree::build(listing, |body| match repository.object_hash() {
            gix::hash::Kind::Sha1 => {
                sha1::Sha1::new_with_prefix(tree::header("tree", body.len() as u64))
                    .chain_update(body)
                    .finalize()
                    .to_vec()
            }
            _ => tree::tree_id(&body).0.to_vec(),
        });
        (head.tree_id().ok()?.as_bytes() == staged).then_some(head.id)
    }
}

/// A sparse index holds one entry for each folder outside the checkout. One whose tree is absent stays so.
fn expand_folders(index: &mut gix::index::State, repository: &gix::Repository) {
    let mut folders = Vec::new();
    index.remove_entries(|_, path, entry| {
        folders.extend(entry.mode.is_sparse().then(|| (path.to_vec(), entry.id)));
        entry.mode.is_sparse()
    });
    let mut add = |path: &[u8], mode, id| {
        index.dangerously_push_entry(
            Default::default(),
            id,
            Flags::SKIP_WORKTREE,
            mode,
            path.into(),
        );
    };
    while let Some((folder, id)) = folders.pop() {
        let tree = repository.find_tree(id).ok();
        let Some(tree) = tree.as_ref().and_then(|tree| tree.decode().ok()) else {
            add(&folder, IndexMode::DIR, id);
            continue;
        };
        for entry in tree.entries {
            let path = [&folder, &**entry.filename].concat();
            match entry.mode.is_tree() {
                true => folders.push(([&path, &b"/"[..]].concat(), entry.oid.to_owned())),
                false => add(&path, entry.mode.into(), entry.oid.to_owned()),
            }
        }
    }
    index.sort_entries();
}
