//! Running what is queued.

use std::collections::BTreeSet;

use super::host::{Host, contained};
use super::queue::Job;
use crate::model::{
    Blocker, BlockerCode, Error, Member, Outcome, Record, RequestId, Result, TeamName,
};
use crate::policy::Policy;
use crate::service::audit::prune_if_due;
use crate::service::deferred::{Offer, resume};
use crate::service::executing::{Event, Observer};
use crate::service::requests::HIDDEN_BY_FAULT;
use crate::service::steps::Service;
use crate::service::team_policy::load_floor;
use crate::store::Queued;

struct Announcer<'a>(&'a Host, RequestId);

impl Observer for Announcer<'_> {
    fn observe(&self, event: Event) {
        match event {
            Event::Changed(checks) if checks.len() > 1 => {
                let settled = checks.iter().filter(|(_, outcome)| outcome.is_settled());
                settled.for_each(|(label, _)| self.0.own.context.fail_point(label.as_bytes()));
                self.0.announce(self.1, None);
            }
            Event::Output { bytes, .. } => self.0.own.context.fail_point(bytes),
            Event::Changed(_) | Event::SettingUp(_) | Event::Judging(_) => {}
        }
    }
}

impl Host {
    /// Returns once the server is draining and the running checks have ended. What still waits stays stored.
    pub fn work(self: &std::sync::Arc<Self>) {
        std::thread::scope(|scope| {
            super::pulls::work(self, scope);
            scope.spawn(|| self.keep_witnessed());
            scope.spawn(|| self.sign_what_waits());
            for _ in 0..self.settings.jobs.get() {
                scope.spawn(|| {
                    while let Some((job, _slots)) = self.queue.next(|| self.is_draining()) {
                        let team = job.team.clone();
                        let request = job.queued.request;
                        if let Err(fault) = contained(|| self.run(job)) {
                            self.log_fault(&team, request, &fault);
                        }
                    }
                });
            }
        });
    }

    fn log_fault(&self, team: &TeamName, request: RequestId, fault: &Error) {
        tracing::error!(%team, %request, fault = self.redact(&fault.to_string()), "a request could not be run");
    }

    /// A request runs under the settings that it was admitted with, and the floor may have risen since.
    fn held_to_floor(&self, service: &Service, id: RequestId) -> Result<Record> {
        let record = service.store()?.record(id)?;
        let Some(floor) = &self.settings.policy else {
            return Ok(record);
        };
        let lines = Policy::as_admitted(&record.request.policy)
            .falls_below(&load_floor(floor, &self.own.context.folder)?);
        if lines.is_empty() {
            return Ok(record);
        }
        let message = format!(
            "The server's policy is stricter than the one that was admitted. {}.",
            lines.join("; ")
        );
        let blocker = Blocker::new(
            BlockerCode::EnvironmentMismatch,
            message,
            "Make the request again.",
        );
        service.requests()?.block(id, blocker)
    }

    /// While no policy holds for a team, what it was promised waits.
    fn run(&self, job: Job) -> Result<()> {
        let Ok(policy) = self.policy_of(&job.team) else {
            self.queue.postpone(job);
            return Ok(());
        };
        let Job { team, queued, .. } = &job;
        let executor = Member::named(team.clone(), queued.executor.clone(), BTreeSet::new());
        let service = self.service_for(&executor, &policy)?;
        let id = queued.request;
        let resumed = contained(|| {
            let record = self.held_to_floor(&service, id)?;
            let ready_at = (record.approval.as_ref())
                .map_or(record.request.created_at, |approval| approval.at);
            let waited = jiff::Timestamp::now().duration_since(ready_at);
            self.measures.queue_seconds.observe(waited.as_secs_f64());
            resume(
                &service,
                record,
                queued.only,
                &Offer::default(),
                &Announcer(self, id),
            )
        });
        let verdict = match resumed {
            Ok(resumed) => resumed.record.verdict(),
            Err(Error::Interrupted) => return Ok(()),
            // `sign_what_waits` takes it from here, and the team's next job need not wait.
            Err(fault) if fault.is_about_signer() && service.store()?.record(id)?.is_finished() => {
                return Ok(());
            }
            Err(fault) => {
                self.log_fault(team, id, &fault);
                let Ok(record) = give_up(&service, queued, fault) else {
                    // The key or the store cannot be read. The job waits for it, and runs nothing twice.
                    self.queue.postpone(job);
                    return Ok(());
                };
                record.verdict()
            }
        };
        if verdict.is_none() {
            service
                .store()?
                .write(|transaction| transaction.dequeue(queued))?;
        }
        self.announce(id, verdict);
        tracing::info!(%team, request = %id, verdict = verdict.map(|verdict| verdict.name()), "ran");
        prune_if_due(&service, &policy);
        Ok(())
    }
}

/// Whoever waits for the request must hear of it. The server lives on, so nobody else would settle what the job claimed.
fn give_up(service: &Service, queued: &Queued, fault: Error) -> Result<Record> {
    let blocker = fault.into_blocker();
    let own = Some(service.store()?.runners.own()?.id);
    service.requests()?.update(queued.request, |record| {
        for (number, result) in (1..).zip(&mut record.results) {
            if result.outcome == Outcome::Running
                && result.runner == own
                && queued.only.is_none_or(|only| only == number)
            {
                *result = result.lost(HIDDEN_BY_FAULT);
            }
        }
        record.block_waiting(blocker);
    })
}
