//! What a check sees of the past of its snapshot.

use super::dates::Dates;
use crate::model::{Digest, RepoPath, Result, Snapshot};
use crate::snapshot::{Files, Objects, compare};

/// The default is for a tree that has none: no repository, and one date for all files.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub(super) has_repository: bool,
    pub(super) dates: Dates,
}

impl History {
    pub fn of(snapshot: &Snapshot) -> Self {
        Self {
            has_repository: snapshot.has_repository(),
            dates: Dates::of(&snapshot.edits),
        }
    }

    /// For the base with some of the change's files. Only those keep their dates.
    pub fn of_base(snapshot: &Snapshot, derived: Digest, objects: &Objects) -> Result<Self> {
        let differences = compare(
            Files::Stored(objects, snapshot.id),
            Files::Stored(objects, derived),
        )?;
        let mut history = Self::of(snapshot);
        history
            .dates
            .reset(differences.into_iter().map(|difference| difference.path));
        Ok(history)
    }

    /// For a warm build on the snapshot's base. The `stale` files have changed since the last of the `earlier` ones.
    pub fn of_warm_build(
        snapshot: &Snapshot,
        stale: Vec<RepoPath>,
        outputs: u64,
        earlier: u32,
    ) -> Self {
        Self {
            has_repository: snapshot.has_repository(),
            dates: Dates::of_build(stale, outputs, earlier),
        }
    }

    pub fn date_after_warm_builds(&mut self, paths: Vec<RepoPath>, outputs: u64) {
        self.dates.raise(paths);
        self.dates.follow(outputs);
    }

    /// For the change with some files taken back, which is then its latest edit.
    pub fn of_reverted(snapshot: &Snapshot, reverted: impl IntoIterator<Item = RepoPath>) -> Self {
        let mut history = Self::of(snapshot);
        history.dates.touch(reverted);
        history
    }
}
