//! A store that is opened on first use, so that a command which is refused or only verifies makes none.

use std::path::{Path, PathBuf};

use once_cell::sync::OnceCell;

use super::access::unless_locked_out;
use super::database::Store;
use crate::model::Result;
use crate::receipt::{Keyring, RevokedKeys};

pub struct LazyStore {
    home: PathBuf,
    revoked: RevokedKeys,
    opened: OnceCell<Store>,
}

impl LazyStore {
    pub fn new(home: &Path, keys: &Path) -> Self {
        Self {
            home: home.to_owned(),
            revoked: RevokedKeys::of(&Keyring(keys)),
            opened: OnceCell::new(),
        }
    }

    /// It may have been restored, so nobody gets it before it knows of every revocation.
    pub fn get(&self) -> Result<&Store> {
        let open = || {
            let store = Store::open(&self.home)?;
            store.catch_up_with(&self.revoked).map(|()| store)
        };
        self.opened
            .get_or_try_init(|| open().map_err(|error| unless_locked_out(&self.home, error)))
    }
}
