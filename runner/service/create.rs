//! Making a request on a snapshot that is already stored.

use std::path::Path;

use anyhow::Context as _;

use super::admitting::{Repeat, Subject, Submitted};
use super::capturing::Change;
use super::reading::Report;
use super::refusals::refuse_credentials;
use super::steps::Service;
use crate::model::{Blocker, Error, IdPrefix, InputCode, RepoPath, Request, Result};
use crate::policy::RunSpec;
use crate::snapshot::{Files, Location};
use crate::store::Transaction;

pub struct Creation {
    pub snapshot: IdPrefix,
    pub agent: Option<String>,
    pub allow_changed: bool,
}

pub(super) fn create_request(
    service: &Service,
    creation: &Creation,
    policy: Option<&Path>,
    spec: &RunSpec,
) -> Result<Report> {
    let store = service.store()?;
    let location = Location::of(&service.context.folder)?;
    let captures = store.read(|transaction| transaction.find_captures(&creation.snapshot))?;
    // Of several places that held these bytes, the one that the user stands in is meant.
    let stands_in = captures.iter().find(|capture| {
        capture
            .origin
            .path()
            .is_some_and(|path| **path == location.root)
    });
    let snapshot = stands_in
        .or(captures.first())
        .context("reading a snapshot that has no capture")?;
    let here = &stands_in.map_or_else(RepoPath::root, |_| location.here.clone());
    let subject = Subject {
        snapshot,
        files: Files::Stored(&store.objects, snapshot.id),
        here,
        location: Some(&location),
    };
    submit_stored(
        service,
        subject,
        creation,
        policy,
        spec,
        &Repeat::ANEW,
        |_, _| Ok(()),
    )
}

/// `also` runs in the transaction that stores the request.
pub(super) fn submit_stored(
    service: &Service,
    subject: Subject,
    creation: &Creation,
    policy: Option<&Path>,
    spec: &RunSpec,
    repeat: &Repeat,
    also: impl FnOnce(&Transaction, &mut Submitted) -> Result<()>,
) -> Result<Report> {
    let terms = service.policies().chosen_terms(
        policy,
        Change::of_snapshot(subject.snapshot).on(spec.base.as_deref()),
    )?;
    let mut admitter = service.admitter(&terms);
    let admit_and_submit = || {
        let store = service.store()?;
        let snapshot = subject.snapshot;
        let _pin = store.objects.pin()?;
        if !store.objects.holds(snapshot.id) {
            return Err(Blocker::snapshot_pruned(snapshot.id, "Capture the source again.").into());
        }
        snapshot
            .origin
            .path()
            .map_or(Ok(()), |root| terms.policy.refuse_if_within(root))?;
        terms.policy.settings.snapshot.check_snapshot(snapshot)?;
        refuse_credentials(&creation.agent, "The agent's name", &terms.secrets)?;
        store
            .objects
            .refuse_protected_values(snapshot.id, &terms.secrets)?;
        if !spec.include.is_empty() {
            let message = "--include cannot add to a snapshot that has been captured.";
            return Err(Error::invalid(
                InputCode::Usage,
                message,
                "Give it to `proctor capture`.",
            ));
        }
        let admitted = admitter.admit(spec, subject)?;
        let request = Request {
            agent: creation.agent.clone(),
            allow_changed: creation.allow_changed,
            ..admitted.request
        };
        let submitted =
            service
                .submitter(&terms, repeat)?
                .submit(request, admitted.base, None, also)?;
        Ok(Report {
            reused: !submitted.is_new,
            ..service.inspector()?.show(&submitted.record)?
        })
    };
    admit_and_submit().or_else(|error| admitter.explain(error, spec, subject.here))
}
