//! The few services of the machine that several modules need.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::Context as _;

use crate::model::Result;

/// Changes at each boot. Caches that are never synced are trusted only within the boot that wrote them.
pub fn boot_id() -> &'static [u8] {
    static BOOT_ID: OnceLock<Vec<u8>> = OnceLock::new();
    BOOT_ID.get_or_init(|| {
        crate::platform::boot_id().unwrap_or_else(|| random::<16>().unwrap_or_default().to_vec())
    })
}

/// Passes on the thread's panic.
pub fn joined<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Work on a thread of its own. Dropping this waits for it.
pub struct InBackground(Option<std::thread::JoinHandle<()>>);

impl InBackground {
    /// If no thread can be had, the work is only dropped.
    pub fn run(work: impl FnOnce() + Send + 'static) -> Self {
        Self(std::thread::Builder::new().spawn(work).ok())
    }

    pub fn drop(value: impl Send + 'static) -> Self {
        Self::run(|| drop(value))
    }

    pub fn is_done(&self) -> bool {
        self.0.as_ref().is_none_or(|thread| thread.is_finished())
    }
}

impl Drop for InBackground {
    fn drop(&mut self) {
        let _ = self.0.take().map(|thread| thread.join());
    }
}

pub fn random<const LENGTH: usize>() -> Result<[u8; LENGTH]> {
    let mut bytes = [0; LENGTH];
    getrandom::fill(&mut bytes)
        .map_err(io::Error::other)
        .context("drawing random bytes")?;
    Ok(bytes)
}

pub fn create_private_folder(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    Ok(created.with_context(|| format!("creating {}", path.display()))?)
}

/// Removes a tree that a check may have made as deep or as unreadable as it liked.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    let unlock = |path: &Path| fs::set_permissions(path, fs::Permissions::from_mode(0o700));
    let gone = |result: io::Result<()>| {
        result.or_else(|cause| {
            if cause.kind() == io::ErrorKind::NotFound {
                Ok(())
            } else {
                Err(cause)
            }
        })
    };
    // Folders far down are moved up to the root, so that no path grows too long and nothing recurses.
    let mut moved = 0u64;
    let mut to_empty = vec![(root.to_owned(), 0, false)];
    while let Some((folder, depth, emptied)) = to_empty.pop() {
        if emptied {
            gone(fs::remove_dir(&folder))?;
            continue;
        }
        match fs::remove_dir(&folder) {
            Ok(()) => continue,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
            Err(_) => unlock(&folder)?,
        }
        to_empty.push((folder.clone(), depth, true));
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if !entry.file_type()?.is_dir() {
                gone(fs::remove_file(entry.path()))?;
            } else if depth < 8 {
                to_empty.push((entry.path(), depth + 1, false));
            } else {
                moved += 1;
                let nearer = root.join(format!("moved-{}-{moved}", std::process::id()));
                unlock(&entry.path())?;
                fs::rename(entry.path(), &nearer)?;
                to_empty.push((nearer, 1, false));
            }
        }
    }
    Ok(())
}

/// As images name it.
pub fn platform() -> String {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    format!("linux/{architecture}")
}

/// A panic ends one call or one check, and the others go on.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
