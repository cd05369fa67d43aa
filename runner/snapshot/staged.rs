//! Which entries of git's index differ from a commit.

use std::collections::HashMap;

use gix::index::extension::Tree as CachedTree;
use gix::index::{Entry, State};

struct Folder<'a> {
    /// The length of its path, with the slash.
    depth: usize,
    entries: &'a [Entry],
    committed: Option<gix::ObjectId>,
    /// The index remembers the id of each folder in which nothing was staged.
    cached: Option<&'a CachedTree>,
}

/// The paths whose blob is not the commit's.
pub fn paths<'a>(
    index: &'a State,
    objects: &gix::Repository,
    commit: &gix::Commit,
) -> Vec<&'a [u8]> {
    let committed = commit.tree_id().ok().map(gix::Id::detach);
    let mut folders = vec![Folder {
        depth: 0,
        entries: index.entries(),
        committed,
        cached: index.tree(),
    }];
    let mut staged = Vec::new();
    while let Some(Folder {
        depth,
        entries,
        committed,
        cached,
    }) = folders.pop()
    {
        if cached.is_some_and(|cached| cached.num_entries.is_some() && Some(cached.id) == committed)
        {
            continue;
        }
        let tree = committed.and_then(|id| objects.find_tree(id).ok());
        let ids: HashMap<_, _> = (tree.iter().flat_map(gix::Tree::iter).flatten())
            .map(|entry| (entry.filename().to_vec(), entry.object_id()))
            .collect();
        // With its slash, if it is a folder's.
        let name_of = |entry: &Entry| {
            entry.path(index)[depth..]
                .split_inclusive(|&byte| byte == b'/')
                .next()
                .unwrap_or_default()
        };
        for entries in entries.chunk_by(|a, b| name_of(a) == name_of(b)) {
            let first = &entries[0];
            match name_of(first).strip_suffix(b"/") {
                Some(name) => folders.push(Folder {
                    depth: depth + name.len() + 1,
                    entries,
                    committed: ids.get(name).copied(),
                    cached: cached.and_then(|cached| {
                        cached.children.iter().find(|child| *child.name == *name)
                    }),
                }),
                None if ids.get(name_of(first)) == Some(&first.id) => {}
                None => staged.push(&**first.path(index)),
            }
        }
    }
    staged
}
