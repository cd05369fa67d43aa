//! The first process of a sandbox. It stays out of the check's sight, holds what privilege the runner has, and watches
//! the check's memory and disk.

use std::fs::{self, File};
use std::io::{self, Read as _};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout};

use super::protocol::{
    Failure, HostUser, Report, SandboxSpec, Step as _, receive_file, tell_runner,
};
use super::{handoff, init, limits, sys};
use crate::sandbox::guest;

/// The `argv[0]` that makes the binary a sandbox's helper.
pub const HELPER_NAME: &str = "proctor-sandbox";

/// The argument of a helper that the runner moves to a scope of systemd's. It starts when it is sent a byte, and keeps
/// the scope alive until the runner has read its counters.
pub const IN_SCOPE: &str = "--in-scope";
/// The argument of the process that forks the pool's helpers.
pub const FORK_HELPERS: &str = "--helper-pool";

const WATCHING: &str = "watching memory and disk";

pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new("/proc/self/exe");
    // Ctrl-C must reach the runner alone, so that the check ends as cancelled.
    command
        .arg0(HELPER_NAME)
        .args(arguments)
        .env_clear()
        .process_group(0);
    command
}

/// Standard input is the socket to the runner. Standard output and error are the check's.
pub fn supervise() -> ! {
    let started = sys::close_inherited().and_then(|()| {
        if has_argument(FORK_HELPERS) {
            fork_helpers()
        } else {
            Ok(None)
        }
    });
    let (Ok(owners), Ok(socket)) = (started, runner_socket()) else {
        sys::exit(1)
    };
    sys::reset_signals();
    let is_in_scope = has_argument(IN_SCOPE);
    if is_in_scope && (&socket).read_exact(&mut [0]).is_err() {
        sys::exit(0)
    }
    match start_and_wait(&socket, owners) {
        Ok(Ended::ByItself) if is_in_scope => drop(io::copy(&mut &socket, &mut io::sink())),
        Ok(_) => {}
        Err(failure) => tell_runner(&socket, &Report::Failed(failure)),
    }
    sys::exit(0)
}

fn runner_socket() -> io::Result<UnixStream> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Returns `Ok` only in a new helper, whose standard streams are then its own. They all share one `root_as`.
fn fork_helpers() -> io::Result<Option<File>> {
    let runner = runner_socket()?;
    let owners = HostUser::choose().ok().and_then(root_as);
    sys::disown_children();
    loop {
        let socket = UnixStream::from(receive_file(&runner)?);
        let stdout = receive_file(&runner)?;
        let stderr = receive_file(&runner)?;
        match sys::fork_into(CloneFlags::empty()).step("starting the sandbox's helper") {
            Ok(None) => {
                break dup2_stdin(socket)
                    .and(dup2_stdout(stdout))
                    .and(dup2_stderr(stderr))?;
            }
            Ok(Some(_)) => {}
            Err(failure) => tell_runner(&socket, &Report::Failed(failure)),
        }
    }
    Ok(owners)
}

/// Whether `init` lived to send its report.
enum Ended {
    ByItself,
    Otherwise,
}

/// The namespaces are made first, while the runner is still drawing up the spec.
fn start_and_wait(socket: &UnixStream, owners: Option<File>) -> Result<Ended, Failure> {
    let user = HostUser::choose()
        .map_err(|fault| io::Error::other(fault.to_string()))
        .step("choosing a user")?;
    let (to_init, to_supervisor) = UnixStream::pair().step("creating a socket")?;
    let namespaces = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS
        | CloneFlags::CLONE_NEWNET;
    let Some(init) = sys::fork_into(namespaces).step("creating the user namespace")? else {
        drop((to_init, owners));
        if let Some(report) = init::run(user, to_supervisor, socket).transpose() {
            tell_runner(socket, &report.unwrap_or_else(Report::Failed));
        }
        sys::exit(0)
    };
    drop(to_supervisor);
    let spec = hand_over(init, user, owners, &to_init, socket);
    // The runner reads the check's output until nobody holds it open.
    let _ = init::release_output();
    let watched = spec.and_then(|spec| limits::watch(&spec.watch, &to_init, socket).step(WATCHING));
    if let Err(failure) = &watched
        && failure.step == WATCHING
    {
        let _ = kill(init, Signal::SIGKILL);
    }
    drop(to_init);
    let status = waitpid(init, None);
    watched.map(|()| {
        if matches!(status, Ok(WaitStatus::Exited(_, 0))) {
            Ended::ByItself
        } else {
            Ended::Otherwise
        }
    })
}

fn hand_over(
    init: Pid,
    user: HostUser,
    owners: Option<File>,
    to_init: &UnixStream,
    socket: &UnixStream,
) -> Result<SandboxSpec, Failure> {
    map_ids(init, guest::ID, user).step("mapping the user")?;
    if !user.is_borrowed {
        // Capabilities there let the watch into folders that the check has made unreadable. It copes without them.
        let _ = File::open(format!("/proc/{init}/ns/user"))
            .map(|namespace| setns(namespace, CloneFlags::CLONE_NEWUSER));
    }
    handoff::forward(socket, owners.or_else(|| root_as(user)).as_ref(), to_init)
}

fn has_argument(name: &str) -> bool {
    std::env::args_os().skip(1).any(|argument| argument == name)
}

fn map_ids(process: Pid, inside: u32, user: HostUser) -> io::Result<()> {
    if !user.is_borrowed {
        fs::write(format!("/proc/{process}/setgroups"), "deny")?;
    }
    let map = |file, outside| {
        fs::write(
            format!("/proc/{process}/{file}"),
            format!("{inside} {outside} 1"),
        )
    };
    map("uid_map", user.uid)?;
    map("gid_map", user.gid)
}

/// A user namespace that maps root to the user, for a runner that is root.
fn root_as(user: HostUser) -> Option<File> {
    let (mut reader, writer) = user.is_borrowed.then(io::pipe)?.ok()?;
    let Some(holder) = sys::fork_into(CloneFlags::CLONE_NEWUSER).ok()? else {
        drop(writer);
        let _ = reader.read(&mut [0]);
        sys::exit(0)
    };
    let namespace =
        map_ids(holder, 0, user).and_then(|()| File::open(format!("/proc/{holder}/ns/user")));
    let _ = kill(holder, Signal::SIGKILL);
    let _ = waitpid(holder, None);
    namespace.ok()
}
