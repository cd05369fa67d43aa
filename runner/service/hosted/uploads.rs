//! Taking in a snapshot from a client. The team's policy applies, and nothing is kept unless all of it is sound.

use std::fs::File;
use std::io::{BufRead as _, BufReader, Read as _, Seek as _};

use anyhow::Context as _;

use super::caller::Caller;
use crate::ecosystem;
use crate::model::{
    Action, Digest, Error, InputCode, Layer, LayerKind, Origin, PathPatterns, Result, Selection,
    Size, Snapshot,
};
use crate::service::capturing::Staged;
use crate::service::refusals::refuse_credential;
use crate::snapshot::{self, Capture, Context, Pack};

/// The ids in one question.
pub const MAX_IDS: usize = 20_000;
const MAX_DESCRIPTION_BYTES: u64 = 32 << 20;
const MAX_LAYERS: usize = 16;
const LAYER_NOTE: &[u8] = b".proctor-layer";

fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::invalid(
        InputCode::Upload,
        format!("The upload {problem}."),
        "Send it from a proctor client, or send a tar as application/x-tar.",
    )
}

impl Caller {
    pub fn missing_objects(&self, ids: Vec<Digest>) -> Result<Vec<Digest>> {
        let objects = &self.allowed(Action::Gate)?.store()?.objects;
        if ids.len() > MAX_IDS {
            return Err(Error::invalid(
                InputCode::Usage,
                format!("There are more than {MAX_IDS} ids."),
                "Ask in several calls.",
            ));
        }
        Ok(ids.into_iter().filter(|&id| !objects.holds(id)).collect())
    }

    /// A nameless file to receive an upload in, and how much it may hold.
    pub fn room_for_upload(&self) -> Result<(File, Size)> {
        let file = tempfile::tempfile_in(&self.allowed(Action::Gate)?.store()?.home)
            .context("making room for an upload")?;
        Ok((file, self.policy.settings.hosting.upload))
    }

    pub fn receive(&self, upload: File, is_tar: bool, is_base: bool) -> Result<Snapshot> {
        let store = self.allowed(Action::Ask)?.store()?;
        let staged = self.stage_upload(upload, is_tar)?;
        if is_base {
            staged.keep_as_base(store, true)
        } else {
            staged.keep(store, true)
        }?;
        Ok(staged.capture.snapshot)
    }

    /// Checks no role, and stores nothing.
    pub(super) fn stage_upload(&self, mut upload: File, is_tar: bool) -> Result<Staged> {
        let service = &self.service;
        let policy = &self.policy;
        upload.rewind().context("reading an upload")?;
        let terms = service.policies().strict_terms(policy.clone())?;
        let store = service.store()?;
        let objects = &store.objects;
        let staging = store.staging()?;
        let allowed = PathPatterns::from_lines(&policy.settings.credentials.allow_paths);
        let for_packages = terms.for_packages(&service.context, store, &staging);
        let context = &Context {
            allowed: &allowed,
            is_package: false,
            ..for_packages
        };
        let capture = if is_tar {
            snapshot::capture_tar(upload, "that was uploaded", context)?
        } else {
            let mut upload = BufReader::new(upload);
            let mut line = String::new();
            upload
                .by_ref()
                .take(MAX_DESCRIPTION_BYTES)
                .read_line(&mut line)
                .map_err(|_| invalid("does not begin with a line of text"))?;
            let said: Snapshot = serde_json::from_str(&line).map_err(|cause| {
                invalid(format!(
                    "does not begin with a snapshot's description: {cause}"
                ))
            })?;
            refuse_credential(&line, "The snapshot's description", &terms.secrets)?;
            let is_commit = |commit: &String| {
                [40, 64].contains(&commit.len())
                    && commit.bytes().all(|digit| digit.is_ascii_hexdigit())
            };
            if said.dependencies.len() > MAX_LAYERS || !said.commit.iter().all(is_commit) {
                return Err(invalid(
                    "has too many dependency layers, or a commit that is no id",
                ));
            }
            let mut pack = Pack::index(upload, policy.settings.snapshot.files.saturating_mul(4))?;
            let include = match &said.origin {
                Origin::Upload { selection, .. } => selection.include.clone(),
                _ => Vec::new(),
            };
            let origin = Origin::Upload {
                by: self.member.name.clone(),
                selection: Selection {
                    allowed: policy.settings.credentials.allow_paths.clone(),
                    include,
                },
            };
            let mut capture = pack.capture(said.id, origin, objects, context)?;
            let layers = said
                .dependencies
                .iter()
                .map(|layer| pack.capture(layer.digest, Origin::Tar, objects, &for_packages))
                .collect::<Result<Vec<_>>>()?;
            if !said
                .dependencies
                .iter()
                .zip(&layers)
                .all(|(said, found)| holds_only_packages(said, found))
            {
                return Err(invalid(
                    "has a dependency layer with files outside its node_modules folders",
                ));
            }
            capture.add_layers(layers);
            said.view
                .iter()
                .try_for_each(|claimed| capture.rebuild_view(claimed, &staging, context))?;
            // The rest is the client's word about files that it did not send.
            let found = &mut capture.snapshot;
            found.dependencies = said
                .dependencies
                .into_iter()
                .map(|layer| Layer {
                    kind: LayerKind::Installed,
                    hosts: Vec::new(),
                    built_on: None,
                    ..layer
                })
                .collect();
            found.commit = said.commit;
            found.withheld = said.withheld;
            found.skipped = said.skipped;
            found.included = said.included;
            found.ignored = said.ignored;
            found.empty_folders = said.empty_folders;
            found.is_git = said.is_git;
            found.edits = said.edits;
            capture
        };
        Ok(Staged { capture, staging })
    }
}

/// A layer lies beneath the source, where any other file would act as part of it and be in no snapshot.
fn holds_only_packages(said: &Layer, found: &Capture) -> bool {
    said.paths
        .iter()
        .all(|path| ecosystem::installer_of(path.name(), |_| false).is_some())
        && found.listing().all(|(file, _)| {
            file.as_bytes() == LAYER_NOTE || said.paths.iter().any(|path| file.is_within(path))
        })
}
