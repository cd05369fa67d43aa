//! How an admitted request enters the store: as a new one, or as the earlier one that it repeats.

use std::path::Path;

use super::admit::{Admission, refuse_credential};
use super::{Change, Report, RunSpec, Service};
use crate::model::{Blocker, DeclineCode, Error, InputCode, Record, RepoPath, Request, Result, Snapshot};
use crate::policy::Policy;
use crate::project::Sources;
use crate::snapshot::{Files, Location};
use crate::store::Transaction;

const MAX_KEY: usize = 255;

/// What to do when the same was asked before.
pub struct Repeat {
    /// Make a new request all the same.
    pub again: bool,
    /// The same key always gives the same request, even with `again`.
    pub key: Option<String>,
}

/// A snapshot that is in the store, and where the requester stands in it.
pub(super) struct Stored<'a> {
    pub snapshot: &'a Snapshot,
    pub here: &'a RepoPath,
    /// Where a base that is a revision can be found.
    pub location: Option<&'a Location>,
    pub agent: Option<&'a str>,
    pub allow_changed: bool,
}

/// Runs in the transaction that stores the request, and is told whether that is new.
pub(super) type Also<'a> = &'a mut dyn FnMut(&Transaction, &Record, bool) -> Result<()>;

impl Service {
    /// The earlier request that this one repeats. Otherwise this one, numbered within its task.
    pub(super) fn reuse_or_charge(
        &self,
        transaction: &Transaction,
        mut request: Request,
        repeat: &Repeat,
        policy: &Policy,
    ) -> Result<Record> {
        if let Some(key) = &repeat.key {
            if key.is_empty() || key.len() > MAX_KEY {
                let message = format!("The idempotency key is empty, or longer than {MAX_KEY} bytes.");
                return Err(Error::invalid(InputCode::Usage, message, "Use a random one, such as a UUID."));
            }
            match transaction
                .find_by_idempotency_key(&request.requester.name, &crate::model::Digest::of(key).to_string())?
            {
                Some((id, asked)) if asked == request.reuse_key() => return transaction.record(id),
                Some((id, _)) => {
                    let message = format!(
                        "The idempotency key belongs to the request {id:.12}, which had other checks or another tree."
                    );
                    return Err(Error::declined(DeclineCode::Conflict, message, "Use a new key for a new question."));
                }
                None => {}
            }
        }
        let is_reusable = |record: &Record| record.is_reusable(request.created_at);
        if !repeat.again
            && let Some(earlier) = transaction.find_by_reuse_key(request.reuse_key(), is_reusable)?
        {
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
        repeat: &Repeat,
        policy: &Policy,
    ) -> Result<Record> {
        let id = request.id;
        let record = self.reuse_or_charge(transaction, request, repeat, policy)?;
        let request = &record.request;
        if request.id == id {
            transaction.add_request(&record)?;
        }
        if let Some(key) = &repeat.key {
            self.fail_point(key.as_bytes());
            transaction.add_idempotency_key(
                &request.requester.name,
                &crate::model::Digest::of(key).to_string(),
                request.reuse_key(),
                request.id,
            )?;
        }
        Ok(record)
    }

    pub(super) fn admit_stored(
        &self,
        stored: &Stored,
        policy: Option<&Path>,
        ask: &RunSpec,
        repeat: &Repeat,
        also: Also,
    ) -> Result<Report> {
        let (store, &Stored { snapshot, here, location, agent, allow_changed }) = (self.store()?, stored);
        self.admitting(policy, ask, Change::of_snapshot(snapshot), here, |policy, secrets, checks| {
            let _pin = store.objects.pin()?;
            if !store.objects.holds(snapshot.id) {
                return Err(Blocker::snapshot_pruned(snapshot.id, "Capture the source again.").into());
            }
            snapshot.origin.path().map_or(Ok(()), |root| policy.refuse_if_within(root))?;
            policy.settings.snapshot.check_snapshot(snapshot)?;
            agent.iter().try_for_each(|agent| refuse_credential(agent, "The agent's name", secrets))?;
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
            let base = ask.base.as_ref().map(|base| self.find_base(base, location, policy, secrets)).transpose()?;
            let admission = Admission { ask, policy, secrets, snapshot, sources, here };
            let (request, _) = self.admit_on(base.as_ref(), admission, checks)?;
            let (id, request) = (request.id, Request { agent: agent.map(str::to_owned), allow_changed, ..request });
            if base.is_some() {
                store
                    .read(|transaction| self.reuse_or_charge(transaction, request.clone(), repeat, policy).map(drop))?;
                self.store_base(base.as_ref())?;
            }
            let record = store.write(|transaction| {
                let record = self.enter(transaction, request, repeat, policy)?;
                also(transaction, &record, record.request.id == id).map(|()| record)
            })?;
            Ok(Report { reused: record.request.id != id, ..self.report(&record, self.applicability(snapshot))? })
        })
    }
}
