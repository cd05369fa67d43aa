//! Writing a first `proctor.toml`.

use std::fs::File;
use std::io::Write as _;

use serde::Serialize;

use super::capturing::{Change, Source};
use super::steps::Service;
use crate::model::{Error, HostPath, InputCode, Result};
use crate::policy::{PROJECT_FILE, Policy};
use crate::project;
use crate::snapshot::Location;

#[derive(Serialize)]
pub struct Initialised {
    pub path: HostPath,
    pub text: String,
}

pub fn init(service: &Service) -> Result<Initialised> {
    let location = Location::of(&service.context.folder)?;
    let terms = service
        .policies()
        .terms(Policy::load(None, &location.root)?, Change::default())?;
    let staged = service
        .capturer(&terms)
        .stage(&location, &Source::Tree, &[])?;
    let text = project::starter_file(terms.sources(staged.files()))?;
    let path = location.root.join(PROJECT_FILE);
    File::create_new(&path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|cause| {
            let message = format!("{} cannot be created: {cause}.", path.display());
            Error::invalid(
                InputCode::Path,
                message,
                "If it exists, edit it, or move it away to start anew.",
            )
        })?;
    Ok(Initialised {
        path: path.into(),
        text,
    })
}
