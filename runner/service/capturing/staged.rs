//! Captures on their way into the store.

use crate::model::{RepoPath, Result, Snapshot};
use crate::snapshot::{Capture, Files, Staging, moved_submodules};
use crate::store::{Store, Transaction};

/// A capture whose new objects are discarded unless it is stored.
pub struct Staged {
    pub capture: Capture,
    pub staging: Staging,
}

impl Staged {
    pub fn files(&self) -> Files<'_> {
        Files::Staged(&self.capture, &self.staging)
    }

    /// `durable` is for a capture that is not about to be used.
    pub fn store_objects(&self, durable: bool) -> Result<()> {
        self.capture.store(&self.staging, durable)
    }

    /// The objects must be stored first.
    pub fn record(&self, store: &Store, transaction: &Transaction) -> Result<()> {
        let subject = store.objects.tree_with_header(self.capture.snapshot.id)?;
        transaction.add_snapshot(
            &self.capture.snapshot,
            &subject,
            self.capture.project_folders(),
        )
    }

    pub fn keep(&self, store: &Store, durable: bool) -> Result<()> {
        self.store_objects(durable)?;
        store.write(|transaction| self.record(store, transaction))
    }

    /// A base has no dependencies and no live tree, so it must not replace a fuller capture of the same bytes.
    /// Each member has a capture of their own.
    pub fn keep_as_base(&self, store: &Store, durable: bool) -> Result<()> {
        let Snapshot { id, origin, .. } = &self.capture.snapshot;
        let known = store.read(|transaction| transaction.find_captures(&(*id).into()));
        if known.is_ok_and(|captures| {
            captures
                .iter()
                .any(|capture| capture.origin.uploader() == origin.uploader())
        }) {
            self.store_objects(durable)
        } else {
            self.keep(store, durable)
        }
    }
}

/// What a change is compared with.
pub enum BaseSource {
    Revision(Box<Staged>),
    Stored(Box<Snapshot>),
}

impl BaseSource {
    pub fn snapshot(&self) -> &Snapshot {
        match self {
            Self::Revision(staged) => &staged.capture.snapshot,
            Self::Stored(snapshot) => snapshot,
        }
    }

    /// The submodules that a change adds or moves without having their files.
    pub fn unseen_submodules(&self, change: &Capture) -> Vec<RepoPath> {
        let Self::Revision(base) = self else {
            return Vec::new();
        };
        let moved = moved_submodules(&base.capture, change).into_iter();
        moved.filter_map(|one| one.to.and(Some(one.path))).collect()
    }

    pub fn files<'a>(&'a self, store: &'a Store) -> Files<'a> {
        match self {
            Self::Revision(staged) => staged.files(),
            Self::Stored(snapshot) => Files::Stored(&store.objects, snapshot.id),
        }
    }
}
