//! A run, from capture to receipt.

use std::path::Path;
use std::sync::OnceLock;

use super::admitting::{Admitter, Repeat, Subject};
use super::audit::prune_if_due;
use super::capturing::{Change, Source, Staged, applicability_of_capture};
use super::executing::{Execution, Observer, execute};
use super::judge::parse_ahead;
use super::reading::Report;
use super::steps::Service;
use super::warm_base::LocalBases;
use crate::machine::joined;
use crate::model::{BackendKind, Request, Result, State};
use crate::policy::{Project, RunSpec};
use crate::snapshot::{KeptOpen, Location};

/// An identical earlier request is reused, or joined, unless `again`.
pub(super) fn run(
    service: &Service,
    source: &Source,
    policy: Option<&Path>,
    spec: &RunSpec,
    again: bool,
    observer: &dyn Observer,
) -> Result<Report> {
    let location = Location::of(&service.context.folder)?;
    let terms = service
        .policies()
        .chosen_terms(policy, Change::of_source(source).on(spec.base.as_deref()))?;
    let mut admitter = service.admitter(&terms);
    capture_to_receipt(
        service,
        &mut admitter,
        &location,
        source,
        spec,
        &Repeat { again, key: None },
        observer,
    )
    .or_else(|error| admitter.explain(error, spec, &location.here))
}

fn capture_to_receipt(
    service: &Service,
    admitter: &mut Admitter,
    location: &Location,
    source: &Source,
    spec: &RunSpec,
    repeat: &Repeat,
    observer: &dyn Observer,
) -> Result<Report> {
    let terms = admitter.capturer.terms;
    // Only admission can tell the backend for certain.
    let (likely, _) = spec.backend_and_image(&Project::default());
    let warm_up = |kind| (likely == kind).then(|| service.backends.warm_up(kind));
    warm_up(BackendKind::Docker);

    // Captured: the bytes are hashed, and wait in scratch.
    let repository = KeptOpen::from_now();
    let captured = admitter.capturer.stage(location, source, &spec.include)?;

    // A helper starts on the core that admission leaves idle.
    warm_up(BackendKind::Native);

    // Admitted: the checks and the environment are fixed. Up to here, a refusal leaves nothing behind.
    let admitted = admitter.admit(spec, subject(&captured, location))?;
    drop(repository);

    // Submitted: the request is durable, and so is the start of each check that may start at once.
    let submitted = service.submitter(terms, repeat)?.submit_and_claim(
        admitted.request,
        admitted.base,
        &captured,
    )?;

    // Finished: each check has ended, here or in a process that asked the same, and its result is durable.
    let requests = service.requests()?;
    let given = submitted.record.request.judging.base.as_ref();
    let warm_bases = LocalBases {
        capturer: admitter.capturer,
        location: location.clone(),
        revision: Change::of_source(source).revision.unwrap_or("HEAD"),
        given: given.and_then(|base| base.commit.clone()),
        found: OnceLock::new(),
    };
    let folders = captured.capture.project_folders();
    let execution = Execution {
        warm_bases: captured.capture.snapshot.is_git.then_some(&warm_bases as _),
        ..service.execution(terms, &*admitted.backend, folders, observer)?
    };
    let to_judge = (spec.names_tests && submitted.is_new).then(|| submitted.record.request.clone());
    let finished = std::thread::scope(|scope| {
        if let Some(request) = &to_judge {
            scope.spawn(|| parse_ahead(service, &execution, request));
        }
        execute(
            requests,
            &execution,
            submitted.record,
            submitted.claimed,
            None,
        )
    })?;

    // Settled: the receipt is signed and stored. Meanwhile, the tree is compared with its capture.
    let (settled, applicability) = std::thread::scope(|scope| {
        let settled = scope.spawn(|| requests.sign(finished.record));
        captured.staging.discard();
        let applicability =
            applicability_of_capture(&service.context, requests.store, &captured.capture);
        (joined(settled), applicability)
    });

    let report = service
        .inspector()?
        .report(&settled?, applicability)?
        .with_status(None);
    let reused = !submitted.is_new && !finished.took_part && report.state == State::Settled;
    // Freeing a large listing takes a while, and a process that is about to exit need not wait for it.
    rayon::spawn(move || drop(captured.capture));
    drop(finished.teardowns);
    prune_if_due(service, &terms.policy);
    Ok(Report { reused, ..report })
}

/// Stops once the request is submitted. It may then run wherever the tree goes next.
pub(super) fn submit(
    service: &Service,
    policy: Option<&Path>,
    spec: &RunSpec,
    repeat: &Repeat,
) -> Result<Report> {
    let location = Location::of(&service.context.folder)?;
    let terms = service
        .policies()
        .chosen_terms(policy, Change::default().on(spec.base.as_deref()))?;
    let mut admitter = service.admitter(&terms);
    let mut capture_and_submit = || {
        let captured = admitter
            .capturer
            .stage(&location, &Source::Tree, &spec.include)?;
        let admitted = admitter.admit(spec, subject(&captured, &location))?;
        let request = Request {
            allow_changed: true,
            ..admitted.request
        };
        let submitted = service.submitter(&terms, repeat)?.submit(
            request,
            admitted.base,
            Some(&captured),
            |_, _| Ok(()),
        )?;
        let applicability =
            applicability_of_capture(&service.context, service.store()?, &captured.capture);
        let report = service
            .inspector()?
            .report(&submitted.record, applicability)?;
        Ok(Report {
            reused: !submitted.is_new,
            ..report
        }
        .with_status(None))
    };
    capture_and_submit().or_else(|error| admitter.explain(error, spec, &location.here))
}

fn subject<'a>(captured: &'a Staged, location: &'a Location) -> Subject<'a> {
    let snapshot = &captured.capture.snapshot;
    Subject {
        snapshot,
        files: captured.files(),
        here: &location.here,
        location: Some(location),
    }
}
