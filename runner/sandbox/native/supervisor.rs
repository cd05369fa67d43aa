//! The first process of a sandbox. It stays outside the namespaces, and holds what privilege the runner has.

use std::fs::{self, File};
use std::io::{self, BufRead as _, BufReader, Read as _, Write as _};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::sched::CloneFlags;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use super::blueprint::{Blueprint, Failure, HostUser, Mount, MountKind, Report, Step as _};
use super::{filesystem, init, sys};
use crate::sandbox::guest;

/// The `argv[0]` that makes the binary a sandbox's helper.
pub const HELPER_NAME: &str = "proctor-sandbox";

/// Standard input is the socket to the runner. Standard output and error are the check's.
pub fn supervise() -> ! {
    sys::reset_signals();
    let socket = sys::close_inherited().and_then(|()| io::stdin().as_fd().try_clone_to_owned());
    let Ok(socket) = socket.map(UnixStream::from) else { sys::exit(1) };
    if let Err(failure) = start_and_wait(&socket) {
        Report::Failed(failure).send(&socket);
    }
    sys::exit(0)
}

fn start_and_wait(socket: &UnixStream) -> Result<(), Failure> {
    let user = HostUser::choose().map_err(|fault| io::Error::other(fault.to_string())).step("choosing a user")?;
    // Made while the runner is still drawing up the blueprint.
    let owners = user.is_borrowed.then(|| root_as(user).ok()).flatten();
    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line).step("reading the plan")?;
    let blueprint: Blueprint = serde_json::from_str(&line).step("reading the plan")?;
    let toolchains = open_toolchains(&blueprint, owners);
    // The kernel judges a move between cgroups by who opened the file.
    let cgroups = blueprint.cgroups.iter().map(|file| File::options().write(true).open(&**file));
    let cgroups = cgroups.collect::<io::Result<Vec<_>>>().step("opening the cgroups")?;

    let (mut mapped_reader, mut mapped) = io::pipe().step("creating a pipe")?;
    let namespaces = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS
        | if blueprint.network { CloneFlags::empty() } else { CloneFlags::CLONE_NEWNET };
    let Some(init) = sys::fork_into(namespaces).step("creating the user namespace")? else {
        drop(mapped);
        if mapped_reader.read_exact(&mut [0]).is_ok() {
            drop(mapped_reader);
            init::run(&blueprint, user, toolchains, cgroups, socket).unwrap_or_else(Report::Failed).send(socket);
        }
        sys::exit(0)
    };
    let result = map_ids(init, guest::ID, user).and_then(|()| mapped.write_all(&[0])).step("mapping the user");
    drop((mapped, toolchains, cgroups));
    // The runner reads the check's output until nobody holds it open.
    let _ = init::release_output();
    let _ = waitpid(init, None);
    result
}

fn map_ids(process: Pid, inside: u32, user: HostUser) -> io::Result<()> {
    if !user.is_borrowed {
        fs::write(format!("/proc/{process}/setgroups"), "deny")?;
    }
    fs::write(format!("/proc/{process}/uid_map"), format!("{inside} {} 1", user.uid))?;
    fs::write(format!("/proc/{process}/gid_map"), format!("{inside} {} 1", user.gid))
}

/// For each mount, a copy in which root's files belong to the check's user, where that is needed and the
/// file system can do it. Only real root may make one, so it cannot wait for `init`.
fn open_toolchains(blueprint: &Blueprint, owners: Option<File>) -> Vec<Option<OwnedFd>> {
    let open = |mount: &Mount| {
        let owners =
            owners.as_ref().filter(|_| matches!(mount.kind, MountKind::Toolchain | MountKind::Cache { .. }))?;
        filesystem::clone_read_only(&mount.target, Some(owners.as_fd())).ok()
    };
    blueprint.mounts.iter().map(open).collect()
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
