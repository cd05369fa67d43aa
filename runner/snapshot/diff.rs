//! Which files differ between a stored snapshot and another listing.

use std::collections::BTreeMap;

use super::{Files, Objects};

use super::tree::Entry;
use crate::model::{Change, Digest, RepoPath, Result};

pub struct Difference {
    pub path: RepoPath,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Difference {
    pub fn change(&self) -> Change {
        match (self.old, self.new) {
            (None, _) => Change::Added,
            (_, None) => Change::Deleted,
            _ => Change::Modified,
        }
    }
}

/// The differences, file by file and in order of path.
pub fn compare_listing<'a>(
    objects: &Objects,
    old: Digest,
    new: impl Iterator<Item = (&'a RepoPath, Entry)>,
) -> Result<Vec<Difference>> {
    let mut old: BTreeMap<_, _> = Files::Stored(objects, old).matching(&["*".to_owned()])?.into_iter().collect();
    let mut differences = Vec::new();
    for (path, entry) in new {
        let before = old.remove(path);
        if before != Some(entry) {
            differences.push(Difference { path: path.clone(), old: before, new: Some(entry) });
        }
    }
    differences.extend(old.into_iter().map(|(path, entry)| Difference { path, old: Some(entry), new: None }));
    differences.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(differences)
}
