//! A snapshot reaches a sandbox as a cached base and a small layer of changes. This chooses the base.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context as _;

use super::Bench;
use crate::machine;
use crate::model::{Digest, Result};
use crate::snapshot::{Item, ItemKind, Objects, empty_tree, layer_between};

const BASES_KEPT: usize = 8;
/// Past either bound, copying the changes for every check costs more than making a new base.
const FEWEST_CHANGES_FOR_A_NEW_BASE: usize = 48;
const LARGEST_CHANGES: u64 = 16 << 20;

pub struct Layers {
    pub base: Option<Base>,
    pub changes: Vec<Item>,
}

/// A folder in which a backend keeps a base, or a note of where it is. It is not evicted while held.
pub struct Base {
    pub folder: PathBuf,
    _lock: File,
}

impl Base {
    /// Drops a base that turned out to be damaged, so that the next run builds it again.
    pub fn abandon(&self, scratch: &Path) {
        let _ = fs::rename(&self.folder, scratch.join("evicted-damaged"));
    }
}

/// The bases that one backend can use in one configuration.
pub struct Bases<'a> {
    objects: &'a Objects,
    scratch: &'a Path,
    folder: PathBuf,
    /// Bases are never synced, so those of an earlier boot are not trusted.
    boot: String,
}

struct Known {
    folder: PathBuf,
    snapshot: Digest,
    items: usize,
    is_of_this_boot: bool,
}

impl<'a> Bases<'a> {
    pub fn new(bench: &Bench<'a>, family: &str) -> Self {
        let (folder, boot) = (bench.home.join("bases").join(family), format!("{:.8}", Digest::of(machine::boot_id())));
        Self { objects: bench.objects, scratch: bench.scratch, folder, boot }
    }

    /// `is_whole` says whether a base can still be used. `build` makes one in a folder, from every item
    /// of the snapshot. Bases that are dropped are moved into the scratch folder, to be removed with it.
    pub fn layers(
        &self,
        snapshot: Digest,
        is_whole: impl Fn(&Path) -> bool,
        build: impl FnOnce(&Path, Vec<Item>) -> Result<()>,
    ) -> Result<Layers> {
        if let Some(layers) = self.nearest(snapshot, &is_whole) {
            return Ok(layers);
        }
        if let Some(changes) = self.small_changes(empty_tree(), snapshot, FEWEST_CHANGES_FOR_A_NEW_BASE)? {
            return Ok(Layers { base: None, changes });
        }
        // Checks that start together share one build.
        machine::create_private_folder(&self.folder)?;
        let turn = File::open(&self.folder).context("opening the folder of cached layers")?;
        turn.lock().context("locking the folder of cached layers")?;
        if let Some(layers) = self.nearest(snapshot, &is_whole) {
            return Ok(layers);
        }
        for (rank, known) in self.known().into_iter().enumerate() {
            if rank + 1 >= BASES_KEPT || !known.is_of_this_boot || known.snapshot == snapshot {
                self.evict(&known.folder, rank);
            }
        }
        let items = layer_between(self.objects, empty_tree(), snapshot, usize::MAX)?.unwrap_or_default();
        let unique = hex::encode(machine::random::<4>()?);
        let folder = self.folder.join(format!("{snapshot}.{}.{}.{unique}", items.len(), self.boot));
        let building = self.scratch.join("base");
        machine::create_private_folder(&building)?;
        build(&building, items)?;
        let lock = hold(&building).context("locking a new layer")?;
        fs::rename(&building, &folder).context("keeping a new layer")?;
        Ok(Layers { base: Some(Base { folder, _lock: lock }), changes: Vec::new() })
    }

    fn nearest(&self, snapshot: Digest, is_whole: impl Fn(&Path) -> bool) -> Option<Layers> {
        self.known().into_iter().filter(|known| known.is_of_this_boot).find_map(|known| {
            let most = FEWEST_CHANGES_FOR_A_NEW_BASE.max(known.items / 100);
            let changes = self.small_changes(known.snapshot, snapshot, most).ok()??;
            let lock = hold(&known.folder).ok()?;
            // It may have been evicted just before the lock was taken.
            (known.folder.exists() && is_whole(&known.folder)).then(|| {
                let _ = lock.set_modified(SystemTime::now());
                Layers { base: Some(Base { folder: known.folder, _lock: lock }), changes }
            })
        })
    }

    fn small_changes(&self, base: Digest, snapshot: Digest, most: usize) -> Result<Option<Vec<Item>>> {
        let Some(items) = layer_between(self.objects, base, snapshot, most)? else { return Ok(None) };
        let mut bytes = 0;
        for item in &items {
            if let ItemKind::File(entry) = item.kind {
                bytes += self.objects.size(entry.id)?;
            }
        }
        Ok((bytes <= LARGEST_CHANGES).then_some(items))
    }

    /// Most recently used first.
    fn known(&self) -> Vec<Known> {
        let describe = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let mut parts = name.split('.');
            let (snapshot, items) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
            let known = Known { folder: entry.path(), snapshot, items, is_of_this_boot: parts.next()? == self.boot };
            Some((entry.metadata().ok()?.modified().ok()?, known))
        };
        let mut known: Vec<_> =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(describe).collect();
        known.sort_by_key(|(used, _)| std::cmp::Reverse(*used));
        known.into_iter().map(|(_, known)| known).collect()
    }

    fn evict(&self, folder: &Path, rank: usize) {
        if let Ok(lock) = File::open(folder)
            && lock.try_lock().is_ok()
        {
            let _ = fs::rename(folder, self.scratch.join(format!("evicted-{rank}")));
        }
    }
}

fn hold(folder: &Path) -> std::io::Result<File> {
    let lock = File::open(folder)?;
    lock.lock_shared()?;
    Ok(lock)
}
