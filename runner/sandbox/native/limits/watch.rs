//! The supervisor's watch on its sandbox. The check can neither see nor signal the supervisor, and a runner that is
//! suspended, or whose output is held up, does not delay it.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use nix::poll::{PollFd, PollFlags, poll};

use super::disk::DiskWatch;
use super::memory::MemoryWatch;
use super::view::View;
use crate::sandbox::headroom::Resource;
use crate::sandbox::native::protocol::{Alert, WatchSpec, tell_runner};

/// About the quickest that a check can take memory or disk.
const MAX_BYTES_PER_MS: u64 = 16 << 20;
const MIN_INTERVAL_MS: u8 = 4;
const MAX_INTERVAL_MS: u8 = 40;

/// Returns when `init` has gone, or has been told to stop the check.
pub fn watch(spec: &WatchSpec, init: &UnixStream, runner: &UnixStream) -> io::Result<()> {
    let mut memory = MemoryWatch::new(spec)?;
    let mut disk = DiskWatch::new(&spec.scratch)?;
    // Without a view there is no check, and `init` reports why.
    let Ok(view) = View::receive(init) else {
        return Ok(());
    };
    let mut was_full = false;
    let mut was_short = false;
    let alert = loop {
        let interval =
            u8::try_from(memory.slack().min(disk.slack()) / MAX_BYTES_PER_MS).unwrap_or(u8::MAX);
        if has_gone(init, interval.clamp(MIN_INTERVAL_MS, MAX_INTERVAL_MS)) {
            return Ok(());
        }
        if let Some(blame) = memory.look(&view) {
            break Alert::Stopped(Resource::Memory, blame);
        }
        if !was_short && let Some(blame) = memory.shortage() {
            was_short = true;
            tell_runner(runner, &Alert::MemoryWasShort(blame));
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
            tell_runner(runner, &Alert::DiskWasFull(blame));
        }
        match (for_memory, for_disk) {
            (Some(blame), _) => break Alert::Stopped(Resource::Memory, blame),
            (None, Some(blame)) => break Alert::Stopped(Resource::Disk, blame),
            (None, None) => {}
        }
    };
    tell_runner(runner, &alert);
    let _ = init.shutdown(Shutdown::Write);
    Ok(())
}

fn has_gone(init: &UnixStream, wait_ms: u8) -> bool {
    poll(&mut [PollFd::new(init.as_fd(), PollFlags::POLLIN)], wait_ms).is_ok_and(|ready| ready > 0)
}
