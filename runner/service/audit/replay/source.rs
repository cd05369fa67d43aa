//! Finding the bytes that a receipt is for.

use std::path::Path;

use crate::model::{BlockerCode, Error, Origin, PathPatterns, Result, Snapshot};
use crate::receipt::bundle::SOURCE;
use crate::service::audit::receipts::SourceChoice;
use crate::service::capturing::{Capturer, Change, Source, Staged};
use crate::service::policies::Policies;

/// Takes the chosen source; or else the bundle's, the store's, or the tree that the user stands in.
/// Only the store's needs no staging.
pub(super) fn find_source(
    policies: Policies,
    capturer: Capturer,
    tested: &Snapshot,
    bundle: &Path,
    choice: &SourceChoice,
) -> Result<(Snapshot, Option<Staged>)> {
    let store = capturer.store.get()?;
    let location = choice.locate(&capturer.context.folder)?;
    let archive = bundle.join(SOURCE);
    let staged = if !choice.is_given() && archive.is_file() {
        let source = Source::Tar(archive);
        let staged = capturer.stage(&location, &source, &[])?;
        // A tar cannot say that a file which looks like a credential was a tracked fixture.
        match staged.capture.snapshot.withheld.as_slice() {
            [] => staged,
            fixtures => {
                let mut policy = capturer.terms.policy.clone();
                policy
                    .settings
                    .credentials
                    .allow_paths
                    .extend(fixtures.iter().map(PathPatterns::exactly));
                let terms = &policies.terms(policy, Change::at(&location.root, None))?;
                Capturer { terms, ..capturer }.stage(&location, &source, &[])?
            }
        }
    } else if !choice.is_given()
        && let Ok(captures) = store.read(|transaction| transaction.find_captures(&tested.id.into()))
        && let Some(snapshot) = captures.into_iter().next()
    {
        return Ok((snapshot, None));
    } else if let Some(revision) = &choice.revision {
        let staged = capturer.stage(&location, &Source::Revision(revision.clone()), &[])?;
        // It was tested in a checkout that converts nothing.
        if staged.capture.snapshot.id != tested.id && staged.capture.snapshot.view_id() == tested.id
        {
            capturer.stage(&location, &Source::Blobs(revision.clone()), &[])?
        } else {
            staged
        }
    } else {
        let include = if let Origin::Tree { selection, .. } = &tested.origin {
            &selection.include[..]
        } else {
            &[]
        };
        capturer.stage(&location, &Source::Tree, include)?
    };
    let found = staged.capture.snapshot.clone();
    if found.id == tested.id {
        return Ok((found, Some(staged)));
    }
    let place = found
        .origin
        .path()
        .map_or_else(|| SOURCE.to_owned(), ToString::to_string);
    Err(Error::refused(
        BlockerCode::SourceChanged,
        format!(
            "The source in {place} is {:.12}, and the receipt is for {:.12}.",
            found.id, tested.id
        ),
        "Give the tested bytes with --source or --rev, or export the bundle with --with-source. `proctor receipt verify --source` names the paths that differ.",
    ))
}
