//! Finding which objects are still needed or are damaged, and removing the rest.
//!
//! A capture counts on objects that nothing names yet, from its first look at the store until its request is
//! stored. It holds a pin meanwhile, and objects are removed only while nobody does.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;

use anyhow::Context as _;

use super::{Objects, STAT_CACHE};
use crate::model::{Digest, Hasher, Result};
use crate::snapshot::tree::{self, Tree, empty_tree};

impl Objects {
    fn pin_file(&self) -> Result<File> {
        let file = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(self.folder.with_extension("lock"));
        Ok(file.context("opening the objects' lock")?)
    }

    /// No object is removed until this is dropped.
    pub fn pin(&self) -> Result<File> {
        let file = self.pin_file()?;
        file.lock_shared().context("pinning the objects")?;
        Ok(file)
    }

    /// Keeps every pin waiting until it is dropped. `None` while there is a pin.
    pub fn try_lock(&self) -> Result<Option<File>> {
        Ok(Some(self.pin_file()?).filter(|file| file.try_lock().is_ok()))
    }

    pub fn ids(&self) -> impl Iterator<Item = Digest> {
        let entries = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
        entries(self.folder.clone()).flat_map(move |shard| {
            entries(shard.path()).filter_map(move |entry| {
                format!(
                    "{}{}",
                    shard.file_name().display(),
                    entry.file_name().display()
                )
                .parse()
                .ok()
            })
        })
    }

    /// Zero for an object that is not there.
    pub fn bytes_of(&self, id: Digest) -> u64 {
        fs::metadata(self.path(id)).map_or(0, |found| found.len())
    }

    pub fn holds(&self, id: Digest) -> bool {
        id == empty_tree() || self.path(id).exists()
    }

    /// Adds a tree and all beneath it to `reached`, and returns what was not there before. A missing
    /// tree is returned and not added.
    pub fn reach(&self, root: Digest, reached: &mut HashSet<Digest>) -> Result<Vec<Digest>> {
        let mut added = Vec::new();
        let mut to_visit = vec![(root, true)];
        while let Some((id, is_tree)) = to_visit.pop() {
            if !reached.insert(id) {
                continue;
            }
            added.push(id);
            let body = match is_tree.then(|| fs::read(self.path(id))) {
                Some(Ok(body)) => body,
                Some(Err(cause)) if self.path(id).exists() => {
                    Err(cause).context("reading a tree")?
                }
                // A capture may yet store it, and it must then be read.
                Some(Err(_)) if id != empty_tree() => {
                    reached.remove(&id);
                    continue;
                }
                _ => continue,
            };
            let tree = Tree::parse(&body)
                .filter(|_| tree::tree_id(&body) == id)
                .unwrap_or_default();
            to_visit.extend(
                tree.entries()
                    .map(|(_, entry)| (entry.id, entry.folder().is_some())),
            );
        }
        Ok(added)
    }

    /// Whether the object's bytes are the blob or the tree that its id names. It changes nothing.
    pub fn is_sound(&self, id: Digest) -> bool {
        let hashes_as = |kind: &str| {
            let file = File::open(self.path(id))?;
            Hasher::with_prefix(tree::header(kind, file.metadata()?.len())).finish_reading(file)
        };
        ["blob", "tree"]
            .into_iter()
            .any(|kind| hashes_as(kind).is_ok_and(|found| found == id))
    }

    /// The caller holds the lock. The caches that vouch for objects go first, so a crash leaves no false promise.
    pub fn remove(&self, ids: &[Digest]) -> Result<()> {
        let caches = fs::read_dir(&self.vouchers)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|_| !ids.is_empty());
        for cache in caches.filter(|entry| {
            entry
                .file_name()
                .as_encoded_bytes()
                .starts_with(STAT_CACHE.as_bytes())
        }) {
            fs::remove_file(cache.path()).context("voiding a cache")?;
        }
        // One that stays is merely found again by the next prune.
        ids.iter()
            .for_each(|&id| drop(fs::remove_file(self.path(id))));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_that_is_stored_between_two_searches_is_reached_whole() {
        let home = tempfile::tempdir().unwrap();
        let objects = Objects::new(home.path());
        let blob = Digest::of("a blob");
        let mut reached = HashSet::new();
        let body = [b"100644 name\0", &blob.0[..]].concat();
        let root = tree::tree_id(&body);
        assert_eq!(objects.reach(root, &mut reached).unwrap(), [root]);
        fs::create_dir_all(objects.path(root).parent().unwrap()).unwrap();
        fs::write(objects.path(root), body).unwrap();
        objects.reach(root, &mut reached).unwrap();
        assert_eq!(reached, HashSet::from([root, blob]));
    }
}
