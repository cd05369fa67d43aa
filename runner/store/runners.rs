//! Which processes are alive. Each holds a lock on its own scratch folder, which the kernel releases
//! however the process ends, so no process id or clock is trusted.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Context as _;
use once_cell::sync::OnceCell;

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
        self.folder.join(
            self.next_scratch
                .fetch_add(1, Ordering::Relaxed)
                .to_string(),
        )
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

pub struct Runners {
    folder: PathBuf,
    own: OnceCell<Runner>,
}

impl Runners {
    pub(super) fn new(home: &Path) -> Self {
        Self {
            folder: home.join("runners"),
            own: OnceCell::new(),
        }
    }

    /// This process, which is registered on first use.
    pub fn own(&self) -> Result<&Runner> {
        self.own.get_or_try_init(|| self.register())
    }

    pub fn is_own(&self, runner: RunnerId) -> bool {
        self.own.get().is_some_and(|own| own.id == runner)
    }

    fn register(&self) -> Result<Runner> {
        loop {
            let id = RunnerId(machine::random()?);
            let folder = self.folder.join(id.to_string());
            machine::create_private_folder(&folder)?;
            let Ok(lock) = File::open(&folder) else {
                continue;
            };
            lock.lock().context("locking the scratch folder")?;
            // Until it was locked, another process could take the folder for a dead runner's and remove it.
            if lock.metadata().is_ok_and(|found| found.nlink() > 0) && folder.exists() {
                return Ok(Runner {
                    id,
                    folder,
                    next_scratch: AtomicU64::new(0),
                    _lock: lock,
                });
            }
        }
    }

    pub fn is_dead(&self, runner: RunnerId) -> bool {
        !self.is_own(runner)
            && match File::open(self.folder.join(runner.to_string())) {
                Ok(lock) => lock.try_lock_shared().is_ok(),
                Err(cause) => cause.kind() == std::io::ErrorKind::NotFound,
            }
    }

    /// Hands each scratch folder of each dead runner to `sweep`, which removes it if it can.
    pub fn sweep_dead(&self, sweep: impl Fn(&Path)) {
        let entries = |folder: &Path| {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
        };
        for folder in entries(&self.folder) {
            if let Ok(lock) = File::open(&folder)
                && lock.try_lock().is_ok()
            {
                entries(&folder).for_each(|scratch| sweep(&scratch));
                let _ = fs::remove_dir(&folder);
            }
        }
    }
}
