//! Starts the check in its pod and sees it to its end.
//!
//! An exit counts only when the node's status and the supervisor's closing report agree.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use kube::api::AttachParams;
use tokio::task::JoinSet;

use super::exec::{End, Exec, Heard};
use super::names::{CHECK, VOLUME};
use super::pod::Pod;
use super::status;
use crate::model::{Ending, Enforced, Exit, Limit, Observation, Result, Stream, text};
use crate::sandbox::launcher::{self, Messages};
use crate::sandbox::supervisor::watchdog::{self, Settings, Shortage, Task, Watchdog};
use crate::sandbox::supervisor::{self, Closing, Quotas};
use crate::sandbox::{Plan, RunContext};

pub const SCRIPT_NAME: &str = "launch";
const MAIN: &str = include_str!("check.sh");
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// A closing report may be forged, so it earns only a moment for the node to confirm it.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(5);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
const NUDGE_INTERVAL: Duration = Duration::from_secs(3);
const KILLED: i32 = 137;
const LIMIT_REMEDY: &str = "Give the nodes that cgroup controller, or drop the limit.";

/// It travels with the snapshot, so that the command and the variables reach neither the pod's spec nor
/// the API server's audit log.
pub fn script(plan: &Plan) -> Vec<u8> {
    // A node's own limit on processes is shared by the pod, and cannot be seen from inside.
    let quotas = Quotas {
        processes: None,
        ..Quotas::of(plan)
    };
    let variables = plan
        .environment
        .variables
        .iter()
        .filter(|(name, _)| text::is_variable_name(name));
    let variables = variables.map(|(name, value)| format!("{name}={value}").into());
    [
        b"_proctor_confirm_plan() {\n".to_vec(),
        command(
            "_proctor_confirm",
            quotas.arguments(plan).map(OsString::from),
        ),
        b"}\n_proctor_start() {\n".to_vec(),
        command("export", variables),
        command("_proctor_launch", launcher::arguments(plan)),
        b"}\n".to_vec(),
        supervisor::script(MAIN).into_bytes(),
    ]
    .concat()
}

fn command(name: &str, arguments: impl IntoIterator<Item = OsString>) -> Vec<u8> {
    let mut line = name.as_bytes().to_vec();
    for argument in arguments {
        let pieces: Vec<_> = argument
            .as_encoded_bytes()
            .split(|&byte| byte == b'\'')
            .collect();
        line.extend([b" '", pieces.join(br"'\''".as_slice()).as_slice(), b"'"].concat());
    }
    line.push(b'\n');
    line
}

/// What was seen of the check's process.
struct Seen {
    messages: Messages,
    watchdog: Watchdog,
    started_at: Option<Instant>,
    /// Why and when we ended it ourselves.
    stopped: Option<(Ending, Instant)>,
}

/// The writes are left unread.
pub fn run(
    pod: &Pod,
    settings: Settings,
    plan: &Plan,
    context: &mut RunContext,
) -> Result<Observation> {
    let streams = if plan.terminal().is_some() {
        AttachParams::interactive_tty()
    } else {
        AttachParams::default().stdin(true)
    };
    let exec = match pod.handle.open(
        &[&format!("{VOLUME}/{SCRIPT_NAME}")],
        streams.container(CHECK),
    ) {
        Ok(exec) => exec,
        Err(fault) if fault.had_no_effect() => {
            return Err(pod.handle.server.failed("start the check", &fault).into());
        }
        Err(fault) => {
            return Ok(lost(
                &format!("The cluster did not confirm the start: {}.", fault.message),
                None,
            ));
        }
    };
    let mut seen = Seen {
        messages: Messages::with_ending(),
        watchdog: Watchdog::new(settings),
        started_at: None,
        stopped: None,
    };
    let end = seen.follow(exec, pod, plan, context);
    let Seen {
        mut messages,
        watchdog,
        started_at,
        stopped,
    } = seen;
    let paused = watchdog.paused();
    let shortage = watchdog.finish().filter(|_| !context.is_cancelled());
    messages.finish(&mut |text| (context.output)(Stream::Stderr, text));

    let has_failed = matches!(end, Ok(End::Code(1..128)));
    supervisor::check_start(&messages, has_failed, plan, LIMIT_REMEDY)?;
    let mut unenforced = messages.unenforced();
    unenforced.extend(plan.environment.limits.processes.map(|_| Limit::Processes));
    let enforced = messages
        .started
        .then(|| Enforced::isolated(plan.environment, unenforced));
    let closing = messages.ending().and_then(Closing::parse);
    let reported = closing
        .as_ref()
        .and_then(|closing| i32::try_from(closing.status).ok());
    let ended_at = stopped
        .as_ref()
        .map(|(_, at)| *at)
        .or(messages.ended_at)
        .unwrap_or_else(Instant::now);
    let mut out_of_memory = closing
        .as_ref()
        .is_some_and(|closing| closing.out_of_memory);
    let mut out_of_disk = false;
    let ending = match (stopped, end) {
        _ if shortage.is_some_and(|shortage| shortage.is_fatal) => watchdog::KILLED,
        (Some((Ending::Cancelled, _)), _) => Ending::Cancelled,
        (_, Err(_)) if messages.started && pod.has_outgrown_its_disk() => {
            out_of_disk = true;
            watchdog::KILLED
        }
        (_, Err(reason)) => return Ok(lost(&reason, enforced)),
        (Some((ending, _)), Ok(End::Code(code)))
            if messages.started && (code == KILLED || Some(code) == reported) =>
        {
            ending
        }
        (None, Ok(End::Code(code))) if Some(code) == reported => Ending::Exited(Exit::Code(code)),
        (_, Ok(end)) => match pod.await_loss() {
            Some((_, pod)) if messages.started && status::ran_out_of_memory(&pod, CHECK) => {
                out_of_memory = true;
                Ending::Exited(Exit::Code(KILLED))
            }
            Some((_, pod)) if messages.started && status::ran_out_of_disk(&pod) => {
                out_of_disk = true;
                watchdog::KILLED
            }
            Some((loss, _)) => return Ok(lost(&loss, enforced)),
            None => {
                let reason = format!(
                    "The stream from the pod ended before the check's end was reported: {end}."
                );
                return Ok(lost(&reason, enforced));
            }
        },
    };
    let observation = Observation {
        duration: started_at.map(|started_at| {
            ended_at
                .saturating_duration_since(started_at)
                .saturating_sub(paused)
        }),
        peak_memory: closing.and_then(|closing| closing.peak_memory),
        out_of_memory,
        out_of_disk,
        enforced,
        ..Observation::bare(ending)
    };
    Ok(Shortage::explain(shortage, observation, plan.check))
}

