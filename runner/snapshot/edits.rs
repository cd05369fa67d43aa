//! Which files a change touched, and in what order. A sandbox dates them so, and make then sees what is stale.

use std::collections::{BTreeMap, BTreeSet};

use gix::ObjectId;

use super::history::{LOCAL_DEFAULT_BRANCHES, fork_in};
use super::refs::commit_of;
use super::{Difference, Files, Location, compare, git};
use crate::model::{Digest, RepoPath, Result, Snapshot};

/// The commits before these count as one.
const MAX_COMMITS: usize = 100;
/// In a larger group, a folder stands for its files wherever it can.
const MAX_PLAIN_PATHS: usize = 100;

/// What the commits of a change touched.
#[derive(Default)]
pub struct CommittedEdits {
    /// Each file is in the group of the last commit that changed it. Oldest first.
    groups: Vec<Vec<RepoPath>>,
    /// No branch says where the change began, so it was taken to be the last commit.
    is_guess: bool,
}

impl CommittedEdits {
    /// Since the merge base with the trusted ref, as for the gate. History that cannot be read gives no edits.
    pub fn of(location: &Location, revision: &str, trusted: Option<&str>) -> Self {
        let find = || {
            let repository = git::open(&location.root).ok()?;
            let tip = commit_of(&repository, revision)?;
            let base_with = |branch| {
                let fork = fork_in(&repository, revision, branch).ok()?;
                ObjectId::from_hex(fork.base.as_bytes()).ok()
            };
            let known = base_with(trusted).or_else(|| {
                let branch = LOCAL_DEFAULT_BRANCHES
                    .into_iter()
                    .find(|name| commit_of(&repository, name).is_some())?;
                base_with(Some(branch)).filter(|&base| base != tip.id)
            });
            let base = known.or_else(|| Some(tip.parent_ids().next()?.detach()))?;
            let groups = if base == tip.id {
                Vec::new()
            } else {
                groups_between(&repository, base, tip.id)?
            };
            Some(Self {
                groups,
                is_guess: known.is_none(),
            })
        };
        find().unwrap_or_default()
    }

    /// Every group of edits, oldest first.
    pub fn followed_by(
        self,
        uncommitted: Vec<RepoPath>,
        files: Files,
    ) -> Result<Vec<Vec<RepoPath>>> {
        let mut groups = if self.is_guess && !uncommitted.is_empty() {
            Vec::new()
        } else {
            self.groups
        };
        let latest: BTreeSet<_> = uncommitted.iter().collect();
        groups
            .iter_mut()
            .for_each(|group| group.retain(|path| !latest.contains(path)));
        groups.push(uncommitted);
        groups
            .into_iter()
            .filter(|group| !group.is_empty())
            .map(|group| shortened(group, files))
            .collect()
    }
}

/// Puts the files that differ from the base, and that no group has yet, in a group before all others.
pub fn add_edits_since(base: Files, snapshot: &mut Snapshot, files: Files) -> Result<()> {
    // An ignored file is in no commit, so its absence from the base is no edit.
    let known: BTreeSet<_> = snapshot
        .edits
        .iter()
        .flatten()
        .chain(&snapshot.included)
        .collect();
    let is_known = |path: &RepoPath| path.ancestors().any(|at| known.contains(&at));
    let has_new_content = |Difference { old, new, .. }: &Difference| {
        new.is_some_and(|new| old.is_none_or(|old| old.id != new.id))
    };
    let changed = compare(base, files)?
        .into_iter()
        .filter(has_new_content)
        .map(|difference| difference.path);
    let earlier: Vec<_> = changed.filter(|path| !is_known(path)).collect();
    if !earlier.is_empty() {
        snapshot.edits.insert(0, shortened(earlier, files)?);
    }
    Ok(())
}

fn groups_between(
    repository: &gix::Repository,
    base: ObjectId,
    tip: ObjectId,
) -> Option<Vec<Vec<RepoPath>>> {
    let tree_of = |commit| git::tree_of(repository, commit);
    let mut left = changed_between(repository, tree_of(base)?, tree_of(tip)?)?;
    let mut groups = Vec::new();
    let mut commit = tip;
    // Where the base was merged in, first parents never lead to it. But they soon account for every file.
    while commit != base && !left.is_empty() && groups.len() < MAX_COMMITS {
        let Some(parent) = repository
            .find_commit(commit)
            .ok()?
            .parent_ids()
            .next()
            .map(gix::Id::detach)
        else {
            break;
        };
        let Some(changed) =
            tree_of(parent).and_then(|old| changed_between(repository, old, tree_of(commit)?))
        else {
            break;
        };
        groups.push(changed.iter().filter_map(|path| left.take(path)).collect());
        commit = parent;
    }
    groups.push(left.into_iter().collect());
    groups.reverse();
    Some(groups)
}

/// The files and submodules of the new tree whose content the old one does not have at that path.
fn changed_between(
    repository: &gix::Repository,
    old: ObjectId,
    new: ObjectId,
) -> Option<BTreeSet<RepoPath>> {
    let entries_of = |tree: ObjectId| {
        let tree = repository.find_tree(tree).ok()?;
        let entries = tree.decode().ok()?.entries.into_iter();
        let entries = entries.map(|entry| {
            (
                entry.filename.to_vec(),
                (entry.mode.is_tree(), entry.oid.to_owned()),
            )
        });
        Some(entries.collect::<BTreeMap<_, _>>())
    };
    let mut changed = BTreeSet::new();
    let mut folders = vec![(RepoPath::root(), Some(old), new)];
    while let Some((folder, old, new)) = folders.pop() {
        let old = old.map_or_else(|| Some(BTreeMap::new()), entries_of)?;
        for (name, (is_folder, id)) in entries_of(new)? {
            let before = old
                .get(&name)
                .filter(|(was_folder, _)| *was_folder == is_folder)
                .map(|(_, id)| *id);
            if before == Some(id) || !super::tree::is_entry_name(&name) {
                continue;
            }
            if is_folder {
                folders.push((folder.join(&name), before, id));
            } else {
                changed.insert(folder.join(&name));
            }
        }
    }
    Some(changed)
}

/// The group in order, and if it is large, with each folder that it fills in place of that folder's files.
fn shortened(group: Vec<RepoPath>, files: Files) -> Result<Vec<RepoPath>> {
    let mut group = BTreeSet::from_iter(group);
    if group.len() > MAX_PLAIN_PATHS {
        let above = group.iter().flat_map(RepoPath::parents).collect();
        fold(&RepoPath::root(), files.id(), files, &above, &mut group)?;
    }
    Ok(group.into_iter().collect())
}

fn fold(
    folder: &RepoPath,
    tree: Digest,
    files: Files,
    above: &BTreeSet<RepoPath>,
    group: &mut BTreeSet<RepoPath>,
) -> Result<()> {
    let mut children = Vec::new();
    for (name, entry) in files.tree(tree)?.entries() {
        let path = children.push_mut(folder.join(name));
        if let Some(tree) = entry.folder().filter(|_| above.contains(path)) {
            fold(path, tree, files, above, group)?;
        }
    }
    if !folder.is_root() && children.iter().all(|path| group.contains(path)) {
        children.iter().for_each(|path| _ = group.remove(path));
        group.insert(folder.clone());
    }
    Ok(())
}
