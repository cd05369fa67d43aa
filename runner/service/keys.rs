//! The key that signs, those that did, and keeping them from every sandbox.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use once_cell::sync::OnceCell;
use serde::{Deserialize, Serialize};

use super::context::Context;
use crate::model::{BlockerCode, DeclineCode, Digest, Environment, Error, InputCode, Result};
use crate::receipt::{Keyring, PublicKey, RevokedKeys, Signer, SigningKey};
use crate::sandbox::Backend;
use crate::store::LazyStore;

const OPERATORS_KEY: &str = "PROCTOR_SIGNING_KEY";
const HOW_TO_SUPPLY: &str = "Set PROCTOR_SIGNING_KEY to the path of a file made as with `openssl genpkey -algorithm ed25519` or `openssl ecparam -name prime256v1 -genkey`.";

#[derive(Serialize, Deserialize)]
pub struct KeyReport {
    /// Of the key that signs now.
    pub id: Digest,
    /// That key, followed by the earlier ones if they were asked for.
    pub pem: String,
}

#[derive(Serialize)]
pub struct Rotated {
    pub id: Digest,
    pub pem: String,
    pub retired: Digest,
}

#[derive(Clone, Copy)]
pub struct Keys<'a> {
    pub(super) context: &'a Context,
    pub(super) store: &'a LazyStore,
    pub(super) loaded: &'a OnceCell<Arc<dyn Signer>>,
    /// A member of a team can do nothing about the key, and is not told where it lies.
    pub(super) is_for_member: bool,
}

impl<'a> Keys<'a> {
    pub(super) fn keyring(&self) -> Keyring<'a> {
        Keyring(&self.context.keys)
    }

    fn operators_key(&self) -> Result<Option<PathBuf>> {
        let value = self
            .context
            .variables
            .get(OPERATORS_KEY)
            .filter(|value| !value.is_empty());
        if value.is_some_and(|value| value.to_string_lossy().contains("-----")) {
            let message = format!("{OPERATORS_KEY} holds a key, and must name a file.");
            return Err(Error::invalid(InputCode::Key, message, HOW_TO_SUPPLY));
        }
        Ok(value.map(PathBuf::from))
    }

    pub(super) fn signer(&self) -> Result<&'a dyn Signer> {
        let load = || -> Result<Arc<dyn Signer>> {
            self.store.get()?;
            let key = match self.operators_key()? {
                Some(file) => SigningKey::read(&file, HOW_TO_SUPPLY)?,
                None => self.keyring().current()?,
            };
            self.keyring().remember(&key.public())?;
            RevokedKeys::of(&self.keyring()).guard(Arc::new(key))
        };
        let loaded = self.loaded.get_or_try_init(load).map_err(|fault| {
            if !self.is_for_member {
                return fault;
            }
            tracing::error!(%fault, "the signing key cannot be read");
            Error::declined(
                DeclineCode::ServerUnavailable,
                "The server cannot sign.",
                "Ask its operator to look at its log.",
            )
        });
        Ok(&**loaded?)
    }

    /// Those in the files, or with no file every key that has signed here.
    pub(super) fn trusted(&self, files: &[PathBuf]) -> Result<Vec<PublicKey>> {
        match files {
            [] => self.keyring().public_keys(),
            _ => PublicKey::read_all(files.iter().map(|file| self.context.folder.join(file))),
        }
    }

    pub(super) fn report(&self, with_earlier: bool) -> Result<KeyReport> {
        let current = self.signer()?.public();
        let earlier = if with_earlier {
            self.keyring().public_keys()?
        } else {
            Vec::new()
        };
        let keys = [&current]
            .into_iter()
            .chain(earlier.iter().filter(|key| **key != current));
        let origin = || {
            self.store
                .get()?
                .read(|transaction| transaction.ledger_head())
        };
        let origin = self.context.team.is_some().then(origin).transpose()?;
        let origin = origin.as_ref().map(|(origin, _)| origin.as_str());
        Ok(KeyReport {
            id: current.id()?,
            pem: RevokedKeys::of(&self.keyring()).key_file(keys, origin)?,
        })
    }

    pub fn rotate(&self) -> Result<Rotated> {
        if self.operators_key()?.is_some() {
            return Err(Error::invalid(
                InputCode::Key,
                format!(
                    "The signing key comes from {OPERATORS_KEY}, so proctor cannot replace it."
                ),
                "Point the variable at a new key. The store remembers the public half of the old one.",
            ));
        }
        self.store.get()?;
        let (retired, current) = self.keyring().rotate()?;
        Ok(Rotated {
            id: current.id()?,
            pem: current.pem()?,
            retired: retired.id()?,
        })
    }

    pub(super) fn refuse_within(&self, tree: &Path) -> Result<()> {
        self.refuse_in(|| vec![tree.to_owned()], "which would be captured")
    }

    pub(super) fn refuse_visible(
        &self,
        backend: &dyn Backend,
        environment: &Environment,
    ) -> Result<()> {
        // Only a sandbox without an image sees any of the host.
        if environment.host.is_some() {
            self.refuse_in(
                || backend.visible_folders(environment),
                "which checks can read",
            )?;
        }
        Ok(())
    }

    /// The store is hidden from every sandbox, so a key in it needs no search.
    fn refuse_in(&self, folders: impl FnOnce() -> Vec<PathBuf>, why: &str) -> Result<()> {
        let shared =
            Some(self.keyring().current_file()).filter(|_| self.context.keys != self.context.home);
        let keys = self
            .operators_key()?
            .into_iter()
            .chain(shared)
            .filter_map(|file| file.canonicalize().ok());
        let is_hidden = |key: &Path| {
            self.context
                .home
                .canonicalize()
                .is_ok_and(|home| key.starts_with(home))
        };
        let keys: Vec<_> = keys.filter(|key| !is_hidden(key)).collect();
        let folders = if keys.is_empty() {
            Vec::new()
        } else {
            folders()
        };
        for folder in folders
            .iter()
            .filter_map(|folder| folder.canonicalize().ok())
        {
            if let Some(key) = keys.iter().find(|key| key.starts_with(&folder)) {
                return Err(Error::refused(
                    BlockerCode::ProtectedCredential,
                    format!(
                        "The signing key {} lies in {}, {why}.",
                        key.display(),
                        folder.display()
                    ),
                    "Move it to a folder of its own, such as one under /etc, or into the store.",
                ));
            }
        }
        Ok(())
    }
}
