//! Writing a first `proctor.toml`.

use std::fs::File;
use std::io::Write as _;

use serde::Serialize;

use super::{Service, Source};
use crate::model::{Error, HostPath, InputCode, Result};
use crate::policy::{PROJECT_FILE, Policy};
use crate::project;
use crate::snapshot::Location;

#[derive(Serialize)]
pub struct Initialised {
    pub path: HostPath,
    pub text: String,
}

impl Service {
    pub fn init(&self) -> Result<Initialised> {
        let location = Location::of(&self.surroundings.folder)?;
        let policy = Policy::load(None, &location.root)?;
        let staged =
            self.stage(&location, &Source::Tree, &[], &policy, &self.secrets_for(&policy, super::Change::default())?)?;
        let (path, text) = (location.root.join(PROJECT_FILE), project::starter_file(staged.sources(&policy))?);
        File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(|cause| {
            let message = format!("{} cannot be created: {cause}.", path.display());
            Error::invalid(InputCode::Path, message, "If it exists, edit it, or move it away to start anew.")
        })?;
        Ok(Initialised { path: path.into(), text })
    }
}
