//! The folders on disk that a sandbox is mounted from.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use anyhow::Context as _;
use rayon::prelude::*;
use rustix::fs::{CWD, FileType, mknodat};

use super::protocol::HostUser;
use super::stamps::{self, Confirmation, tree_of};
use super::{adoption, restored};
use crate::machine::{self, InBackground};
use crate::model::{Digest, Error, HostPath, Layer, Result};
use crate::sandbox::lower_layers::{LowerLayer, LowerLayerCache};
use crate::sandbox::repository::{self, Skeleton};
use crate::sandbox::twins::{Twins, twins_among};
use crate::sandbox::{Plan, RunContext};
use crate::snapshot::{Entry, Item, ItemKind, MODIFIED, Mode, Objects};

const CHANGES: &str = "changes";

pub struct Prepared {
    /// Topmost first.
    pub lower: Vec<PathBuf>,
    /// How many of them make up the snapshot. The rest are dependencies.
    snapshot_layers: usize,
    pub upper: PathBuf,
    pub work: PathBuf,
    pub tmp: PathBuf,
    pub home: PathBuf,
    /// Each of the host's caches, with the upper and the work folder of its overlay.
    pub caches: Vec<(HostPath, PathBuf, PathBuf)>,
    pub image: Option<PathBuf>,
    held: Vec<LowerLayer>,
    user: HostUser,
    removing: Option<InBackground>,
    removing_unwanted: Option<InBackground>,
}

impl Prepared {
    pub fn of_snapshot(&self) -> &[PathBuf] {
        &self.lower[..self.snapshot_layers]
    }

    /// `None` if a cached layer is no longer as it was built.
    pub fn confirm(&self) -> Option<Vec<Confirmation>> {
        self.held
            .iter()
            .map(|layer| stamps::confirm(&layer.folder))
            .collect()
    }

    /// The same, now that the check has ended. `earlier` is what `confirm` gave just before it started.
    pub fn stayed_unchanged(&self, earlier: &[Confirmation]) -> bool {
        // Before any pass, so that the time which one takes does not count against the next.
        let stale: Vec<_> = self
            .held
            .iter()
            .zip(earlier)
            .filter(|(_, earlier)| !earlier.has_just_ended())
            .collect();
        stale
            .into_iter()
            .all(|(layer, _)| stamps::confirm(&layer.folder).is_some())
    }

    /// Begins to remove all but the upper folder, once nothing in the sandbox is alive. That mostly waits for the disk.
    pub fn remove_scratch(&mut self) {
        let changes = self.upper.with_file_name(CHANGES);
        let caches = self
            .caches
            .iter()
            .flat_map(|(_, upper, work)| [upper, work]);
        let folders = [&self.home, &self.tmp, &self.work, &changes]
            .into_iter()
            .chain(caches);
        self.removing
            .get_or_insert_with(|| remove_in_background(folders.cloned().collect()));
    }

    /// The same for folders within the upper one.
    pub fn remove_unwanted(&mut self, folders: Vec<PathBuf>) {
        self.removing_unwanted = (!folders.is_empty()).then(|| remove_in_background(folders));
    }

    /// Makes the cached copy of a layer out of the upper folder that it was stored from.
    pub fn adopt(&mut self, layer: &Layer, context: &RunContext) -> Result<()> {
        let build = |folder: &Path, items: Vec<Item>| {
            // They may hold other names of the layer's files, and removing a name changes a file's stamp.
            drop(self.removing_unwanted.take());
            let tree = tree_of(folder);
            create_folder(&tree, 0o755, self.user).context("creating a layer's folders")?;
            let missing =
                adoption::move_items(&self.upper, &tree, &items).context("adopting a layer")?;
            let twins = twins_among(&items);
            for second in twins.keys() {
                let _ = fs::remove_file(tree.join(second.as_path()));
            }
            write_items(&tree, &missing, &twins, context, self.user)?;
            date_folders(&folders_of(&tree, &items)).context("dating a layer's folders")?;
            Ok(stamps::record(folder, &items).context("stamping a layer")?)
        };
        let cache = cache_of(layer.kind.name(), context, self.user);
        cache.sealed(layer.digest, |_| true, build).map(drop)
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        self.remove_scratch();
        drop(self.removing_unwanted.take());
        let _ = machine::remove_tree(&self.upper);
    }
}

