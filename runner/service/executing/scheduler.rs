//! Runs a request's checks, each on a thread of its own, until there is nothing left to do or wait for.
//!
//! The store is the only coordinator. Any number of processes may execute one request: each runs the
//! checks that it claimed, and waits for the others'.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::attempt::Attempt;
use super::base_run::{TestedBase, run_with_base};
use super::execution::Execution;
use super::observer::Event;
use super::setup::prepare_layers;
use crate::machine::InBackground;
use crate::model::{CheckResult, Error, Outcome, Record, Result, State};
use crate::service::requests::{HIDDEN_BY_FAULT, Requests};

/// How often the store is read, for a cancellation and for what other runners did.
const POLL: Duration = Duration::from_millis(50);
/// How long results wait for a store that cannot be written, after the last check here has ended.
const WRITE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Finished {
    /// It may still await its signature.
    pub record: Record,
    /// Whether this process ran any check.
    pub took_part: bool,
    /// Dropping them waits for the last sandboxes to go.
    pub teardowns: Vec<InBackground>,
}

/// What this process knows beside the stored request.
#[derive(Default)]
struct Progress {
    only: Option<usize>,
    /// Claimed here, and not yet started.
    claimed: Vec<usize>,
    running: usize,
    /// Ended here, and not yet stored.
    unsaved: Vec<(usize, CheckResult)>,
    took_part: bool,
    interrupted: bool,
    /// A runner has died with one of the checks.
    has_lost_check: bool,
    last_end: Option<Instant>,
    teardowns: Vec<InBackground>,
}

type Ended = (usize, (CheckResult, Option<InBackground>));

impl Progress {
    /// Returns whether any check has ended here.
    fn wait_for(&mut self, ended: &mpsc::Receiver<Ended>) -> bool {
        let Ok(first) = ended.recv_timeout(POLL) else {
            return false;
        };
        self.teardowns.retain(|teardown| !teardown.is_done());
        for (number, (result, teardown)) in [first].into_iter().chain(ended.try_iter()) {
            self.running -= 1;
            self.unsaved.push((number, result));
            self.teardowns.extend(teardown);
        }
        self.last_end = Some(Instant::now());
        true
    }

    fn may_wait_for_the_store(&self) -> bool {
        !self.interrupted
            && (self.running > 0
                || self
                    .last_end
                    .is_some_and(|end| end.elapsed() < WRITE_TIMEOUT))
    }

