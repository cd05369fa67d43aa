//! What has moved in a tree since it was captured.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::Service;
use crate::credentials::{Rules, Secrets};
use crate::model::{Change, Digest, Error, IdPrefix, InputCode, Origin, RepoPath, Result, Snapshot};
use crate::policy::Policy;
use crate::snapshot::{Difference, Location, Objects, compare_listing, read_live_file};

const LARGEST_SHOWN: u64 = 1 << 20;
const PATIENCE_FOR_A_FILE: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct Diff {
    schema: &'static str,
    pub from: Digest,
    pub to: Digest,
    pub changes: Vec<FileChange>,
}

#[derive(Serialize)]
pub struct FileChange {
    pub path: RepoPath,
    pub change: Change,
    pub old_mode: Option<&'static str>,
    pub new_mode: Option<&'static str>,
    /// Unified hunks, redacted. `None` for a file that is binary or large.
    pub patch: Option<String>,
}

impl Service {
    /// `id` is a request's or a snapshot's.
    pub fn diff(&self, id: &IdPrefix, live: bool) -> Result<Diff> {
        let (snapshot, rules) = self.find_snapshot(id)?;
        if !live {
            let remedy =
                format!("Add --live to compare the tree with the capture: `proctor diff {} --live`.", id.as_str());
            return Err(Error::invalid(InputCode::Usage, "The capture has no base to compare with.", remedy));
        }
        let (root, selection) = match &snapshot.origin {
            Origin::Tree { path, selection } => (path, selection),
            Origin::Revision { path } => (path, &Default::default()),
            Origin::Tar => {
                let message = "The snapshot came from a tar, so it has no live tree.";
                return Err(Error::invalid(InputCode::Usage, message, "Use --live on the capture of a folder."));
            }
        };
        let (objects, secrets) = (&self.store()?.objects, self.secrets(&rules)?);
        let now = self.measure(&Location::exactly(root)?, None, selection, Some(objects))?;
        let changes = compare_listing(objects, snapshot.id, now.listing())?.into_iter().map(|difference| {
            Ok(FileChange {
                patch: patch(&difference, objects, root, &secrets)?,
                change: difference.change(),
                old_mode: difference.old.map(|entry| entry.mode.octal()),
                new_mode: difference.new.map(|entry| entry.mode.octal()),
                path: secrets.redact(&difference.path.to_string()).parse().unwrap_or_default(),
            })
        });
        Ok(Diff {
            schema: "proctor.diff/1",
            from: snapshot.id,
            to: now.snapshot.id,
            changes: changes.collect::<Result<_>>()?,
        })
    }

    /// With the rules that say what to redact.
    fn find_snapshot(&self, id: &IdPrefix) -> Result<(Snapshot, Rules)> {
        match self.find(id) {
            Ok(record) => {
                let rules = Policy::reload(&record.request.policy).map(|policy| policy.settings.credentials);
                Ok((record.request.snapshot, rules.unwrap_or_default()))
            }
            Err(no_request @ Error::Invalid { code: InputCode::NotFound, .. }) => {
                let mut captures = self.store()?.read(|transaction| transaction.find_captures(id)).unwrap_or_default();
                captures.sort_by_key(|capture| {
                    !capture.origin.path().is_some_and(|root| self.surroundings.folder.starts_with(&**root))
                });
                Ok((captures.into_iter().next().ok_or(no_request)?, Rules::default()))
            }
            Err(other) => Err(other),
        }
    }
}

fn patch(difference: &Difference, objects: &Objects, root: &Path, secrets: &Secrets) -> Result<Option<String>> {
    let old = match difference.old {
        Some(entry) if objects.size(entry.id)? > LARGEST_SHOWN => return Ok(None),
        Some(entry) => objects.blob(entry.id)?,
        None => Vec::new(),
    };
    let new = difference
        .new
        .map_or(Ok(Vec::new()), |entry| read_live_file(root, &difference.path, entry.mode, LARGEST_SHOWN + 1));
    let as_text = |bytes: Vec<u8>| {
        let is_shown = bytes.len() as u64 <= LARGEST_SHOWN && !bytes.contains(&0);
        // Before the lines are cut apart, while a value of several lines is still whole.
        is_shown.then(|| secrets.redact(&String::from_utf8_lossy(&bytes)))
    };
    Ok(as_text(old).zip(new.ok().and_then(as_text)).map(|(old, new)| {
        similar::TextDiff::configure().timeout(PATIENCE_FOR_A_FILE).diff_lines(&old, &new).unified_diff().to_string()
    }))
}