fn remove_in_background(folders: Vec<PathBuf>) -> InBackground {
    InBackground::run(move || {
        folders
            .iter()
            .for_each(|folder| drop(machine::remove_tree(folder)))
    })
}

fn cache_of<'a>(kind: &str, context: &RunContext<'a>, user: HostUser) -> LowerLayerCache<'a> {
    LowerLayerCache::new(context, &format!("native-{}-{kind}", user.uid))
}

/// `image` is the sealed tree of the environment's image. Cached layers are chosen among those that are `is_usable`.
pub fn prepare(
    plan: &Plan,
    image: Option<Digest>,
    context: &RunContext,
    user: HostUser,
    is_usable: fn(&Path) -> bool,
) -> Result<Prepared> {
    let cache = |kind: &str| cache_of(kind, context, user);
    let build = |folder: &Path, items: &[Item], twins: &Twins| {
        write_layer(&tree_of(folder), items, twins, context, user)?;
        Ok(stamps::record(folder, items).context("stamping a layer")?)
    };
    let layers = cache("source").layers(plan, is_usable, |folder, items| {
        build(folder, &items, &Twins::new())
    })?;
    let mut lower: Vec<_> = layers
        .lower
        .iter()
        .map(|layer| tree_of(&layer.folder))
        .collect();
    let has_repository = repository::is_wanted(plan);
    if !layers.changes.is_empty() || lower.is_empty() || has_repository {
        let changes = context.scratch.join(CHANGES);
        write_layer(&changes, &layers.changes, &Twins::new(), context, user)?;
        if has_repository {
            write_skeleton(&changes, &Skeleton::of(plan), user)
                .context("laying out a git repository")?;
        }
        lower.insert(0, changes);
    }
    let snapshot_layers = lower.len();
    let mut held: Vec<_> = layers.lower.into_iter().collect();
    let mut sealed = |family: &str, tree| {
        let build = |folder: &Path, items: Vec<Item>| build(folder, &items, &twins_among(&items));
        let layer = cache(family).sealed(tree, is_usable, build)?;
        Ok::<_, Error>(tree_of(&held.push_mut(layer).folder))
    };
    for layer in plan.layers.iter().rev() {
        lower.push(sealed(layer.kind.name(), layer.digest)?);
    }
    let image = image.map(|image| sealed("image", image)).transpose()?;

    let scratch = |name: &str, mode| {
        let folder = context.scratch.join(name);
        create_folder(&folder, mode, user)
            .context("creating scratch space")
            .map(|()| folder)
    };
    let wanted = plan.environment.host.iter().flat_map(|host| &host.caches);
    let mut caches = Vec::new();
    for (number, cache) in wanted.filter(|cache| cache.is_dir()).enumerate() {
        let upper = scratch(&format!("cache-{number}"), 0o755)?;
        let work = scratch(&format!("cache-work-{number}"), 0o700)?;
        caches.push((cache.clone(), upper, work));
    }
    let upper = scratch("upper", 0o755)?;
    if restored::is_possible(plan) {
        let folders: Vec<_> = restored::folders_ahead(context.objects, plan.snapshot)?
            .iter()
            .map(|path| upper.join(path.as_path()))
            .collect();
        create_folders(&folders, user)
            .and_then(|()| date_folders(&folders))
            .context("creating scratch space")?;
    }
    Ok(Prepared {
        caches,
        image,
        lower,
        snapshot_layers,
        upper,
        work: scratch("work", 0o700)?,
        tmp: scratch("tmp", 0o1777)?,
        home: scratch("home", 0o700)?,
        held,
        user,
        removing: None,
        removing_unwanted: None,
    })
}

/// Whether a check can write to this folder of its scratch space.
pub fn takes_writes(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_bytes();
    matches!(name, b"upper" | b"tmp" | b"home") || name.starts_with(b"cache-")
}

