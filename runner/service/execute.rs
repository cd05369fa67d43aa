//! Runs a request's checks, each on a thread of its own, until there is nothing left to do or wait for.
//!
//! The store is the only coordinator. Any number of processes may execute one request: each runs the
//! checks that it claimed, and waits for the others'.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::Service;
use super::attempt::Attempt;
use super::judging::TestedBase;
use crate::credentials::Secrets;
use crate::model::{Applicability, CheckResult, Error, Outcome, Record, RepoPath, Result, State, Stream};
use crate::policy::Policy;
use crate::sandbox::Backend;

/// How often the store is asked about cancellation and about other runners.
const POLL: Duration = Duration::from_millis(50);
/// How long results wait for a store that cannot be written, after the last check here has ended.
const WRITE_TIMEOUT: Duration = Duration::from_secs(3);

pub enum Event<'a> {
    /// Each check's label and outcome, whenever one has started or ended.
    Changed(Vec<(String, Outcome)>),
    /// A setup step is starting. Its output has the number 0.
    SettingUp(&'a str),
    /// Redacted output.
    Output { number: usize, stream: Stream, bytes: &'a [u8] },
}

pub trait Observer: Sync {
    /// Must not block for long: a check's output waits meanwhile.
    fn observe(&self, event: Event);

    /// Whether output is worth fetching from a server.
    fn shows_output(&self) -> bool {
        false
    }
}

pub struct Unobserved;

impl Observer for Unobserved {
    fn observe(&self, _: Event) {}
}

pub(super) struct Execution<'a> {
    pub backend: &'a dyn Backend,
    pub policy: &'a Policy,
    pub secrets: &'a Secrets,
    pub project_folders: &'a [RepoPath],
    pub observer: &'a dyn Observer,
    pub only: Option<usize>,
    pub applicability: &'a (dyn Fn() -> Applicability + Sync),
}

pub(super) struct Executed {
    pub record: Record,
    /// Whether this process ran any check.
    pub took_part: bool,
    pub applicability: Applicability,
}

/// A scope waits for its threads, even while its own is unwinding.
struct CancelOnPanic<'a>(&'a AtomicBool);

impl Drop for CancelOnPanic<'_> {
    fn drop(&mut self) {
        self.0.fetch_or(std::thread::panicking(), Ordering::Relaxed);
    }
}

impl CheckResult {
    /// For a claimed check whose end a fault of proctor's own has hidden.
    pub(super) fn lost(&self) -> Self {
        let reason = Some("A fault in proctor hid how the check ended. The server's log has more.".to_owned());
        Self { outcome: Outcome::Unknown, runner: None, reason, ..self.clone() }
    }
}

impl Service {
    /// `claimed` are the checks that this process has already claimed in `record`.
    pub(super) fn execute(&self, execution: &Execution, record: Record, claimed: Vec<usize>) -> Result<Executed> {
        self.execute_then(execution, record, claimed, Ok)
    }

    /// `finish` runs while the last sandboxes are still being taken down.
    pub(super) fn execute_then<T>(
        &self,
        execution: &Execution,
        mut record: Record,
        mut claimed: Vec<usize>,
        finish: impl FnOnce(Executed) -> Result<T>,
    ) -> Result<T> {
        let (tested_base, request, only) = (&TestedBase::new(), record.request.clone(), execution.only);
        let (cancelled, request) = (&AtomicBool::new(false), &request);
        let mut layers = Vec::new();
        if claimed.is_empty() && record.has(Outcome::NotRun) && record.state() != State::AwaitingApproval {
            self.runner()?;
            let prepared = self.prepare_layers(&record, execution);
            (record, claimed) = self.update(request.id, |record, transaction| {
                match prepared {
                    Ok(prepared) => layers = prepared,
                    Err(Error::Interrupted) => record.cancel(),
                    Err(error) => record.block_waiting(error.into_blocker()),
                }
                self.claim(record, only, transaction)
            })?;
        }
        let layers = &layers;
        let (finished, results) = mpsc::channel::<(usize, CheckResult)>();
        std::thread::scope(|scope| {
            let _on_panic = CancelOnPanic(cancelled);
            let (mut running_here, mut took_part, mut shown, mut rescan) = (0, false, Vec::new(), None);
            let (mut unsaved, mut last_busy) = (Vec::new(), Instant::now());
            loop {
                if !record.outcomes().eq(shown.iter().copied()) {
                    shown = record.outcomes().collect();
                    execution.observer.observe(Event::Changed(
                        record.checks().map(|(_, check, result)| (check.label(), result.outcome)).collect(),
                    ));
                }
                for number in claimed {
                    let (check, claimed) = (&request.checks[number - 1], record.results[number - 1].clone());
                    let (attempt, finished) = (
                        Attempt {
                            request,
                            number,
                            check,
                            claimed: CheckResult { layers: layers.clone(), ..claimed },
                            cancelled,
                        },
                        finished.clone(),
                    );
                    scope.spawn(move || {
                        let ran = catch_unwind(AssertUnwindSafe(|| self.attempt(execution, &attempt, tested_base)));
                        let (result, _teardown) = ran.unwrap_or_else(|_| (attempt.claimed.lost(), None));
                        let _ = finished.send((number, result));
                    });
                    (running_here, took_part) = (running_here + 1, true);
                }
                let interrupted = self.is_interrupted();
                let is_done =
                    only.and_then(|only| record.result(only)).is_some_and(|result| result.outcome.is_settled());
                // Someone who only waits for another's run leaves it running.
                if running_here == 0 && (is_done || !record.has(Outcome::Running) || interrupted && !took_part) {
                    break;
                }

                let ended: Vec<_> = results.recv_timeout(POLL).into_iter().chain(results.try_iter()).collect();
                if running_here > 0 {
                    last_busy = Instant::now();
                }
                running_here -= ended.len();
                unsaved.extend(ended);
                if rescan.is_none()
                    && record.outcomes().filter(|outcome| !outcome.is_settled()).count() == unsaved.len()
                {
                    rescan = Some(scope.spawn(execution.applicability));
                }
                let interrupted = self.is_interrupted();
                let updated = self.update(request.id, |record, transaction| {
                    for (number, result) in &unsaved {
                        // A settled result is final, even one that another process gave up for lost.
                        if let Some(stored) =
                            record.result_mut(*number).filter(|stored| stored.outcome == Outcome::Running)
                        {
                            stored.clone_from(result);
                        }
                    }
                    if interrupted && took_part && only.is_none() {
                        record.cancel();
                    }
                    if interrupted { Ok(Vec::new()) } else { self.claim(record, only, transaction) }
                });
                // A check that has filled the disk frees it when it ends, and must not take its neighbours with it.
                if matches!(updated, Err(Error::Fault(_))) && !interrupted && last_busy.elapsed() < WRITE_TIMEOUT {
                    claimed = Vec::new();
                    continue;
                }
                unsaved.clear();
                let must_stop = updated.as_ref().map_or(true, |(record, _)| record.cancel_requested);
                cancelled.store(must_stop || interrupted, Ordering::Relaxed);
                (record, claimed) = updated?;
            }
            let applicability = rescan.and_then(|rescan| rescan.join().ok()).unwrap_or_else(execution.applicability);
            finish(Executed { record, took_part, applicability })
        })
    }
}
