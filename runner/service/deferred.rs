//! Running a request some time after it was admitted, when the world may have moved.

use jiff::Timestamp;

use super::admitting::words_of;
use super::capturing::{Change, applicability};
use super::context::Terms;
use super::executing::{Execution, Observer, execute};
use super::reading::Report;
use super::refusals::{check_number, refuse_credential, refuse_credentials_in_checks};
use super::steps::Service;
use super::warm_base::bases_of;
use crate::model::identity::run_settings;
use crate::model::{
    AdmittedPolicy, Applicability, BackendKind, Blocker, BlockerCode, Error, IdPrefix, InputCode,
    Origin, Outcome, Record, RepoPath, Request, Result, State, differences,
};
use crate::sandbox::Backend;

/// What a runner offers a request. Left out, it is the request's own.
#[derive(Default)]
pub struct Offer {
    pub backend: Option<BackendKind>,
    pub image: Option<String>,
    /// It starts from no warm build.
    pub is_cold: bool,
}

pub(super) struct Resumed {
    pub record: Record,
    /// What stopped the checks that had not run.
    blocker: Option<Blocker>,
}

/// All that a stored request needs to run.
pub(super) struct Readmitted {
    pub terms: Terms,
    pub backend: Box<dyn Backend>,
    pub project_folders: Vec<RepoPath>,
}

/// Executes what is still not run, or only the check with that number.
pub(super) fn run_request(
    service: &Service,
    id: &IdPrefix,
    only: Option<usize>,
    offer: &Offer,
    observer: &dyn Observer,
) -> Result<Report> {
    let record = service.store()?.find(id)?;
    check_can_run_alone(&record, only)?;
    if let Some(blocker) = mismatch_with(offer, &record.request) {
        return Ok(service.inspector()?.show(&record)?.held_back(blocker));
    }
    let Resumed { record, blocker } = resume(service, record, only, offer, observer)?;
    let report = service.inspector()?.show(&record)?.with_status(only);
    Ok(Report {
        blocker: blocker.or(report.blocker),
        ..report
    })
}

/// The same, for a caller that needs no report.
pub(super) fn resume(
    service: &Service,
    record: Record,
    only: Option<usize>,
    offer: &Offer,
    observer: &dyn Observer,
) -> Result<Resumed> {
    let requests = service.requests()?;
    let request = &record.request;
    let is_done = only
        .and_then(|number| record.result(number))
        .is_some_and(|result| result.outcome.is_settled());
    let awaits_approval =
        record.state() == State::AwaitingApproval && Timestamp::now() <= request.expires_at;
    if is_done || record.is_finished() || awaits_approval {
        return Ok(Resumed {
            record: requests.sign(record)?,
            blocker: None,
        });
    }
    let ready = match readmit(service, request, record.has(Outcome::NotRun)) {
        Ok(ready) => ready,
        Err(Error::Refused(blocker)) => {
            return Ok(Resumed {
                record: requests.block(request.id, blocker.clone())?,
                blocker: Some(blocker),
            });
        }
        Err(other) => return Err(other),
    };
    let request = record.request.clone();
    let bases = bases_of(service.capturer(&ready.terms), &request);
    let execution = Execution {
        warm_bases: bases.as_deref().filter(|_| !offer.is_cold),
        ..service.execution(
            &ready.terms,
            &*ready.backend,
            &ready.project_folders,
            observer,
        )?
    };
    let finished = execute(requests, &execution, record, Vec::new(), only)?;
    Ok(Resumed {
        record: requests.sign(finished.record)?,
        blocker: None,
    })
}

/// For work on the captured bytes, however old they are and wherever the tree has gone since.
pub(super) fn readmit_as_captured(service: &Service, request: &Request) -> Result<Readmitted> {
    readmit(
        service,
        &Request {
            allow_changed: true,
            expires_at: Timestamp::MAX,
            ..request.clone()
        },
        true,
    )
}

