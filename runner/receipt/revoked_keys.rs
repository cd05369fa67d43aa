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
use crate::model::{Error, InputCode, Result};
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

    pub fn all(&self) -> Result<Vec<Revocation>> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut files = Vec::from_iter(entries.map(|entry| entry.path()));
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

    /// Refuses a signer whose key is revoked, now and whenever it is asked to sign.
    pub fn guard(&self, signer: Arc<dyn Signer>) -> Result<Arc<dyn Signer>> {
        let guarded = UntilRevoked {
            revocation: self.file_of(&signer.public())?,
            signer,
        };
        guarded.refuse_if_revoked()?;
        Ok(Arc::new(guarded))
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

impl UntilRevoked {
    fn refuse_if_revoked(&self) -> Result<()> {
        if !self.revocation.exists() {
            return Ok(());
        }
        Err(Error::invalid(
            InputCode::Key,
            format!("The signing key {:.12} is revoked.", self.public().id()?),
            "If you supply the key, name a new one in PROCTOR_SIGNING_KEY. Then run the command again; what waits for a signature gets one.",
        ))
    }
}

impl Signer for UntilRevoked {
    fn public(&self) -> PublicKey {
        self.signer.public()
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        self.refuse_if_revoked()?;
        self.signer.sign(message)
    }
}
