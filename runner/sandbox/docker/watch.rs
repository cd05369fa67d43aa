//! Starts a container and sees it to its end.
//!
//! Engines report 0 for containers that were removed, stopped or never started. So an exit counts only
//! when the engine's status and the closing report of the container's PID 1 agree.

use std::time::{Duration, Instant};

use bollard::container::LogOutput;
use bollard::errors::Error as ApiError;
use bollard::query_parameters::{
    AttachContainerOptions, KillContainerOptions, ResizeContainerTTYOptions,
};
use futures_util::StreamExt as _;
use tokio::io::AsyncWriteExt as _;

use super::engine::{self, CALL_TIMEOUT, Engine, within};
use super::{errors, relay};
use crate::model::{Blocker, BlockerCode, Ending, Enforced, Exit, Observation, Result, Stream};
use crate::sandbox::launcher::Messages;
use crate::sandbox::supervisor::watchdog::{self, Settings, Shortage, Task, Watchdog};
use crate::sandbox::supervisor::{self, Closing};
use crate::sandbox::{Plan, RunContext};

const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long an engine may take to confirm an end that has already come.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(30);
const INPUT_TIMEOUT: Duration = Duration::from_secs(1);
const NOT_READ: &str = "they were not read";
const LIMIT_REMEDY: &str = "Give the engine that cgroup controller (`docker info` warns of those it lacks), or drop the limit.";

