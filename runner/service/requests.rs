//! Making, cancelling and approving requests.

use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::admit::Admission;
use super::capture::Staged;
use super::entering::{Repeat, Stored};
use super::execute::{Executed, Execution, Observer};
use super::{Change, Report, RunSpec, Service, Source};
use crate::credentials::Secrets;
use crate::model::{Approval, BackendKind, Check, Error, IdPrefix, Record, RepoPath, Request, Result, State};
use crate::policy::Policy;
use crate::sandbox::Backends as _;
use crate::snapshot::Location;

/// How long `cancel` waits for running checks to stop.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Creation {
    pub snapshot: IdPrefix,
    pub agent: Option<String>,
    pub allow_changed: bool,
}

impl Service {
    /// Captures, admits and executes. An identical earlier request is reused, or joined, unless `again`.
    pub fn run(
        &self,
        source: &Source,
        policy: Option<&Path>,
        ask: &RunSpec,
        again: bool,
        observer: &dyn Observer,
    ) -> Result<Report> {
        self.capture_and_admit(source, policy, ask, &Repeat { again, key: None }, Some(observer))
    }

    /// With no observer it runs nothing, and leaves a request that may run wherever the tree goes next.
    pub(super) fn capture_and_admit(
        &self,
        source: &Source,
        policy: Option<&Path>,
        ask: &RunSpec,
        repeat: &Repeat,
        observer: Option<&dyn Observer>,
    ) -> Result<Report> {
        // Only the capture can tell the backend for certain.
        let may_be_native = ask.backend.map_or(ask.image.is_none(), |kind| kind == BackendKind::Native);
        if observer.is_some() && may_be_native {
            self.backends.warm_up(BackendKind::Native);
        }
        let location = Location::of(&self.surroundings.folder)?;
        self.admitting(policy, ask, Change::of_source(source), &location.here, |policy, secrets, checks| {
            let staged = self.stage(&location, source, &ask.include, policy, secrets)?;
            let (Staged { capture, staging }, sources, here) = (&staged, staged.sources(policy), &location.here);
            let snapshot = &capture.snapshot;
            let base =
                ask.base.as_ref().map(|base| self.find_base(base, Some(&location), policy, secrets)).transpose()?;
            let admission = Admission { ask, policy, secrets, snapshot, sources, here };
            let (request, backend) = self.admit_on(base.as_ref(), admission, checks)?;
            if self.is_interrupted() {
                return Err(Error::Interrupted);
            }
            let request = Request { allow_changed: observer.is_none(), ..request };
            if request.judging.task.is_some() || repeat.key.is_some() {
                // A refusal must store nothing, so the budget is looked at before the objects are.
                self.store()?
                    .read(|transaction| self.reuse_or_charge(transaction, request.clone(), repeat, policy).map(drop))?;
            }
            self.store_base(base.as_ref())?;
            capture.store(staging, false)?;
            let (store, id, project_folders) = (self.store()?, request.id, capture.project_folders());
            let subject = store.objects.tree_with_header(snapshot.id)?;

            let (record, claimed) = store.write(|transaction| {
                transaction.add_snapshot(snapshot, &subject, project_folders)?;
                let record = self.enter(transaction, request, repeat, policy)?;
                // With nothing to set up first, the start is recorded in the same commit as the request.
                let is_ready = record.request.environment.setup.is_empty() && observer.is_some();
                self.apply(transaction, record, |record, transaction| {
                    if is_ready { self.claim(record, None, transaction) } else { Ok(Vec::new()) }
                })
            })?;
            staging.unpin();
            drop(base);
            let Some(observer) = observer else {
                let reused = record.request.id != id;
                return Ok(Report { reused, ..self.report(&record, self.applicability_of_capture(capture))? }
                    .with_status(None));
            };
            let applicability = &|| self.applicability_of_capture(capture);
            let execution =
                Execution { backend: &*backend, policy, secrets, project_folders, observer, only: None, applicability };
            let report = rayon::in_place_scope(|scope| {
                scope.spawn(|_| staging.discard());
                self.execute_then(&execution, record, claimed, |Executed { record, took_part, applicability }| {
                    let report = self.report(&record, applicability)?.with_status(None);
                    let reused = record.request.id != id && !took_part && report.state == State::Settled;
                    Ok(Report { reused, ..report })
                })
            })?;
            self.prune_if_due(policy);
            // Freeing a large listing takes a while, and a process that is about to exit need not wait for it.
            rayon::spawn(move || drop(staged.capture));
            Ok(report)
        })
    }