    /// Someone who only waits for another's run, or runs one check of it, leaves the rest alone.
    fn must_cancel(&self) -> bool {
        self.interrupted && self.took_part && self.only.is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Start,
    /// Store what has happened here, and claim what may start.
    Commit,
    Wait,
    Finish,
}

fn next_step(record: &Record, here: &Progress) -> Step {
    let is_done = here
        .only
        .and_then(|only| record.result(only))
        .is_some_and(|result| result.outcome.is_settled());
    let may_claim = !here.interrupted && !record.startable(here.only).is_empty();
    let cancels = here.must_cancel() && !record.cancel_requested && !record.is_finished();
    let waits_for_others = record.has(Outcome::Running) && (here.took_part || !here.interrupted);
    if !here.claimed.is_empty() {
        Step::Start
    } else if !here.unsaved.is_empty() || cancels {
        Step::Commit
    } else if here.running == 0 && is_done {
        Step::Finish
    } else if may_claim || here.has_lost_check {
        Step::Commit
    } else if here.running > 0 || waits_for_others {
        Step::Wait
    } else {
        Step::Finish
    }
}

/// `claimed` are the checks that this process has already claimed in `record`.
pub fn execute(
    requests: Requests,
    execution: &Execution,
    mut record: Record,
    claimed: Vec<usize>,
    only: Option<usize>,
) -> Result<Finished> {
    let request = &record.request.clone();
    let mut here = Progress {
        only,
        claimed,
        ..Progress::default()
    };
    let mut layers = Vec::new();
    if here.claimed.is_empty()
        && record.has(Outcome::NotRun)
        && record.state() != State::AwaitingApproval
    {
        // Someone who only waits for another's setup leaves the request alone.
        let prepared = prepare_layers(execution, &record)
            .transpose()
            .ok_or(Error::Interrupted)?;
        record = requests.commit(request.id, |transaction, record| {
            match prepared {
                Ok(prepared) => layers = prepared,
                Err(Error::Interrupted) => record.cancel(),
                Err(error) => record.block_waiting(error.into_blocker()),
            }
            here.claimed = requests.claim(transaction, record, only)?;
            Ok(())
        })?;
    }

    let tested_base = &TestedBase::new();
    let cancelled = &AtomicBool::new(false);
    let (sender, ended) = mpsc::channel();
    let mut shown = Vec::new();
    std::thread::scope(|scope| {
        let _on_exit = CancelOnDrop(cancelled);
        loop {
            show_changes(execution, &record, &mut shown);
            here.interrupted = requests.context.is_interrupted();
            here.has_lost_check = record.results.iter().any(|result| requests.is_lost(result));
            cancelled.store(
                record.cancel_requested || here.interrupted,
                Ordering::Relaxed,
            );
            let updated = match next_step(&record, &here) {
                Step::Finish => {
                    return Ok(Finished {
                        record,
                        took_part: here.took_part,
                        teardowns: here.teardowns,
                    });
                }
                Step::Start => {
                    for number in std::mem::take(&mut here.claimed) {
                        let claimed = CheckResult {
                            layers: layers.clone(),
                            ..record.results[number - 1].clone()
                        };
                        let attempt = Attempt {
                            request,
                            number,
                            check: &request.checks[number - 1],
                            claimed,
                            cancelled,
                        };
                        let sender = sender.clone();
                        scope.spawn(move || {
                            _ = sender
                                .send((number, run_contained(execution, &attempt, tested_base)))
                        });
                        here.running += 1;
                        here.took_part = true;
                    }
                    continue;
                }
                Step::Commit => commit(requests, &record, &mut here),
                Step::Wait if here.wait_for(&ended) => continue,
                Step::Wait => requests.store.record(request.id),
            };
            match updated {
                // A check that has filled the disk frees it when it ends, and must not take its neighbours with it.
                Err(Error::Fault(_)) if here.may_wait_for_the_store() => _ = here.wait_for(&ended),
                updated => record = updated?,
            }
        }
    })
}

fn commit(requests: Requests, record: &Record, here: &mut Progress) -> Result<Record> {
    let mut claimed = Vec::new();
    let record = requests.commit(record.request.id, |transaction, record| {
        for (number, result) in &here.unsaved {
            // A settled result is final, even one that another process gave up for lost.
            if let Some(stored) = record
                .result_mut(*number)
                .filter(|stored| stored.outcome == Outcome::Running)
            {
                stored.clone_from(result);
            }
        }
        if here.must_cancel() {
            record.cancel();
        } else if !here.interrupted {
            claimed = requests.claim(transaction, record, here.only)?;
        }
        Ok(())
    })?;
    here.unsaved.clear();
    here.claimed = claimed;
    Ok(record)
}

fn run_contained(
    execution: &Execution,
    attempt: &Attempt,
    tested_base: &TestedBase,
) -> (CheckResult, Option<InBackground>) {
    match catch_unwind(AssertUnwindSafe(|| {
        run_with_base(execution, attempt, tested_base)
    })) {
        Ok((result, teardown)) => (result, teardown.map(InBackground::drop)),
        Err(_) => (attempt.claimed.lost(HIDDEN_BY_FAULT), None),
    }
}

fn show_changes(execution: &Execution, record: &Record, shown: &mut Vec<Outcome>) {
    if !record.outcomes().eq(shown.iter().copied()) {
        *shown = record.outcomes().collect();
        let checks = record
            .checks()
            .map(|(_, check, result)| (check.label(), result.outcome));
        execution.observer.observe(Event::Changed(checks.collect()));
    }
}

/// A scope waits for its threads, even after an error or a panic of its own.
struct CancelOnDrop<'a>(&'a AtomicBool);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
