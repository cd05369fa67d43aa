//! The key that signs, those that did, and keeping them from every sandbox.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use once_cell::sync::OnceCell;
use serde::{Deserialize, Serialize};

use super::context::{Context, key_service_in};
use crate::model::{BlockerCode, DeclineCode, Digest, Environment, Error, InputCode, Result};
use crate::receipt::{
    KeyService, KeyVersion, Keyring, PublicKey, RevokedKeys, SIGNING_KEY, Signer, SigningKey,
    TRIAL_MESSAGE, is_key_address, revoked_signer,
};
use crate::sandbox::Backend;
use crate::store::LazyStore;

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
    pub(super) key_service: &'a OnceCell<Option<Arc<KeyService>>>,
    /// A member of a team can do nothing about the key, and is not told where it lies.
    pub(super) is_for_member: bool,
}

impl<'a> Keys<'a> {
    pub(super) fn keyring(&self) -> Keyring<'a> {
        Keyring(&self.context.keys)
    }

    /// The file that the operator named, if it is a file that they named.
    fn operators_key(&self) -> Result<Option<PathBuf>> {
        let value = self
            .context
            .variables
            .get(SIGNING_KEY)
            .filter(|value| !value.is_empty());
        if value.is_some_and(|value| value.to_string_lossy().contains("-----")) {
            let message = format!("{SIGNING_KEY} holds a key, and must name a file.");
            return Err(Error::invalid(InputCode::Key, message, HOW_TO_SUPPLY));
        }
        Ok(value
            .filter(|value| !is_key_address(&value.to_string_lossy()))
            .map(PathBuf::from))
    }

    pub(super) fn key_service(&self) -> Result<Option<&'a Arc<KeyService>>> {
        let open = || -> Result<_> {
            let settings = key_service_in(&self.context.variables)?;
            settings
                .map(|settings| KeyService::new(&settings).map(Arc::new))
                .transpose()
        };
        Ok(self.key_service.get_or_try_init(open)?.as_ref())
    }

    /// A command that lacks the server's variables must not sign with a file that the store's owner can read.
    fn has_forgotten_key_service(&self) -> Result<bool> {
        Ok(self.operators_key()?.is_none() && self.keyring().service_file().exists())
    }

    fn refuse_forgotten_key_service(&self) -> Result<()> {
        if !self.has_forgotten_key_service()? {
            return Ok(());
        }
        Err(Error::invalid(
            InputCode::Key,
            format!("This store signs through a key service, and {SIGNING_KEY} is not set."),
            format!(
                "Set it as before. To sign with a file in the store instead, remove {}.",
                self.keyring().service_file().display()
            ),
        ))
    }

    /// Refuses a key that cannot be read or understood. It calls no key service, since work goes on while that is down.
    pub(super) fn check(&self) -> Result<()> {
        if self.loaded.get().is_none()
            && self.fit(self.key_service())?.is_none()
            && !self.fit(self.has_forgotten_key_service())?
        {
            self.signer()?;
        }
        Ok(())
    }

    /// While a key service is down, this is the key that it last named, and signing with it fails.
    pub(super) fn signer(&self) -> Result<&'a dyn Signer> {
        let revoked = RevokedKeys::of(&self.keyring());
        let load = || {
            let key = self.read_key_file()?;
            self.refuse_revoked(&key.public())?;
            revoked.guard(Arc::new(key))
        };
        let find = || match (self.loaded.get(), self.key_service()?) {
            (Some(signer), _) => Ok(&**signer),
            (None, Some(service)) => {
                let version = self.version_in(service)?;
                self.refuse_revoked(&version.public)?;
                service.signer(&version, &revoked)
            }
            (None, None) => Ok(&**self.loaded.get_or_try_init(load)?),
        };
        self.fit(find())
    }

    fn is_revoked(&self, key: &PublicKey) -> bool {
        RevokedKeys::of(&self.keyring()).holds(key)
    }

    fn refuse_revoked(&self, key: &PublicKey) -> Result<()> {
        if !self.is_revoked(key) {
            return Ok(());
        }
        if self.is_for_member {
            return Err(revoked_signer(key)?);
        }
        Err(Error::invalid(
            InputCode::Key,
            format!("The signing key {:.12} is revoked.", key.id()?),
            "Rotate it in Vault, or name a new one in PROCTOR_SIGNING_KEY. Then run the command again; what waits for a signature gets one.",
        ))
    }

    fn read_key_file(&self) -> Result<SigningKey> {
        self.store.get()?;
        self.refuse_forgotten_key_service()?;
        let key = match self.operators_key()? {
            Some(file) => SigningKey::read(&file, HOW_TO_SUPPLY)?,
            None => self.keyring().current()?,
        };
        self.keyring().remember(&key.public())?;
        Ok(key)
    }

    pub(super) fn version_in(&self, service: &KeyService) -> Result<KeyVersion> {
        let answer = service
            .recent()
            .filter(|version| !self.is_revoked(&version.public))
            .map_or_else(|| service.ask_for_latest(), Ok);
        self.or_last_known(service, answer)
    }

    /// Whichever it is, the store keeps its public half before it signs.
    fn or_last_known(
        &self,
        service: &KeyService,
        answer: Result<KeyVersion>,
    ) -> Result<KeyVersion> {
        let version = match answer {
            Err(outage @ Error::Declined { .. }) => {
                self.keyring().last_version(&service.name).ok_or(outage)
            }
            answer => answer,
        }?;
        self.store.get()?;
        self.keyring().remember_version(&service.name, &version)?;
        Ok(version)
    }

    fn fit<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|fault| {
            if !self.is_for_member || matches!(fault, Error::Declined { .. }) {
                return fault;
            }
            tracing::error!(%fault, "the signing key cannot be read");
            let code = match self.key_service.get() {
                Some(Some(_)) => DeclineCode::SignerUnavailable,
                _ => DeclineCode::ServerUnavailable,
            };
            Error::declined(
                code,
                "The server cannot sign.",
                "Ask its operator to look at its log.",
            )
        })
    }

    pub(super) fn try_signing(&self) -> Result<PublicKey> {
        if let Some(service) = self.key_service()? {
            // Or an outage would take two timeouts to show.
            service.ask_for_latest()?;
        }
        let signer = self.signer()?;
        signer.sign(TRIAL_MESSAGE).map(|_| signer.public())
    }

    /// A key service's address, or a file's path.
    pub(super) fn place(&self) -> Result<String> {
        if let Some(service) = self.key_service()? {
            return Ok(service.name.clone());
        }
        self.refuse_forgotten_key_service()?;
        let file = self
            .operators_key()?
            .unwrap_or_else(|| self.keyring().current_file());
        Ok(file.display().to_string())
    }

    /// Those in the files, or with no file every key that has signed here.
    pub(super) fn trusted(&self, files: &[PathBuf]) -> Result<Vec<PublicKey>> {
        match files {
            [] => self.keyring().public_keys(),
            _ => PublicKey::read_all(files.iter().map(|file| self.context.folder.join(file))),
        }
    }

    /// Even if it is revoked, since auditors must hear of that before there is a new one.
    fn current_key(&self) -> Result<PublicKey> {
        let Some(service) = self.key_service()? else {
            return Ok(self.read_key_file()?.public());
        };
        // Whoever has just rotated the key expects the new one.
        Ok(self
            .or_last_known(service, service.ask_for_latest())?
            .public)
    }

    pub(super) fn report(&self, with_earlier: bool) -> Result<KeyReport> {
        let current = self.fit(self.current_key())?;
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
        if self.operators_key()?.is_some() || self.key_service()?.is_some() {
            return Err(Error::invalid(
                InputCode::Key,
                format!("The signing key comes from {SIGNING_KEY}, so proctor cannot replace it."),
                "Point the variable at a new key, or rotate it in its key service. The store remembers the public half of the old one.",
            ));
        }
        self.store.get()?;
        self.refuse_forgotten_key_service()?;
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
        let key_service = key_service_in(&self.context.variables)?;
        let login = key_service.and_then(|service| service.login_file().map(Path::to_owned));
        let keys = self
            .operators_key()?
            .into_iter()
            .chain(shared)
            .chain(login.clone())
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
                let what = if login.is_some() {
                    "The signer's file"
                } else {
                    "The signing key"
                };
                return Err(Error::refused(
                    BlockerCode::ProtectedCredential,
                    format!(
                        "{what} {} lies in {}, {why}.",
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
