//! Finding the bytes that a receipt is for.

use std::path::Path;

use crate::credentials::Secrets;
use crate::model::{BlockerCode, Error, Origin, PathPatterns, Result, Snapshot};
use crate::policy::Policy;
use crate::receipt::bundle::SOURCE;
use crate::service::audit::SourceChoice;
use crate::service::capture::Staged;
use crate::service::{Service, Source};

impl Service {
    /// Takes the chosen source; or else the bundle's, the store's, or the tree that the user stands in.
    /// Only the store's needs no staging.
    pub(super) fn find_source(
        &self,
        tested: &Snapshot,
        bundle: &Path,
        choice: &SourceChoice,
        policy: &Policy,
        secrets: &Secrets,
    ) -> Result<(Snapshot, Option<Staged>)> {
        let (store, location, archive) =
            (self.store()?, choice.locate(&self.surroundings.folder)?, bundle.join(SOURCE));
        let staged = if !choice.is_given() && archive.is_file() {
            let source = Source::Tar(archive);
            let staged = self.stage(&location, &source, &[], policy, secrets)?;
            // A tar cannot say that a file which looks like a credential was a tracked fixture.
            match staged.capture.snapshot.withheld.as_slice() {
                [] => staged,
                fixtures => {
                    let mut policy = policy.clone();
                    policy.settings.credentials.allow_paths.extend(fixtures.iter().map(PathPatterns::exactly));
                    self.stage(&location, &source, &[], &policy, secrets)?
                }
            }
        } else if !choice.is_given()
            && let Ok(captures) = store.read(|transaction| transaction.find_captures(&tested.id.into()))
            && let Some(snapshot) = captures.into_iter().next()
        {
            return Ok((snapshot, None));
        } else if let Some(revision) = &choice.revision {
            let staged = self.stage(&location, &Source::Revision(revision.clone()), &[], policy, secrets)?;
            // It was tested in a checkout that converts nothing.
            if staged.capture.snapshot.id != tested.id && staged.capture.snapshot.view_id() == tested.id {
                self.stage(&location, &Source::Blobs(revision.clone()), &[], policy, secrets)?
            } else {
                staged
            }
        } else {
            let include =
                if let Origin::Tree { selection, .. } = &tested.origin { &selection.include[..] } else { &[] };
            self.stage(&location, &Source::Tree, include, policy, secrets)?
        };
        let found = staged.capture.snapshot.clone();
        if found.id == tested.id {
            return Ok((found, Some(staged)));
        }
        let place = found.origin.path().map_or_else(|| SOURCE.to_owned(), ToString::to_string);
        Err(Error::refused(
            BlockerCode::SourceChanged,
            format!("The source in {place} is {:.12}, and the receipt is for {:.12}.", found.id, tested.id),
            "Give the tested bytes with --source or --rev, or export the bundle with --with-source. `proctor receipt verify --source` names the paths that differ.",
        ))
    }
}
