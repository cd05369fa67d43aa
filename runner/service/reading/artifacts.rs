//! Fetching the files that checks wrote.

use std::fs::{self, File};
use std::io::Read as _;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Context as _;
use serde::Serialize;

use super::inspector::Inspector;
use super::report::Report;
use crate::machine;
use crate::model::{
    Artifact, BlockerCode, Digest, Error, HostPath, IdPrefix, InputCode, RepoPath, Result,
};
use crate::service::refusals::check_number;

pub type Download<'a> = &'a dyn Fn(Digest) -> Result<Box<dyn std::io::Read>>;

#[derive(Serialize)]
pub struct Fetched {
    pub folder: HostPath,
    pub files: Vec<RepoPath>,
}

impl Inspector<'_> {
    /// Only an artifact of this request is given out.
    pub fn open_artifact(&self, id: &IdPrefix, digest: Digest) -> Result<File> {
        let record = self.find_unveiled(id)?;
        let is_its_own = record
            .results
            .iter()
            .flat_map(|result| &result.artifacts)
            .any(|artifact| artifact.sha256 == digest);
        let file = is_its_own
            .then_some(self.store.artifact(digest))
            .and_then(|file| File::open(file).ok());
        file.ok_or_else(|| {
            Error::invalid(
                InputCode::NotFound,
                format!("The request has no artifact {digest:.12}, or it was pruned."),
                "Run the check again, with --again.",
            )
        })
    }

    /// With several checks, each one's files go in a folder of their own. `download` gets an artifact from a server.
    pub fn place_artifacts(
        &self,
        report: &Report,
        only: Option<usize>,
        out: &Path,
        download: Option<Download>,
    ) -> Result<Fetched> {
        let folder = self.context.folder.join(out);
        only.map_or(Ok(()), |number| check_number(report.checks.len(), number))?;
        let mut files = Vec::new();
        for check in report
            .checks
            .iter()
            .filter(|check| only.is_none_or(|only| only == check.index))
        {
            let is_alone = only.is_some() || report.checks.len() == 1;
            let top = if is_alone {
                RepoPath::root()
            } else {
                RepoPath::root().join(format!("check-{}", check.index).as_bytes())
            };
            files.extend(
                check
                    .artifacts
                    .iter()
                    .map(|artifact| (top.join(artifact.path.as_bytes()), artifact)),
            );
        }
        let invalid = |path: &RepoPath, problem: &dyn std::fmt::Display| {
            let message = format!(
                "{path} cannot be written in {}: {problem}.",
                folder.display()
            );
            Error::invalid(
                InputCode::Path,
                message,
                "Give --out a new or empty folder.",
            )
        };
        let has_digest = |file: &Path, artifact: &Artifact| {
            fs::read(file).is_ok_and(|bytes| Digest::of(bytes) == artifact.sha256)
        };
        for (path, artifact) in &files {
            let stored = self.store.artifact(artifact.sha256);
            if let Some(download) = download.filter(|_| !has_digest(&stored, artifact)) {
                machine::create_private_folder(&self.store.artifacts())?;
                let mut copy = File::create(&stored).context("keeping an artifact")?;
                let mut body = download(artifact.sha256)?.take(artifact.bytes);
                std::io::copy(&mut body, &mut copy).context("downloading an artifact")?;
            }
            if !has_digest(&stored, artifact) {
                return Err(Error::refused(
                    BlockerCode::EvidenceExpired,
                    format!(
                        "The artifact {} is no longer in the store, or is damaged.",
                        artifact.path
                    ),
                    "Run the check again, with --again.",
                ));
            }
            let target = folder.join(path.as_path());
            if target.symlink_metadata().is_ok() && !has_digest(&target, artifact) {
                return Err(invalid(path, &"another file is there"));
            }
        }
        for (path, artifact) in &files {
            let target = folder.join(path.as_path());
            let write = || {
                target.parent().map_or(Ok(()), fs::create_dir_all)?;
                let mut copy = File::options()
                    .write(true)
                    .create_new(true)
                    .mode(if artifact.executable { 0o755 } else { 0o644 })
                    .open(&target)?;
                std::io::copy(
                    &mut File::open(self.store.artifact(artifact.sha256))?,
                    &mut copy,
                )
            };
            if !target.exists() {
                write().map_err(|cause| invalid(path, &cause))?;
            }
        }
        Ok(Fetched {
            files: files.into_iter().map(|(path, _)| path).collect(),
            folder: folder.into(),
        })
    }
}
