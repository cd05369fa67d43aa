//! Verifying an export with the keys and the clone that an auditor names.

use std::path::{Path, PathBuf};

use crate::audit::git::Objects;
use crate::audit::{self, Verified};
use crate::model::{Error, InputCode, Result};
use crate::receipt::Trust;
use crate::receipt::ledger::WitnessRule;
use crate::service::context::Context;
use crate::snapshot::Location;

pub fn verify_export(
    context: &Context,
    folder: &Path,
    keys: &[PathBuf],
    witnesses: &WitnessRule,
    source: Option<&Path>,
) -> Result<Verified> {
    let keys = Vec::from_iter(keys.iter().map(|file| context.folder.join(file)));
    let trust = Trust::read(&keys, witnesses)?;
    if !context.folder.join(folder).is_dir() {
        let message = format!("{} is not a folder.", folder.display());
        return Err(Error::invalid(
            InputCode::Path,
            message,
            "Name the folder that `proctor audit export` wrote.",
        ));
    }
    let read_clone = |source: &Path| {
        let objects = Objects::new(&context.interrupted);
        objects
            .add_repository(&Location::of(&context.folder.join(source))?)
            .map(|()| objects)
    };
    let clone = source.map(read_clone).transpose()?;
    let verified = audit::verify(&context.folder.join(folder), &trust, clone.as_ref());
    context.stop_if_interrupted().map(|()| verified)
}
