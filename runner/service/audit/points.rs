//! Finding, in each of a server's ledgers, the point from which a key is revoked.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::Deserialize;

use crate::model::{Error, InputCode, Result, TeamName};
use crate::receipt::Prefix;
use crate::receipt::ledger::Checkpoint;
use crate::service::steps::Service;
use crate::store::Transaction;

#[derive(Clone)]
pub enum Point {
    /// In the ledger that the command is run on. 0 is the start of every ledger.
    Index(u64),
    TeamIndex(TeamName, u64),
    /// The end of what the checkpoint in this file signs.
    Checkpoint(PathBuf),
    /// In each ledger, the first entry from that time on.
    Time(Timestamp),
    /// The end of each ledger.
    Now,
}

/// A ledger, and the start of it that stays valid, if any of the points says.
pub(super) struct Located<'a> {
    pub ledger: &'a Service,
    pub prefix: Option<Prefix>,
}

fn unfit(message: String) -> Error {
    Error::invalid(
        InputCode::Usage,
        message,
        "Give --from an index, TEAM=INDEX, a checkpoint of this store, a time, or `now`.",
    )
}

fn prefix(transaction: &Transaction, size: u64) -> Result<Prefix> {
    let origin = transaction.ledger_head()?.0;
    let end = transaction.ledger_size()?;
    if size > end {
        return Err(unfit(format!(
            "The ledger {origin} has the size {end}, so {size} is past its end."
        )));
    }
    Ok(Prefix {
        ledger: transaction.first_ledger_name()?,
        origin,
        size,
        root: transaction.ledger_root(size)?,
    })
}

fn first_index_from(transaction: &Transaction, time: Timestamp) -> Result<u64> {
    #[derive(Deserialize)]
    struct Dated {
        at: Timestamp,
    }
    let mut first = transaction.ledger_size()?;
    transaction.read_ledger(|row| {
        if !serde_json::from_slice(&row.entry).is_ok_and(|Dated { at }| at < time) {
            first = first.min(row.index.cast_unsigned());
        }
        Ok(())
    })?;
    Ok(first)
}

/// Where several points bear on one ledger, the earliest holds.
pub(super) fn locate<'a>(
    asked_on: &Service,
    ledgers: &'a [Service],
    points: &[Point],
) -> Result<Vec<Located<'a>>> {
    let mut located = Vec::from_iter(ledgers.iter().map(|ledger| Located {
        ledger,
        prefix: None,
    }));
    for point in points {
        let mut is_used = false;
        for Located { ledger, prefix } in &mut located {
            if let Some(found) = prefix_in(ledger, asked_on, point)? {
                is_used = true;
                *prefix = Some(
                    prefix
                        .take()
                        .filter(|known| known.size < found.size)
                        .unwrap_or(found),
                );
            }
        }
        match point {
            Point::TeamIndex(team, _) if !is_used => {
                return Err(unfit(format!(
                    "This machine has no store of the team {team}."
                )));
            }
            Point::Checkpoint(file) if !is_used => {
                let file = file.display();
                return Err(unfit(format!(
                    "The checkpoint {file} is of no ledger here."
                )));
            }
            _ => {}
        }
    }
    Ok(located)
}

fn prefix_in(ledger: &Service, asked_on: &Service, point: &Point) -> Result<Option<Prefix>> {
    let team = &ledger.context.team;
    ledger.store()?.read(|transaction| {
        let size = match point {
            Point::Index(index) if *index == 0 || *team == asked_on.context.team => *index,
            Point::TeamIndex(named, index) if team.as_ref() == Some(named) => *index,
            Point::Index(_) | Point::TeamIndex(..) => return Ok(None),
            Point::Time(time) => first_index_from(transaction, *time)?,
            Point::Now => transaction.ledger_size()?,
            Point::Checkpoint(file) => {
                let keys = ledger.keys().keyring().public_keys()?;
                let kept = Checkpoint::read(&ledger.context.folder.join(file), &keys)?;
                return prefix_signed_by(transaction, &kept);
            }
        };
        prefix(transaction, size).map(Some)
    })
}

fn prefix_signed_by(transaction: &Transaction, kept: &Checkpoint) -> Result<Option<Prefix>> {
    if !transaction.ledger_names()?.contains(&kept.origin) {
        return Ok(None);
    }
    let found = prefix(transaction, kept.size.min(transaction.ledger_size()?))?;
    if (found.size, found.root) != kept.tree() {
        return Err(Error::invalid(
            InputCode::Checkpoint,
            format!(
                "The ledger {} does not begin with what the checkpoint of size {} signs: it was rewritten.",
                kept.origin, kept.size
            ),
            "Give an earlier checkpoint, or first restore the store from a backup.",
        ));
    }
    Ok(Some(found))
}
