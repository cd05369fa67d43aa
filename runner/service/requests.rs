//! Making, cancelling and approving requests.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::admit::{self, Admission};
use super::capture::Staged;
use super::execute::{Execution, Observer};
use super::{Ask, Report, Service, Source};
use crate::credentials::Secrets;
use crate::model::{Approval, Check, Error, IdPrefix, InputCode, Record, RepoPath, Request, Result, State};
use crate::policy::Policy;
use crate::project::Sources;
use crate::snapshot::{Files, Location};
use crate::store::Transaction;

/// How long `cancel` waits for running checks to stop.
const CANCEL_PATIENCE: Duration = Duration::from_secs(15);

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
        ask: &Ask,
        again: bool,
        observer: &dyn Observer,
    ) -> Result<Report> {
        let location = Location::of(&self.surroundings.folder)?;
        self.admitting(policy, ask, &location.here, |policy, secrets, checks| {
            let staged = self.stage(&location, source, &ask.include, policy, secrets)?;
            let (Staged { capture, staging }, sources, here) = (&staged, staged.sources(policy), &location.here);
            let snapshot = &capture.snapshot;
            let base =
                ask.base.as_ref().map(|base| self.find_base(base, Some(&location), policy, secrets)).transpose()?;
            let admission = Admission { ask, policy, secrets, snapshot, sources, here, runs_at_once: true };
            let (request, backend) = self.admit_on(base.as_ref(), admission, checks)?;
            if self.surroundings.interrupted.load(Ordering::Relaxed) {
                return Err(Error::Interrupted);
            }
            if request.judging.task.is_some() {
                // A refusal must store nothing, so the budget is looked at before the objects are.
                self.store()?
                    .read(|transaction| self.reuse_or_charge(transaction, request.clone(), again, policy).map(drop))?;
            }
            self.store_base(base.as_ref())?;
            capture.store(staging, false)?;
            let (store, id, project_folders) = (self.store()?, request.id, capture.project_folders());
            let subject = store.objects.tree_with_header(snapshot.id)?;

            let (record, claimed) = store.write(|transaction| {
                transaction.add_snapshot(snapshot, &subject, project_folders)?;
                let record = self.enter(transaction, request, again, policy)?;
                // With nothing to set up first, the start is recorded in the same commit as the request.
                let is_ready = record.request.environment.setup.is_empty();
                self.apply(transaction, record, |record, transaction| {
                    if is_ready { self.claim(record, None, transaction) } else { Ok(Vec::new()) }
                })
            })?;
            staging.unpin();
            drop(base);
            let applicability = &|| self.applicability_of_capture(capture);
            let execution =
                Execution { backend: &*backend, policy, secrets, project_folders, observer, only: None, applicability };
            let executed = self.execute(&execution, record, claimed)?;
            let mut report = self.report(&executed.record, executed.applicability)?.with_status(&executed.record, None);
            report.reused = executed.record.request.id != id && !executed.took_part && report.state == State::Settled;
            self.prune_if_due(policy);
            Ok(report)
        })
    }

    /// An identical earlier request, unless `again`. Otherwise this one, numbered within its task.
    fn reuse_or_charge(
        &self,
        transaction: &Transaction,
        mut request: Request,
        again: bool,
        policy: &Policy,
    ) -> Result<Record> {
        let is_reusable = |record: &Record| record.is_reusable(request.created_at);
        if !again && let Some(earlier) = transaction.find_by_reuse_key(request.reuse_key(), is_reusable)? {
            return Ok(earlier);
        }
        self.charge(transaction, &mut request, policy)?;
        Ok(Record::new(request))
    }

    /// The same, and stores the request if it is new.
    pub(super) fn enter(
        &self,
        transaction: &Transaction,
        request: Request,
        again: bool,
        policy: &Policy,
    ) -> Result<Record> {
        let id = request.id;
        let record = self.reuse_or_charge(transaction, request, again, policy)?;
        if record.request.id == id {
            transaction.add_request(&record)?;
        }
        Ok(record)
    }

    pub fn create_request(&self, creation: &Creation, policy: Option<&Path>, ask: &Ask) -> Result<Report> {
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

        self.admitting(policy, ask, here, |policy, secrets, checks| {
            snapshot.origin.path().map_or(Ok(()), |root| policy.refuse_if_within(root))?;
            policy.settings.snapshot.check_snapshot(snapshot)?;
            creation.agent.iter().try_for_each(|agent| admit::refuse_credential(agent, "The agent's name", secrets))?;
            store.objects.refuse_protected_values(snapshot.id, secrets)?;
            if !ask.include.is_empty() {
                return Err(Error::invalid(
                    InputCode::Usage,
                    "--include cannot add to a snapshot that has been captured.",
                    "Give it to `proctor capture`.",
                ));
            }
            let sources =
                Sources { files: Files::Stored(&store.objects, snapshot.id), limit: policy.settings.limits.config };
            let base =
                ask.base.as_ref().map(|base| self.find_base(base, Some(&location), policy, secrets)).transpose()?;
            let admission = Admission { ask, policy, secrets, snapshot, sources, here, runs_at_once: false };
            let (request, _) = self.admit_on(base.as_ref(), admission, checks)?;
            let request = Request { agent: creation.agent.clone(), allow_changed: creation.allow_changed, ..request };
            store.read(|transaction| self.reuse_or_charge(transaction, request.clone(), true, policy).map(drop))?;
            self.store_base(base.as_ref())?;
            let record = store.write(|transaction| self.enter(transaction, request, true, policy))?;
            self.report(&record, self.applicability(snapshot))
        })
    }

    /// Turns a refusal into the result of a request that was never stored, and keeps credentials out of errors.
    pub(super) fn admitting(
        &self,
        policy: Option<&Path>,
        ask: &Ask,
        here: &RepoPath,
        admit: impl FnOnce(&Policy, &Secrets, &mut Vec<Check>) -> Result<Report>,
    ) -> Result<Report> {
        let policy = Policy::load(policy, &self.surroundings.folder)?;
        let secrets = self.secrets(&policy.settings.credentials)?;
        let mut checks = Vec::new();
        match admit(&policy, &secrets, &mut checks) {
            Err(Error::Refused(blocker)) => {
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
            if record.state() == State::Settled
                || asked.elapsed() > CANCEL_PATIENCE
                || self.surroundings.interrupted.load(Ordering::Relaxed)
            {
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
