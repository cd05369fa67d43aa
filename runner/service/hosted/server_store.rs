//! A server's own store, which holds the tokens, and the teams' stores beneath it.

use std::collections::BTreeSet;
use std::fs::{self, File};

use anyhow::Context as _;

use crate::model::{Error, InputCode, Result, TeamName};
use crate::service::context::{TEAMS, team_home};
use crate::service::steps::Service;
use crate::store::Store;

pub(super) const SERVER_LOCK: &str = "server.lock";

/// Using it takes access to the store's folder, and no role.
pub struct ServerStore<'a>(pub &'a Service);

impl ServerStore<'_> {
    /// The teams that have a store here.
    pub(in crate::service) fn stored_teams(&self) -> BTreeSet<TeamName> {
        let home = &self.0.context.home;
        let entries = fs::read_dir(home.join(TEAMS))
            .into_iter()
            .flatten()
            .flatten();
        let names = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        names
            .filter(|team| Store::exists(&team_home(home, team)))
            .collect()
    }

    /// Whoever holds the file is the only server on the store.
    pub(super) fn lock(&self) -> Result<File> {
        let home = &self.0.store()?.home;
        let lock = File::create(home.join(SERVER_LOCK)).context("creating the server's lock")?;
        if lock.try_lock().is_err() {
            let message = format!("Another server is using the store {}.", home.display());
            return Err(Error::invalid(
                InputCode::Path,
                message,
                "Stop it, or set PROCTOR_HOME to another folder.",
            ));
        }
        Ok(lock)
    }
}
