//! Sending a range to a server that has no copy of the repository. It signs for what the commits hold, so it must see that.

use std::collections::HashSet;
use std::io::Write;

use anyhow::Context as _;
use gix::ObjectId;
use gix::objs::Kind;
use gix::objs::tree::EntryKind;

use super::bases::Branches;
use super::line::commits_of;
use super::objects::Objects;
use super::range::Bounds;
use super::trees::entries;
use crate::model::Result;

/// `tips` are branches whose later commits show what had been merged when a gate was asked.
pub fn enclose(
    objects: &Objects,
    bounds: &Bounds,
    tips: &[ObjectId],
    out: &mut dyn Write,
) -> Result<()> {
    let (commits, _) = commits_of(objects, bounds)?;
    let on_line: HashSet<_> = commits.iter().map(|commit| commit.id).collect();
    let mut branches = Branches::new(objects, &commits);
    let mut sender = Sender {
        objects,
        out,
        sent: HashSet::new(),
    };
    for commit in commits.iter().rev() {
        for one in [commit].into_iter().chain(&branches.brought_in_by(commit)) {
            sender.send(Kind::Commit, one.id)?;
            sender.send_tree(one.tree)?;
        }
    }
    for &tip in tips {
        let mut next = Some(tip);
        while let Some(commit) = next
            .filter(|id| !on_line.contains(id))
            .and_then(|id| objects.commit(id))
        {
            sender.send(Kind::Commit, commit.id)?;
            next = commit.parents.first().copied();
        }
    }
    Ok(())
}

struct Sender<'a> {
    objects: &'a Objects,
    out: &'a mut dyn Write,
    sent: HashSet<ObjectId>,
}

impl Sender<'_> {
    /// Returns whether it was new. What the clone lacks is left out, and the server says if it needs it.
    fn send(&mut self, kind: Kind, id: ObjectId) -> Result<bool> {
        self.objects.stop_if_interrupted()?;
        let Some(bytes) = self
            .sent
            .insert(id)
            .then(|| self.objects.find(id))
            .flatten()
        else {
            return Ok(false);
        };
        Objects::send(kind, &bytes, self.out).context("packing the commits")?;
        Ok(true)
    }

    fn send_tree(&mut self, root: ObjectId) -> Result<()> {
        let mut to_visit = vec![root];
        while let Some(tree) = to_visit.pop() {
            if !self.send(Kind::Tree, tree)? {
                continue;
            }
            for (_, entry) in entries(self.objects, tree)? {
                match entry.kind {
                    EntryKind::Tree => to_visit.push(entry.id),
                    EntryKind::Commit => {
                        if self.send(Kind::Commit, entry.id)? {
                            to_visit
                                .extend(self.objects.commit(entry.id).map(|commit| commit.tree));
                        }
                    }
                    EntryKind::Blob | EntryKind::BlobExecutable | EntryKind::Link => {
                        _ = self.send(Kind::Blob, entry.id)?
                    }
                }
            }
        }
        Ok(())
    }
}
