//! Which processes are alive. Each holds a lock on its own scratch folder, which the kernel releases
//! however the process ends, so no process id or clock is trusted.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Context as _;

use super::Store;
use crate::machine;
use crate::model::{Result, RunnerId};

pub struct Runner {
    pub id: RunnerId,
    folder: PathBuf,
    next_scratch: AtomicU64,
    _lock: File,
}

impl Runner {
    /// A path for a folder that goes when this process does. It is not created.
    pub fn scratch_path(&self) -> PathBuf {
        self.folder.join(self.next_scratch.fetch_add(1, Ordering::Relaxed).to_string())
    }

    pub fn scratch(&self) -> Result<PathBuf> {
        let folder = self.scratch_path();
        machine::create_private_folder(&folder).map(|()| folder)
    }
}

impl Drop for Runner {
    /// Whatever could not be removed keeps the folder, for the next start to sweep.
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.folder);
    }
}

impl Store {
    fn runners(&self) -> PathBuf {
        self.home.join("runners")
    }

    pub fn register_runner(&self) -> Result<Runner> {
        loop {
            let id = RunnerId(machine::random()?);
            let folder = self.runners().join(id.to_string());
            machine::create_private_folder(&folder)?;
            let Ok(lock) = File::open(&folder) else { continue };
            lock.lock().context("locking the scratch folder")?;
            // Until it was locked, another process could take the folder for a dead runner's and remove it.
            if lock.metadata().is_ok_and(|found| found.nlink() > 0) && folder.exists() {
                return Ok(Runner { id, folder, next_scratch: AtomicU64::new(0), _lock: lock });
            }
        }
    }

    pub fn is_alive(&self, runner: RunnerId) -> bool {
        match File::open(self.runners().join(runner.to_string())) {
            Ok(lock) => lock.try_lock_shared().is_err(),
            Err(cause) => cause.kind() != std::io::ErrorKind::NotFound,
        }
    }

    /// Hands each scratch folder of each dead runner to `sweep`, which removes it if it can.
    pub fn sweep_dead_runners(&self, sweep: impl Fn(&Path)) {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        for folder in entries(&self.runners()) {
            if let Ok(lock) = File::open(&folder)
                && lock.try_lock().is_ok()
            {
                entries(&folder).for_each(|scratch| sweep(&scratch));
                let _ = fs::remove_dir(&folder);
            }
        }
    }
}
