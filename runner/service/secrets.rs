//! What must be kept secret in work on a change.

use std::path::Path;
use std::sync::OnceLock;

use super::{Service, Source};
use crate::credentials::Secrets;
use crate::model::{Request, Result, Snapshot};
use crate::policy::Policy;
use crate::snapshot::committed::Bases;

/// Where in a repository a change lies. By default it is the work tree that the user stands in.
#[derive(Clone, Copy, Default)]
pub struct Change<'a> {
    folder: Option<&'a Path>,
    revision: Option<&'a str>,
    base: Option<&'a str>,
}

impl<'a> Change<'a> {
    pub fn at(folder: &'a Path, revision: Option<&'a str>) -> Self {
        Self { folder: Some(folder), revision, base: None }
    }

    pub fn of_source(source: &'a Source) -> Self {
        let revision = if let Source::Revision(revision) = source { Some(revision.as_str()) } else { None };
        Self { revision, ..Self::default() }
    }

    pub fn of_snapshot(snapshot: &'a Snapshot) -> Self {
        Self { folder: snapshot.origin.path().map(|path| &**path), revision: snapshot.commit.as_deref(), base: None }
    }

    pub fn of_request(request: &'a Request) -> Self {
        Self::of_snapshot(&request.snapshot).on(request.judging.base.as_ref().and_then(|base| base.commit.as_deref()))
    }

    pub fn on(self, base: Option<&'a str>) -> Self {
        Self { base, ..self }
    }
}

impl Service {
    /// The protected values, less those that the change's base already holds. A server has no repository, and takes
    /// no client's word for one, so all of its own stay protected.
    pub(super) fn secrets_for(&self, policy: &Policy, change: Change) -> Result<Secrets> {
        let secrets = self.secrets(&policy.settings.credentials)?;
        if self.surroundings.hosting.is_some() {
            return Ok(secrets);
        }
        Ok(secrets.except_in(Bases {
            folder: change.folder.unwrap_or(self.folder()).to_owned(),
            revision: change.revision.unwrap_or("HEAD").to_owned(),
            given: change.base.map(str::to_owned),
            trusted_ref: policy.settings.gate.trusted_ref.clone(),
            interrupted: self.surroundings.interrupted.clone(),
            found: OnceLock::new(),
        }))
    }
}
