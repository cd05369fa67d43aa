//! The overlay layer that turns one snapshot into another.

use super::Objects;
use super::tree::{Entry, empty_tree};
use crate::model::{Digest, RepoPath, Result};

#[derive(Clone)]
pub struct Item {
    pub path: RepoPath,
    pub kind: ItemKind,
    /// Its time in seconds, where that is not the usual one.
    pub modified: Option<u64>,
}

impl Item {
    pub fn new(path: RepoPath, kind: ItemKind) -> Self {
        Self {
            path,
            kind,
            modified: None,
        }
    }
}

#[derive(Clone, Copy)]
pub enum ItemKind {
    Folder,
    /// A file or a link.
    File(Entry),
    /// Hides what the lower layer holds at the path.
    Whiteout,
}

/// Everything in a tree, each folder before its contents.
pub fn all_items(objects: &Objects, tree: Digest) -> Result<Vec<Item>> {
    Ok(layer_between(objects, empty_tree(), tree, usize::MAX)?.unwrap_or_default())
}

/// The layer's items, each folder before its contents. `None` if there are more than `most`.
pub fn layer_between(
    objects: &Objects,
    lower: Digest,
    target: Digest,
    most: usize,
) -> Result<Option<Vec<Item>>> {
    let mut items = Vec::new();
    let mut folders = vec![(RepoPath::root(), lower, target)];
    while let Some((folder, lower, target)) = folders.pop() {
        if lower == target {
            continue;
        }
        let lower = objects.tree(lower)?;
        let target = objects.tree(target)?;
        for (name, _) in lower
            .entries()
            .filter(|(name, _)| target.get(name).is_none())
        {
            items.push(Item::new(folder.join(name), ItemKind::Whiteout));
        }
        for (name, entry) in target
            .entries()
            .filter(|(name, entry)| lower.get(name) != Some(*entry))
        {
            let path = folder.join(name);
            let kind = match entry.folder() {
                Some(tree) => {
                    let beneath = lower.get(name).and_then(Entry::folder);
                    folders.push((path.clone(), beneath.unwrap_or_else(empty_tree), tree));
                    ItemKind::Folder
                }
                None => ItemKind::File(entry),
            };
            items.push(Item::new(path, kind));
        }
        if items.len() > most {
            return Ok(None);
        }
    }
    Ok(Some(items))
}
