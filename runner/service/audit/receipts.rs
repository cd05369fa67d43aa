//! Verifying a receipt against what an auditor holds.

use std::path::{Path, PathBuf};

use crate::model::{Error, InputCode, Result, Selection, Size};
use crate::policy::Project;
use crate::receipt::ledger::WitnessRule;
use crate::receipt::{self, Expectations, Held, Trust, Verification};
use crate::service::capturing::measure;
use crate::service::context::Context;
use crate::snapshot::Location;
use crate::text_file;

const MAX_CHECKS_FILE: Size = Size(1 << 20);

pub struct VerifyQuery {
    pub receipt: PathBuf,
    pub keys: Vec<PathBuf>,
    pub witnesses: WitnessRule,
    pub source: SourceChoice,
    pub checks_from: Option<PathBuf>,
}

/// A folder, or a revision in that folder or in the one that the user stands in.
pub struct SourceChoice {
    pub folder: Option<PathBuf>,
    pub revision: Option<String>,
}

impl SourceChoice {
    pub(super) fn is_given(&self) -> bool {
        self.folder.is_some() || self.revision.is_some()
    }

    pub(super) fn locate(&self, here: &Path) -> Result<Location> {
        match (&self.folder, &self.revision) {
            // A folder is taken as it is, even one unpacked inside some other repository.
            (Some(folder), None) => Location::exactly(&here.join(folder)),
            (Some(folder), Some(_)) => Location::of(&here.join(folder)),
            (None, _) => Location::of(here),
        }
    }
}

/// Needs no store, and makes none.
pub fn verify_receipt(context: &Context, query: &VerifyQuery) -> Result<Verification> {
    let folder = &context.folder;
    let key_files = Vec::from_iter(query.keys.iter().map(|file| folder.join(file)));
    let trust = Trust::read(&key_files, &query.witnesses)?;
    let project = query.checks_from.as_ref().map(|file| {
        let bytes =
            text_file::read_bounded(&folder.join(file), MAX_CHECKS_FILE).map_err(|cause| {
                Error::invalid(
                    InputCode::Config,
                    format!("{} cannot be read: {cause}.", file.display()),
                    "Give --checks-from a proctor.toml.",
                )
            })?;
        Project::parse(&bytes, &file.display().to_string())
    });
    let project = project.transpose()?;
    let measure_source = |selection: &Selection| {
        let location = query.source.locate(folder)?;
        let capture = measure(
            context,
            &location,
            query.source.revision.as_deref(),
            selection,
            None,
        )?;
        Ok(Held {
            capture,
            root: location.root,
        })
    };
    let expected = Expectations {
        trust: &trust,
        source: query.source.is_given().then_some(&measure_source),
        checks: project.as_ref(),
    };
    receipt::verify(&folder.join(&query.receipt), &expected)
}
