//! The revocations in a folder of keys, each a file beside its key's public half.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context as _;

use super::keyring::Keyring;
use super::public_key::PublicKey;
use super::revocation::Revocation;
use super::signer::Signer;
use crate::model::{DeclineCode, Error, Result};
use crate::text_file::{self, Readers};

const ENDING: &str = "revoked";

pub struct RevokedKeys(PathBuf);

/// Stops signing once its key is revoked, though the key was read before.
struct UntilRevoked {
    signer: Arc<dyn Signer>,
    revocation: PathBuf,
}

impl RevokedKeys {
    pub fn of(keyring: &Keyring) -> Self {
        Self(keyring.history())
    }

    fn file_of(&self, key: &PublicKey) -> Result<PathBuf> {
        Ok(self.0.join(format!("{}.{ENDING}", key.id()?)))
    }

    pub fn holds(&self, key: &PublicKey) -> bool {
        self.file_of(key).is_ok_and(|file| file.exists())
    }

    /// Hold it from reading a revocation to saving it, and take it before any store's transaction. `None` while no
    /// key has signed.
    pub fn lock(&self) -> Result<Option<fs::File>> {
        let locked = match fs::File::open(&self.0) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.and_then(|folder| folder.lock().map(|()| folder)),
        };
        Ok(Some(locked.context("locking the keys")?))
    }

    /// A folder that cannot be listed is an error, since it may hold one.
    pub fn all(&self) -> Result<Vec<Revocation>> {
        let listed: std::io::Result<Vec<_>> = match fs::read_dir(&self.0) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
        };
        let mut files =
            listed.with_context(|| format!("looking for revocations in {}", self.0.display()))?;
        files.retain(|file| file.extension().is_some_and(|ending| ending == ENDING));
        files.sort();
        let read = |file: &PathBuf| {
            let read = || anyhow::Ok(serde_json::from_slice(&fs::read(file)?)?);
            Ok(read().with_context(|| format!("reading the revocation {}", file.display()))?)
        };
        files.iter().map(read).collect()
    }

    /// Also destroys the private half that a rotation kept.
    pub fn save(&self, revocation: &Revocation) -> Result<()> {
        let file = self.file_of(&revocation.key)?;
        let save = || {
            match fs::remove_file(file.with_extension("key")) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                removed => removed?,
            }
            let json = serde_json::to_string_pretty(revocation)? + "\n";
            text_file::replace(&file, &json, Readers::Owner)?;
            fs::File::open(&self.0)?.sync_all()
        };
        Ok(save().with_context(|| format!("writing the revocation {}", file.display()))?)
    }

    /// The same signer, which refuses to sign once its key is revoked.
    pub fn guard(&self, signer: Arc<dyn Signer>) -> Result<Arc<dyn Signer>> {
        Ok(Arc::new(UntilRevoked {
            revocation: self.file_of(&signer.public())?,
            signer,
        }))
    }

    /// What `key show` prints of these keys. With an `origin`, it says nothing of other ledgers.
    pub fn key_file<'a>(
        &self,
        keys: impl Iterator<Item = &'a PublicKey>,
        origin: Option<&str>,
    ) -> Result<String> {
        let revocations = self.all()?;
        let pem = |key: &PublicKey| match (revocations.iter().find(|one| one.key == *key), origin) {
            (None, _) => key.pem(),
            (Some(revocation), None) => revocation.pem(),
            (Some(revocation), Some(origin)) => revocation.clone().only_for(origin).pem(),
        };
        keys.map(pem).collect()
    }
}

/// Fit for anyone who asked for a signature, whether or not the key is theirs to replace.
pub fn revoked_signer(key: &PublicKey) -> Result<Error> {
    Ok(Error::declined(
        DeclineCode::SignerUnavailable,
        format!("The signing key {:.12} is revoked.", key.id()?),
        "Try again once the operator has replaced it. What waits for a signature then gets one.",
    ))
}

impl Signer for UntilRevoked {
    fn public(&self) -> PublicKey {
        self.signer.public()
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        if self.revocation.exists() {
            return Err(revoked_signer(&self.public())?);
        }
        self.signer.sign(message)
    }
}
