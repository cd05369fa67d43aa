//! The budget of attempts that a task has.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::model::{Blocker, BlockerCode, Error, InputCode, Record, Request, Result, Said, State, Task, Verdict, text};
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

impl Service {
    /// On a server, work that continues a requester's unfinished task belongs to it, whatever it is called.
    pub(in crate::service) fn task_of(&self, named: Option<&str>, request: &Request) -> Result<Option<Task>> {
        let adopt = |transaction: &Transaction| {
            let Some(latest) = transaction.latest_attempt_by(&request.requester.name)? else { return Ok(None) };
            let is_accepted = transaction
                .remarks(latest.request.id)?
                .iter()
                .any(|remark| matches!(remark.said, Said::Acceptance { .. }));
            let is_objected_to = transaction
                .remarks(latest.request.id)?
                .iter()
                .filter_map(|remark| remark.review())
                .any(|review| review.verdict != crate::model::ReviewVerdict::Approve);
            let is_finished = is_accepted || latest.verdict() == Some(Verdict::Pass) && !is_objected_to;
            let shares_a_command = request
                .checks
                .iter()
                .any(|check| latest.request.checks.iter().any(|earlier| earlier.command == check.command));
            let has_same_bytes = latest.request.snapshot.id == request.snapshot.id;
            let continues = !is_finished && (named.is_some() || shares_a_command)
                || has_same_bytes && named.is_some() && !is_accepted;
            Ok(latest.request.judging.task.filter(|_| continues).map(|task| task.name))
        };
        let adopted = if self.surroundings.hosting.is_some() { self.store()?.read(adopt)? } else { None };
        Ok(adopted.or(named.map(str::to_owned)).map(|name| Task { name, attempt: 0, budget: 0 }))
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
        let quoted = crate::model::Command::Argv(vec![task.name.clone()]);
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
            records.iter().try_for_each(|record| {
                self.refuse_own(record, "extend the budget of").map_err(<Blocker as Into<Error>>::into)
            })?;
            self.remark(transaction, latest, Said::Extension { task: name.to_owned(), attempts: by.get(), reason })?;
            let usual = Policy::as_admitted(&latest.request.policy).settings.judging.attempts;
            let budget = usual.saturating_add(granted).saturating_add(by.get());
            Ok(Budget { schema: "proctor.task/1".to_owned(), task: name.to_owned(), used: used(&records), budget })
        })
    }
}
