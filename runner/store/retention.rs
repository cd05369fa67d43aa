//! What the store holds that may be pruned, and when each thing was last used.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};

use super::{Store, Transaction, json, parsed};
use crate::model::{Digest, Request, RequestId, Result, Snapshot, Span};

pub fn after(time: Timestamp, span: Span) -> Timestamp {
    time.checked_add(SignedDuration::from_millis(
        span.0.try_into().unwrap_or(i64::MAX),
    ))
    .unwrap_or(Timestamp::MAX)
}

/// A setting of `[retention]` in the policy that the request was admitted under.
pub fn admitted_life(request: &Request, setting: &str) -> Span {
    request.policy.settings["retention"][setting]
        .as_str()
        .and_then(|text| text.parse().ok())
        .unwrap_or(Span(0))
}

fn time_in(row: &rusqlite::Row, column: usize) -> Result<Timestamp> {
    Ok(Timestamp::from_microsecond(row.get(column)?).unwrap_or(Timestamp::MAX))
}

pub struct StoredFile {
    pub path: PathBuf,
    pub bytes: u64,
    pub modified: Timestamp,
}

impl StoredFile {
    pub fn at(path: PathBuf) -> Option<Self> {
        let found = path.symlink_metadata().ok()?;
        Some(Self {
            path,
            bytes: found.len(),
            modified: found.modified().ok()?.try_into().ok()?,
        })
    }

    pub fn name(&self) -> &str {
        self.path
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default()
    }
}

pub fn files_in(folder: &Path) -> Vec<StoredFile> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| StoredFile::at(entry.path()))
        .collect()
}

impl Store {
    pub fn artifacts(&self) -> PathBuf {
        self.home.join("artifacts")
    }

    pub fn artifact(&self, digest: Digest) -> PathBuf {
        self.artifacts().join(digest.to_string())
    }

    pub fn log_files(&self) -> impl Iterator<Item = (RequestId, StoredFile)> {
        let files = files_in(&self.home.join("logs"))
            .into_iter()
            .flat_map(|shard| files_in(&shard.path));
        files.filter_map(|file| Some((file.name().split('.').next()?.parse().ok()?, file)))
    }
}

impl Transaction<'_> {
    pub fn unsettled(&self) -> Result<Vec<RequestId>> {
        let query =
            "SELECT DISTINCT id FROM checks CROSS JOIN requests ON position = checks.request
             WHERE outcome IN ('not_run', 'running')";
        self.rows(query, [], |row| parsed(row, 0))
    }

    /// Each request whose evidence has opened a gate since then, with the time at which it did.
    pub fn gate_evidence_since(&self, time: Timestamp) -> Result<Vec<(RequestId, Timestamp)>> {
        let query = "SELECT id, opened_at FROM gate_evidence JOIN requests ON position = gate_evidence.request
             WHERE opened_at > ?";
        self.rows(query, [time.as_microsecond()], |row| {
            Ok((parsed(row, 0)?, time_in(row, 1)?))
        })
    }

    /// Hands over each request that was made after `made`, or whose own policy may keep something after `kept`.
    pub fn read_recent_requests(
        &self,
        made: Timestamp,
        kept: Timestamp,
        mut take: impl FnMut(Request),
    ) -> Result<()> {
        let mut query = self.0.prepare(
            "SELECT request FROM requests WHERE position IN (
                 SELECT position FROM requests INDEXED BY requests_by_time WHERE created_at > ? OR kept_until > ?
             )",
        )?;
        let mut rows = query.query([made.as_microsecond(), kept.as_microsecond()])?;
        while let Some(row) = rows.next()? {
            take(json(row, 0)?);
        }
        Ok(())
    }

    /// Hands over each capture since then that has not been pruned, with its time.
    pub fn read_captures(
        &self,
        since: Timestamp,
        mut take: impl FnMut(Snapshot, Timestamp),
    ) -> Result<()> {
        let mut query = self
            .0
            .prepare("SELECT description, captured_at FROM captures WHERE captured_at >= ?")?;
        let mut rows = query.query([since.as_microsecond()])?;
        while let Some(row) = rows.next()? {
            take(json(row, 0)?, time_in(row, 1)?);
        }
        Ok(())
    }

    pub fn captured_snapshots(&self) -> Result<Vec<Digest>> {
        self.rows("SELECT DISTINCT snapshot FROM captures", [], |row| {
            parsed(row, 0)
        })
    }

    /// The snapshot's root tree stays, because its receipts need it.
    pub fn forget_captures(&self, snapshot: Digest) -> Result<()> {
        self.execute(
            "DELETE FROM captures WHERE snapshot = ?",
            [snapshot.to_string()],
        )
    }
}
