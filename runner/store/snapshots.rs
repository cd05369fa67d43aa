//! The records of captured snapshots.

use jiff::Timestamp;
use rusqlite::params;

use super::{Transaction, json, only_match, to_json};
use crate::model::{Blocker, Digest, IdPrefix, RepoPath, Result, Snapshot};

impl Transaction<'_> {
    pub fn add_snapshot(
        &self,
        snapshot: &Snapshot,
        subject: &[u8],
        project_folders: &[RepoPath],
    ) -> Result<()> {
        let id = snapshot.id.to_string();
        self.execute(
            "INSERT OR IGNORE INTO snapshots VALUES (?, ?, ?)",
            params![id, subject, to_json(&project_folders)?],
        )?;
        let source = match snapshot.origin.uploader() {
            Some(by) => to_json(&[by])?,
            None => to_json(&snapshot.origin.path())?,
        };
        let now = Timestamp::now().as_microsecond();
        self.execute(
            "INSERT OR REPLACE INTO captures VALUES (?, ?, ?, ?)",
            params![id, source, now, to_json(snapshot)?],
        )
    }

    /// Each capture of one snapshot, latest first.
    pub fn find_captures(&self, prefix: &IdPrefix) -> Result<Vec<Snapshot>> {
        let query = "SELECT id FROM snapshots WHERE id >= ?1 AND id < ?1 || 'g' LIMIT 2";
        let ids: Vec<String> = self.rows(query, [prefix.as_str()], |row| Ok(row.get(0)?))?;
        let id = only_match(
            ids,
            "snapshot",
            prefix.as_str(),
            "Make one with `proctor capture`.",
        )?;
        let query = "SELECT description FROM captures WHERE snapshot = ? ORDER BY captured_at DESC";
        let captures = self.rows(query, [&id], |row| json(row, 0))?;
        if captures.is_empty() {
            return Err(Blocker::snapshot_pruned(
                id,
                "Capture the source again, with `proctor capture`.",
            )
            .into());
        }
        Ok(captures)
    }

    pub fn subject(&self, snapshot: Digest) -> Result<Vec<u8>> {
        self.value(
            "SELECT subject FROM snapshots WHERE id = ?",
            [snapshot.to_string()],
        )
    }

    pub fn project_folders(&self, snapshot: Digest) -> Result<Vec<RepoPath>> {
        let query = "SELECT project_folders FROM snapshots WHERE id = ?";
        let mut found = self.rows(query, [snapshot.to_string()], |row| json(row, 0))?;
        Ok(found.pop().unwrap_or_default())
    }
}
