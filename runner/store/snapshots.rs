//! The records of captured snapshots.

use jiff::Timestamp;
use rusqlite::{OptionalExtension as _, params};

use super::{Transaction, from_json, only_match, to_json};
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
        self.execute(
            "INSERT OR REPLACE INTO captures VALUES (?, ?, ?, ?)",
            params![
                id,
                snapshot
                    .origin
                    .uploader()
                    .map_or_else(|| to_json(&snapshot.origin.path()), |by| to_json(&[by]))?,
                Timestamp::now().as_microsecond(),
                to_json(snapshot)?
            ],
        )?;
        Ok(())
    }

    /// Each capture of one snapshot, latest first.
    pub fn find_captures(&self, prefix: &IdPrefix) -> Result<Vec<Snapshot>> {
        let mut ids = self
            .0
            .prepare_cached("SELECT id FROM snapshots WHERE id >= ?1 AND id < ?1 || 'g' LIMIT 2")?;
        let ids = ids
            .query_map([prefix.as_str()], |row| row.get(0))?
            .collect::<Result<Vec<String>, _>>()?;
        let id = only_match(
            ids,
            "snapshot",
            prefix.as_str(),
            "Make one with `proctor capture`.",
        )?;
        let mut captures = self.0.prepare_cached(
            "SELECT description FROM captures WHERE snapshot = ? ORDER BY captured_at DESC",
        )?;
        let captures =
            captures.query_and_then([&id], |row| from_json(&row.get::<_, String>(0)?))?;
        Some(captures.collect::<Result<Vec<_>>>()?)
            .filter(|captures| !captures.is_empty())
            .ok_or_else(|| {
                Blocker::snapshot_pruned(id, "Capture the source again, with `proctor capture`.")
                    .into()
            })
    }

    pub fn subject(&self, snapshot: Digest) -> Result<Vec<u8>> {
        Ok(self.query_row(
            "SELECT subject FROM snapshots WHERE id = ?",
            [snapshot.to_string()],
            |row| row.get(0),
        )?)
    }

    pub fn project_folders(&self, snapshot: Digest) -> Result<Vec<RepoPath>> {
        let query = "SELECT project_folders FROM snapshots WHERE id = ?";
        let folders: Option<String> = self
            .query_row(query, [snapshot.to_string()], |row| row.get(0))
            .optional()?;
        folders.map_or(Ok(Vec::new()), |folders| from_json(&folders))
    }
}