/// Confirms that all which held at admission still holds. That matters only if a check `may_start`.
fn readmit(service: &Service, request: &Request, may_start: bool) -> Result<Readmitted> {
    let store = service.store()?;
    let anew = format!(
        "Create a new request, as in `proctor request create --snapshot {:.12} …`.",
        request.snapshot.id
    );
    let not_admitted = |what: &str, why: String| {
        let message = format!("The {what} is not the one that was admitted. {why}");
        Error::refused(BlockerCode::EnvironmentMismatch, message, &anew)
    };
    let mismatch = |what: &str, lines: Vec<String>| match lines.as_slice() {
        [] => Ok(()),
        _ => Err(not_admitted(what, lines.join("; ") + ".")),
    };
    if may_start && Timestamp::now() > request.expires_at {
        return Err(Blocker::request_expired(request.expires_at).into());
    }
    let policies = service.policies();
    let policy = policies
        .governing(request)
        .map_err(|cause| not_admitted("policy", cause.to_string()))?;
    let Terms { policy, secrets } = policies.terms(policy, Change::of_request(request))?;
    let backend = service.backend(request.environment.backend)?;
    if may_start {
        let bearing =
            |policy: &AdmittedPolicy| run_settings(&policy.settings, request.environment.backend);
        mismatch(
            "policy",
            differences(&bearing(&request.policy), &bearing(&policy.admitted())),
        )?;
        let required = request.environment.requirements.keys();
        let words = words_of(
            &request.checks,
            required.filter_map(|text| text.parse().ok()),
        );
        let now = backend.refresh(&request.environment, &words)?;
        if now.key() != request.environment.key() {
            mismatch("environment", differences(&request.environment, &now))?;
        }
        service
            .keys()
            .refuse_visible(&*backend, &request.environment)?;
        refuse_credentials_in_checks(&request.checks, &secrets)?;
        for (name, value) in &request.environment.variables {
            refuse_credential(value, &format!("The variable {name}"), &secrets)?;
        }
        for tree in request.trees() {
            store.objects.refuse_protected_values(tree, &secrets)?;
        }
        refuse_moved_tree(service, request)?;
    }
    let terms = Terms {
        policy: policy.with_settings_of(&request.policy),
        secrets,
    };
    let project_folders =
        store.read(|transaction| transaction.project_folders(request.snapshot.id))?;
    Ok(Readmitted {
        terms,
        backend,
        project_folders,
    })
}

fn refuse_moved_tree(service: &Service, request: &Request) -> Result<()> {
    let (Origin::Tree { path, .. }, false) = (&request.snapshot.origin, request.allow_changed)
    else {
        return Ok(());
    };
    let what = match applicability(&service.context, service.store()?, &request.snapshot) {
        Applicability::Unchanged => return Ok(()),
        _ if service.context.is_interrupted() => return Err(Error::Interrupted),
        Applicability::Changed => "has changed",
        Applicability::NotChecked => "has gone, or become unreadable,",
    };
    Err(source_changed(request, &format!("The tree at {path} {what}")).into())
}

pub(super) fn check_can_run_alone(record: &Record, only: Option<usize>) -> Result<()> {
    let Some(number) = only else { return Ok(()) };
    check_number(record.results.len(), number)?;
    let is_waiting = |number| {
        record
            .result(number)
            .is_some_and(|result| result.outcome == Outcome::NotRun)
    };
    let needs = &record.request.checks[number - 1].needs;
    match needs.iter().find(|&&need| is_waiting(need)) {
        Some(need) if is_waiting(number) => Err(Error::invalid(
            InputCode::Usage,
            format!("Check {number} needs check {need}, which has not run."),
            format!("Run `--check {need}` first, or leave out --check."),
        )),
        _ => Ok(()),
    }
}

pub(super) fn mismatch_with(offer: &Offer, request: &Request) -> Option<Blocker> {
    let environment = &request.environment;
    let image = environment.image.as_ref();
    let (field, admitted, offered) = match (offer.backend, &offer.image) {
        (Some(backend), _) if backend != environment.backend => {
            ("backend", environment.backend.name(), backend.name())
        }
        (_, Some(offered)) if !image.is_some_and(|image| image.is_named(offered)) => (
            "image",
            image.map_or("none", |image| &image.reference),
            offered.as_str(),
        ),
        _ => return None,
    };
    Some(Blocker::new(
        BlockerCode::EnvironmentMismatch,
        format!(
            "{field}: the request was admitted for {admitted}, and this runner offers {offered}."
        ),
        format!(
            "Run it without --{field}, or create a new request with `proctor request create --snapshot {:.12} …`.",
            request.snapshot.id
        ),
    ))
}

/// `what` begins the sentence "… since it was captured".
pub(super) fn source_changed(request: &Request, what: &str) -> Blocker {
    let remedy = format!(
        "See what moved with `proctor diff {:.12} --live`. Then capture again, or create a request with --allow-changed to test the old bytes.",
        request.id
    );
    Blocker::new(
        BlockerCode::SourceChanged,
        format!("{what} since it was captured."),
        remedy,
    )
}
