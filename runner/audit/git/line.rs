//! Reading a first-parent line, with what each of its commits holds.

use std::collections::HashMap;

use gix::ObjectId;
use gix::objs::tree::EntryKind;

use super::bases::{Bases, Branches};
use super::merges::is_merge_of;
use super::objects::{Objects, absent};
use super::range::Bounds;
use super::snapshots::Snapshots;
use super::trees::{Entry, differences};
use crate::audit::commit::Commit;
use crate::audit::facts::{Contents, Facts, Line};
use crate::model::{Error, InputCode, MovedSubmodule, Result};

/// How many commits before a range are read, for the bases of its first changes.
const LOOK_BACK: usize = 1000;

/// Latest first, and how many of them are the range's.
pub(super) fn commits_of(objects: &Objects, bounds: &Bounds) -> Result<(Vec<Commit>, usize)> {
    let [first, last] = bounds.ids()?;
    let mut commits: Vec<Commit> = Vec::new();
    let mut in_range = None;
    let mut next = Some(last);
    while let Some(id) =
        next.filter(|_| in_range.is_none_or(|count| commits.len() <= count + LOOK_BACK))
    {
        objects.stop_if_interrupted()?;
        let Some(commit) = objects.commit(id) else {
            in_range
                .filter(|&count| commits.len() > count)
                .ok_or_else(|| absent(id))?;
            break;
        };
        next = commit.parents.first().copied();
        commits.push(commit);
        in_range = in_range.or((id == first).then_some(commits.len()));
    }
    let message = "The range's first commit is not on the first-parent line of its last.";
    let in_range = in_range.ok_or_else(|| {
        Error::invalid(
            InputCode::Revision,
            message,
            "Send it with `proctor audit export`.",
        )
    })?;
    Ok((commits, in_range))
}

pub fn read_line(snapshots: &mut Snapshots, bounds: &Bounds) -> Result<Line> {
    let (mut commits, in_range) = commits_of(snapshots.objects, bounds)?;
    // A partial clone may lack the files of commits before the range.
    for (at, commit) in commits.iter().enumerate() {
        if let Err(error) = snapshots.of(commit.tree) {
            if at <= in_range {
                return Err(error);
            }
            commits.truncate(at);
            break;
        }
    }
    commits.reverse();
    let facts = Facts {
        first: commits.len() - in_range,
        contents: contents_of(snapshots, &commits)?,
        ..Facts::default()
    };
    Ok(Line::new(commits, facts))
}

fn contents_of(snapshots: &mut Snapshots, commits: &[Commit]) -> Result<Vec<Contents>> {
    let objects = snapshots.objects;
    let mut branches = Branches::new(objects, commits);
    let mut all = Vec::new();
    for (place, commit) in commits.iter().enumerate() {
        let ids = snapshots.of(commit.tree)?;
        let head = commit.parents.get(1).and_then(|&head| objects.commit(head));
        let mut contents = Contents {
            merged: head.and_then(|head| Some(snapshots.of(head.tree).ok()?.snapshot())),
            snapshot: ids.snapshot(),
            with_submodules: ids.with_submodules(),
            lacks_submodules: ids.has_submodules && ids.with_submodules().is_none(),
            project: snapshots.project_in(commit.tree)?,
            merged_authors: branches
                .brought_in_by(commit)
                .into_iter()
                .map(|merged| merged.author)
                .collect(),
            ..Contents::default()
        };
        let parent = commits[place.saturating_sub(1)].tree;
        if ids.has_submodules || snapshots.of(parent)?.has_submodules {
            let link = |entry: Option<Entry>| {
                Some(entry.filter(|entry| entry.kind == EntryKind::Commit)?.id)
            };
            for difference in differences(objects, parent, commit.tree)? {
                let [from, to] = [difference.old, difference.new].map(link);
                if to.is_some_and(|id| snapshots.submodule(id, 0).is_none()) {
                    contents.unread.push(difference.path.clone());
                }
                let [from, to] = [from, to].map(|id| id.map(|id| id.to_string()));
                contents
                    .submodules
                    .extend((from != to).then_some(MovedSubmodule {
                        path: difference.path,
                        from,
                        to,
                    }));
            }
        }
        all.push(contents);
    }
    Ok(all)
}

/// Where the first-parent line of a tip meets this one. `known` keeps the answers for the commits on the way.
pub fn fork_of(
    objects: &Objects,
    line: &Line,
    tip: &str,
    known: &mut HashMap<ObjectId, Option<usize>>,
) -> Option<usize> {
    let mut passed = Vec::new();
    let mut next = ObjectId::from_hex(tip.as_bytes()).ok();
    let place = loop {
        let Some(id) = next else { break None };
        if let Some(place) = line
            .place_of(id)
            .map(Some)
            .or_else(|| known.get(&id).copied())
        {
            break place;
        }
        passed.push(id);
        next = objects
            .commit(id)
            .and_then(|commit| commit.parents.first().copied());
    };
    known.extend(passed.into_iter().map(|id| (id, place)));
    place
}

/// Works out again, from a clone, what an export says of the files of its commits. The error is a sentence.
pub fn check_facts(objects: &Objects, line: &Line) -> Result<(), String> {
    let snapshots = &mut Snapshots::new(objects);
    let found = contents_of(snapshots, &line.commits).map_err(|cause| cause.problem().message)?;
    for ((commit, stated), found) in line.commits.iter().zip(&line.facts.contents).zip(found) {
        let is_right = objects.commit(commit.id).is_some()
            && (stated.snapshot, stated.project, &stated.submodules)
                == (found.snapshot, found.project, &found.submodules)
            && stated
                .with_submodules
                .is_none_or(|id| found.with_submodules == Some(id));
        if !is_right {
            return Err(format!(
                "The clone lacks the commit {} or its submodules, or has other files in it than the export says.",
                commit.id
            ));
        }
    }
    let bases = Bases::of(snapshots, line).map_err(|cause| cause.problem().message)?;
    let mut merges = line.facts.merges.iter();
    match merges.find(|merge| !bases.has(&merge.base) || !is_merge_of(snapshots, line, merge)) {
        Some(merge) => Err(format!(
            "The clone does not show that {} is the merge that the export says.",
            line.commits[merge.last].id
        )),
        None => Ok(()),
    }
}
