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

    /// The ledger's name, and those that it had before.
    pub fn ledger_names(&self) -> Result<Vec<String>> {
        let renamings = self.changes(Some(AdminSubject::Ledger), None, u32::MAX)?;
        let previous = renamings
            .iter()
            .filter_map(|(_, change)| Some(change.details["previous"].as_str()?.to_owned()));
        Ok(previous.chain([self.ledger_head()?.0]).collect())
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
