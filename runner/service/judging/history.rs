//! Gathering the requests and remarks that bear on a change.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::carried::carried_objections;
use crate::evidence::{History, Objection, Run, adverse_part};
use crate::model::{Check, Digest, PullRef, Record, Repository, RequestId, Result};
use crate::snapshot::Files;
use crate::store::{Store, Transaction};

/// Of what a revoked key signed, it has only what speaks against the change.
fn run_of(transaction: &Transaction, id: RequestId) -> Result<Run> {
    let signed = transaction.signed_remarks(id)?.into_iter();
    let remarks = signed.filter_map(|signed| match signed.is_revoked {
        true => adverse_part(signed.remark),
        false => Some(signed.remark),
    });
    Ok(Run {
        is_revoked: transaction.has_revoked_receipt(id)?,
        ..Run::new(transaction.record(id)?, remarks.collect())
    })
}

/// Runs by their place in the order of admission.
#[derive(Default)]
struct Gathered(BTreeMap<i64, Run>);

impl Gathered {
    fn add(&mut self, transaction: &Transaction, placed: Vec<(i64, RequestId)>) -> Result<()> {
        for (place, id) in placed {
            if let Entry::Vacant(vacant) = self.0.entry(place) {
                vacant.insert(run_of(transaction, id)?);
            }
        }
        Ok(())
    }

    /// Another repository's task of the same name is another task.
    fn add_task(
        &mut self,
        transaction: &Transaction,
        name: &str,
        repository: Option<Repository>,
    ) -> Result<()> {
        let mut task = Self::default();
        task.add(transaction, transaction.requests_of_task(name)?)?;
        self.0.extend(
            task.0
                .into_iter()
                .filter(|(_, run)| Repository::may_be_same(run.repository, repository)),
        );
        Ok(())
    }

    /// Adds the other requests of each pull request that is here. Each gets the people who have joined it since.
    fn add_pulls(&mut self, transaction: &Transaction) -> Result<()> {
        let pulls = self.0.values().filter_map(|run| run.pull.as_ref());
        let pulls: BTreeSet<_> = pulls
            .map(|pull| (pull.repository.clone(), pull.number))
            .collect();
        for (repository, number) in pulls {
            self.add(
                transaction,
                transaction.requests_of_pull(&repository, number)?,
            )?;
            let people = transaction.pull_people(&repository, number)?;
            let is_of_it = |pull: &PullRef| pull.repository == repository && pull.number == number;
            for run in self
                .0
                .values_mut()
                .filter(|run| run.pull.as_ref().is_some_and(is_of_it))
            {
                let more = people.iter().filter(|name| !run.authors.contains(name));
                run.authors.extend(Vec::from_iter(more.cloned()));
            }
        }
        Ok(())
    }

    fn carry_over_rebases(&mut self, snapshot: Digest) {
        let own = self
            .0
            .values()
            .filter(|run| run.snapshot == snapshot && run.pull.is_some());
        let own = Vec::from_iter(own.cloned());
        for run in self.0.values_mut().filter(|run| !run.remarks.is_empty()) {
            if let Some(rebased) = own.iter().find_map(|later| run.rebased_onto(later)) {
                *run = rebased;
            }
        }
    }

    /// Adds the other attempts of each task and pull request that is here.
    fn with_tasks(mut self, transaction: &Transaction) -> Result<Self> {
        self.add_pulls(transaction)?;
        let mut tasks = Vec::new();
        for task in self
            .0
            .values()
            .filter_map(|run| Some((run.task.as_ref()?.name.clone(), run.repository)))
        {
            if !tasks.contains(&task) {
                tasks.push(task);
            }
        }
        for (name, repository) in tasks {
            self.add_task(transaction, &name, repository)?;
        }
        Ok(self)
    }

    /// Other line ends make other bytes, and no other change. Such a run brings its objections and nothing else.
    fn add_objections_to_other_checkouts(
        &mut self,
        transaction: &Transaction,
        snapshot: Digest,
    ) -> Result<()> {
        let Some(latest) = self.0.values().rfind(|run| run.snapshot == snapshot) else {
            return Ok(());
        };
        let view = transaction.record(latest.id)?.request.snapshot.view_id();
        for (place, id) in transaction.objected_requests_with_view(view)? {
            let history = history_of(transaction, &transaction.record(id)?)?;
            let Some(other) = history.run(id).filter(|other| other.snapshot != snapshot) else {
                continue;
            };
            let run = history.objections_of(other, snapshot);
            self.0.entry(place).or_insert(run);
        }
        Ok(())
    }

