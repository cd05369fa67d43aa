//! The part of a result that judges the change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::evidence::{CriterionRow, Entry, History, MatchedFinding, criterion_rows, match_findings};
use crate::model::{Record, Remark, RequestId, Result, Task};
use crate::policy::Policy;
use crate::service::Service;
use crate::store::Transaction;

#[derive(Default, Serialize, Deserialize)]
pub struct Account {
    pub task: Option<Task>,
    pub spec: Option<String>,
    pub criteria: Vec<CriterionRow>,
    /// Reviews, sign-offs and challenges of this request, oldest first.
    pub remarks: Vec<Remark>,
    /// The blocking findings of reviews so far, held against this run.
    pub review_findings: Vec<MatchedFinding>,
    /// The failures that none of them mentions.
    pub new_failures: Vec<String>,
}

pub(super) fn load(transaction: &Transaction, placed: impl IntoIterator<Item = (i64, RequestId)>) -> Result<History> {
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
        load(transaction, placed)
    }

    pub(in crate::service) fn account(&self, record: &Record) -> Result<Account> {
        let (judging, history) =
            (&record.request.judging, self.store()?.read(|transaction| self.history(transaction, record))?);
        let (review_findings, new_failures) = match_findings(record, &history);
        let all_need_review =
            !judging.criteria.is_empty() && Policy::as_admitted(&record.request.policy).settings.gate.review;
        Ok(Account {
            task: judging.task.clone(),
            spec: judging.spec.clone(),
            criteria: criterion_rows(record, &history, all_need_review),
            remarks: history.entry(record.request.id).map(|entry| entry.remarks.clone()).unwrap_or_default(),
            review_findings,
            new_failures,
        })
    }
}
