//! The folder of keys: the one that signs now, and every one that has signed before.

use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use serde::{Deserialize, Serialize};

use super::{KeyVersion, PublicKey, Signer as _, SigningKey};
use crate::model::Result;
use crate::{machine, text_file};

pub struct Keyring<'a>(pub &'a Path);

/// What a key service last said its key was.
#[derive(Serialize, Deserialize)]
struct ServiceNote {
    name: String,
    version: u64,
    pem: String,
}

impl Keyring<'_> {
    pub fn current_file(&self) -> PathBuf {
        self.0.join("signing-key.pem")
    }

    pub fn history(&self) -> PathBuf {
        self.0.join("keys")
    }

    fn file_of(&self, key: &PublicKey, ending: &str) -> Result<PathBuf> {
        Ok(self.history().join(format!("{}.{ending}", key.id()?)))
    }

    /// Made on first use. When two processes race, the first key stays and both use it.
    pub fn current(&self) -> Result<SigningKey> {
        let file = self.current_file();
        if !file.exists() {
            save(&file, &SigningKey::generate_pem()?, false)?;
        }
        SigningKey::read(
            &file,
            "Restore it from a backup, or move it away to have a new one made.",
        )
    }

    /// Keeps the public half of a key that is about to sign.
    pub fn remember(&self, key: &PublicKey) -> Result<()> {
        let file = self.file_of(key, "pub")?;
        if file.exists() {
            Ok(())
        } else {
            save(&file, &key.pem()?, false)
        }
    }

    /// It is there once the store has signed through a key service.
    pub fn service_file(&self) -> PathBuf {
        self.history().join("service.json")
    }

    pub fn last_version(&self, service: &str) -> Option<KeyVersion> {
        let note: ServiceNote =
            serde_json::from_slice(&fs::read(self.service_file()).ok()?).ok()?;
        let public = PublicKey::parse_all(&note.pem)?.pop()?;
        (note.name == service).then_some(KeyVersion {
            public,
            number: note.version,
        })
    }

    pub fn remember_version(&self, service: &str, version: &KeyVersion) -> Result<()> {
        self.remember(&version.public)?;
        if self.last_version(service).as_ref() == Some(version) {
            return Ok(());
        }
        let note = ServiceNote {
            name: service.to_owned(),
            version: version.number,
            pem: version.public.pem()?,
        };
        let text = serde_json::to_string(&note).context("noting the key service")?;
        save(&self.service_file(), &text, true)
    }

    pub fn public_keys(&self) -> Result<Vec<PublicKey>> {
        let entries = fs::read_dir(self.history()).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_some_and(|ending| ending == "pub"));
        files.sort();
        PublicKey::read_all(files)
    }

    /// The private half of a key, unless it was never here or has been destroyed.
    pub fn private_half(&self, key: &PublicKey) -> Option<SigningKey> {
        let files = self
            .file_of(key, "key")
            .into_iter()
            .chain([self.current_file()]);
        files
            .filter_map(|file| SigningKey::read(&file, "").ok())
            .find(|found| found.public() == *key)
    }

    /// Returns the retired key and the new one. A crash at any step loses neither.
    pub fn rotate(&self) -> Result<(PublicKey, PublicKey)> {
        let _turn = File::open(self.0)
            .and_then(|folder| folder.lock().map(|()| folder))
            .context("locking the keys")?;
        let retired = self.current()?.public();
        self.remember(&retired)?;
        let pem = text_file::decode(&fs::read(self.current_file()).context("reading the key")?);
        save(
            &self.file_of(&retired, "key")?,
            &pem.unwrap_or_default(),
            true,
        )?;
        save(&self.current_file(), &SigningKey::generate_pem()?, true)?;
        let current = self.current()?.public();
        self.remember(&current).map(|()| (retired, current))
    }
}

fn save(file: &Path, pem: &str, replace: bool) -> Result<()> {
    let folder = file.parent().unwrap_or(Path::new("."));
    machine::create_private_folder(folder)?;
    let save = || {
        let mut staged = tempfile::NamedTempFile::new_in(folder)?;
        staged.write_all(pem.as_bytes())?;
        staged.as_file().sync_all()?;
        match if replace {
            staged.persist(file)
        } else {
            staged.persist_noclobber(file)
        } {
            Err(fault) if fault.error.kind() != std::io::ErrorKind::AlreadyExists => {
                Err(fault.error)
            }
            _ => File::open(folder)?.sync_all(),
        }
    };
    Ok(save().with_context(|| format!("writing the key {}", file.display()))?)
}
