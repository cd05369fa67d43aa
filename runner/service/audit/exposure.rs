//! Keeping the signing key from every sandbox.

use std::path::{Path, PathBuf};

use crate::model::{BlockerCode, Environment, Error, Result};
use crate::service::Service;

impl Service {
    pub(in crate::service) fn refuse_key_within(&self, tree: &Path) -> Result<()> {
        self.refuse_key_in(|| vec![tree.to_owned()], "which would be captured")
    }

    /// Only a native sandbox without an image sees any of the host.
    pub(in crate::service) fn refuse_visible_key(&self, environment: &Environment) -> Result<()> {
        if environment.host.is_some() {
            let backend = self.backend(crate::model::BackendKind::Native)?;
            self.refuse_key_in(|| backend.visible_folders(environment), "which checks can read")?;
        }
        Ok(())
    }

    /// The store is hidden from every sandbox, so a key in it needs no search.
    fn refuse_key_in(&self, folders: impl FnOnce() -> Vec<PathBuf>, why: &str) -> Result<()> {
        let shared = Some(self.keyring().current_file()).filter(|_| self.surroundings.keys != self.surroundings.home);
        let keys = self.operators_key()?.into_iter().chain(shared).filter_map(|file| file.canonicalize().ok());
        let is_hidden = |key: &Path| self.surroundings.home.canonicalize().is_ok_and(|home| key.starts_with(home));
        let keys: Vec<_> = keys.filter(|key| !is_hidden(key)).collect();
        let folders = if keys.is_empty() { Vec::new() } else { folders() };
        for folder in folders.iter().filter_map(|folder| folder.canonicalize().ok()) {
            if let Some(key) = keys.iter().find(|key| key.starts_with(&folder)) {
                return Err(Error::refused(
                    BlockerCode::ProtectedCredential,
                    format!("The signing key {} lies in {}, {why}.", key.display(), folder.display()),
                    "Move it to a folder of its own, such as one under /etc, or into the store.",
                ));
            }
        }
        Ok(())
    }
}
