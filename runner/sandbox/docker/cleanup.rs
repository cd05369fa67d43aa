//! The containers and volumes that a run has made. Each is noted on disk before it is created, so that
//! whoever finds the note of a dead runner can remove exactly those.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context as _;
use bollard::query_parameters::{RemoveContainerOptions, RemoveVolumeOptions};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::endpoint::Endpoint;
use super::engine::{self, Engine};
use super::errors;
use crate::machine;
use crate::model::{HostPath, Result};
use crate::sandbox::paths_in;

/// Lets an operator find what a store has made, even after the store is gone.
pub const LABEL: &str = "proctor.store";
/// In a scratch folder: where the container that confirms the layers is noted, by a thread of its own.
pub const INSPECTOR: &str = "inspector";
const NOTE: &str = "engine.json";
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(60);
/// A removal may fail while the container is ending by itself, and a cached layer's is not tried again until eviction.
const REMOVAL_PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
/// How long a dead runner's last call may still be at work in the engine.
const MAX_IN_FLIGHT_TIME: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
struct Note {
    endpoint: Endpoint,
    containers: Vec<String>,
    volumes: Vec<String>,
}

/// Removes what it lists when it is dropped.
pub struct CleanupGuard {
    engine: Engine,
    store: HostPath,
    file: PathBuf,
    note: Note,
}

impl CleanupGuard {
    pub fn new(engine: &Engine, store: &Path, folder: &Path) -> Self {
        let note = Note {
            endpoint: engine.endpoint.clone(),
            containers: Vec::new(),
            volumes: Vec::new(),
        };
        Self {
            engine: engine.clone(),
            store: store.into(),
            file: folder.join(NOTE),
            note,
        }
    }

    pub fn labels(&self) -> HashMap<String, String> {
        HashMap::from([(LABEL.to_owned(), self.store.to_string())])
    }

    pub fn name_container(&mut self, role: &str) -> Result<String> {
        let name = fresh_name(role)?;
        self.note.containers.push(name.clone());
        self.save().map(|()| name)
    }

    pub fn name_volume(&mut self, role: &str) -> Result<String> {
        let name = fresh_name(role)?;
        self.note.volumes.push(name.clone());
        self.save().map(|()| name)
    }

    /// The last whole line counts. Replacing the file would make ext4 write it out each time.
    fn save(&self) -> Result<()> {
        let append = || {
            self.file.parent().map_or(Ok(()), fs::create_dir_all)?;
            let mut file = File::options().append(true).create(true).open(&self.file)?;
            file.write_all(format!("\n{}", serde_json::json!(self.note)).as_bytes())
        };
        Ok(append().context("noting what the engine is asked to create")?)
    }

    /// Removes the containers and leaves the volumes, with their note, for whoever removes the folder.
    pub fn keep_volumes(mut self) -> Result<()> {
        let volumes = std::mem::take(&mut self.note.volumes);
        if remove(&self.engine, &self.note) {
            self.note.containers.clear();
        }
        self.note.volumes = volumes;
        self.save()?;
        self.file = PathBuf::new();
        Ok(())
    }

    /// The first volume in a folder's note.
    pub fn kept_volume(folder: &Path) -> Option<String> {
        read(folder)?.volumes.into_iter().next()
    }
}

impl Drop for CleanupGuard {
    fn drop(&mut self) {
        if self.file.exists() && remove(&self.engine, &self.note) {
            let _ = fs::remove_file(&self.file);
        }
    }
}

fn fresh_name(role: &str) -> Result<String> {
    Ok(format!(
        "proctor-{role}-{}",
        hex::encode(machine::random::<10>()?)
    ))
}

fn read(folder: &Path) -> Option<Note> {
    let text = fs::read_to_string(folder.join(NOTE)).ok()?;
    text.lines()
        .rev()
        .find_map(|line| serde_json::from_str(line).ok())
}

fn remove(engine: &Engine, note: &Note) -> bool {
    let is_gone = |result: Result<(), _>| {
        result.map_or_else(|cause| errors::status_of(&cause) == Some(404), |()| true)
    };
    engine.block_on(async {
        let options = RemoveContainerOptions {
            force: true,
            v: true,
            link: false,
        };
        let containers = note.containers.iter().map(async |name| {
            let mut pauses = REMOVAL_PAUSES.into_iter();
            loop {
                let removal = engine.api.remove_container(name, Some(options.clone()));
                let removed = engine::within(REMOVAL_TIMEOUT, removal).await;
                let status = removed.as_ref().err().and_then(errors::status_of);
                match (status, pauses.next()) {
                    (Some(409 | 500), Some(pause)) => tokio::time::sleep(pause).await,
                    _ => return removed,
                }
            }
        });
        let mut all_gone = join_all(containers).await.into_iter().all(is_gone);
        // An overlay goes before the volumes that it is made of.
        for name in note.volumes.iter().rev() {
            let removal = engine.api.remove_volume(name, None::<RemoveVolumeOptions>);
            all_gone &= is_gone(engine::within(REMOVAL_TIMEOUT, removal).await);
        }
        all_gone
    })
}

/// Follows the notes in a scratch folder and in the lower layers that were built or evicted there.
pub fn sweep(scratch: &Path, abandoned: bool) -> bool {
    let inner = paths_in(scratch).filter(|folder| {
        let name = folder.file_name().unwrap_or_default();
        name == "base" || name == INSPECTOR || name.as_encoded_bytes().starts_with(b"evicted-")
    });
    let folders = [scratch.to_owned()].into_iter().chain(inner);
    let unswept = folders.filter_map(|folder| read(&folder)).filter(|note| {
        !Engine::connect(note.endpoint.clone()).is_ok_and(|engine| {
            if abandoned {
                remove(&engine, note);
                std::thread::sleep(MAX_IN_FLIGHT_TIME);
            }
            remove(&engine, note)
        })
    });
    unswept.count() == 0
}
