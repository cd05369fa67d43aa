//! Which layer each setup step gave, and what probes and surveys found.
//! Like the objects that they name, these notes are a cache.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::Context as _;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, StoredFile, files_in, private_file, to_json};
use crate::machine;
use crate::model::{Digest, Error, Layer, Result, Size};

const NOTE: &str = "setup-";
/// A file in the store, whose time is that of the last automatic prune.
pub const PRUNE_MARKER: &str = "pruned";

impl Store {
    fn setup_note(&self, key: Digest) -> PathBuf {
        self.objects.vouchers().join(format!("{NOTE}{key}"))
    }

    pub fn cached_layer(&self, key: Digest) -> Option<Layer> {
        self.recall(key)
    }

    pub fn recall<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        serde_json::from_slice(&fs::read(self.setup_note(key)).ok()?).ok()
    }

    /// A note that is no layer's lasts until the next prune.
    pub fn remember(&self, key: Digest, value: &impl Serialize) -> Result<()> {
        machine::create_private_folder(self.objects.vouchers())?;
        Ok(fs::write(self.setup_note(key), to_json(value)?)
            .context("keeping a setup step's note")?)
    }

    /// Each note, with its layer unless the step never gave one. A note's time is that of its last use.
    pub fn setup_notes(&self) -> Vec<(StoredFile, Option<Layer>)> {
        let notes = files_in(self.objects.vouchers())
            .into_iter()
            .filter(|file| file.name().starts_with(NOTE));
        let layer_of = |file: &StoredFile| serde_json::from_slice(&fs::read(&file.path).ok()?).ok();
        notes
            .map(|file| (layer_of(&file), file))
            .map(|(layer, file)| (file, layer))
            .collect()
    }

    /// Forgets the warm builds that were used longest ago, but never the latest. The next prune frees them.
    pub fn limit_warm_builds(&self, limit: Size) {
        let mut notes = self.setup_notes();
        notes.sort_by_key(|(note, _)| std::cmp::Reverse(note.modified));
        let mut is_kept = HashMap::new();
        let mut total = 0;
        for (note, layer) in notes {
            let Some((digest, built_on)) =
                layer.and_then(|layer| Some((layer.digest, layer.built_on?)))
            else {
                continue;
            };
            let is_first = is_kept.is_empty();
            let fits = || {
                total += built_on.bytes;
                is_first || total <= limit.0
            };
            if !*is_kept.entry(digest).or_insert_with(fits) {
                let _ = fs::remove_file(&note.path);
                let marker = private_file()
                    .append(true)
                    .create(true)
                    .open(self.home.join(PRUNE_MARKER));
                let _ = marker.and_then(|marker| marker.set_modified(SystemTime::UNIX_EPOCH));
            }
        }
    }

    /// Held while a step runs, so that requests which need the same layer share one run, and nothing that
    /// the step stores is pruned before its note is written.
    pub fn lock_setup(&self, key: Digest, interrupted: &AtomicBool) -> Result<(File, File)> {
        let pin = self.objects.pin()?;
        machine::create_private_folder(self.objects.vouchers())?;
        let note = private_file()
            .append(true)
            .create(true)
            .open(self.setup_note(key))
            .context("opening a layer's note")?;
        while matches!(note.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            if interrupted.load(Ordering::Relaxed) {
                return Err(Error::Interrupted);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let _ = note.set_modified(SystemTime::now());
        Ok((note, pin))
    }
}