    fn into_history(self) -> History {
        History(self.0.into_values().collect())
    }
}

/// The request, those on its snapshot that anyone remarked on, and the other attempts of their tasks. It is empty
/// if there is nothing but the request itself, so that a plain run pays for one look-up.
pub fn history_of(transaction: &Transaction, record: &Record) -> Result<History> {
    let request = &record.request;
    let remarked = transaction.remarked_requests_on(request.snapshot.id)?;
    if remarked.is_empty() && request.judging.task.is_none() && request.judging.pull.is_none() {
        return Ok(History::default());
    }
    let mut gathered = Gathered::default();
    gathered.add(
        transaction,
        [remarked, transaction.place_of(request.id)?].concat(),
    )?;
    Ok(gathered.with_tasks(transaction)?.into_history())
}

pub(super) fn attempts(
    transaction: &Transaction,
    name: &str,
    repository: Option<Repository>,
) -> Result<History> {
    let mut gathered = Gathered::default();
    gathered.add_task(transaction, name, repository)?;
    Ok(gathered.into_history())
}

pub fn objections_to(transaction: &Transaction, record: &Record) -> Result<Vec<Objection>> {
    let request = &record.request;
    // A list asks this of every row, and most have no review anywhere near them.
    let task = request.judging.task.as_ref().map(|task| task.name.as_str());
    if request.judging.pull.is_none() && !transaction.has_reviews_near(request.snapshot.id, task)? {
        return Ok(Vec::new());
    }
    Ok(history_of(transaction, record)?.objections(request.snapshot.id))
}

/// Every request on the snapshot, and the other attempts at its change. `base` is what that started from.
pub(super) fn history_on(
    store: &Store,
    snapshot: Digest,
    change: Files,
    base: Option<Files>,
) -> Result<History> {
    let mut gathered = store.read(|transaction| {
        let mut gathered = Gathered::default();
        gathered.add(transaction, transaction.requests_on(snapshot)?)?;
        let mut gathered = gathered.with_tasks(transaction)?;
        gathered.add_objections_to_other_checkouts(transaction, snapshot)?;
        Ok(gathered)
    })?;
    if let Some(base) = base {
        let own = gathered.0.values().filter(|run| run.snapshot == snapshot);
        let own = Vec::from_iter(own.cloned());
        for (place, run) in carried_objections(store, &own, change, base)? {
            match gathered.0.get_mut(&place) {
                None => _ = gathered.0.insert(place, run),
                Some(known) if known.snapshot == snapshot => {}
                // As an earlier attempt, it still brings its criteria.
                Some(_) if !run.is_carried => _ = gathered.0.insert(-place, run),
                Some(known) => {
                    known.is_carried = !own.iter().any(|run| run.shares_task_with(known))
                }
            }
        }
    }
    gathered.carry_over_rebases(snapshot);
    Ok(gathered.into_history())
}

/// The starts that saw the same declared inputs as these runs' checks, on other snapshots.
pub(super) fn starts_elsewhere<'a>(
    transaction: &Transaction,
    runs: impl Iterator<Item = &'a Run>,
) -> Result<Vec<(Run, usize)>> {
    let mut keys = BTreeSet::new();
    let mut starts = Vec::new();
    for run in runs {
        let of_inputs = |check: &Check| Some(check.attempt_key(check.inputs_id?));
        for key in run
            .checks
            .iter()
            .filter_map(of_inputs)
            .filter(|key| keys.insert(*key))
        {
            for start in transaction.attempts(run.id, key)?.listed {
                let other = Run::new(transaction.record(start.request)?, Vec::new());
                if other.snapshot != run.snapshot {
                    starts.push((other, start.check));
                }
            }
        }
    }
    Ok(starts)
}

/// The same for a stored request, on its own base if it has one.
pub fn history_around(store: &Store, record: &Record) -> Result<History> {
    let objects = &store.objects;
    let snapshot = record.request.snapshot.id;
    let base = record
        .request
        .judging
        .base
        .as_ref()
        .filter(|base| objects.holds(base.id) && objects.holds(snapshot));
    let base = base.map(|base| Files::Stored(objects, base.id));
    history_on(store, snapshot, Files::Stored(objects, snapshot), base)
}
