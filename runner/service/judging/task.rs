//! The budget of attempts that a task has.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::history::load_history;
use crate::evidence::{Entry, History};
use crate::model::{
    BlockerCode, Check, Command, Error, InputCode, Outcome, Record, Request, Result, ReviewVerdict, Said, State, Task,
    Verdict, text,
};
use crate::policy::Policy;
use crate::service::Service;
use crate::store::Transaction;

#[derive(Serialize, Deserialize)]
pub struct Budget {
    schema: String,
    pub task: String,
    pub used: u32,
    pub budget: u32,
}

/// The task's attempts, oldest first, and how many more it has been granted.
fn attempts(transaction: &Transaction, name: &str) -> Result<(Vec<Record>, u32)> {
    let (mut records, mut granted) = (Vec::new(), 0u32);
    for (_, id) in transaction.requests_of_task(name)? {
        for remark in transaction.remarks(id)? {
            if let Said::Extension { attempts, .. } = remark.said {
                granted = granted.saturating_add(attempts);
            }
        }
        records.push(transaction.record(id)?);
    }
    Ok((records, granted))
}

/// A request in which nothing could run costs nothing.
fn used(records: &[Record]) -> u32 {
    let counts = |record: &&Record| {
        record.state() != State::Settled || record.results.iter().any(|result| result.started_at.is_some())
    };
    u32::try_from(records.iter().filter(counts).count()).unwrap_or(u32::MAX)
}

/// A task ends when a person accepts it, or when an attempt passes all that ever failed in it, with its criteria.
/// It never ends while it is rejected.
fn continues(task: &History, request: &Request, is_named: bool) -> bool {
    let Some(Entry { record: latest, remarks }) = task.0.last() else { return false };
    let (records, is_accepted) = (
        || task.0.iter().map(|entry| &entry.record),
        remarks.iter().any(|remark| matches!(remark.said, Said::Acceptance { .. })),
    );
    let has = |request: &Request, check: &Check| request.checks.iter().any(|own| own.command == check.command);
    let is_objected_to = task.standing_reviews().any(|(_, remark, review)| {
        review.verdict == ReviewVerdict::Reject
            || review.verdict == ReviewVerdict::RequestChanges && remark.request == latest.request.id && !is_accepted
    });
    let is_mended = latest.verdict() == Some(Verdict::Pass)
        && records()
            .flat_map(Record::checks)
            .all(|(_, check, result)| result.outcome != Outcome::Failed || has(&latest.request, check))
        && records()
            .all(|record| record.request.judging.criteria.is_empty() || !latest.request.judging.criteria.is_empty());
    if is_objected_to || !(is_accepted || is_mended) {
        is_named || records().any(|record| record.request.checks.iter().any(|check| has(request, check)))
    } else {
        is_named && !is_accepted && latest.request.snapshot.id == request.snapshot.id
    }
}

impl Service {
    /// On a server, work that continues a requester's unfinished task belongs to it, whatever it is called.
    pub(in crate::service) fn task_of(&self, named: Option<&str>, request: &Request) -> Result<Option<Task>> {
        let adopt = |transaction: &Transaction| {
            let Some(latest) = transaction.latest_attempt_by(&request.requester.name)? else { return Ok(None) };
            let Some(task) = latest.request.judging.task else { return Ok(None) };
            let history = load_history(transaction, transaction.requests_of_task(&task.name)?)?;
            Ok(continues(&history, request, named.is_some()).then_some(task.name))
        };
        let adopted = if self.surroundings.hosting.is_some() { self.store()?.read(adopt)? } else { None };
        Ok(adopted.or(named.map(str::to_owned)).map(|name| Task { name, attempt: 0, budget: 0, adopted: None }))
    }

    /// Numbers the request within its task, or refuses it.
    pub(in crate::service) fn charge(
        &self,
        transaction: &Transaction,
        request: &mut Request,
        policy: &Policy,
    ) -> Result<()> {
        let Some(task) = &mut request.judging.task else { return Ok(()) };
        let (records, granted) = attempts(transaction, &task.name)?;
        (task.attempt, task.budget) =
            (used(&records).saturating_add(1), policy.settings.judging.attempts.saturating_add(granted));
        if task.attempt <= task.budget {
            return Ok(());
        }
        let quoted = Command::Argv(vec![task.name.clone()]);
        Err(Error::refused(
            BlockerCode::BudgetExhausted,
            format!("The task `{}` has used its {}.", task.name, text::count(task.budget, "attempt")),
            format!("Stop, and tell a person what you tried. They can allow more with `proctor task extend {quoted}`."),
        ))
    }

    pub fn extend_task(&self, name: &str, by: NonZeroU32, reason: Option<String>) -> Result<Budget> {
        self.key()?;
        self.store()?.write(|transaction| {
            let (records, granted) = attempts(transaction, name)?;
            let latest = records.last().ok_or_else(|| {
                Error::invalid(
                    InputCode::NotFound,
                    format!("There is no task `{name}`."),
                    "Give the name that --task was given.",
                )
            })?;
            records
                .iter()
                .try_for_each(|record| self.refuse_own(record, "extend the budget of").map_err(Error::Refused))?;
            self.remark(transaction, latest, Said::Extension { task: name.to_owned(), attempts: by.get(), reason })?;
            let usual = Policy::as_admitted(&latest.request.policy).settings.judging.attempts;
            let budget = usual.saturating_add(granted).saturating_add(by.get());
            Ok(Budget { schema: "proctor.task/1".to_owned(), task: name.to_owned(), used: used(&records), budget })
        })
    }
}
