//! The first process of a sandbox. It stays outside the namespaces, and holds what privilege the runner has.

use std::cell::LazyCell;
use std::fs::{self, File};
use std::io::{self, BufRead as _, BufReader, Read as _};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sched::CloneFlags;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use super::blueprint::{Failure, HostUser, Report, Step as _};
use super::{briefing, init, nursery, sys};
use crate::sandbox::guest;

/// The `argv[0]` that makes the binary a sandbox's helper.
pub const HELPER_NAME: &str = "proctor-sandbox";
/// The argument that leaves a sandbox on the host's network. Only a setup step ever gets it.
pub const SHARE_NETWORK: &str = "--share-network";
/// The argument of a spare, which has time to make what only some blueprints need.
pub const AHEAD: &str = "--ahead";

/// The argument of the process that forks helpers.
pub const NURSERY: &str = "--nursery";

pub fn command(argument: Option<&str>) -> Command {
    let mut command = Command::new("/proc/self/exe");
    // Ctrl-C must reach the runner alone, so that the check ends as cancelled.
    command.arg0(HELPER_NAME).args(argument).env_clear().process_group(0);
    command
}

/// Standard input is the socket to the runner. Standard output and error are the check's.
pub fn supervise() -> ! {
    let socket = sys::close_inherited()
        .and_then(|()| if has_argument(NURSERY) { nursery::fork_helpers() } else { Ok(()) })
        .and_then(|()| io::stdin().as_fd().try_clone_to_owned());
    let Ok(socket) = socket.map(UnixStream::from) else { sys::exit(1) };
    sys::reset_signals();
    if let Err(failure) = start_and_wait(&socket) {
        Report::Failed(failure).send(&socket);
    }
    sys::exit(0)
}

/// The namespaces are made first, while the runner is still drawing up the blueprint.
fn start_and_wait(socket: &UnixStream) -> Result<(), Failure> {
    let user = HostUser::choose().map_err(|fault| io::Error::other(fault.to_string())).step("choosing a user")?;
    let shares_network = has_argument(SHARE_NETWORK);
    let (to_init, to_supervisor) = UnixStream::pair().step("creating a socket")?;
    let namespaces = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS
        | if shares_network { CloneFlags::empty() } else { CloneFlags::CLONE_NEWNET };
    let Some(init) = sys::fork_into(namespaces).step("creating the user namespace")? else {
        drop(to_init);
        if let Some(report) = init::run(user, shares_network, to_supervisor, socket).transpose() {
            report.unwrap_or_else(Report::Failed).send(socket);
        }
        sys::exit(0)
    };
    drop(to_supervisor);
    let result = brief(init, user, to_init, socket);
    // The runner reads the check's output until nobody holds it open.
    let _ = init::release_output();
    let _ = waitpid(init, None);
    result
}

fn brief(init: Pid, user: HostUser, to_init: UnixStream, socket: &UnixStream) -> Result<(), Failure> {
    map_ids(init, guest::ID, user).step("mapping the user")?;
    let owners = LazyCell::new(|| user.is_borrowed.then(|| root_as(user).ok()).flatten());
    if has_argument(AHEAD) {
        LazyCell::force(&owners);
    }
    let mut line = Vec::new();
    BufReader::new(socket).read_until(b'\n', &mut line).step("reading the plan")?;
    briefing::send(&line, || owners.as_ref(), &to_init)
}

fn has_argument(name: &str) -> bool {
    std::env::args_os().nth(1).is_some_and(|argument| argument == name)
}

fn map_ids(process: Pid, inside: u32, user: HostUser) -> io::Result<()> {
    if !user.is_borrowed {
        fs::write(format!("/proc/{process}/setgroups"), "deny")?;
    }
    fs::write(format!("/proc/{process}/uid_map"), format!("{inside} {} 1", user.uid))?;
    fs::write(format!("/proc/{process}/gid_map"), format!("{inside} {} 1", user.gid))
}

/// A user namespace that maps root to the user.
fn root_as(user: HostUser) -> io::Result<File> {
    let (mut reader, writer) = io::pipe()?;
    let Some(holder) = sys::fork_into(CloneFlags::CLONE_NEWUSER)? else {
        drop(writer);
        let _ = reader.read(&mut [0]);
        sys::exit(0)
    };
    let namespace = map_ids(holder, 0, user).and_then(|()| File::open(format!("/proc/{holder}/ns/user")));
    let _ = kill(holder, Signal::SIGKILL);
    let _ = waitpid(holder, None);
    namespace
}
