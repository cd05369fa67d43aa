//! The watch on one check's part of the store's disk, in bytes and in inodes.

use std::io;
use std::path::{Path, PathBuf};

use super::usage::{Pause, Usage, usage};
use super::view::View;
use crate::sandbox::headroom::{Blame, Guard, Holding, Supply};

struct Room {
    bytes: Supply,
    /// A file system that makes inodes as it needs them has a total of 0, and so no reserve.
    inodes: Supply,
}

impl Room {
    fn on(folder: &Path) -> io::Result<Self> {
        let disk = rustix::fs::statvfs(folder)?;
        Ok(Self {
            bytes: Supply {
                total: disk.f_blocks * disk.f_frsize,
                free: disk.f_bavail * disk.f_frsize,
            },
            inodes: Supply {
                total: disk.f_files,
                free: disk.f_favail,
            },
        })
    }
}

/// The most that one call may take of the disk that holds `folder`. No watch is quick enough for `fallocate`.
pub fn largest_allocation(folder: &Path) -> io::Result<u64> {
    let room = Room::on(folder)?.bytes;
    Ok(room
        .free
        .saturating_sub(Guard::of_disk(room).reserve())
        .max(room.free / 2))
}

pub struct DiskWatch {
    scratch: PathBuf,
    bytes: Guard,
    inodes: Guard,
    free: u64,
}

impl DiskWatch {
    pub fn new(scratch: &Path) -> io::Result<Self> {
        let room = Room::on(scratch)?;
        Ok(Self {
            scratch: scratch.to_owned(),
            bytes: Guard::of_disk(room.bytes),
            inodes: Guard::of_inodes(room.inodes),
            free: room.bytes.free,
        })
    }

    /// The bytes that could be taken before the reserve is touched, as of the last look.
    pub fn slack(&self) -> u64 {
        self.free.saturating_sub(self.bytes.reserve())
    }

    pub fn look(&mut self, view: &View, pause: Pause) -> Option<Blame> {
        let room = Room::on(&self.scratch).ok()?;
        self.free = room.bytes.free;
        let bytes = self.bytes.clone();
        let inodes = self.inodes.clone();
        let mut forecast = None;
        let mut pause = || {
            if let (None, Ok(room)) = (forecast, Room::on(&self.scratch)) {
                forecast = bytes
                    .forecast(room.bytes.free)
                    .or(inodes.forecast(room.inodes.free));
            }
            forecast.is_none() && pause()
        };
        let mut counted = None;
        let mut measure = |part: fn(Usage) -> u64| {
            let usage = *counted.get_or_insert_with(|| {
                usage(&self.scratch, view.unlinked_files(&mut pause), &mut pause)
            });
            Holding {
                amount: part(usage),
                is_partial: usage.is_partial,
            }
        };
        let for_bytes = self
            .bytes
            .look(room.bytes.free, || measure(|usage| usage.bytes));
        let blame = for_bytes.or_else(|| {
            self.inodes
                .look(room.inodes.free, || measure(|usage| usage.inodes))
        });
        forecast.or(blame)
    }

    /// `None` while writes still succeed. A check that has ended has no `view`.
    pub fn blame_if_full(&self, view: Option<&View>, pause: Pause) -> Option<Blame> {
        let room = Room::on(&self.scratch).ok()?;
        let mut held = || {
            let unlinked = view.map(|view| view.unlinked_files(pause));
            usage(&self.scratch, unlinked.unwrap_or_default(), pause)
        };
        if self.bytes.is_exhausted(room.bytes.free) {
            return Some(self.bytes.blame(room.bytes.free, held().bytes));
        }
        let is_exhausted = self.inodes.is_exhausted(room.inodes.free);
        is_exhausted.then(|| self.inodes.blame(room.inodes.free, held().inodes))
    }
}
