//! The one way in which a stored request changes: inside a transaction, with its consequences.
//!
//! A signer may be slow or fail, so the receipt comes in a transaction of its own. The one that ends the last check
//! notes who is to sign, and whoever finds that runner dead takes over. A runner whose signer fails lets go, since it
//! may live on for days.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::carrying::earlier_result;
use super::context::{Actor, Context};
use super::keys::Keys;
use crate::model::{
    Approval, Blocker, CheckResult, Digest, Error, Outcome, Record, RequestId, Result, RunnerId,
    State,
};
use crate::receipt;
use crate::receipt::ledger::{Entry, Start};
use crate::store::{Manifest, Store, Transaction};

/// How long `cancel` waits for running checks to stop.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(25);
/// Holds what waits for a signer that failed. It counts as dead, so anyone may take over.
const NOBODY: RunnerId = RunnerId([0; 8]);
pub(super) const HIDDEN_BY_FAULT: &str =
    "A fault in proctor hid how the check ended. The server's log has more.";

#[derive(Clone, Copy)]
pub struct Requests<'a> {
    pub context: &'a Context,
    pub actor: &'a Actor,
    pub store: &'a Store,
    pub keys: Keys<'a>,
}

impl Requests<'_> {
    /// Commits a change, and signs the request if that finished it.
    pub fn update(&self, id: RequestId, change: impl FnOnce(&mut Record)) -> Result<Record> {
        self.sign(self.commit(id, |_, record| {
            change(record);
            Ok(())
        })?)
    }

    pub fn commit(
        &self,
        id: RequestId,
        change: impl FnOnce(&Transaction, &mut Record) -> Result<()>,
    ) -> Result<Record> {
        // Nothing starts with a key that cannot even be read.
        self.keys.check()?;
        self.store.write(|transaction| {
            let mut record = transaction.record(id)?;
            self.apply(transaction, &mut record, |record| {
                change(transaction, record)
            })?;
            Ok(record)
        })
    }

    /// Each start reaches the ledger in the transaction that stores it.
    pub fn apply(
        &self,
        transaction: &Transaction,
        record: &mut Record,
        change: impl FnOnce(&mut Record) -> Result<()>,
    ) -> Result<()> {
        if record.receipt.is_some() {
            return Ok(());
        }
        let results_before = record.results.clone();
        let progress_before = (record.approval.clone(), record.cancel_requested);
        let was_finished = record.is_finished();
        for result in record
            .results
            .iter_mut()
            .filter(|result| self.is_lost(result))
        {
            *result = result.lost("The runner died before it saw the check end.");
        }
        record.skip_ruled_out();
        change(record)?;
        record.skip_ruled_out();

        for (number, before) in (1..).zip(&results_before) {
            if record.results[number - 1] != *before {
                self.save(transaction, record, number, before)?;
            }
        }
        if progress_before != (record.approval.clone(), record.cancel_requested) {
            transaction.save_progress(record, None)?;
        }
        let id = record.request.id;
        let needs_signer = if was_finished {
            transaction
                .signer(id)?
                .is_none_or(|signer| self.store.runners.is_dead(signer))
        } else {
            record.is_finished()
        };
        if needs_signer {
            transaction.set_signer(id, Some(self.store.runners.own()?.id))?;
        }
        Ok(())
    }

    fn save(
        &self,
        transaction: &Transaction,
        record: &mut Record,
        number: usize,
        before: &CheckResult,
    ) -> Result<()> {
        let result = &mut record.results[number - 1];
        if before.blocker.is_none() {
            result.blocker = result.blocker.take().map(|blocker| self.actor.fit(blocker));
        }
        if let (None, Some(at)) = (before.started_at, result.started_at) {
            let request = &record.request;
            transaction.append(&Entry::Start(Start {
                request: request.id,
                check: number,
                snapshot: request.snapshot.id,
                attempt_key: request.attempt_key(&request.checks[number - 1]),
                executor: self.actor.name().to_owned(),
                at,
            }))?;
        }
        transaction.save_result(record, number)
    }

    pub fn is_lost(&self, result: &CheckResult) -> bool {
        result
            .runner
            .is_some_and(|runner| self.store.runners.is_dead(runner))
    }

    /// Marks the checks that may start as running here. Once that is committed, nobody else can start them.
    pub fn claim(
        &self,
        transaction: &Transaction,
        record: &mut Record,
        only: Option<usize>,
    ) -> Result<Vec<usize>> {
        record.skip_ruled_out();
        let mut looked_up = Vec::new();
        // A result that is taken over frees its place at once, for the checks that follow.
        while let Some(number) = record
            .startable(only)
            .into_iter()
            .find(|number| !looked_up.contains(number))
        {
            match earlier_result(self.store, transaction, &record.request, number)? {
                Some(result) => {
                    record.results[number - 1] = result;
                    record.skip_ruled_out();
                }
                None => looked_up.push(number),
            }
        }
        let numbers = record.startable(only);
        for &number in &numbers {
            let key = record
                .request
                .attempt_key(&record.request.checks[number - 1]);
            record.results[number - 1] = CheckResult {
                runner: Some(self.store.runners.own()?.id),
                executor: Some(self.actor.identity.clone()),
                started_at: Some(Timestamp::now()),
                earlier_attempts: transaction.attempts(record.request.id, key)?,
                ..CheckResult::new(Outcome::Running)
            };
        }
        Ok(numbers)
    }

    /// Gives a finished request its receipt, or waits for the runner that is to sign. That one may have another key.
    pub fn sign(&self, mut record: Record) -> Result<Record> {
        loop {
            record = self.sign_if_ours(record)?;
            if !record.awaits_signature() {
                return Ok(record);
            }
            self.context.stop_if_interrupted()?;
            std::thread::sleep(POLL);
            record = self.commit(record.request.id, |_, _| Ok(()))?;
        }
    }

    fn sign_if_ours(&self, record: Record) -> Result<Record> {
        let id = record.request.id;
        let signer = || self.store.read(|transaction| transaction.signer(id));
        if !record.awaits_signature()
            || !signer()?.is_some_and(|signer| self.store.runners.is_own(signer))
        {
            return Ok(record);
        }
        match self
            .keys
            .signer()
            .and_then(|signer| receipt::issue(&record, signer))
        {
            Ok(envelope) => self
                .store
                .write(|transaction| add_receipt(transaction, id, &envelope)),
            Err(fault) => {
                self.store
                    .write(|transaction| match transaction.signer(id)? {
                        Some(_) => transaction.set_signer(id, Some(NOBODY)),
                        None => Ok(()),
                    })?;
                Err(with_results_kept(fault, id))
            }
        }
    }

    /// The finished requests whose signer failed.
    pub fn left_unsigned(&self) -> Result<Vec<RequestId>> {
        let held = self.store.read(|transaction| transaction.held())?;
        let unsigned = held.into_iter().filter(|(_, runner)| *runner == NOBODY);
        Ok(unsigned.map(|(id, _)| id).collect())
    }

    /// Settles what dead runners held. Returns the signer's fault, if one left a request unsigned.
    pub fn settle_lost(&self) -> Result<Option<Error>> {
        let mut signers_fault = None;
        for (id, runner) in self.store.read(|transaction| transaction.held())? {
            // A server signs for its teams in a thread of its own, and tells whoever waits.
            let is_for_later =
                runner == NOBODY && (self.context.team.is_some() || signers_fault.is_some());
            if is_for_later || !self.store.runners.is_dead(runner) || self.is_teams_backup()? {
                continue;
            }
            match self.update(id, |_| {}) {
                Err(fault) if fault.is_about_signer() => signers_fault = Some(fault),
                settled => _ = settled?,
            }
        }
        Ok(signers_fault)
    }

    /// That has no key which its server would trust, so its receipts wait until it is restored.
    fn is_teams_backup(&self) -> Result<bool> {
        Ok(Manifest::read(&self.context.keys)?.is_some_and(|manifest| manifest.team.is_some()))
    }

    pub fn block(&self, id: RequestId, blocker: Blocker) -> Result<Record> {
        self.update(id, |record| record.block_waiting(blocker))
    }

    pub fn cancel(&self, id: RequestId) -> Result<Record> {
        let asked = Instant::now();
        loop {
            let record = self.sign_if_ours(self.commit(id, |_, record| {
                record.cancel();
                Ok(())
            })?)?;
            if record.state() == State::Settled
                || asked.elapsed() > CANCEL_TIMEOUT
                || self.context.is_interrupted()
            {
                return Ok(record);
            }
            std::thread::sleep(POLL);
        }
    }

    pub fn approve(&self, id: RequestId) -> Result<Record> {
        self.update(id, |record| {
            if record.state() == State::AwaitingApproval {
                record.approval = Some(Approval {
                    by: self.actor.identity.clone(),
                    at: Timestamp::now(),
                });
            }
        })
    }
}

fn with_results_kept(mut fault: Error, id: RequestId) -> Error {
    if let Error::Invalid {
        message, remedy, ..
    }
    | Error::Declined {
        message, remedy, ..
    } = &mut fault
    {
        *message = format!("The request {id:.12} has ended, and has no receipt yet. {message}");
        remedy.push_str(" Its results are kept, and get their receipt without running again.");
    }
    fault
}

/// Two threads of a server may sign at once. The first receipt stays.
fn add_receipt(transaction: &Transaction, id: RequestId, envelope: &[u8]) -> Result<Record> {
    let mut record = transaction.record(id)?;
    if record.receipt.is_none() {
        let digest = Digest::of(envelope);
        record.receipt = Some(digest);
        transaction.append(&Entry::Receipt {
            request: id,
            envelope: digest,
            at: Timestamp::now(),
        })?;
        transaction.save_progress(&record, Some(envelope))?;
        transaction.set_signer(id, None)?;
    }
    Ok(record)
}