impl Seen {
    /// Passes the output on until the process ends. An error says why its end will not be seen.
    fn follow(
        &mut self,
        mut exec: Exec,
        pod: &Pod,
        plan: &Plan,
        context: &mut RunContext,
    ) -> Result<End, String> {
        let mut deadline = Instant::now() + START_TIMEOUT;
        let mut killer = JoinSet::new();
        let mut input = Vec::new();
        let mut is_condemned = false;
        let mut nudged_at = Instant::now();
        loop {
            match exec.listen() {
                // A terminal has one stream.
                Heard::Output(stream, bytes)
                    if stream == Stream::Stderr || plan.terminal().is_some() =>
                {
                    self.messages
                        .push(bytes, &mut |text| (context.output)(Stream::Stderr, text));
                }
                Heard::Output(stream, bytes) => (context.output)(stream, bytes),
                Heard::End(end) => return Ok(end),
                Heard::Nothing => {}
            }
            let now = Instant::now();
            if self.messages.started && self.started_at.is_none() {
                self.started_at = Some(now);
                deadline = now + Duration::from_millis(plan.check.timeout_ms);
                plan.terminal()
                    .inspect(|terminal| exec.resize(terminal.rows, terminal.columns));
            }
            if let Some(terminal) = plan.terminal().filter(|_| self.messages.started) {
                input.extend(terminal.typed());
            }
            self.watchdog.hear(&mut self.messages);
            if plan.terminal().is_none() {
                input.extend(self.watchdog.leave(&self.messages).unwrap_or_default());
            }
            while let Some(task) = self.watchdog.pending_task() {
                match task {
                    Task::Send(_) if self.watchdog.is_leaving() => {}
                    Task::Send(order) => input.extend(order),
                    Task::Kill => is_condemned = true,
                }
            }
            // An empty order, at which the watchdog's script sees whether its supervisor is alive.
            if self.messages.started
                && plan.terminal().is_none()
                && !self.watchdog.is_leaving()
                && now - nudged_at > NUDGE_INTERVAL
            {
                nudged_at = now;
                input.push(b'\n');
            }
            if !input.is_empty() {
                input.drain(..exec.send(&input));
            }

            if let Some((ending, at)) = &self.stopped {
                let timeout = if *ending == Ending::Cancelled {
                    CANCEL_TIMEOUT
                } else {
                    pod.node_timeout * 2
                };
                let unconfirmed = (now > *at + timeout)
                    .then(|| "The node did not confirm that it ended the check.".to_owned());
                pod.silence().or(unconfirmed).map_or(Ok(()), Err)?;
                continue;
            }
            pod.trouble().map_or(Ok(()), Err)?;
            let grace = self
                .messages
                .ending()
                .map_or(Duration::ZERO, |_| CLOSING_TIMEOUT);
            let is_overdue = now >= deadline + self.watchdog.paused() + grace;
            if is_overdue || is_condemned || context.is_cancelled() {
                let ending = if is_overdue {
                    Ending::TimedOut
                } else {
                    Ending::Cancelled
                };
                self.stopped = Some((ending, now));
                let handle = pod.handle.clone();
                let timeout = pod.node_timeout;
                let kill = async move {
                    // A check that has used up the pod's memory or processes leaves no room for this shell.
                    let end = handle.run_silent(CHECK, "kill -9 -1", timeout).await;
                    if !end.is_success() {
                        handle.delete().await;
                    }
                };
                killer.spawn_on(kill, &pod.handle.server.runtime);
            }
        }
    }
}

pub fn lost(reason: &str, enforced: Option<Enforced>) -> Observation {
    let writes = Err("the pod was lost".to_owned());
    Observation {
        writes,
        enforced,
        ..Observation::bare(Ending::Lost(reason.to_owned()))
    }
}
