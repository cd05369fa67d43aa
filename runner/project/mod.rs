//! What proctor knows of each ecosystem: its command, its caches, and how to install its dependencies.

mod cargo;
mod detect;
mod init;
mod outfit;
mod profiles;

pub use init::starter_file;
pub use outfit::{Demands, is_portable};

use crate::model::{InputCode, RepoPath, Result, Size};
use crate::snapshot::Files;
use crate::text_file;

/// A snapshot, read as a project.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub files: Files<'a>,
    /// The largest manifest that is read.
    pub limit: Size,
}

impl Sources<'_> {
    fn has(self, folder: &RepoPath, name: &str) -> bool {
        self.files.has(&folder.join(name.as_bytes()))
    }

    fn text(self, folder: &RepoPath, name: &str) -> Result<Option<String>> {
        let bytes = self.files.read(&folder.join(name.as_bytes()), self.limit, InputCode::Manifest)?;
        Ok(bytes
            .map(|bytes| text_file::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned())))
    }
}
