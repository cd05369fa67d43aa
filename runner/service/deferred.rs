//! Running a request some time after it was admitted, when the world may have moved.

use jiff::Timestamp;

use super::execute::{Execution, Observer};
use super::{Change, Report, Service, admit};
use crate::credentials::Secrets;
use crate::model::identity::run_settings;
use crate::model::{
    AdmittedPolicy, Applicability, BackendKind, Blocker, BlockerCode, Error, IdPrefix, InputCode, Origin, Outcome,
    Record, Request, Requirement, Result, State, differences,
};
use crate::policy::Policy;
use crate::sandbox::Backend;

/// What a runner offers a request. Left out, it is the request's own.
#[derive(Default)]
pub struct Offer {
    pub backend: Option<BackendKind>,
    pub image: Option<String>,
}

pub(super) struct Resumed {
    pub record: Record,
    /// What stopped the checks that had not run.
    blocker: Option<Blocker>,
    applicability: Option<Applicability>,
}

impl Service {
    /// Executes what is still not run, or only the check with that number.
    pub fn run_request(
        &self,
        id: &IdPrefix,
        only: Option<usize>,
        offer: &Offer,
        observer: &dyn Observer,
    ) -> Result<Report> {
        let record = self.find(id)?;
        let request = &record.request;
        only.map_or(Ok(()), |number| check_can_run_alone(&record, number))?;
        if let Some(blocker) = mismatch_with(offer, request) {
            return Ok(self.report(&record, self.applicability(&request.snapshot))?.held_back(blocker));
        }
        let Resumed { record, blocker, applicability } = self.resume(record, only, observer)?;
        let applicability = applicability.unwrap_or_else(|| self.applicability(&record.request.snapshot));
        let report = self.report(&record, applicability)?.with_status(only);
        Ok(Report { blocker: blocker.or(report.blocker), ..report })
    }

    /// The same, for a caller that needs no report.
    pub(super) fn resume(&self, record: Record, only: Option<usize>, observer: &dyn Observer) -> Result<Resumed> {
        let (request, state) = (&record.request, record.state());
        let is_done = only.and_then(|number| record.result(number)).is_some_and(|result| result.outcome.is_settled());
        if is_done
            || state == State::Settled
            || state == State::AwaitingApproval && Timestamp::now() <= request.expires_at
        {
            return Ok(Resumed { record, blocker: None, applicability: None });
        }
        let (policy, secrets, backend) = match self.readmit(request, record.has(Outcome::NotRun)) {
            Ok(ready) => ready,
            Err(Error::Refused(blocker)) => {
                let (record, ()) = self.update(request.id, |record, _| {
                    record.block_waiting(blocker.clone());
                    Ok(())
                })?;
                return Ok(Resumed { record, blocker: Some(blocker), applicability: None });
            }
            Err(other) => return Err(other),
        };
        let project_folders = &self.store()?.read(|transaction| transaction.project_folders(request.snapshot.id))?;
        let (policy, secrets, applicability) = (&policy, &secrets, &|| self.applicability(&request.snapshot));
        let execution =
            Execution { backend: &*backend, policy, secrets, project_folders, observer, only, applicability };
        let executed = self.execute(&execution, record.clone(), Vec::new())?;
        Ok(Resumed { record: executed.record, blocker: None, applicability: Some(executed.applicability) })
    }

    /// Confirms that all which held at admission still holds. That matters only if a check `may_start`.
    pub(super) fn readmit(&self, request: &Request, may_start: bool) -> Result<(Policy, Secrets, Box<dyn Backend>)> {
        let anew =
            format!("Create a new request, as in `proctor request create --snapshot {:.12} …`.", request.snapshot.id);
        let mismatch = |what: &str, lines: Vec<String>| match lines.as_slice() {
            [] => Ok(()),
            _ => Err(Error::refused(
                BlockerCode::EnvironmentMismatch,
                format!("The {what} is not the one that was admitted. {}.", lines.join("; ")),
                &anew,
            )),
        };
        if may_start && Timestamp::now() > request.expires_at {
            return Err(Blocker::request_expired(request.expires_at).into());
        }
        let policy = self.current_policy(request).map_err(|cause| {
            Error::refused(
                BlockerCode::EnvironmentMismatch,
                format!("The policy is not the one that was admitted. {cause}"),
                &anew,
            )
        })?;
        let secrets = self.secrets_for(&policy, Change::of_request(request))?;
        let backend = self.backend(request.environment.backend)?;
        if may_start {
            let bearing = |policy: &AdmittedPolicy| run_settings(&policy.settings, request.environment.backend);
            mismatch("policy", differences(&bearing(&request.policy), &bearing(&policy.admitted())))?;
            let required =
                request.environment.requirements.keys().filter_map(|text| Some(text.parse::<Requirement>().ok()?.tool));
            let words: Vec<_> = admit::words_of(&request.checks).chain(required).collect();
            let now = backend.refresh(&request.environment, &words)?;
            if now.key() != request.environment.key() {
                mismatch("environment", differences(&request.environment, &now))?;
            }
            self.refuse_visible_key(&request.environment)?;
            admit::refuse_credentials_in_checks(&request.checks, &secrets)?;
            for (name, value) in &request.environment.variables {
                admit::refuse_credential(value, &format!("The variable {name}"), &secrets)?;
            }
            for tree in request.trees() {
                self.store()?.objects.refuse_protected_values(tree, &secrets)?;
            }
            self.refuse_moved_tree(request)?;
        }
        Ok((policy.with_settings_of(&request.policy), secrets, backend))
    }

    fn refuse_moved_tree(&self, request: &Request) -> Result<()> {
        let (Origin::Tree { path, .. }, false) = (&request.snapshot.origin, request.allow_changed) else {
            return Ok(());
        };
        let what = match self.applicability(&request.snapshot) {
            Applicability::Unchanged => return Ok(()),
            _ if self.is_interrupted() => return Err(Error::Interrupted),
            Applicability::Changed => "has changed",
            Applicability::NotChecked => "has gone, or become unreadable,",
        };
        Err(source_changed(request, &format!("The tree at {path} {what}")).into())
    }
}

pub(super) fn check_can_run_alone(record: &Record, number: usize) -> Result<()> {
    super::read::check_number(record, number)?;
    let is_waiting = |need: &&usize| record.result(**need).is_some_and(|result| result.outcome == Outcome::NotRun);
    match record.request.checks[number - 1].needs.iter().find(is_waiting) {
        Some(need) if record.results[number - 1].outcome == Outcome::NotRun => Err(Error::invalid(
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
        (Some(backend), _) if backend != environment.backend => ("backend", environment.backend.name(), backend.name()),
        (_, Some(offered)) if !image.is_some_and(|image| image.is_named(offered)) => {
            ("image", image.map_or("none", |image| &image.reference), offered.as_str())
        }
        _ => return None,
    };
    Some(Blocker::new(
        BlockerCode::EnvironmentMismatch,
        format!("{field}: the request was admitted for {admitted}, and this runner offers {offered}."),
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
    Blocker::new(BlockerCode::SourceChanged, format!("{what} since it was captured."), remedy)
}
