//! Revoking a key. The folder of keys has the revocation for all teams, and each ledger is told its own part.

use std::fs;

use anyhow::Context as _;
use jiff::Timestamp;
use serde::Serialize;

use super::points::{Located, Point, locate};
use super::reason::checked_reason;
use crate::model::{Digest, Error, InputCode, Result, TeamName, text};
use crate::receipt::{
    Keyring, Prefix, PublicKey, Revocation, RevokedKeys, SIGNING_KEY, Signer as _,
};
use crate::service::hosted::ServerStore;
use crate::service::steps::Service;

const MIN_ID_LENGTH: usize = 4;

pub struct RevokeOrder {
    /// The start of the key's id.
    pub id: String,
    pub from: Vec<Point>,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Revoked {
    pub id: Digest,
    /// The key that was made, because the revoked one was the store's current key.
    pub replaced_by: Option<Digest>,
    pub ledgers: Vec<RevokedIn>,
}

#[derive(Serialize)]
pub struct RevokedIn {
    pub team: Option<TeamName>,
    pub origin: String,
    /// The first index at which the key does not count.
    pub from: u64,
}

/// It needs no signer. Running it again finishes one that was cut short, or moves a point back.
pub fn revoke_key(service: &Service, order: &RevokeOrder) -> Result<Revoked> {
    let reason = checked_reason(&service.context, &order.reason)?;
    let keyring = service.keys().keyring();
    let key = find_key(&keyring, &order.id)?;
    let server = service.for_server();
    let teams = ServerStore(&server).stored_teams();
    let mut ledgers = Vec::from_iter(teams.iter().map(|team| server.for_team(team)));
    ledgers.insert(0, server);
    // Opening a store may take the lock.
    for ledger in &ledgers {
        ledger.store()?;
    }
    let revoked = RevokedKeys::of(&keyring);
    let _turn = revoked.lock()?;

    let revocation = match revoked.all()?.into_iter().find(|known| known.key == key) {
        Some(mut known) => {
            // After a restore the ledger's end may be a lower index than an old name's point, but it is not earlier.
            let mut from = order.from.clone();
            from.retain(|point| !matches!(point, Point::Now));
            let located = locate(service, &ledgers, &from)?;
            let mut points = Vec::from_iter(located.into_iter().filter_map(|one| one.prefix));
            // That holds for a team whose store is away, too.
            if from.iter().any(|point| matches!(point, Point::Index(0))) {
                points.extend(known.still_valid.iter().map(emptied));
            }
            for point in &points {
                if known.move_back(point) {
                    known.reason.clone_from(&reason);
                }
            }
            known
        }
        None => {
            let located = locate(service, &ledgers, &order.from)?;
            refuse_unplaced(&located)?;
            let mut new = Revocation {
                key: key.clone(),
                reason,
                at: Timestamp::now(),
                still_valid: Vec::new(),
            };
            for one in &located {
                place_under_each_name(&mut new, one)?;
            }
            new
        }
    };
    let replaced_by = discard_key_file(service, &key)?;
    revoked.save(&revocation)?;

    let tell = |ledger: &Service| {
        let origin = ledger.store()?.write(|transaction| {
            transaction.record_revocation(&revocation, Some(&service.actor.identity))?;
            Ok(transaction.ledger_head()?.0)
        })?;
        Ok(RevokedIn {
            team: ledger.context.team.clone(),
            from: revocation.point_in(&origin),
            origin,
        })
    };
    Ok(Revoked {
        id: key.id()?,
        replaced_by,
        ledgers: ledgers.iter().map(tell).collect::<Result<_>>()?,
    })
}

fn emptied(prefix: &Prefix) -> Prefix {
    Prefix {
        size: 0,
        root: Digest::of([]),
        ..prefix.clone()
    }
}

/// Checkpoints and exports from before a rename have the name of their time.
fn place_under_each_name(revocation: &mut Revocation, located: &Located) -> Result<()> {
    let Some(prefix) = &located.prefix else {
        return Ok(());
    };
    let store = located.ledger.store()?;
    for origin in store.read(|transaction| transaction.ledger_names())? {
        revocation.limit_to(Prefix {
            origin,
            ..prefix.clone()
        });
    }
    Ok(())
}

/// Removes the store's own key file if it holds this key. Returns the id of the key that takes its place, if one must.
fn discard_key_file(service: &Service, key: &PublicKey) -> Result<Option<Digest>> {
    let keyring = service.keys().keyring();
    let file = keyring.current_file();
    if !file.exists() || keyring.current()?.public() != *key {
        return Ok(None);
    }
    let supplied = service.context.variables.get(SIGNING_KEY);
    // Auditors would come to trust a new key in the store, which is what a key service is there to avoid.
    if supplied.is_some_and(|name| !name.is_empty()) || keyring.service_file().exists() {
        fs::remove_file(file).context("removing the revoked key")?;
        return Ok(None);
    }
    keyring.rotate()?.1.id().map(Some)
}

fn find_key(keyring: &Keyring, id: &str) -> Result<PublicKey> {
    let id = id.trim().to_ascii_lowercase();
    let mut ids = Vec::new();
    let mut matches = Vec::new();
    for key in keyring.public_keys()? {
        let own = key.id()?;
        ids.push(format!("{own:.12}"));
        if id.len() >= MIN_ID_LENGTH && own.to_string().starts_with(&id) {
            matches.push(key);
        }
    }
    match matches.pop() {
        Some(key) if matches.is_empty() => Ok(key),
        _ => Err(Error::invalid(
            InputCode::NotFound,
            format!("{id} is not the id of exactly one key that has signed here."),
            match ids[..] {
                [] => "None has yet. Set PROCTOR_HOME to the store that the key signed for."
                    .to_owned(),
                _ => format!("Give one of {}.", ids.join(", ")),
            },
        )),
    }
}

/// A guess would either void a team's honest evidence or keep a thief's.
fn refuse_unplaced(located: &[Located]) -> Result<()> {
    let mut unplaced = Vec::new();
    for Located { ledger, .. } in located.iter().filter(|one| one.prefix.is_none()) {
        let store = ledger.store()?;
        if store.read(|transaction| transaction.count_envelopes())? != (0, 0) {
            let team = ledger.context.team.as_ref();
            unplaced.push(team.map_or("the server's own store".to_owned(), |team| {
                format!("the team {team}")
            }));
        }
    }
    if unplaced.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(
        InputCode::Usage,
        format!(
            "All teams share the key, and no --from gives a point for {}.",
            text::some_of(unplaced)
        ),
        "Add a checkpoint or TEAM=INDEX for each. Or add a time, or `--from now`, which holds for every ledger that has no earlier point.",
    ))
}
