//! Stops a check that is about to fill the disk, so that its neighbours and the store can still write.

use std::fs;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, StatxFlags};

use super::layers::takes_writes;

const LARGEST_RESERVE: u64 = 512 << 20;
/// Each level holds a descriptor.
const DEEPEST_FOLDER: usize = 64;
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

pub struct DiskWatch<'a> {
    scratch: &'a Path,
    cancelled: &'a AtomicBool,
    next_look: Instant,
}

impl<'a> DiskWatch<'a> {
    /// `scratch` lies in its runner's folder, and that beside the other runners'.
    pub fn new(scratch: &'a Path, cancelled: &'a AtomicBool) -> Self {
        Self { scratch, cancelled, next_look: Instant::now() + BETWEEN_LOOKS }
    }

    pub fn must_stop(&mut self) -> bool {
        let started = Instant::now();
        if started < self.next_look {
            return false;
        }
        let is_filling = self.is_filling() && !self.cancelled.load(Ordering::Relaxed);
        // Adding up a large tree is slow, and the check's output waits meanwhile.
        self.next_look = Instant::now() + BETWEEN_LOOKS.max(started.elapsed() * 4);
        is_filling
    }

    /// Little room is left, and this check has written more than that, and more than any other.
    fn is_filling(&self) -> bool {
        let Ok(disk) = rustix::fs::statvfs(self.scratch) else { return false };
        let (room, reserve) = (disk.f_bavail * disk.f_frsize, LARGEST_RESERVE.min(disk.f_blocks * disk.f_frsize / 4));
        if room >= reserve {
            return false;
        }
        let (own, runners) =
            (self.written(self.scratch), self.scratch.ancestors().nth(2).into_iter().flat_map(entries));
        let mut others = runners.flat_map(|runner| entries(&runner)).filter(|other| other != self.scratch);
        own > room.max(reserve / 2) && others.all(|other| self.written(&other) <= own)
    }

    fn written(&self, scratch: &Path) -> u64 {
        let folders = entries(scratch).filter(|folder| takes_writes(folder));
        folders.map(|folder| self.bytes_in(CWD, &folder, DEEPEST_FOLDER)).sum()
    }

    /// The check is still running, and may swap any folder for a link.
    fn bytes_in(&self, parent: BorrowedFd, name: impl rustix::path::Arg, levels: usize) -> u64 {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let Ok(mut listing) = rustix::fs::openat(parent, name, flags, Mode::empty()).and_then(Dir::new) else {
            return 0;
        };
        let mut bytes = 0;
        while !self.cancelled.load(Ordering::Relaxed)
            && let (Some(Ok(entry)), Ok(folder)) = (listing.read(), listing.fd())
        {
            let name = entry.file_name();
            let found = rustix::fs::statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BASIC_STATS);
            let Some(found) = found.ok().filter(|_| name != c"." && name != c"..") else { continue };
            let own = found.stx_blocks * 512;
            bytes += match FileType::from_raw_mode(found.stx_mode.into()) {
                FileType::Directory if levels > 0 => own + self.bytes_in(folder, name, levels - 1),
                // Each of a file's names counts for its share.
                _ => own / u64::from(found.stx_nlink.max(1)),
            };
        }
        bytes
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
