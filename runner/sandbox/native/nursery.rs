//! A process that forks a server's helpers, so that the binary is not loaded again for each check.
//! It has no variables and never sees a spec, so a helper inherits nothing of another check.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use nix::sched::CloneFlags;
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::protocol::{Report, Step as _, receive_file, send_file};
use super::supervisor::{self, NURSERY};
use super::sys;

static IS_WANTED: AtomicBool = AtomicBool::new(false);
static RUNNING: Mutex<Option<Nursery>> = Mutex::new(None);

/// It ends when its socket is closed.
struct Nursery {
    process: Child,
    socket: UnixStream,
}

/// The first check starts it.
pub fn use_nursery() {
    IS_WANTED.store(true, Ordering::Relaxed);
}

/// Asks for a helper with these standard streams. If this returns false, the caller must start one itself.
pub(super) fn order(streams: [BorrowedFd; 3]) -> bool {
    if !IS_WANTED.load(Ordering::Relaxed) {
        return false;
    }
    let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    let Some(mut nursery) = running.take().or_else(|| start().ok()) else { return false };
    if streams.into_iter().try_for_each(|stream| send_file(&nursery.socket, Some(stream))).is_err() {
        drop(nursery.socket);
        let _ = nursery.process.wait();
        return false;
    }
    *running = Some(nursery);
    true
}

fn start() -> io::Result<Nursery> {
    let (socket, theirs) = UnixStream::pair()?;
    let mut command = supervisor::command(&[NURSERY]);
    let process = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Ok(Nursery { process, socket })
}

/// Returns `Ok` only in a new helper, whose standard streams are then its own.
pub(super) fn fork_helpers() -> io::Result<()> {
    let orders = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let receive = || receive_file(&orders);
    sys::disown_children();
    loop {
        let (socket, stdout, stderr) = (UnixStream::from(receive()?), receive()?, receive()?);
        match sys::fork_into(CloneFlags::empty()).step("starting the sandbox's helper") {
            Ok(None) => return Ok(dup2_stdin(socket).and(dup2_stdout(stdout)).and(dup2_stderr(stderr))?),
            Ok(Some(_)) => {}
            Err(failure) => Report::Failed(failure).send(&socket),
        }
    }
}
