//! An image's identity is the digest of its config, which names every layer.
//!
//! Podman, Docker's classic store and `proctor image import` use that as its id. Docker's containerd store uses the
//! digest of a manifest or an index, which changes with compression, and tells the config's only in an export.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use serde::Deserialize;

use super::engine::Engine;
use super::found::Found;
use crate::machine;
use crate::model::{BlockerCode, Digest, Error, Result};

const FOLDER: &str = "image-ids";
const ALGORITHM: &str = "sha256:";
pub const MANIFEST: &str = "manifest.json";
const MAX_MANIFEST_BYTES: u64 = 16 << 20;

/// The digest of each image that had to be exported, in a file that is named by the engine's id. Both are digests of
/// content, so an entry holds for ever and on any engine.
#[derive(Default)]
pub struct Identities {
    folder: Option<PathBuf>,
}

impl Identities {
    pub fn in_store(home: &Path) -> Self {
        Self {
            folder: Some(home.join(FOLDER)),
        }
    }

    pub fn of(&self, engine: &Engine, image: &Found) -> Result<String> {
        if !image.has_descriptor && !engine.has_containerd_store()? {
            return Ok(image.id.clone());
        }
        let file = self
            .folder
            .as_ref()
            .zip(digest_in(&image.id))
            .map(|(folder, id)| folder.join(id.to_string()));
        if let Some(known) = file.as_deref().and_then(read) {
            return Ok(format!("{ALGORITHM}{known}"));
        }
        let digest =
            exported_config(engine, &image.id).map_err(|cause| unexportable(&image.id, &cause))?;
        if let Some((folder, file)) = self.folder.as_ref().zip(file) {
            machine::create_private_folder(folder)?;
            fs::write(file, digest.to_string()).context("noting an image's digest")?;
        }
        Ok(format!("{ALGORITHM}{digest}"))
    }

    /// The ids under which engines have had the image with this digest.
    pub fn ids_with(&self, digest: &str) -> impl Iterator<Item = String> {
        let wanted = digest_in(digest);
        let folder = self.folder.iter().filter(move |_| wanted.is_some());
        folder
            .flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten())
            .filter(move |entry| read(&entry.path()) == wanted)
            .map(|entry| format!("{ALGORITHM}{}", entry.file_name().display()))
    }
}

fn digest_in(id: &str) -> Option<Digest> {
    id.strip_prefix(ALGORITHM)?.parse().ok()
}

fn read(file: &Path) -> Option<Digest> {
    fs::read_to_string(file).ok()?.parse().ok()
}

/// An export's account of its one image.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Manifest {
    config: String,
    pub layers: Vec<String>,
}

impl Manifest {
    pub fn read(entry: impl Read) -> anyhow::Result<Self> {
        let [only]: [Self; 1] = serde_json::from_reader(entry.take(MAX_MANIFEST_BYTES))?;
        Ok(only)
    }
}

fn exported_config(engine: &Engine, id: &str) -> anyhow::Result<Digest> {
    let mut export = tar::Archive::new(engine.export(id));
    for entry in export.entries()? {
        let entry = entry?;
        if *entry.path_bytes() == *MANIFEST.as_bytes() {
            let config = Manifest::read(entry)?.config;
            let name = config
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .trim_end_matches(".json");
            return name.parse().map_err(anyhow::Error::msg);
        }
    }
    anyhow::bail!("its archive has no {MANIFEST}")
}

pub fn unexportable(id: &str, cause: &anyhow::Error) -> Error {
    Error::refused(
        BlockerCode::ImageUnavailable,
        format!("The engine could not export the image {id:.19}: {cause:#}."),
        "Pull or build it again, so that the engine has all of its layers.",
    )
}
