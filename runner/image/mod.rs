//! OCI images that the store holds, for the native backend to run.

mod archive;
mod choice;
mod unpack;

use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
pub use archive::read_archive;
use serde::{Deserialize, Serialize};

use crate::machine;
use crate::model::{Digest, Image, Result};

/// By these, an image would make a shell run other code than the check's, or none, or in another folder. Like its
/// entrypoint, they are ignored.
pub const SHELL_STARTUP_VARIABLES: [&str; 5] =
    ["BASH_ENV", "SHELLOPTS", "BASHOPTS", "CDPATH", "GLOBIGNORE"];

/// `variable` is `NAME=value`. bash takes functions from its environment too. `ENV` counts only as a path, since many
/// images set it to a word such as `test`.
pub fn is_shell_startup(variable: &str) -> bool {
    let name = variable.split_once('=').map_or(variable, |(name, _)| name);
    SHELL_STARTUP_VARIABLES.contains(&name)
        || ["BASH_FUNC_", "ENV=/", "ENV=$"]
            .iter()
            .any(|start| variable.starts_with(start))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredImage {
    #[serde(flatten)]
    pub image: Image,
    /// The sealed tree of its files.
    pub tree: Digest,
    pub platform: String,
    /// `NAME=value`.
    pub variables: Vec<String>,
    pub bytes: u64,
}

/// One small file for each name.
pub struct Images(PathBuf);

impl Images {
    pub fn new(home: &Path) -> Self {
        Self(home.join("images"))
    }

    fn file(&self, reference: &str) -> PathBuf {
        self.0.join(format!(
            "{}.json",
            Digest::of(reference.trim_end_matches(":latest"))
        ))
    }

    /// In order of name.
    pub fn list(&self) -> Vec<StoredImage> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let files = files
            .map(|entry| entry.path())
            .filter(|file| file.extension() == Some("json".as_ref()));
        let mut images: Vec<StoredImage> = files
            .filter_map(|file| serde_json::from_slice(&fs::read(file).ok()?).ok())
            .collect();
        images.sort_by(|a, b| a.image.reference.cmp(&b.image.reference));
        images
    }

    /// By name or by digest, and with only the variables that a check gets.
    pub fn find(&self, name: &str) -> Option<StoredImage> {
        let mut stored = self
            .list()
            .into_iter()
            .find(|stored| stored.image.is_named(name))?;
        stored
            .variables
            .retain(|variable| !is_shell_startup(variable));
        Some(stored)
    }

    /// Replaces an image of the same name, as a moved tag does.
    pub fn add(&self, stored: &StoredImage) -> Result<()> {
        machine::create_private_folder(&self.0)?;
        let add = || {
            let mut staged = tempfile::NamedTempFile::new_in(&self.0)?;
            staged.write_all(&serde_json::to_vec(stored)?)?;
            staged.as_file().sync_all()?;
            anyhow::Ok(staged.persist(self.file(&stored.image.reference))?)
        };
        Ok(add().map(drop).context("recording the image")?)
    }

    pub fn remove(&self, stored: &StoredImage) -> Result<()> {
        Ok(fs::remove_file(self.file(&stored.image.reference)).context("removing the image")?)
    }
}
