//! Giving a ledger a new name, so that witnesses can follow it again after a restore has cut it short.

use serde::Serialize;

use crate::model::Result;
use crate::receipt::RevokedKeys;
use crate::service::audit::checked_reason;
use crate::service::steps::Service;

#[derive(Serialize)]
pub struct Renamed {
    pub origin: String,
    pub previous: String,
}

/// The entries stay.
pub fn rename_ledger(service: &Service, reason: &str) -> Result<Renamed> {
    let reason = checked_reason(&service.context, reason)?;
    let store = service.store()?;
    let previous = store.read(|transaction| transaction.ledger_head())?.0;
    let revoked = RevokedKeys::of(&service.keys().keyring());
    let origin = store.rename_ledger(&revoked, &service.actor.identity, &reason)?;
    Ok(Renamed { origin, previous })
}
