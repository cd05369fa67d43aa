//! Hashing a tree as it is now. Nothing is stored.

use crate::credentials::{Rules, Secrets};
use crate::model::{
    Applicability, Error, IdPrefix, Origin, PathPatterns, Result, Selection, Snapshot,
};
use crate::service::context::Context;
use crate::snapshot::{self, Capture, Layout, Limits, Location, Objects, Survey};
use crate::store::Store;

/// The tree, or a revision in it.
pub fn measure(
    context: &Context,
    location: &Location,
    revision: Option<&str>,
    selection: &Selection,
    objects: Option<&Objects>,
) -> Result<Capture> {
    measuring(context, selection, objects, |context| match revision {
        Some(revision) => snapshot::capture_revision(location, revision, Layout::Checkout, context),
        None => Survey::of(
            location,
            selection,
            context.limits,
            context.interrupted,
            objects,
        )?
        .capture(context),
    })
}

fn measuring<T>(
    context: &Context,
    selection: &Selection,
    objects: Option<&Objects>,
    work: impl FnOnce(&snapshot::Context) -> Result<T>,
) -> Result<T> {
    work(&snapshot::Context {
        limits: &Limits::for_measuring(),
        secrets: &Secrets::new([], &Rules::default())?,
        allowed: &PathPatterns::from_lines(&selection.allowed),
        is_package: false,
        objects,
        staging: None,
        interrupted: &context.interrupted,
    })
}

/// For a capture that this process made, which can usually be confirmed without listing the tree again.
pub fn applicability_of_capture(
    context: &Context,
    store: &Store,
    capture: &Capture,
) -> Applicability {
    let Origin::Tree { selection, .. } = &capture.snapshot.origin else {
        return Applicability::NotChecked;
    };
    match measuring(context, selection, None, |context| {
        Ok(capture.is_surely_unchanged(context))
    }) {
        Ok(true) => Applicability::Unchanged,
        _ => applicability(context, store, &capture.snapshot),
    }
}

/// Of the places that held these bytes, the one that the user stands in, or else the first.
pub fn nearest_capture(context: &Context, store: &Store, id: &IdPrefix) -> Option<Snapshot> {
    let captures = store
        .read(|transaction| transaction.find_captures(id))
        .ok()?;
    let stands_in = |capture: &Snapshot| {
        capture
            .origin
            .path()
            .is_some_and(|root| context.folder.starts_with(&**root))
    };
    captures
        .into_iter()
        .min_by_key(|capture| !stands_in(capture))
}

pub fn applicability(context: &Context, store: &Store, snapshot: &Snapshot) -> Applicability {
    let Origin::Tree { path, selection } = &snapshot.origin else {
        return Applicability::NotChecked;
    };
    match Location::exactly(path)
        .and_then(|tree| measure(context, &tree, None, selection, Some(&store.objects)))
    {
        Ok(now) if now.snapshot.id == snapshot.id => Applicability::Unchanged,
        Ok(_) | Err(Error::Refused(_)) => Applicability::Changed,
        Err(_) => Applicability::NotChecked,
    }
}
