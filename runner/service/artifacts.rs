//! Keeping the files that a check wrote in its declared outputs, and fetching them.

use std::fs::{self, File};
use std::io::{Read as _, Write as _};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use serde::Serialize;

use super::{Report, Service};
use crate::credentials::{FileScanner, Secrets, Treatment};
use crate::machine;
use crate::model::{
    Applicability, Artifact, BlockerCode, Check, Digest, Error, Hasher, HostPath, IdPrefix, InputCode, RepoPath,
    Result, Size, text,
};
use crate::sandbox::{OutputCollector, WrittenFile};
use crate::snapshot::Mode;
use crate::store::Store;

/// Each is named in the receipt.
const MAX_ARTIFACTS: usize = 5000;

fn file_of(store: &Store, digest: Digest) -> PathBuf {
    store.artifacts().join(digest.to_string())
}

pub(super) struct Keeper<'a> {
    store: &'a Store,
    outputs: &'a [RepoPath],
    secrets: &'a Secrets,
    room: u64,
    kept: Vec<Artifact>,
    /// Each file that was not kept, with the reason.
    omitted: Vec<String>,
}

impl<'a> Keeper<'a> {
    pub fn new(store: &'a Store, check: &'a Check, secrets: &'a Secrets, limit: Size) -> Self {
        Self { store, outputs: &check.outputs, secrets, room: limit.0, kept: Vec::new(), omitted: Vec::new() }
    }

    /// What was kept, and a sentence on what was not.
    pub fn finish(mut self, harvested: Result<()>) -> (Vec<Artifact>, Option<String>) {
        self.omitted.extend(harvested.err().map(|fault| format!("the rest ({fault})")));
        self.kept.sort_by(|a, b| a.path.cmp(&b.path));
        let omitted = format!("Some outputs were not kept: {}.", text::some_of(&self.omitted));
        (self.kept, (!self.omitted.is_empty()).then(|| self.secrets.redact(&omitted)))
    }

    /// `None` for a file that holds a credential, of which nothing is then written.
    fn keep(&self, path: &RepoPath, content: &mut dyn std::io::Read) -> anyhow::Result<Option<Digest>> {
        let mut staged = tempfile::NamedTempFile::new_in(self.store.artifacts())?;
        let (mut scanner, mut hasher, mut chunk) =
            (FileScanner::new(self.secrets, path), Hasher::default(), Vec::new());
        while content.take(1 << 20).read_to_end(&mut chunk)? > 0 {
            scanner.push(&chunk);
            if !matches!(scanner.marks.treatment(path, true, true), Treatment::Capture) {
                return Ok(None);
            }
            hasher.update(&chunk);
            staged.write_all(&chunk)?;
            chunk.clear();
        }
        let digest = hasher.finish();
        // A prune may be about to remove an old file of this name.
        let _pin = self.store.objects.pin().map_err(|fault| anyhow::anyhow!("{fault}"))?;
        staged.persist(file_of(self.store, digest))?;
        Ok(Some(digest))
    }
}

impl OutputCollector for Keeper<'_> {
    fn wants(&self, path: &RepoPath, is_folder: bool) -> bool {
        self.outputs.iter().any(|output| path.is_within(output) || is_folder && output.is_within(path))
    }

    fn take_file(&mut self, path: RepoPath, file: WrittenFile) -> Result<()> {
        machine::create_private_folder(&self.store.artifacts())?;
        let reason = if file.mode == Mode::Link {
            "a link"
        } else if file.size > self.room || self.kept.len() == MAX_ARTIFACTS {
            "past `limits.artifacts`"
        } else if self.secrets.find(path.as_bytes()).is_none()
            && let Some(sha256) = self.keep(&path, file.content).context("keeping an output")?
        {
            self.room -= file.size;
            self.kept.push(Artifact { path, sha256, bytes: file.size, executable: file.mode == Mode::Executable });
            return Ok(());
        } else {
            "holds a protected value"
        };
        self.omitted.push(format!("{path} ({reason})"));
        Ok(())
    }
}

pub type Download<'a> = &'a dyn Fn(Digest) -> Result<Box<dyn std::io::Read>>;

#[derive(Serialize)]
pub struct Fetched {
    pub folder: HostPath,
    pub files: Vec<RepoPath>,
}

impl Service {
    /// With several checks, each one's files go in a folder of their own.
    pub fn fetch_artifacts(&self, id: &IdPrefix, only: Option<usize>, out: &Path) -> Result<Fetched> {
        let record = self.find(id)?;
        self.refuse_unless_expected(&record)?;
        self.place_artifacts(&self.report(&record, Applicability::NotChecked)?, only, out, None)
    }

    /// Only an artifact of this request is given out.
    pub fn open_artifact(&self, id: &IdPrefix, digest: Digest) -> Result<File> {
        let record = self.find(id)?;
        self.refuse_unless_expected(&record)?;
        let is_its_own =
            record.results.iter().flat_map(|result| &result.artifacts).any(|artifact| artifact.sha256 == digest);
        let file = is_its_own.then_some(file_of(self.store()?, digest)).and_then(|file| File::open(file).ok());
        file.ok_or_else(|| {
            Error::invalid(
                InputCode::NotFound,
                format!("The request has no artifact {digest:.12}, or it was pruned."),
                "Run the check again, with --again.",
            )
        })
    }

    /// `download` gets an artifact from a server.
    pub fn place_artifacts(
        &self,
        report: &Report,
        only: Option<usize>,
        out: &Path,
        download: Option<Download>,
    ) -> Result<Fetched> {
        let (store, folder) = (self.store()?, self.surroundings.folder.join(out));
        only.map_or(Ok(()), |number| super::read::check_number_among(report.checks.len(), number))?;
        let mut files = Vec::new();
        for check in report.checks.iter().filter(|check| only.is_none_or(|only| only == check.index)) {
            let is_alone = only.is_some() || report.checks.len() == 1;
            let top = if is_alone {
                RepoPath::root()
            } else {
                RepoPath::root().join(format!("check-{}", check.index).as_bytes())
            };
            files.extend(check.artifacts.iter().map(|artifact| (top.join(artifact.path.as_bytes()), artifact)));
        }
        let invalid = |path: &RepoPath, problem: &dyn std::fmt::Display| {
            let message = format!("{path} cannot be written in {}: {problem}.", folder.display());
            Error::invalid(InputCode::Path, message, "Give --out a new or empty folder.")
        };
        let has_digest =
            |file: &Path, artifact: &Artifact| fs::read(file).is_ok_and(|bytes| Digest::of(bytes) == artifact.sha256);
        for (path, artifact) in &files {
            if let Some(download) = download.filter(|_| !has_digest(&file_of(store, artifact.sha256), artifact)) {
                machine::create_private_folder(&store.artifacts())?;
                let mut copy = File::create(file_of(store, artifact.sha256)).context("keeping an artifact")?;
                std::io::copy(&mut download(artifact.sha256)?.take(artifact.bytes), &mut copy)
                    .context("downloading an artifact")?;
            }
            if !has_digest(&file_of(store, artifact.sha256), artifact) {
                let message = format!("The artifact {} is no longer in the store, or is damaged.", artifact.path);
                return Err(Error::refused(
                    BlockerCode::EvidenceExpired,
                    message,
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
                std::io::copy(&mut File::open(file_of(store, artifact.sha256))?, &mut copy)
            };
            if !target.exists() {
                write().map_err(|cause| invalid(path, &cause))?;
            }
        }
        Ok(Fetched { files: files.into_iter().map(|(path, _)| path).collect(), folder: folder.into() })
    }
}
