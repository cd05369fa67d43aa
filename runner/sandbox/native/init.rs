//! PID 1 of a sandbox. It builds the file system, keeps the deadline, and alone reports how the check ended.

use std::fs::File;
use std::io::{self, Read as _};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{self, Gid, Pid, Uid};
use rustix::process::{WaitOptions, wait};

use super::handoff::{self, Handoff};
use super::limits::View;
use super::protocol::{Failure, HostUser, Report, SandboxSpec, Step as _, Stop, tell_runner};
use super::seccomp::Filter;
use super::{filesystem, listeners, sys, workload};
use crate::model::Exit;
use crate::sandbox::guest;

/// `None` if the runner had no use for the sandbox.
pub fn run(
    user: HostUser,
    supervisor: UnixStream,
    mut socket: &UnixStream,
) -> Result<Option<Report>, Failure> {
    umask(Mode::from_bits_truncate(0o022));
    unistd::sethostname(guest::HOSTNAME).step("setting the host name")?;
    sys::bring_up_loopback().step("bringing up loopback")?;
    let filter = Filter::compile().step("compiling the seccomp filter")?;
    // It comes only once the user is mapped.
    let Handoff {
        spec,
        toolchains,
        cgroups,
    } = match handoff::receive(&supervisor) {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        received => received.step("receiving the plan")?,
    };

    // The paths to the store and the toolchains are open only to whoever started the runner.
    let sources = filesystem::Sources::open(&spec, toolchains)?;
    if user.is_borrowed {
        unistd::setgroups(&[]).step("leaving root's groups")?;
    }
    let uid = Uid::from_raw(guest::ID);
    let gid = Gid::from_raw(guest::ID);
    unistd::setresgid(gid, gid, gid)
        .and_then(|()| unistd::setresuid(uid, uid, uid))
        .step("becoming the check's user")?;
    // Both are reset by a change of user. Undumpable, this process is closed to the check's /proc and ptrace.
    prctl::set_pdeathsig(Signal::SIGKILL).step("tying the sandbox to its supervisor")?;
    prctl::set_dumpable(false).step("protecting PID 1")?;
    unistd::setsid().step("leaving the terminal")?;
    filesystem::build(&spec.mounts, sources)?;
    listeners::send(&spec.proxy_ports, socket).step("listening for the proxy")?;
    // The runner has been confirming the lower layers meanwhile.
    if socket.read_exact(&mut [0]).is_err() {
        return Ok(None);
    }
    run_check(&spec, user, cgroups, &filter, &supervisor, socket).map(Some)
}

fn run_check(
    spec: &SandboxSpec,
    user: HostUser,
    cgroups: Vec<File>,
    filter: &Filter,
    supervisor: &UnixStream,
    socket: &UnixStream,
) -> Result<Report, Failure> {
    View::send(supervisor).step("showing the sandbox to its supervisor")?;

    let children = SigSet::from(Signal::SIGCHLD);
    children.thread_block().step("watching for children")?;
    let children = SignalFd::with_flags(&children, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
        .step("watching for children")?;
    let started = Instant::now();
    let Some(check) = sys::fork_into(CloneFlags::empty()).step("starting the check")? else {
        let Err(failure) = workload::become_check(spec, user, cgroups, filter);
        tell_runner(socket, &Report::Failed(failure));
        sys::exit(1)
    };
    drop(cgroups);
    let _ = release_output();

    let deadline = started + Duration::from_millis(spec.timeout_ms);
    let ending = wait_for(check, deadline, &children, socket, supervisor);
    let duration_us = u64::try_from(started.elapsed().as_micros()).unwrap_or(u64::MAX);
    // Nothing may still be writing when the runner lists the writes.
    loop {
        let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        if matches!(
            wait(WaitOptions::from_bits_retain(libc::__WALL.cast_unsigned())),
            Err(rustix::io::Errno::CHILD)
        ) {
            break;
        }
    }
    let peak_memory = getrusage(UsageWho::RUSAGE_CHILDREN)
        .map_or(0, |usage| usage.max_rss().cast_unsigned() * 1024);
    // The check has started, so a fault here must not be reported as a failed set-up.
    let Some(ending) = ending else { sys::exit(1) };
    let (exit, stopped) = ending.map_or_else(
        |stop| (Exit::Signal(libc::SIGKILL), Some(stop)),
        |exit| (exit, None),
    );
    Ok(Report::Ended {
        exit,
        stopped,
        duration_us,
        peak_memory,
    })
}

/// Reaps orphans until the check itself ends or must be stopped. `None` if waiting failed.
fn wait_for(
    check: Pid,
    deadline: Instant,
    children: &SignalFd,
    socket: &UnixStream,
    supervisor: &UnixStream,
) -> Option<Result<Exit, Stop>> {
    loop {
        while let Some((child, status)) = wait(WaitOptions::NOHANG).ok()? {
            if child.as_raw_nonzero().get() == check.as_raw() {
                return status
                    .exit_status()
                    .map(Exit::Code)
                    .or(status.terminating_signal().map(Exit::Signal))
                    .map(Ok);
            }
        }
        let Some(left) = deadline.checked_duration_since(Instant::now()) else {
            return Some(Err(Stop::Deadline));
        };
        // The runner and the supervisor each ask for a stop by closing their end.
        let mut watched = [socket.as_fd(), supervisor.as_fd(), children.as_fd()]
            .map(|source| PollFd::new(source, PollFlags::POLLIN));
        match poll(
            &mut watched,
            PollTimeout::try_from(left + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX),
        ) {
            Ok(_) if watched[..2].iter().any(|asker| asker.any() == Some(true)) => {
                return Some(Err(Stop::Asked));
            }
            Ok(_) | Err(Errno::EINTR) => drop(children.read_signal()),
            Err(_) => return None,
        }
    }
}

/// Lets go of the check's output pipes.
pub fn release_output() -> io::Result<()> {
    let nothing = File::open("/dev/null")?;
    unistd::dup2_stdout(&nothing)?;
    Ok(unistd::dup2_stderr(&nothing)?)
}