/// The writes are left unread, unless there were none.
pub async fn run(
    engine: &Engine,
    container: &str,
    plan: &Plan<'_>,
    context: &mut RunContext<'_>,
) -> Result<Observation> {
    let options = AttachContainerOptions {
        stdin: true,
        stream: true,
        stdout: true,
        stderr: true,
        ..Default::default()
    };
    // Podman sets the container up when it is attached to.
    let attach = engine.api.attach_container(container, Some(options));
    let mut attached = within(CALL_TIMEOUT, attach)
        .await
        .map_err(|cause| start_failed(&cause))?;
    let mut start = std::pin::pin!(within(
        CALL_TIMEOUT,
        engine.api.start_container(container, None)
    ));
    let mut start_result = None;
    let mut messages = Messages::with_ending();
    let mut started_at = None;
    let mut heard_at = Instant::now();
    let mut give_up_at = Instant::now() + CALL_TIMEOUT;
    let mut stopped = None;
    let mut output_is_whole = false;
    // gVisor shows the sandbox's memory as the machine's.
    let mut watchdog = Watchdog::new(Settings {
        watches_memory: plan.environment.runtime.is_none(),
        ..Settings::default()
    });
    let mut is_condemned = false;
    let mut relay = tokio::task::JoinSet::new();

    loop {
        tokio::select! {
            result = &mut start, if start_result.is_none() => {
                if start_result.insert(result).is_err() {
                    break;
                }
                if let Some(proxy) = plan.proxy() {
                    relay.spawn(relay::run(engine.api.clone(), container.to_owned(), proxy.clone()));
                }
            }
            frame = attached.output.next() => {
                heard_at = Instant::now();
                match frame {
                    Some(Ok(LogOutput::StdErr { message } | LogOutput::Console { message })) => messages.push(&message, &mut |text| (context.output)(Stream::Stderr, text)),
                    Some(Ok(other)) => (context.output)(Stream::Stdout, other.as_ref()),
                    ended => {
                        output_is_whole = ended.is_none();
                        break;
                    }
                }
            }
            Some(task) = watchdog.next_task() => match task {
                Task::Send(_) if watchdog.is_leaving() => {}
                Task::Send(order) => drop(tokio::time::timeout(INPUT_TIMEOUT, attached.input.write_all(&order)).await),
                Task::Kill => is_condemned = true,
            },
            () = tokio::time::sleep(CANCEL_POLL_INTERVAL) => {}
        }
        watchdog.hear(&mut messages);
        if plan.terminal().is_none()
            && let Some(leave) = watchdog.leave(&messages)
        {
            let _ = tokio::time::timeout(INPUT_TIMEOUT, attached.input.write_all(leave)).await;
        }
        if messages.started && started_at.is_none() {
            started_at = Some(heard_at);
            give_up_at = heard_at + Duration::from_millis(plan.check.timeout_ms);
            if let Some(terminal) = plan.terminal() {
                let size = ResizeContainerTTYOptions {
                    h: terminal.rows.into(),
                    w: terminal.columns.into(),
                };
                let _ = within(
                    CALL_TIMEOUT,
                    engine.api.resize_container_tty(container, size),
                )
                .await;
            }
        }
        if let Some(terminal) = plan.terminal().filter(|_| messages.started) {
            let _ = attached.input.write_all(&terminal.typed()).await;
        }
        let deadline = give_up_at + watchdog.paused();
        let is_overdue = Instant::now() >= deadline;
        if stopped.is_some() && is_overdue {
            break;
        }
        // A closing report may be forged, so it earns only a moment for the engine to confirm it.
        let is_closing =
            messages.ending().is_some() && Instant::now() < deadline + Duration::from_secs(2);
        let must_stop = is_overdue && !is_closing || is_condemned || context.is_cancelled();
        if stopped.is_none() && start_result.is_some() && must_stop {
            let ending = if is_overdue {
                Ending::TimedOut
            } else {
                Ending::Cancelled
            };
            stopped = Some((ending, Instant::now()));
            let signal = "SIGKILL".to_owned();
            let kill = engine
                .api
                .kill_container(container, Some(KillContainerOptions { signal }));
            give_up_at = Instant::now() + CONFIRMATION_TIMEOUT;
            // The engine may not answer until the output is drained.
            let _ = within(Duration::from_secs(2), kill).await;
        }
    }
    messages.finish(&mut |text| (context.output)(Stream::Stderr, text));
    let paused = watchdog.paused();
    let shortage = watchdog.finish().filter(|_| !context.is_cancelled());
    let start_result = match start_result {
        Some(result) => result,
        None => start.await,
    };
    if let Err(cause) = &start_result {
        return match errors::status_of(cause) {
            Some(_) if !messages.started && !errors::describe(cause).contains("remov") => {
                Err(start_failed(cause).into())
            }
            _ => Ok(lost(&format!(
                "The engine did not confirm the start: {}.",
                errors::describe(cause)
            ))),
        };
    }

    let status = wait(engine, container).await;
    supervisor::check_start(&messages, matches!(status, Ok(1..128)), plan, LIMIT_REMEDY)?;
    let closing = messages
        .ending()
        .and_then(Closing::parse)
        .filter(|_| output_is_whole);
    let ended_at = stopped
        .as_ref()
        .map_or(messages.ended_at.unwrap_or(heard_at), |(_, at)| *at);
    let ending = match (stopped, status, &closing) {
        _ if shortage.is_some_and(|shortage| shortage.is_fatal) => watchdog::KILLED,
        (Some((Ending::Cancelled, _)), ..) => Ending::Cancelled,
        (_, Err(cause), _) => {
            return Ok(lost(&format!(
                "The engine did not report the check's end: {cause}."
            )));
        }
        (Some((ending, _)), Ok(_), _) if messages.started => ending,
        (None, Ok(status), Some(closing)) if status == closing.status => {
            Ending::Exited(Exit::Code(i32::try_from(status).unwrap_or(-1)))
        }
        _ => {
            return Ok(lost(
                "The container was stopped or removed before it reported the check's end.",
            ));
        }
    };
    let wrote_nothing = matches!(ending, Ending::Exited(Exit::Code(_)))
        && closing
            .as_ref()
            .is_some_and(|closing| closing.wrote_nothing);
    let observation = Observation {
        writes: if wrote_nothing {
            Ok(Vec::new())
        } else {
            Err(NOT_READ.to_owned())
        },
        duration: started_at.map(|started_at| {
            ended_at
                .saturating_duration_since(started_at)
                .saturating_sub(paused)
        }),
        peak_memory: closing.as_ref().and_then(|closing| closing.peak_memory),
        out_of_memory: closing.is_some_and(|closing| closing.out_of_memory),
        enforced: messages
            .started
            .then(|| Enforced::isolated(plan.environment, messages.unenforced())),
        ..Observation::bare(ending)
    };
    Ok(Shortage::explain(shortage, observation, plan.check))
}

/// Called only after the start, because before it Docker answers 0.
async fn wait(engine: &Engine, container: &str) -> Result<i64, String> {
    let mut answers = std::pin::pin!(engine.api.wait_container(container, None));
    match engine::next_within(CONFIRMATION_TIMEOUT, &mut answers).await {
        Ok(Some(answer)) => match answer.error.and_then(|error| error.message) {
            Some(message) if !message.is_empty() => Err(message),
            _ => Ok(answer.status_code),
        },
        // bollard turns every status above 0 into an error.
        Err(ApiError::DockerContainerWaitError { error, code }) if error.is_empty() => Ok(code),
        Ok(None) => Err("it closed the connection".to_owned()),
        Err(cause) => Err(errors::describe(&cause)),
    }
}

pub fn lost(reason: &str) -> Observation {
    Observation {
        writes: Err(NOT_READ.to_owned()),
        ..Observation::bare(Ending::Lost(reason.to_owned()))
    }
}

fn start_failed(cause: &ApiError) -> Blocker {
    if !errors::describe(cause).contains(crate::sandbox::launcher::SHELL) {
        return engine::failed("starting the container", cause);
    }
    Blocker::new(
        BlockerCode::ImageUnavailable,
        "The image has no /bin/sh, which proctor needs to see a check start and end.",
        "Use an image with a POSIX shell; busybox is enough.",
    )
}
