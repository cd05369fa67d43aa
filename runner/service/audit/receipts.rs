//! Exporting and verifying receipts.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::model::{Digest, Error, HostPath, IdPrefix, InputCode, RequestId, Result, Selection, Size};
use crate::policy::Project;
use crate::receipt::{self, Bundle, Expectations, PublicKey, Verification};
use crate::service::Service;
use crate::snapshot::Location;
use crate::text_file;

const LARGEST_CHECKS_FILE: Size = Size(1 << 20);

pub struct VerifyQuery {
    pub receipt: PathBuf,
    pub keys: Vec<PathBuf>,
    pub source: Option<PathBuf>,
    pub revision: Option<String>,
    pub checks_from: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Exported {
    pub request: RequestId,
    pub receipt: Digest,
    pub folder: HostPath,
    pub files: Vec<String>,
}

#[derive(Serialize)]
pub struct KeyReport {
    pub id: Digest,
    pub pem: String,
}

impl Service {
    pub fn public_key(&self) -> Result<KeyReport> {
        let key = self.key()?.public();
        Ok(KeyReport { id: key.id()?, pem: key.pem()? })
    }

    pub fn export_receipt(&self, id: &IdPrefix, out: &Path) -> Result<Exported> {
        let (store, record) = (self.store()?, self.find(id)?);
        let request = record.request.id;
        let (envelope, subject) = store.read(|transaction| {
            Ok((transaction.envelope(request)?, transaction.subject(record.request.snapshot.id)?))
        })?;
        let envelope = envelope.ok_or_else(|| {
            Error::invalid(
                InputCode::NotFound,
                format!("The request {request:.12} is {}, and has no receipt until it is settled.", record.state()),
                format!("Finish it with `proctor request run {request:.12}`, or cancel it."),
            )
        })?;
        let receipt = Digest::of(&envelope);
        let mut bundle = Bundle::new(envelope, subject);
        for (number, ..) in record.checks().filter(|(.., result)| result.output.is_some()) {
            let log = store.log(request, number);
            if log.path().exists() {
                bundle.add_log(number, log.path());
            }
        }
        let folder = self.surroundings.folder.join(out);
        Ok(Exported { request, receipt, files: bundle.write(&folder)?, folder: folder.into() })
    }

    /// Needs no store, and makes none.
    pub fn verify_receipt(&self, query: &VerifyQuery) -> Result<Verification> {
        let folder = &self.surroundings.folder;
        let keys =
            query.keys.iter().map(|file| PublicKey::read_all(&folder.join(file))).collect::<Result<Vec<_>>>()?.concat();
        let project = query.checks_from.as_ref().map(|file| {
            let bytes = text_file::read_bounded(&folder.join(file), LARGEST_CHECKS_FILE).map_err(|cause| {
                Error::invalid(
                    InputCode::Config,
                    format!("{} cannot be read: {cause}.", file.display()),
                    "Give --checks-from a proctor.toml.",
                )
            })?;
            Project::parse(&bytes, &file.display().to_string())
        });
        let project = project.transpose()?;
        let source_id = |selection: &Selection| {
            let source = folder.join(query.source.as_deref().unwrap_or(Path::new(".")));
            // A folder is taken as it is, even one unpacked inside some other repository.
            let location = if query.revision.is_some() { Location::of(&source)? } else { Location::exactly(&source)? };
            Ok(self.measure(&location, query.revision.as_deref(), selection, None)?.snapshot.id)
        };
        let expected = Expectations {
            keys: &keys,
            source: (query.source.is_some() || query.revision.is_some()).then_some(&source_id),
            checks: project.as_ref().map(|project| project.checks.as_slice()),
        };
        receipt::verify(&folder.join(&query.receipt), &expected)
    }
}
