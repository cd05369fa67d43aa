//! What a change consists of, and what has moved in a tree since it was captured.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::inspector::Inspector;
use crate::credentials::Secrets;
use crate::model::{
    Change, Digest, Error, IdPrefix, InputCode, Origin, Record, RepoPath, Result, Snapshot,
};
use crate::service::capturing::{measure, nearest_capture};
use crate::service::judging::{compare_stored, refuse_unless_expected};
use crate::snapshot::{
    Difference, Entry, Files, Location, Objects, TextAsStored, compare_listing, read_live_file,
};

/// Files past this much text in all are listed without their patches.
const MAX_PATCH_BYTES: usize = 32 << 20;
const MAX_SHOWN_BYTES: u64 = 1 << 20;
const FILE_DIFF_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub struct Diff {
    schema: String,
    pub from: Digest,
    pub to: Digest,
    pub changes: Vec<FileChange>,
}

#[derive(Serialize, Deserialize)]
pub struct FileChange {
    pub path: RepoPath,
    pub change: Change,
    pub old_mode: Option<String>,
    pub new_mode: Option<String>,
    /// Unified hunks, redacted. `None` for a file that is binary or large.
    pub patch: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct FileText {
    pub path: RepoPath,
    pub snapshot: Digest,
    pub from_base: bool,
    /// `None` for a file that is binary or large.
    pub text: Option<String>,
}

impl Inspector<'_> {
    /// `id` is a request's or a snapshot's.
    pub fn diff(&self, id: &IdPrefix, live: bool) -> Result<Diff> {
        let (snapshot, record) = self.find_snapshot(id)?;
        let objects = &self.store.objects;
        let secrets = match &record {
            Some(record) => self.secrets_of(record)?,
            None => self.context.secrets(&Default::default())?,
        };
        record
            .iter()
            .try_for_each(|record| refuse_unless_expected(self.store, self.actor, record))?;
        if !live {
            let base = record.and_then(|record| record.request.judging.base).ok_or_else(|| {
                let remedy = format!(
                    "Run with --base, or compare the tree with the capture: `proctor diff {} --live`.",
                    id.as_str()
                );
                Error::invalid(InputCode::Usage, "The capture has no base to compare with.", remedy)
            })?;
            let differences = compare_stored(self.store, base.id, snapshot.id)?;
            return Diff::of(
                (base.id, snapshot.id),
                &snapshot,
                differences,
                objects,
                &secrets,
                |_, entry| stored(objects, entry),
            );
        }
        let (root, selection) = match &snapshot.origin {
            Origin::Tree { path, selection } => (path, selection),
            Origin::Revision { path } => (path, &Default::default()),
            Origin::Tar | Origin::Upload { .. } => {
                let message = "The snapshot came from a tar or an upload, so it has no live tree.";
                return Err(Error::invalid(
                    InputCode::Usage,
                    message,
                    "Use --live on the capture of a folder.",
                ));
            }
        };
        let now = measure(
            self.context,
            &Location::exactly(root)?,
            None,
            selection,
            Some(objects),
        )?;
        let differences = compare_listing(objects, snapshot.id, now.listing())?;
        let live = |path: &RepoPath, entry: Entry| {
            Ok(read_live_file(root, path, entry.mode, MAX_SHOWN_BYTES + 1).ok())
        };
        Diff::of(
            (snapshot.id, now.snapshot.id),
            &snapshot,
            differences,
            objects,
            &secrets,
            live,
        )
    }

