//! The part of a result that judges the change.

use serde::{Deserialize, Serialize};

use crate::evidence::{CriterionRow, MatchedFinding, criterion_rows, match_findings};
use crate::model::{Record, Remark, Result, Task};
use crate::policy::Policy;
use crate::service::Service;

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

impl Service {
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
