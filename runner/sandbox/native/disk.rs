//! Stops a check that is about to fill the disk, so that its neighbours and the store can still write.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::layers::takes_writes;

const LARGEST_RESERVE: u64 = 512 << 20;
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

pub struct DiskWatch<'a> {
    scratch: &'a Path,
    next_look: Instant,
}

impl<'a> DiskWatch<'a> {
    /// `scratch` lies in its runner's folder, and that beside the other runners'.
    pub fn new(scratch: &'a Path) -> Self {
        Self { scratch, next_look: Instant::now() + BETWEEN_LOOKS }
    }

    pub fn must_stop(&mut self) -> bool {
        let started = Instant::now();
        if started < self.next_look {
            return false;
        }
        let is_filling = self.is_filling();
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
        let (own, runners) = (written(self.scratch), self.scratch.ancestors().nth(2).into_iter().flat_map(entries));
        let mut others = runners.flat_map(|runner| entries(&runner)).filter(|other| other != self.scratch);
        own > room.max(reserve / 2) && others.all(|other| written(&other) <= own)
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn written(scratch: &Path) -> u64 {
    let (mut unseen, mut bytes): (Vec<_>, _) = (entries(scratch).filter(|folder| takes_writes(folder)).collect(), 0);
    while let Some(path) = unseen.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        bytes += found.blocks() * 512;
        if found.is_dir() {
            unseen.extend(entries(&path));
        }
    }
    bytes
}
