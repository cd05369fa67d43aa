//! The one way in which a stored request changes: inside a transaction, with its consequences.

use jiff::Timestamp;

use super::Service;
use crate::model::{CheckResult, Digest, Outcome, Record, RequestId, Result, State};
use crate::receipt;
use crate::receipt::ledger::{Entry, Start};
use crate::store::{Manifest, Transaction};

impl Service {
    pub(super) fn update<T>(
        &self,
        id: RequestId,
        change: impl FnOnce(&mut Record, &Transaction) -> Result<T>,
    ) -> Result<(Record, T)> {
        self.key()?;
        self.store()?.write(|transaction| self.apply(transaction, transaction.record(id)?, change))
    }

    /// The change that settles a request also signs its receipt, so neither is ever stored without the other.
    /// Each start and each receipt reaches the ledger in the same way.
    pub(super) fn apply<T>(
        &self,
        transaction: &Transaction,
        mut record: Record,
        change: impl FnOnce(&mut Record, &Transaction) -> Result<T>,
    ) -> Result<(Record, T)> {
        let (store, own) = (self.store()?, self.runner.get().map(|runner| runner.id));
        let (results, progress) = (record.results.clone(), (record.approval.clone(), record.cancel_requested));
        for result in &mut record.results {
            if result.runner.is_some_and(|runner| Some(runner) != own && !store.is_alive(runner)) {
                let reason = Some("The runner died before it saw the check end.".to_owned());
                *result = CheckResult { outcome: Outcome::Unknown, runner: None, reason, ..result.clone() };
            }
        }
        record.skip_ruled_out();
        let value = change(&mut record, transaction)?;
        if record.receipt.is_some() {
            return Ok((record, value));
        }
        record.skip_ruled_out();
        if let Some(team) = self.members_team() {
            for (result, _) in record.results.iter_mut().zip(&results).filter(|(_, before)| before.blocker.is_none()) {
                result.blocker = result.blocker.take().map(|blocker| blocker.on_server(team));
            }
        }

        let request = &record.request;
        for ((number, check, result), before) in record.checks().zip(&results).filter(|(row, before)| row.2 != *before)
        {
            transaction.save_result(&record, number)?;
            if let (None, Some(at)) = (before.started_at, result.started_at) {
                transaction.append(&Entry::Start(Start {
                    request: request.id,
                    check: number,
                    snapshot: request.snapshot.id,
                    attempt_key: request.attempt_key(check),
                    executor: self.surroundings.user.name.clone(),
                    at,
                }))?;
            }
        }
        if record.state() == State::Settled {
            let envelope = receipt::issue(&record, self.key()?)?;
            let digest = Digest::of(&envelope);
            transaction.append(&Entry::Receipt { request: request.id, envelope: digest, at: Timestamp::now() })?;
            record.receipt = Some(digest);
            transaction.save_progress(&record, Some(&envelope))?;
        } else if progress != (record.approval.clone(), record.cancel_requested) {
            transaction.save_progress(&record, None)?;
        }
        Ok((record, value))
    }

    /// Marks the checks that may start as running here. Once that is committed, nobody else can start them.
    pub(super) fn claim(
        &self,
        record: &mut Record,
        only: Option<usize>,
        transaction: &Transaction,
    ) -> Result<Vec<usize>> {
        record.skip_ruled_out();
        let numbers = record.startable(only);
        for &number in &numbers {
            let key = record.request.attempt_key(&record.request.checks[number - 1]);
            record.results[number - 1] = CheckResult {
                runner: Some(self.runner()?.id),
                executor: Some(self.surroundings.user.clone()),
                started_at: Some(Timestamp::now()),
                earlier_attempts: transaction.attempts(record.request.id, key)?,
                ..CheckResult::new(Outcome::Running)
            };
        }
        Ok(numbers)
    }

    pub(super) fn settle_lost_checks(&self) -> Result<()> {
        let store = self.store()?;
        for (id, runner) in store.read(|transaction| transaction.running())? {
            if !store.is_alive(runner) && !self.is_teams_backup()? {
                self.update(id, |_, _| Ok(()))?;
            }
        }
        Ok(())
    }

    /// That has no key which its server would trust, so its receipts wait until it is restored.
    fn is_teams_backup(&self) -> Result<bool> {
        Ok(Manifest::read(&self.surroundings.keys)?.is_some_and(|manifest| manifest.team.is_some()))
    }
}
