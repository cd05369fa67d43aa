//! Each pod is noted on disk before it is created, so that whoever finds the note of a dead runner can
//! delete exactly that pod. Its owner holds a lock on the note.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context as _;
use kube::api::DeleteParams;
use serde::{Deserialize, Serialize};

use super::api::{Access, ApiServer, within};
use crate::machine;
use crate::model::Result;
use crate::model::cluster::Namespace;

const EXTENSION: &str = "pod";
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(15);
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
    server: ApiServer,
    note: Note,
    file: PathBuf,
    _lock: File,
}

impl CleanupGuard {
    pub fn note(
        server: &ApiServer,
        namespace: &Namespace,
        pod: &str,
        folder: &Path,
    ) -> Result<Self> {
        let access = server.access.clone();
        let address = server.address.clone();
        let note = Note {
            access,
            server: address,
            namespace: namespace.clone(),
            pod: pod.to_owned(),
        };
        let file = folder.join(pod).with_extension(EXTENSION);
        machine::create_private_folder(folder)?;
        let save = || {
            let staged = tempfile::NamedTempFile::new_in(folder)?;
            staged.as_file().lock()?;
            fs::write(&staged, serde_json::json!(note).to_string())?;
            std::io::Result::Ok(staged.persist(&file)?)
        };
        let lock = save().context("noting the pod that the cluster is asked to create")?;
        Ok(Self {
            server: server.clone(),
            note,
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
        if self.file.exists()
            && self.server.runtime.block_on(delete(
                &self.server,
                &self.note.namespace,
                &self.note.pod,
            ))
        {
            let _ = fs::remove_file(&self.file);
        }
    }
}

/// With no grace, so that the pod goes even if its node is out of reach. Returns whether it is gone.
pub async fn delete(server: &ApiServer, namespace: &Namespace, pod: &str) -> bool {
    let deleted = within(
        REMOVAL_TIMEOUT,
        server
            .pods(namespace)
            .delete(pod, &DeleteParams::default().grace_period(0)),
    )
    .await;
    deleted.map_or_else(|fault| fault.status == Some(404), |_| true)
}

/// Follows the notes in a folder that nobody holds. Returns false if one must be kept.
pub fn sweep(folder: &Path, abandoned: bool) -> bool {
    let files = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let kept = files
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
    server.is_some_and(|server| {
        server
            .runtime
            .block_on(delete(&server, &note.namespace, &note.pod))
    })
}
