//! Snapshots that nobody captured: one with some files of another.

use std::collections::BTreeMap;

use super::execution::Execution;
use crate::model::{Digest, RepoPath, Result};
use crate::snapshot::{Entry, Files, Mode};

/// Stores a snapshot like `from`, with other entries at some paths, or none.
pub fn derive(
    execution: &Execution,
    from: Digest,
    edits: BTreeMap<RepoPath, Option<Entry>>,
    empty_files: Vec<RepoPath>,
) -> Result<Digest> {
    let store = execution.invoker.store;
    let staging = store.staging()?;
    let mut tree = execution.tree_builder(&staging);
    let mut kept = Files::Stored(&store.objects, from).matching(&["*".to_owned()])?;
    kept.retain(|(path, _)| !edits.contains_key(path));
    let edited = edits
        .into_iter()
        .filter_map(|(path, entry)| Some((path, entry?)));
    for (path, entry) in kept.into_iter().chain(edited) {
        tree.add_stored(path, entry);
    }
    for path in empty_files {
        tree.add_file(path, Mode::File, 0, 0, std::io::empty())?;
    }
    let derived = tree.finish();
    derived.store(&staging, false)?;
    Ok(derived.snapshot.id)
}
