//! Giving a ledger a new name, so that witnesses can follow it again after a restore has cut it short.

use serde::Serialize;
use serde_json::json;

use super::server_store::ServerStore;
use crate::machine;
use crate::model::Result;
use crate::receipt::ledger::AdminSubject;
use crate::receipt::{Prefix, RevokedKeys};
use crate::service::audit::{checked_reason, record_revocations};
use crate::service::steps::Service;

#[derive(Serialize)]
pub struct Renamed {
    pub origin: String,
    pub previous: String,
}

/// The entries stay. If it is cut short, running it again mends what it left.
pub fn rename_ledger(service: &Service, reason: &str) -> Result<Renamed> {
    let reason = checked_reason(&service.context, reason)?;
    let store = service.store()?;
    let previous = store.read(|transaction| transaction.ledger_head())?.0;
    let origin = format!("proctor/{}", hex::encode(machine::random::<16>()?));
    // A revoked key counts for nothing under a name that its revocation does not know.
    let revoked = RevokedKeys::of(&service.keys().keyring());
    for mut revocation in revoked.all()? {
        if let Some(prefix) = revocation.prefix_of(&previous).cloned() {
            let origin = origin.clone();
            revocation.limit_to(Prefix { origin, ..prefix });
            revoked.save(&revocation)?;
        }
    }
    store.write(|transaction| {
        transaction.rename_ledger(&origin)?;
        let by = Some(&service.actor.identity);
        let details = json!({ "previous": previous, "reason": reason });
        transaction.record_change(by, AdminSubject::Ledger, "renamed", &origin, details)
    })?;
    record_revocations(service)?;
    if let Some(team) = &service.context.team {
        ServerStore(&service.for_server()).bind_tokens(team, store)?;
    }
    Ok(Renamed { origin, previous })
}
