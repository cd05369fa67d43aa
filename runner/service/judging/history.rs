//! Gathering the requests and remarks that bear on a change.

use std::collections::{BTreeMap, BTreeSet};

use crate::evidence::{Entry, History};
use crate::model::{Digest, Record, RequestId, Result, ReviewVerdict, Said};
use crate::policy::Policy;
use crate::service::Service;
use crate::store::Transaction;

pub(super) fn load_history(
    transaction: &Transaction,
    placed: impl IntoIterator<Item = (i64, RequestId)>,
) -> Result<History> {
    let in_order: BTreeMap<_, _> = placed.into_iter().collect();
    let entries = in_order
        .into_values()
        .map(|id| Ok(Entry { record: transaction.record(id)?, remarks: transaction.remarks(id)? }));
    Ok(History(entries.collect::<Result<_>>()?))
}

impl Service {
    /// The request, the other attempts of its task, and the requests on its snapshot that anyone remarked on.
    /// It is empty if there is nothing but the request itself.
    pub(super) fn history(&self, transaction: &Transaction, record: &Record) -> Result<History> {
        let request = &record.request;
        let mut placed = transaction.remarked_requests_on(request.snapshot.id)?;
        if let Some(task) = &request.judging.task {
            placed.extend(transaction.requests_of_task(&task.name)?);
        }
        if !placed.is_empty() {
            placed.extend(transaction.place_of(request.id)?);
        }
        load_history(transaction, placed)
    }

    /// The requests on the snapshot and the other attempts of their tasks, without the remarks that cannot count.
    pub(super) fn history_for_gate(&self, snapshot: Digest, base: Digest, policy: &Policy) -> Result<History> {
        let (mut history, first) = self.store()?.read(|transaction| {
            let on_snapshot = load_history(transaction, transaction.requests_on(snapshot)?)?;
            let tasks: BTreeSet<_> = on_snapshot
                .0
                .iter()
                .filter_map(|entry| Some(&entry.record.request.judging.task.as_ref()?.name))
                .collect();
            let first = transaction.first_request_on(snapshot)?;
            if tasks.is_empty() {
                return Ok((on_snapshot, first));
            }
            let attempts =
                tasks.into_iter().map(|task| transaction.requests_of_task(task)).collect::<Result<Vec<_>>>()?;
            Ok((
                load_history(transaction, attempts.concat().into_iter().chain(transaction.requests_on(snapshot)?))?,
                first,
            ))
        })?;
        // The author could have made the request under a laxer policy, or had another make it.
        let may_accept_own = policy.settings.admission.self_approval && self.surroundings.hosting.is_none();
        let bases = history.bases_of(snapshot, base, policy.admitted().digest);
        history.disregard(|record, remark| {
            let is_own = first.iter().chain([record]).any(|record| record.request.requester.name == remark.by.name);
            // A base that the author chose may have hidden part of the change from whoever looked.
            let saw_another_change =
                record.request.judging.base.as_ref().is_some_and(|shown| !bases.contains(&shown.id));
            match &remark.said {
                Said::Review { review } => (is_own || saw_another_change) && review.verdict == ReviewVerdict::Approve,
                Said::Acceptance { .. } => is_own && !may_accept_own || saw_another_change,
                _ => false,
            }
        });
        Ok(history)
    }
}
