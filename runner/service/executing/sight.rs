//! What a check sees of a snapshot: all of it, or only its declared inputs.

use super::execution::Execution;
use crate::model::{Check, Digest, RepoPath, Result};
use crate::snapshot::Files;

pub(super) struct Sight {
    pub snapshot: Digest,
    /// Only for a part. A manifest that the check cannot see must not decide where it may write.
    project_folders: Option<Vec<RepoPath>>,
}

impl Sight {
    pub fn of(execution: &Execution, check: &Check, snapshot: Digest) -> Result<Self> {
        if check.inputs.is_empty() {
            return Ok(Self {
                snapshot,
                project_folders: None,
            });
        }
        let store = execution.invoker.store;
        let staging = store.staging()?;
        let mut tree = execution.tree_builder(&staging);
        for (path, entry) in Files::Stored(&store.objects, snapshot).within(&check.inputs)? {
            tree.add_stored(path, entry);
        }
        let part = tree.finish();
        part.store(&staging, false)?;
        Ok(Self {
            snapshot: part.snapshot.id,
            project_folders: Some(part.project_folders().to_vec()),
        })
    }

    pub fn project_folders<'a>(&'a self, execution: &Execution<'a>) -> &'a [RepoPath] {
        let own = self.project_folders.as_deref();
        own.unwrap_or(execution.project_folders)
    }
}