fn time(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

/// A folder inherits its parent's group when that is setgid, so even an ordinary user sets it.
fn hand_over(path: &Path, user: HostUser) -> io::Result<()> {
    lchown(path, Some(user.uid), Some(user.gid))
}

fn create_folder(path: &Path, mode: u32, user: HostUser) -> io::Result<()> {
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    hand_over(path, user)
}

fn create_folders(folders: &[PathBuf], user: HostUser) -> io::Result<()> {
    folders
        .iter()
        .try_for_each(|folder| create_folder(folder, 0o755, user))
}

fn date_folders(folders: &[PathBuf]) -> io::Result<()> {
    folders
        .iter()
        .try_for_each(|folder| File::open(folder)?.set_modified(time(MODIFIED)))
}

fn folders_of(root: &Path, items: &[Item]) -> Vec<PathBuf> {
    let inner = items
        .iter()
        .filter(|item| matches!(item.kind, ItemKind::Folder));
    let inner = inner.map(|item| root.join(item.path.as_path()));
    [root.to_owned()].into_iter().chain(inner).collect()
}

/// Layers are copies, so they can simply belong to the check's user. Nothing links them to the store.
fn write_layer(
    root: &Path,
    items: &[Item],
    twins: &Twins,
    context: &RunContext,
    user: HostUser,
) -> Result<()> {
    let folders = folders_of(root, items);
    create_folders(&folders, user).context("creating a layer's folders")?;
    write_items(root, items, twins, context, user)?;
    Ok(date_folders(&folders).context("dating a layer's folders")?)
}

/// All but the folders, which must be there.
fn write_items(
    root: &Path,
    items: &[Item],
    twins: &Twins,
    context: &RunContext,
    user: HostUser,
) -> Result<()> {
    let path_of = |item: &Item| root.join(item.path.as_path());
    items
        .par_iter()
        .with_min_len(64)
        .try_for_each(|item| match item.kind {
            _ if context.cancelled.load(Ordering::Relaxed) => Err(Error::Interrupted),
            ItemKind::Folder => Ok(()),
            ItemKind::File(_) if twins.contains_key(&item.path) => Ok(()),
            ItemKind::File(entry) => {
                write_file(context.objects, entry, item.modified, &path_of(item), user)
            }
            ItemKind::Whiteout => {
                let made = mknodat(
                    CWD,
                    path_of(item),
                    FileType::CharacterDevice,
                    rustix::fs::Mode::empty(),
                    0,
                );
                Ok(made.context("marking a deleted file in a layer")?)
            }
        })?;
    for (second, first) in twins {
        fs::hard_link(root.join(first.as_path()), root.join(second.as_path()))
            .context("linking a file in a layer")?;
    }
    Ok(())
}

fn write_skeleton(root: &Path, skeleton: &Skeleton, user: HostUser) -> io::Result<()> {
    skeleton
        .folders
        .iter()
        .try_for_each(|folder| create_folder(&root.join(folder), 0o755, user))?;
    skeleton.files.iter().try_for_each(|(name, text)| {
        let path = root.join(name);
        fs::write(&path, text).and_then(|()| hand_over(&path, user))
    })
}

fn write_file(
    objects: &Objects,
    entry: Entry,
    modified: Option<u64>,
    path: &Path,
    user: HostUser,
) -> Result<()> {
    let written = if entry.mode == Mode::Link {
        std::os::unix::fs::symlink(std::ffi::OsStr::from_bytes(&objects.blob(entry.id)?), path)
            .and_then(|()| hand_over(path, user))
    } else {
        let blob = objects.open_blob(entry.id)?;
        let modified = time(modified.unwrap_or_else(|| blob.modified()));
        let mut file = File::create_new(path).context("creating a file in a layer")?;
        blob.copy_to(&mut file)?;
        file.set_permissions(Permissions::from_mode(entry.mode.permissions()))
            .and_then(|()| std::os::unix::fs::fchown(&file, Some(user.uid), Some(user.gid)))
            .and_then(|()| file.set_modified(modified))
    };
    Ok(written.context("writing a file in a layer")?)
}
