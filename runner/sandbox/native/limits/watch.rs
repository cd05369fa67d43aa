//! The supervisor's watch on its sandbox. The check can neither see nor signal the supervisor, and a runner that is
//! suspended, or whose output is held up, does not delay it.

use std::io::{self, Write as _};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use nix::poll::{PollFd, PollFlags, poll};
use serde::{Deserialize, Serialize};

use super::disk::DiskWatch;
use super::memory::MemoryWatch;
use super::view::View;
use crate::model::HostPath;
use crate::sandbox::headroom::Blame;

/// About the quickest that a check can take memory or disk.
const MAX_BYTES_PER_MS: u64 = 16 << 20;
const MIN_INTERVAL_MS: u8 = 4;
const MAX_INTERVAL_MS: u8 = 40;

/// The line that the runner sends after the spec.
#[derive(Debug, Serialize, Deserialize)]
pub struct Orders {
    pub(super) scratch: HostPath,
    /// The check's memory cgroup.
    pub(super) cgroup: Option<HostPath>,
    /// For a check without one.
    pub(super) memory_limit: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resource {
    Memory,
    Disk,
}

/// A line to the runner, before the report of the check's end.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Alert {
    Stopped(Resource, Blame),
    /// The check went on, and its writes may have failed.
    DiskWasFull(Blame),
    /// The check went on, and the kernel may have killed one of its processes.
    MemoryWasShort(Blame),
}

impl Alert {
    fn send(self, mut runner: &UnixStream) {
        // If the runner has gone, there is nobody to tell.
        let _ = serde_json::to_string(&self).map(|line| runner.write_all((line + "\n").as_bytes()));
    }
}

/// Returns when `init` has gone, or has been told to stop the check.
pub fn watch(orders: &Orders, init: &UnixStream, runner: &UnixStream) -> io::Result<()> {
    let mut memory = MemoryWatch::new(orders)?;
    let mut disk = DiskWatch::new(&orders.scratch)?;
    // Without a view there is no check, and `init` reports why.
    let Ok(view) = View::receive(init) else { return Ok(()) };
    let mut was_full = false;
    let mut was_short = false;
    let alert = loop {
        let interval = u8::try_from(memory.slack().min(disk.slack()) / MAX_BYTES_PER_MS).unwrap_or(u8::MAX);
        if has_gone(init, interval.clamp(MIN_INTERVAL_MS, MAX_INTERVAL_MS)) {
            return Ok(());
        }
        if let Some(blame) = memory.look(&view) {
            break Alert::Stopped(Resource::Memory, blame);
        }
        if !was_short && let Some(blame) = memory.shortage() {
            was_short = true;
            Alert::MemoryWasShort(blame).send(runner);
        }
        // Counting a large tree takes seconds, and memory cannot wait that long.
        let mut for_memory = None;
        let mut pause = || {
            for_memory = for_memory.or_else(|| memory.look(&view));
            for_memory.is_none() && !has_gone(init, 0)
        };
        let for_disk = disk.look(&view, &mut pause);
        if !was_full
            && for_disk.is_none()
            && let Some(blame) = disk.blame_if_full(Some(&view), &mut pause)
        {
            was_full = true;
            Alert::DiskWasFull(blame).send(runner);
        }
        match (for_memory, for_disk) {
            (Some(blame), _) => break Alert::Stopped(Resource::Memory, blame),
            (None, Some(blame)) => break Alert::Stopped(Resource::Disk, blame),
            (None, None) => {}
        }
    };
    alert.send(runner);
    let _ = init.shutdown(Shutdown::Write);
    Ok(())
}

fn has_gone(init: &UnixStream, wait_ms: u8) -> bool {
    poll(&mut [PollFd::new(init.as_fd(), PollFlags::POLLIN)], wait_ms).is_ok_and(|ready| ready > 0)
}
