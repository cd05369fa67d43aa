//! New objects wait here until their request is admitted, so that a refusal stores nothing.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, Write as _};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Context as _;
use rayon::prelude::*;

use super::Objects;
use crate::model::{Digest, Result};

const MIN_OBJECTS_FOR_A_THREAD: usize = 32;

pub struct Staging {
    pub(super) objects: Objects,
    folder: PathBuf,
    next_name: AtomicU64,
    waiting: Mutex<HashMap<Digest, PathBuf>>,
    pin: File,
}

impl Staging {
    /// `folder` is scratch space on the same file system as the objects. It is made on first use.
    pub fn new(objects: Objects, folder: PathBuf) -> Result<Self> {
        Ok(Self {
            pin: objects.pin()?,
            objects,
            folder,
            next_name: AtomicU64::new(0),
            waiting: Mutex::default(),
        })
    }

    /// Lets a prune go ahead, once a stored request names all that was captured.
    pub fn unpin(&self) {
        let _ = self.pin.unlock();
    }

    /// Removes what has not been published, as dropping it does.
    pub fn discard(&self) {
        let _ = crate::machine::remove_tree(&self.folder);
    }

    fn waiting(&self) -> std::sync::MutexGuard<'_, HashMap<Digest, PathBuf>> {
        crate::machine::locked(&self.waiting)
    }

    pub(super) fn create(&self) -> io::Result<(File, PathBuf)> {
        let name = self.next_name.fetch_add(1, Ordering::Relaxed);
        // Threads that create files in one folder take turns on its lock.
        let lane = rayon::current_thread_index().filter(|_| name > 256);
        let folder = lane.map_or_else(
            || self.folder.clone(),
            |lane| self.folder.join(format!("lane-{lane}")),
        );
        let path = folder.join(name.to_string());
        let file = with_parent(&path, || {
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&path)
        })?;
        Ok((file, path))
    }

    pub(super) fn needs(&self, id: Digest, size: u64) -> bool {
        !self.objects.has(id, size) && !self.waiting().contains_key(&id)
    }

    pub(super) fn keep(&self, id: Digest, path: PathBuf) {
        self.waiting().insert(id, path);
    }

    pub(super) fn add(&self, id: Digest, bytes: &[u8]) -> io::Result<()> {
        if self.needs(id, bytes.len() as u64) {
            let (mut file, path) = self.create()?;
            file.write_all(bytes)?;
            self.keep(id, path);
        }
        Ok(())
    }

    pub(super) fn blob(&self, id: Digest) -> Result<Vec<u8>> {
        match self.waiting().get(&id) {
            Some(path) => Ok(fs::read(path).context("reading a staged file")?),
            None => self.objects.blob(id),
        }
    }

    /// The caller checks the bytes against the id.
    pub(super) fn open(&self, id: Digest) -> io::Result<File> {
        File::open(
            self.waiting()
                .get(&id)
                .cloned()
                .unwrap_or_else(|| self.objects.path(id)),
        )
    }

    /// Puts a new cache file in the place of the old one.
    pub(super) fn replace(
        &self,
        path: &Path,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (file, staged) = self.create()?;
        let mut out = BufWriter::with_capacity(32 * 1024, file);
        write(&mut out)?;
        out.flush()?;
        // Renaming over a file makes ext4 write the new one out at once.
        let _ = fs::remove_file(path);
        with_parent(path, || fs::rename(&staged, path))
    }

    /// Moves what is waiting into the store.
    pub(super) fn publish(&self) -> io::Result<()> {
        let waiting = Vec::from_iter(std::mem::take(&mut *self.waiting()));
        let waiting = waiting.par_iter().with_min_len(MIN_OBJECTS_FOR_A_THREAD);
        waiting.try_for_each(|(id, staged)| self.publish_one(*id, staged))
    }

    /// Stores the trees in the order given, so that a crash leaves only those up to one of them.
    pub(super) fn publish_in_order(&self, trees: &[(Digest, &[u8])]) -> io::Result<()> {
        let all = trees.par_iter().with_min_len(MIN_OBJECTS_FOR_A_THREAD);
        all.try_for_each(|(id, body)| self.add(*id, body))?;
        trees.iter().try_for_each(|(id, _)| {
            let staged = self.waiting().remove(id);
            staged.map_or(Ok(()), |staged| self.publish_one(*id, &staged))
        })
    }

    fn publish_one(&self, id: Digest, staged: &Path) -> io::Result<()> {
        let path = self.objects.path(id);
        with_parent(&path, || fs::rename(staged, &path))
    }

    /// Makes all that was published outlast a power cut, whichever capture stored it.
    pub(super) fn sync(&self) -> io::Result<()> {
        let folder = with_parent(&self.folder.join("sync"), || File::open(&self.folder))?;
        crate::platform::sync_file_system(&folder)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.discard();
    }
}

/// Makes the path's folder only when the action turns out to need it.
fn with_parent<T>(path: &Path, action: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match (action(), path.parent()) {
        (Err(cause), Some(parent)) if cause.kind() == io::ErrorKind::NotFound => {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(parent)?;
            action()
        }
        (result, _) => result,
    }
}
