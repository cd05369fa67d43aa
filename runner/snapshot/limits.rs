//! How large a snapshot may be.

use std::collections::BTreeMap;

use super::intake::Listed;
pub use crate::model::settings::SnapshotLimits as Limits;
use crate::model::{Blocker, RepoPath, Size, Snapshot, text};

const ADVICE: &str = "Add what does not belong to .gitignore";

impl Limits {
    /// For a tree that is hashed and not stored: wide enough for any policy, and still a bound on memory.
    pub fn for_measuring() -> Self {
        Self {
            files: 10_000_000,
            size: Size(u64::MAX),
            file_size: Size(u64::MAX),
            depth: 2048,
        }
    }

    pub(super) fn check(&self, files: &[Listed]) -> Result<(), Blocker> {
        let mut bytes = 0u64;
        for file in files {
            self.check_file(&file.path, file.size)?;
            bytes = bytes.saturating_add(file.size);
        }
        self.check_totals(files.len() as u64, bytes, files)
    }

    /// For a snapshot that was captured under another policy.
    pub fn check_snapshot(&self, snapshot: &Snapshot) -> Result<(), Blocker> {
        self.check_totals(snapshot.files, snapshot.bytes, &[])
    }

    pub(super) fn check_file(&self, path: &RepoPath, size: u64) -> Result<(), Blocker> {
        if size <= self.file_size.0 {
            return Ok(());
        }
        let message = format!(
            "The file {path} has {}, and the limit for one file is {}.",
            Size(size),
            self.file_size
        );
        Err(Blocker::over_limit(message, ADVICE, "snapshot.file_size"))
    }

    pub(super) fn check_totals(
        &self,
        count: u64,
        bytes: u64,
        files: &[Listed],
    ) -> Result<(), Blocker> {
        let (problem, setting) = if count > self.files {
            (
                format!("more files than the limit of {}", self.files),
                "snapshot.files",
            )
        } else if bytes > self.size.0 {
            (
                format!("{}, and the limit is {}", Size(bytes), self.size),
                "snapshot.size",
            )
        } else {
            return Ok(());
        };
        let mut message = format!("The tree holds {problem}.");
        if !files.is_empty() {
            message += &format!(
                " The largest paths are {}.",
                largest_paths(files, count > self.files)
            );
        }
        Err(Blocker::over_limit(message, ADVICE, setting))
    }

    pub(super) fn check_depth(&self, folder: &RepoPath, depth: usize) -> Result<(), Blocker> {
        if depth <= self.depth {
            return Ok(());
        }
        let top = RepoPath::root().join(folder.components().next().unwrap_or_default());
        let message = format!(
            "The folders under {top} go deeper than the limit of {}.",
            self.depth
        );
        Err(Blocker::over_limit(message, ADVICE, "snapshot.depth"))
    }
}

/// The entries at the top of the tree that hold the most files, or the most bytes.
pub fn largest_paths(files: &[Listed], by_count: bool) -> String {
    let mut totals: BTreeMap<&[u8], (u64, u64)> = BTreeMap::new();
    for file in files {
        let (count, bytes) = totals
            .entry(file.path.components().next().unwrap_or_default())
            .or_default();
        *count += 1;
        *bytes = bytes.saturating_add(file.size);
    }
    let mut totals: Vec<_> = totals.into_iter().collect();
    totals.sort_by_key(|&(_, (count, bytes))| {
        std::cmp::Reverse(if by_count { count } else { bytes })
    });
    text::some_of(totals.into_iter().map(|(name, (count, bytes))| {
        format!(
            "{} ({}, {})",
            RepoPath::root().join(name),
            text::count(count, "file"),
            Size(bytes)
        )
    }))
}
