//! Importing, listing and removing the native backend's images.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::steps::Service;
use crate::image::{self, Images, StoredImage};
use crate::machine;
use crate::model::{Error, InputCode, Result};
use crate::sandbox::Docker;

pub enum ImageSource {
    /// `-` is standard input.
    Archive(PathBuf),
    Engine(String),
}

#[derive(Serialize)]
pub struct ImageList {
    pub images: Vec<StoredImage>,
}

pub fn import_image(
    service: &Service,
    source: &ImageSource,
    name: Option<&str>,
    policy: Option<&Path>,
) -> Result<StoredImage> {
    let terms = service
        .policies()
        .strict_terms(service.policies().choose(policy)?)?;
    let store = service.store()?;
    let staging = store.staging()?;
    let engine;
    let (archive, label, name): (Box<dyn Read>, _, _) = match source {
        ImageSource::Engine(reference) => {
            engine = Docker::connect(&service.context.variables)?;
            (
                Box::new(engine.export(reference)?),
                reference.clone(),
                name.or(Some(reference)),
            )
        }
        ImageSource::Archive(file) if file == Path::new("-") => (
            Box::new(std::io::stdin()),
            "on standard input".to_owned(),
            name,
        ),
        ImageSource::Archive(file) => {
            let opened = File::open(service.context.folder.join(file)).map_err(|cause| {
                Error::invalid(
                    InputCode::Image,
                    format!("The image {} cannot be opened: {cause}.", file.display()),
                    "Name an archive, or add --from-engine to take an image from Docker or Podman.",
                )
            })?;
            (Box::new(opened), file.display().to_string(), name)
        }
    };
    let context = terms.for_packages(&service.context, store, &staging);
    let scratch = store.runners.own()?.scratch()?;
    let read = image::read_archive(archive, &label, name, &scratch, context);
    let _ = machine::remove_tree(&scratch);
    let (stored, tree) = read?;
    tree.store(&staging, true)?;
    Images::new(&store.home).add(&stored)?;
    Ok(stored)
}

pub fn list_images(service: &Service) -> Result<ImageList> {
    Ok(ImageList {
        images: Images::new(&service.store()?.home).list(),
    })
}

pub fn remove_image(service: &Service, name: &str) -> Result<StoredImage> {
    let images = Images::new(&service.store()?.home);
    let stored = images.find(name).ok_or_else(|| {
        Error::invalid(
            InputCode::NotFound,
            format!("The store has no image {name}."),
            "`proctor image list` shows those that it has.",
        )
    })?;
    images.remove(&stored).map(|()| stored)
}