    pub fn create_request(&self, creation: &Creation, policy: Option<&Path>, ask: &RunSpec) -> Result<Report> {
        let store = self.store()?;
        let location = Location::of(&self.surroundings.folder)?;
        let mut captures = store.read(|transaction| transaction.find_captures(&creation.snapshot))?;
        // Of several places that held these bytes, the one that the user stands in is meant.
        let stands_in =
            captures.iter().position(|capture| capture.origin.path().is_some_and(|path| **path == location.root));
        let here = &stands_in.map_or_else(RepoPath::root, |_| location.here.clone());
        let snapshot = &captures
            .drain(..)
            .nth(stands_in.unwrap_or(0))
            .ok_or_else(|| anyhow::anyhow!("the store has lost a capture"))?;

        let stored = Stored {
            snapshot,
            here,
            location: Some(&location),
            agent: creation.agent.as_deref(),
            allow_changed: creation.allow_changed,
        };
        self.admit_stored(&stored, policy, ask, &Repeat { again: true, key: None }, &mut |_, _, _| Ok(()))
    }

    /// Turns a refusal into the result of a request that was never stored, and keeps credentials out of errors.
    pub(super) fn admitting(
        &self,
        policy: Option<&Path>,
        ask: &RunSpec,
        change: Change,
        here: &RepoPath,
        admit: impl FnOnce(&Policy, &Secrets, &mut Vec<Check>) -> Result<Report>,
    ) -> Result<Report> {
        let policy = self.policy(policy)?;
        let secrets = self.secrets_for(&policy, change.on(ask.base.as_deref()))?;
        let mut checks = Vec::new();
        match admit(&policy, &secrets, &mut checks) {
            Err(Error::Refused(mut blocker)) => {
                if let Some(team) = self.members_team() {
                    blocker = blocker.on_server(team);
                }
                if checks.is_empty() {
                    checks = policy.admit_checks(ask, &Default::default(), here).unwrap_or_default().0;
                }
                Ok(Report::refused(blocker, &policy.admitted(), &checks, &secrets))
            }
            Err(Error::Invalid { code, message, remedy }) => {
                Err(Error::invalid(code, secrets.redact(&message), secrets.redact(&remedy)))
            }
            other => other,
        }
    }

    pub fn cancel(&self, id: &IdPrefix) -> Result<Report> {
        let (id, asked) = (self.find(id)?.request.id, Instant::now());
        loop {
            let (record, ()) = self.update(id, |record, _| {
                record.cancel();
                Ok(())
            })?;
            if record.state() == State::Settled || asked.elapsed() > CANCEL_TIMEOUT || self.is_interrupted() {
                return self.report(&record, self.applicability(&record.request.snapshot));
            }
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    pub fn approve(&self, id: &IdPrefix) -> Result<Report> {
        let (found, approver) = (self.find(id)?, &self.surroundings.user);
        let request = &found.request;
        let report = |record: &Record| self.report(record, self.applicability(&request.snapshot));
        if found.state() == State::AwaitingApproval
            && let Err(blocker) = self.refuse_own(&found, "approve")
        {
            return Ok(report(&found)?.held_back(blocker));
        }
        let (record, ()) = self.update(request.id, |record, _| {
            if record.state() == State::AwaitingApproval {
                record.approval = Some(Approval { by: approver.clone(), at: Timestamp::now() });
            }
            Ok(())
        })?;
        report(&record)
    }
}
