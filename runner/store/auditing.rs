//! What an audit of a range reads, and the holds that keep its evidence.

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{POSITION, Transaction, json, parsed};
use crate::model::{Digest, Identity, Remark, RequestId, Result};
use crate::receipt::ledger::AdminSubject;

/// What ties a request to a change.
pub struct RequestTies {
    pub id: RequestId,
    /// As git would store it.
    pub snapshot: Digest,
    pub pull: Option<(String, u64)>,
    pub task: Option<String>,
    pub base: Option<Digest>,
    pub remote: Option<Digest>,
}

/// Evidence that no pruning removes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hold {
    pub name: String,
    pub reason: String,
    /// The range or the dates, as they were given.
    pub asked: String,
    pub first: String,
    pub last: String,
    pub by: Identity,
    pub at: Timestamp,
    pub requests: Vec<RequestId>,
}

impl Transaction<'_> {
    /// Of every request, oldest first.
    pub fn request_ties(&self) -> Result<Vec<RequestTies>> {
        let query = "SELECT id, coalesce(request ->> '$.snapshot.view.id', snapshot), request ->> '$.judging.pull.repository',
                request ->> '$.judging.pull.number', request ->> '$.judging.task.name', request ->> '$.judging.repository.remote',
                request ->> '$.judging.base.id'
            FROM requests ORDER BY position";
        self.rows(query, [], |row| {
            let digest = |column| {
                row.get::<_, Option<String>>(column)
                    .map(|text| text?.parse().ok())
            };
            Ok(RequestTies {
                id: parsed(row, 0)?,
                snapshot: parsed(row, 1)?,
                pull: row
                    .get::<_, Option<_>>(2)?
                    .zip(row.get::<_, Option<i64>>(3)?.map(i64::cast_unsigned)),
                task: row.get(4)?,
                remote: digest(5)?,
                base: digest(6)?,
            })
        })
    }

    /// Hands over each opening and each closing of a gate.
    pub fn read_gate_answers(&self, mut take: impl FnMut(Remark)) -> Result<()> {
        let mut query = self.0.prepare("SELECT remark FROM remarks WHERE remark ->> '$.kind' IN ('gate_opened', 'gate_closed')")?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            take(json(row, 0)?);
        }
        Ok(())
    }

    /// Where a request's receipt and remarks are, among the ledger's first `size` entries.
    pub fn signed_indexes(&self, id: RequestId, size: u64) -> Result<Vec<u64>> {
        let query = format!(
            "SELECT position FROM ledger WHERE request = {POSITION} AND position < ?2 AND entry ->> '$.kind' != 'start'"
        );
        self.rows(&query, params![id.to_string(), size.cast_signed()], |row| {
            Ok(row.get::<_, i64>(0)?.cast_unsigned())
        })
    }

    pub fn ledger_entry(&self, index: u64) -> Result<String> {
        self.value(
            "SELECT entry FROM ledger WHERE position = ?",
            [index.cast_signed()],
        )
    }

    pub fn holds(&self) -> Result<Vec<Hold>> {
        let query = "SELECT state FROM recorded WHERE subject = ? ORDER BY name";
        self.rows(query, [AdminSubject::Hold.name()], |row| json(row, 0))
    }

    pub fn remove_hold(&self, name: &str) -> Result<()> {
        self.execute(
            "DELETE FROM recorded WHERE subject = ? AND name = ?",
            [AdminSubject::Hold.name(), name],
        )
    }
}
