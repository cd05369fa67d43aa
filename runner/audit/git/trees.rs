//! Comparing git's trees, and merging them.

use std::collections::{BTreeMap, BTreeSet};

use gix::ObjectId;
use gix::objs::tree::{self, EntryKind};
use gix::objs::{Kind, TreeRef, WriteTo as _};
use similar::TextMerge;

use super::objects::{Objects, absent};
use crate::model::{Error, InputCode, RepoPath, Result};

pub const MAX_DEPTH: usize = 256;
/// A few trees that name each other often enough stand for billions of files.
const MAX_STEPS: usize = 2_000_000;
const MAX_MERGED_FILE_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    pub kind: EntryKind,
    pub id: ObjectId,
}

fn folder(entry: Option<Entry>) -> Option<ObjectId> {
    entry
        .filter(|entry| entry.kind == EntryKind::Tree)
        .map(|entry| entry.id)
}

/// In git's order.
pub fn entries(objects: &Objects, id: ObjectId) -> Result<Vec<(Vec<u8>, Entry)>> {
    let bytes = objects.needed(id)?;
    let tree = TreeRef::from_bytes(&bytes, id.kind()).map_err(|_| absent(id))?;
    let entries = tree.entries.iter().map(|entry| {
        (
            entry.filename.to_vec(),
            Entry {
                kind: entry.mode.kind(),
                id: entry.oid.to_owned(),
            },
        )
    });
    Ok(entries.collect())
}

pub fn too_large() -> Error {
    Error::invalid(
        InputCode::Revision,
        format!(
            "A commit has folders more than {MAX_DEPTH} deep, or changes more than {MAX_STEPS} files."
        ),
        "Audit a range without it.",
    )
}

/// A file, a link or a submodule.
pub struct Difference {
    pub path: RepoPath,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

pub fn differences(objects: &Objects, old: ObjectId, new: ObjectId) -> Result<Vec<Difference>> {
    let mut found = Vec::new();
    let mut to_visit = vec![(RepoPath::root(), [Some(old), Some(new)])];
    let mut steps = 0;
    while let Some((within, sides)) = to_visit.pop() {
        let mut pairs: BTreeMap<_, [Option<Entry>; 2]> = BTreeMap::new();
        for (side, id) in sides
            .into_iter()
            .enumerate()
            .filter_map(|(side, id)| Some((side, id?)))
        {
            for (name, entry) in entries(objects, id)? {
                pairs.entry(name).or_default()[side] = Some(entry);
            }
        }
        for (name, pair) in pairs.into_iter().filter(|(_, [old, new])| old != new) {
            steps += 1;
            if steps > MAX_STEPS {
                return Err(too_large());
            }
            let path = within.join(&name);
            if pair.map(folder) != [None, None] {
                to_visit.push((path.clone(), pair.map(folder)));
            }
            let [old, new] = pair.map(|entry| entry.filter(|entry| entry.kind != EntryKind::Tree));
            found.extend((old != new).then_some(Difference { path, old, new }));
        }
    }
    Ok(found)
}

/// The tree with both sides' changes to the base, or `None` if they conflict. It follows no renames.
pub fn merge(
    objects: &Objects,
    base: ObjectId,
    ours: ObjectId,
    theirs: ObjectId,
) -> Option<ObjectId> {
    let sides = [base, ours, theirs].map(|id| {
        Some(Entry {
            kind: EntryKind::Tree,
            id,
        })
    });
    let mut merger = Merger {
        objects,
        hash: base.kind(),
        steps: 0,
    };
    folder(merger.entry(sides, 0)?)
}

struct Merger<'a> {
    objects: &'a Objects,
    hash: gix::hash::Kind,
    steps: usize,
}

/// The side that differs from the base, unless both do.
fn pick<T: PartialEq>([base, ours, theirs]: [T; 3]) -> Option<T> {
    if base == theirs || ours == theirs {
        Some(ours)
    } else {
        (base == ours).then_some(theirs)
    }
}

impl Merger<'_> {
    /// The outer `None` is a conflict, and the inner one an entry that is gone.
    fn entry(&mut self, sides: [Option<Entry>; 3], depth: usize) -> Option<Option<Entry>> {
        self.steps += 1;
        (depth <= MAX_DEPTH && self.steps <= MAX_STEPS).then_some(())?;
        if let Some(entry) = pick(sides) {
            Some(entry)
        } else if sides
            .iter()
            .flatten()
            .all(|entry| entry.kind == EntryKind::Tree)
        {
            self.folder(sides.map(folder), depth)
        } else {
            self.file([sides[0]?, sides[1]?, sides[2]?]).map(Some)
        }
    }

    fn folder(&mut self, sides: [Option<ObjectId>; 3], depth: usize) -> Option<Option<Entry>> {
        let mut listings: [BTreeMap<_, _>; 3] = Default::default();
        for (listing, id) in listings
            .iter_mut()
            .zip(sides)
            .filter_map(|(listing, id)| Some((listing, id?)))
        {
            for (name, entry) in entries(self.objects, id).ok()? {
                // A second entry of one name would drop out of the merge unseen.
                listing.insert(name, entry).is_none().then_some(())?;
            }
        }
        let mut merged = gix::objs::Tree::empty();
        for name in BTreeSet::from_iter(listings.iter().flat_map(BTreeMap::keys)) {
            let entry = self.entry(
                listings
                    .each_ref()
                    .map(|listing| listing.get(name).copied()),
                depth + 1,
            )?;
            merged.entries.extend(entry.map(|entry| tree::Entry {
                mode: entry.kind.into(),
                filename: name.as_slice().into(),
                oid: entry.id,
            }));
        }
        if merged.entries.is_empty() {
            return Some(None);
        }
        merged.entries.sort();
        let mut bytes = Vec::new();
        merged.write_to(&mut bytes).ok()?;
        let id = self.objects.make(self.hash, Kind::Tree, bytes)?;
        Some(Some(Entry {
            kind: EntryKind::Tree,
            id,
        }))
    }

    fn file(&self, sides: [Entry; 3]) -> Option<Entry> {
        let is_file =
            |entry: &Entry| matches!(entry.kind, EntryKind::Blob | EntryKind::BlobExecutable);
        let kind = pick(sides.map(|entry| entry.kind)).filter(|_| sides.iter().all(is_file))?;
        let ids = sides.map(|entry| entry.id);
        if let Some(id) = pick(ids) {
            return Some(Entry { kind, id });
        }
        // One character for each byte, so that text in any encoding comes back as it was.
        let [base, ours, theirs] = ids.map(|id| {
            let bytes = self
                .objects
                .find(id)
                .filter(|bytes| bytes.len() <= MAX_MERGED_FILE_BYTES && !bytes.contains(&0))?;
            Some(encoding_rs::mem::decode_latin1(&bytes).into_owned())
        });
        let [base, ours, theirs] = [base?, ours?, theirs?];
        let merged = TextMerge::from_lines(&base, &ours, &theirs);
        let text = (!merged.is_conflicted()).then(|| merged.to_string())?;
        let bytes = encoding_rs::mem::encode_latin1_lossy(&text).into_owned();
        Some(Entry {
            kind,
            id: self.objects.make(self.hash, Kind::Blob, bytes)?,
        })
    }
}
