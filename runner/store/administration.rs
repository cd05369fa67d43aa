//! Administrative changes in the ledger.

use jiff::Timestamp;
use rusqlite::params;

use super::{Transaction, json, to_json};
use crate::model::{Identity, Result};
use crate::receipt::ledger::{AdminChange, AdminSubject, Entry};

impl Transaction<'_> {
    /// Call it in the transaction that makes the change. Auditors read `details` for ever, so it holds no secret.
    pub fn record_change(
        &self,
        by: Option<&Identity>,
        subject: AdminSubject,
        verb: &str,
        name: &str,
        details: serde_json::Value,
    ) -> Result<()> {
        self.append(&Entry::Change(AdminChange {
            subject,
            verb: verb.to_owned(),
            name: name.to_owned(),
            by: by.cloned(),
            details,
            at: Timestamp::now(),
        }))
    }

    /// Oldest first, each with its index in the ledger.
    pub fn changes(
        &self,
        subject: Option<AdminSubject>,
        after: Option<u32>,
        most: u32,
    ) -> Result<Vec<(u32, AdminChange)>> {
        let query = "SELECT position, entry FROM ledger
            WHERE request = 0 AND position > ?1 AND (?2 IS NULL OR entry ->> '$.subject' = ?2) ORDER BY position LIMIT ?3";
        let values = params![
            after.map_or(-1, i64::from),
            subject.map(AdminSubject::name),
            most
        ];
        self.rows(query, values, |row| Ok((row.get(0)?, json(row, 1)?)))
    }

    /// Each name that the ledger has given up, oldest first, with the index of the entry that says so. It passes over
    /// a damaged entry, so that `ledger verify` can get as far as naming it.
    pub fn earlier_names(&self) -> Result<Vec<(u64, String)>> {
        let query = "SELECT position, entry ->> '$.details.previous' FROM ledger WHERE request = 0 AND CASE
            WHEN json_valid(entry) THEN entry ->> '$.subject' = ? AND json_type(entry, '$.details.previous') = 'text' END
            ORDER BY position";
        self.rows(query, [AdminSubject::Ledger.name()], |row| {
            Ok((row.get::<_, i64>(0)?.cast_unsigned(), row.get(1)?))
        })
    }

    /// Oldest first, so the last is its name now.
    pub fn ledger_names(&self) -> Result<Vec<String>> {
        let earlier = self.earlier_names()?.into_iter().map(|(_, name)| name);
        Ok(earlier.chain([self.ledger_head()?.0]).collect())
    }

    /// The same in every backup of the store, whatever the ledger was called at the time.
    pub fn first_ledger_name(&self) -> Result<String> {
        Ok(self.ledger_names()?.swap_remove(0))
    }

    /// What the ledger was last told of something that lives outside this store.
    pub fn recorded(&self, subject: AdminSubject, name: &str) -> Result<Option<serde_json::Value>> {
        let query = "SELECT state FROM recorded WHERE subject = ? AND name = ?";
        Ok(self
            .rows(query, [subject.name(), name], |row| json(row, 0))?
            .pop())
    }

    pub fn note_recorded(
        &self,
        subject: AdminSubject,
        name: &str,
        state: &serde_json::Value,
    ) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO recorded VALUES (?, ?, ?)",
            params![subject.name(), name, to_json(state)?],
        )
    }
}
