//! Each pod is noted on disk before it is created, so that whoever finds the note of a dead runner can
//! delete exactly that pod. Its owner holds a lock on the note.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context as _;
use serde::{Deserialize, Serialize};

use super::api::{Access, ApiServer};
use super::exec::PodHandle;
use crate::machine;
use crate::model::Result;
use crate::model::cluster::Namespace;
use crate::sandbox::paths_in;

const EXTENSION: &str = "pod";
/// How long a dead runner's last call may still be at work in the API server.
const MAX_IN_FLIGHT_TIME: Duration = Duration::from_millis(500);
/// A cluster that has been out of reach for this long must not slow every later start.
const MAX_NOTE_AGE: Duration = Duration::from_secs(7 * 86_400);

#[derive(Serialize, Deserialize)]
struct Note {
    access: Access,
    server: String,
    namespace: Namespace,
    pod: String,
}

/// Deletes its pod when it is dropped.
pub struct CleanupGuard {
    handle: PodHandle,
    file: PathBuf,
    _lock: File,
}

impl CleanupGuard {
    pub fn note(handle: &PodHandle, folder: &Path) -> Result<Self> {
        let note = Note {
            access: handle.server.access.clone(),
            server: handle.server.address.clone(),
            namespace: handle.namespace.clone(),
            pod: handle.pod.clone(),
        };
        let file = folder.join(&handle.pod).with_extension(EXTENSION);
        machine::create_private_folder(folder)?;
        let save = || {
            let staged = tempfile::NamedTempFile::new_in(folder)?;
            staged.as_file().lock()?;
            fs::write(&staged, serde_json::json!(note).to_string())?;
            std::io::Result::Ok(staged.persist(&file)?)
        };
        let lock = save().context("noting the pod that the cluster is asked to create")?;
        Ok(Self {
            handle: handle.clone(),
            file,
            _lock: lock,
        })
    }

    /// For a pod that is known not to have been created.
    pub fn dismiss(self) {
        let _ = fs::remove_file(&self.file);
    }
}

impl Drop for CleanupGuard {
    fn drop(&mut self) {
        if self.file.exists() && self.handle.server.runtime.block_on(self.handle.delete()) {
            let _ = fs::remove_file(&self.file);
        }
    }
}

/// Follows the notes in a folder that nobody holds. Returns false if one must be kept.
pub fn sweep(folder: &Path, abandoned: bool) -> bool {
    let kept = paths_in(folder)
        .filter(|file| file.extension() == Some(EXTENSION.as_ref()))
        .filter(|file| {
            let Ok(lock) = File::open(file) else {
                return false;
            };
            let age = lock
                .metadata()
                .and_then(|found| found.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            let in_flight = MAX_IN_FLIGHT_TIME.saturating_sub(age.unwrap_or_default());
            let is_done = lock.try_lock().is_ok() && {
                std::thread::sleep(if abandoned { in_flight } else { Duration::ZERO });
                follow(&lock) || age > Some(MAX_NOTE_AGE)
            };
            !(is_done && fs::remove_file(file).is_ok())
        });
    kept.count() == 0
}

fn follow(note: &File) -> bool {
    let Ok(note) = serde_json::from_reader::<_, Note>(std::io::BufReader::new(note)) else {
        return true;
    };
    // Another cluster's "not found" would say nothing of this pod.
    let server = ApiServer::connect(note.access)
        .ok()
        .filter(|server| server.address == note.server);
    let handle = server.map(|server| PodHandle {
        server,
        namespace: note.namespace,
        pod: note.pod,
    });
    handle.is_some_and(|handle| handle.server.runtime.block_on(handle.delete()))
}
