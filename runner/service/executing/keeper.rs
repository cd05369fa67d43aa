//! Keeping the files that a check wrote in its declared outputs.

use std::io::{Read as _, Write as _};

use anyhow::Context as _;

use crate::credentials::{FileScanner, Secrets, Treatment};
use crate::machine;
use crate::model::{Artifact, Check, Digest, Hasher, RepoPath, Result, Size, text};
use crate::sandbox::{OutputCollector, WrittenFile};
use crate::snapshot::Mode;
use crate::store::Store;

/// Each is named in the receipt.
const MAX_ARTIFACTS: usize = 5000;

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
        Self {
            store,
            outputs: &check.outputs,
            secrets,
            room: limit.0,
            kept: Vec::new(),
            omitted: Vec::new(),
        }
    }

    /// What was kept, and a sentence on what was not.
    pub fn finish(mut self, collected: Result<()>) -> (Vec<Artifact>, Option<String>) {
        self.omitted
            .extend(collected.err().map(|fault| format!("the rest ({fault})")));
        self.kept.sort_by(|a, b| a.path.cmp(&b.path));
        let omitted = format!(
            "Some outputs were not kept: {}.",
            text::some_of(&self.omitted)
        );
        (
            self.kept,
            (!self.omitted.is_empty()).then(|| self.secrets.redact(&omitted)),
        )
    }

    /// `None` for a file that holds a credential, of which nothing is then written.
    fn keep(
        &self,
        path: &RepoPath,
        content: &mut dyn std::io::Read,
    ) -> anyhow::Result<Option<Digest>> {
        let mut staged = tempfile::NamedTempFile::new_in(self.store.artifacts())?;
        let mut scanner = FileScanner::new(self.secrets, path);
        let mut hasher = Hasher::default();
        let mut chunk = Vec::new();
        while content.take(1 << 20).read_to_end(&mut chunk)? > 0 {
            scanner.push(&chunk);
            if !matches!(
                scanner.marks.treatment(path, true, true),
                Treatment::Capture
            ) {
                return Ok(None);
            }
            hasher.update(&chunk);
            staged.write_all(&chunk)?;
            chunk.clear();
        }
        let digest = hasher.finish();
        // A prune may be about to remove an old file of this name.
        let _pin = self
            .store
            .objects
            .pin()
            .map_err(|fault| anyhow::anyhow!("{fault}"))?;
        staged.persist(self.store.artifact(digest))?;
        Ok(Some(digest))
    }
}

impl OutputCollector for Keeper<'_> {
    fn wants(&self, path: &RepoPath, is_folder: bool) -> bool {
        self.outputs
            .iter()
            .any(|output| path.is_within(output) || is_folder && output.is_within(path))
    }

    fn take_file(&mut self, path: RepoPath, file: WrittenFile) -> Result<()> {
        machine::create_private_folder(&self.store.artifacts())?;
        let reason = if file.mode == Mode::Link {
            "a link"
        } else if file.size > self.room || self.kept.len() == MAX_ARTIFACTS {
            "past `limits.artifacts`"
        } else if self.secrets.find(path.as_bytes()).is_none()
            && let Some(sha256) = self
                .keep(&path, file.content)
                .context("keeping an output")?
        {
            self.room -= file.size;
            self.kept.push(Artifact {
                path,
                sha256,
                bytes: file.size,
                executable: file.mode == Mode::Executable,
            });
            return Ok(());
        } else {
            "holds a protected value"
        };
        self.omitted.push(format!("{path} ({reason})"));
        Ok(())
    }
}