    /// A file of a request's snapshot, or of its base, as redacted text. A folder gives its entries.
    pub fn read_file(&self, id: &IdPrefix, path: &RepoPath, from_base: bool) -> Result<FileText> {
        let record = self.store.find(id)?;
        let objects = &self.store.objects;
        let from_base = from_base || self.is_veiled(&record)?;
        let snapshot = match &record.request.judging.base {
            Some(base) if from_base => base.id,
            None if from_base => {
                return Err(Error::invalid(
                    InputCode::Usage,
                    "The request has no base.",
                    "Read the file from its snapshot.",
                ));
            }
            _ => record.request.snapshot.id,
        };
        let entry = objects.entry(snapshot, path)?.ok_or_else(|| {
            let side = if from_base { "base" } else { "snapshot" };
            Error::invalid(
                InputCode::NotFound,
                format!("The {side} has no {path}."),
                "Give a path from the root of the tree. `.` lists the root.",
            )
        })?;
        let bytes = match entry.folder() {
            Some(tree) => {
                let mut listing = Vec::new();
                for (name, entry) in objects.tree(tree)?.entries() {
                    listing.extend(name);
                    listing.extend(entry.folder().map(|_| b'/'));
                    listing.push(b'\n');
                }
                Some(listing)
            }
            None => stored(objects, entry)?,
        };
        let secrets = self.secrets_of(&record)?;
        Ok(FileText {
            path: path.clone(),
            snapshot,
            from_base,
            text: bytes.and_then(|bytes| as_text(&bytes, &secrets)),
        })
    }

    fn secrets_of(&self, record: &Record) -> Result<Secrets> {
        let policy = self.policies.governing(&record.request)?;
        self.context.secrets(&policy.settings.credentials)
    }

    fn find_snapshot(&self, id: &IdPrefix) -> Result<(Snapshot, Option<Record>)> {
        match self.store.find(id) {
            Ok(record) => Ok((record.request.snapshot.clone(), Some(record))),
            Err(
                no_request @ Error::Invalid {
                    code: InputCode::NotFound,
                    ..
                },
            ) => Ok((
                nearest_capture(self.context, self.store, id).ok_or(no_request)?,
                None,
            )),
            Err(other) => Err(other),
        }
    }
}

impl Diff {
    /// Text is shown as git stores it, going by the attributes in `captured`. `read_new` gives a file's new bytes, or nothing if it is too large to show.
    fn of(
        (from, to): (Digest, Digest),
        captured: &Snapshot,
        differences: Vec<Difference>,
        objects: &Objects,
        secrets: &Secrets,
        read_new: impl Fn(&RepoPath, Entry) -> Result<Option<Vec<u8>>>,
    ) -> Result<Self> {
        let paths = differences.iter().map(|difference| &difference.path);
        let as_stored = TextAsStored::new(captured, Files::Stored(objects, captured.id), paths)?;
        let mut room = MAX_PATCH_BYTES;
        let changes = differences.into_iter().map(|difference| {
            let mut patch = None;
            if room > 0 {
                let old = difference
                    .old
                    .map_or(Ok(Some(Vec::new())), |entry| stored(objects, entry))?;
                let new = difference.new.map_or(Ok(Some(Vec::new())), |entry| {
                    read_new(&difference.path, entry)
                })?;
                let versions = old
                    .zip(new)
                    .map(|versions| as_stored.convert(&difference.path, versions.into()));
                let [old, new] = versions.map_or([None, None], |both| {
                    both.map(|bytes| as_text(&bytes, secrets))
                });
                patch = old.zip(new).map(|(old, new)| {
                    similar::TextDiff::configure()
                        .timeout(FILE_DIFF_TIMEOUT)
                        .diff_lines(&old, &new)
                        .unified_diff()
                        .to_string()
                });
                room = room.saturating_sub(patch.as_ref().map_or(0, String::len));
            }
            Ok(FileChange {
                patch,
                change: difference.change(),
                old_mode: difference.old.map(|entry| entry.mode.octal().to_owned()),
                new_mode: difference.new.map(|entry| entry.mode.octal().to_owned()),
                path: secrets
                    .redact(&difference.path.to_string())
                    .parse()
                    .unwrap_or_default(),
            })
        });
        Ok(Self {
            schema: "proctor.diff/1".to_owned(),
            from,
            to,
            changes: changes.collect::<Result<_>>()?,
        })
    }
}

fn stored(objects: &Objects, entry: Entry) -> Result<Option<Vec<u8>>> {
    (objects.size(entry.id)? <= MAX_SHOWN_BYTES)
        .then(|| objects.blob(entry.id))
        .transpose()
}

/// It is redacted before the lines are cut apart, while a value of several lines is still whole.
fn as_text(bytes: &[u8], secrets: &Secrets) -> Option<String> {
    (bytes.len() as u64 <= MAX_SHOWN_BYTES && !bytes.contains(&0))
        .then(|| secrets.redact(&String::from_utf8_lossy(bytes)))
}
