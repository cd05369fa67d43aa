//! Running what is queued.

use std::collections::BTreeSet;

use super::Host;
use super::queue::Job;
use crate::model::{Error, Member, Record, RequestId, Result, State, TeamName};
use crate::policy::Policy;
use crate::service::Service;
use crate::service::execute::{Event, Observer};
use crate::store::Queued;

struct Announcer<'a>(&'a Host, RequestId);

impl Observer for Announcer<'_> {
    fn observe(&self, event: Event) {
        if let Event::Changed(checks) = event
            && checks.len() > 1
        {
            self.0.announce(self.1, None);
        }
    }
}

pub(super) fn team_limit(policy: &Policy) -> usize {
    policy.settings.hosting.running.map_or(usize::MAX, |limit| limit.get() as usize)
}

pub(super) fn job_for(team: &TeamName, queued: Queued, record: &Record, policy: &Policy) -> Job {
    let weight = if queued.only.is_some() { 1 } else { record.request.jobs.min(record.results.len()) };
    Job { team: team.clone(), queued, weight, team_limit: team_limit(policy) }
}

impl Host {
    /// Queues what a team's store has promised, or only one request of that. What awaits approval stays where it is.
    pub(super) fn take_up(&self, team: &TeamName, only: Option<RequestId>) -> Result<()> {
        let service = self.team(team)?;
        for queued in service.store()?.read(|transaction| transaction.queued())? {
            if only.is_none_or(|only| only == queued.request) {
                let record = service.find(&queued.request.into())?;
                if record.state() != State::AwaitingApproval {
                    let policy = Policy::as_admitted(&record.request.policy);
                    self.queue.reserve(team, None)?.fill(job_for(team, queued, &record, &policy));
                }
            }
        }
        Ok(())
    }

    /// Returns once the server is draining and the running checks have ended. What still waits stays stored.
    pub fn work(&self) {
        std::thread::scope(|scope| {
            for _ in 0..self.settings.jobs.get() {
                scope.spawn(|| {
                    while let Some((job, _slots)) = self.queue.next(|| self.is_draining()) {
                        if let Err(fault) = self.run(&job) {
                            tracing::error!(team = %job.team, request = %job.queued.request, fault = self.redact(&fault.to_string()), "a request could not be run");
                        }
                    }
                });
            }
        });
    }

    fn run(&self, Job { team, queued, .. }: &Job) -> Result<()> {
        let service =
            self.service_for(&Member { team: team.clone(), name: queued.executor.clone(), roles: BTreeSet::new() })?;
        let id = queued.request;
        let verdict = match service.resume(
            service.store()?.read(|transaction| transaction.record(id))?,
            queued.only,
            &Announcer(self, id),
        ) {
            Ok(resumed) => resumed.record.verdict(),
            Err(Error::Interrupted) => return Ok(()),
            Err(fault) => block(&service, id, fault)?.verdict(),
        };
        if verdict.is_none() {
            service.store()?.write(|transaction| transaction.dequeue(queued))?;
        }
        self.announce(id, verdict);
        tracing::info!(%team, request = %id, verdict = verdict.map(|verdict| verdict.name()), "ran");
        service.prune_if_due(&self.policy_of(team)?.1);
        Ok(())
    }
}

/// Whoever waits for the request must hear that it could not run.
fn block(service: &Service, id: RequestId, fault: Error) -> Result<Record> {
    let blocker = fault.into_blocker();
    let (record, ()) = service.update(id, |record, _| {
        record.block_waiting(blocker);
        Ok(())
    })?;
    Ok(record)
}
