//! Reading a project's manifests from a snapshot.

use crate::ecosystem::support::Folder;
use crate::model::{InputCode, RepoPath, Result, Size};
use crate::snapshot::Files;
use crate::text_file;

const MAX_LOCK_FILE_SIZE: Size = Size(16 << 20);

/// A snapshot, read as a project.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub files: Files<'a>,
    /// The largest manifest that is read.
    pub limit: Size,
}

pub(super) struct SourceFolder<'a> {
    pub sources: Sources<'a>,
    pub path: RepoPath,
}

impl<'a> Sources<'a> {
    pub(super) fn folder(self, path: RepoPath) -> SourceFolder<'a> {
        SourceFolder {
            sources: self,
            path,
        }
    }
}

impl SourceFolder<'_> {
    fn read(&self, name: &str, limit: Size) -> Result<Option<String>> {
        Ok(self
            .sources
            .files
            .read(&self.path(name), limit, InputCode::Manifest)?
            .as_deref()
            .map(text_file::decode_lossy))
    }
}

impl Folder for SourceFolder<'_> {
    fn path(&self, name: &str) -> RepoPath {
        self.path.join(name.as_bytes())
    }

    fn has(&self, name: &str) -> bool {
        self.sources.files.has(&self.path(name))
    }

    fn text(&self, name: &str) -> Result<Option<String>> {
        self.read(name, self.sources.limit)
    }

    fn long_text(&self, name: &str) -> Result<Option<String>> {
        self.read(name, self.sources.limit.max(MAX_LOCK_FILE_SIZE))
    }
}
