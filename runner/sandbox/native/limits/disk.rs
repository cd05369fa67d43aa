//! The watch on one check's part of the store's disk, in bytes and in inodes.

use std::fs;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, StatxFlags};
use rustix::io::Errno;

use super::view::View;
use crate::sandbox::headroom::{Blame, Guard, Holding, Supply};
use crate::sandbox::native::layers::takes_writes;

/// Each level holds a descriptor.
const MAX_DEPTH: usize = 400;
const ENTRIES_BETWEEN_PAUSES: u64 = 512;

/// Called now and then during a long count, which it can end by returning false.
pub type Pause<'a> = &'a mut dyn FnMut() -> bool;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub bytes: u64,
    pub inodes: u64,
    pub is_partial: bool,
}

struct Room {
    bytes: Supply,
    /// A file system that makes inodes as it needs them has a total of 0, and so no reserve.
    inodes: Supply,
}

impl Room {
    fn on(folder: &Path) -> io::Result<Self> {
        let disk = rustix::fs::statvfs(folder)?;
        Ok(Self {
            bytes: Supply { total: disk.f_blocks * disk.f_frsize, free: disk.f_bavail * disk.f_frsize },
            inodes: Supply { total: disk.f_files, free: disk.f_favail },
        })
    }
}

/// The most that one call may take of the disk that holds `folder`. No watch is quick enough for `fallocate`.
pub fn largest_allocation(folder: &Path) -> io::Result<u64> {
    let room = Room::on(folder)?.bytes;
    Ok(room.free.saturating_sub(Guard::of_disk(room).reserve()).max(room.free / 2))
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
                forecast = bytes.forecast(room.bytes.free).or(inodes.forecast(room.inodes.free));
            }
            forecast.is_none() && pause()
        };
        let mut counted = None;
        let mut measure = |part: fn(Usage) -> u64| {
            let usage = *counted.get_or_insert_with(|| usage(&self.scratch, Some(view), &mut pause));
            Holding { amount: part(usage), is_partial: usage.is_partial }
        };
        let for_bytes = self.bytes.look(room.bytes.free, || measure(|usage| usage.bytes));
        let blame = for_bytes.or_else(|| self.inodes.look(room.inodes.free, || measure(|usage| usage.inodes)));
        forecast.or(blame)
    }

    /// `None` while writes still succeed. A check that has ended has no `view`.
    pub fn blame_if_full(&self, view: Option<&View>, pause: Pause) -> Option<Blame> {
        let room = Room::on(&self.scratch).ok()?;
        if self.bytes.is_exhausted(room.bytes.free) {
            Some(self.bytes.blame(room.bytes.free, usage(&self.scratch, view, pause).bytes))
        } else if self.inodes.is_exhausted(room.inodes.free) {
            Some(self.inodes.blame(room.inodes.free, usage(&self.scratch, view, pause).inodes))
        } else {
            None
        }
    }
}

/// All that a check has written, and still has.
pub fn usage(scratch: &Path, view: Option<&View>, pause: Pause) -> Usage {
    let unlinked = view.map(|view| view.unlinked_files(pause)).unwrap_or_default();
    let mut count = Count { usage: unlinked, entries: 0, goes_on: true, pause };
    for folder in entries(scratch).filter(|folder| takes_writes(folder)) {
        count.add_folder(CWD, &folder, 0);
    }
    count.usage
}

struct Count<'a> {
    usage: Usage,
    entries: u64,
    goes_on: bool,
    pause: Pause<'a>,
}

impl Count<'_> {
    /// The check is still running, and may swap any folder for a link.
    fn add_folder(&mut self, parent: BorrowedFd, name: impl rustix::path::Arg, depth: usize) {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut listing = match rustix::fs::openat(parent, name, flags, Mode::empty()).and_then(Dir::new) {
            Ok(listing) if depth < MAX_DEPTH => listing,
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return,
            Ok(_) | Err(_) => return self.usage.is_partial = true,
        };
        while self.goes_on
            && let (Some(Ok(entry)), Ok(folder)) = (listing.read(), listing.fd())
        {
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            self.entries += 1;
            self.goes_on = !self.entries.is_multiple_of(ENTRIES_BETWEEN_PAUSES) || (self.pause)();
            match rustix::fs::statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BASIC_STATS) {
                Ok(found) => {
                    let is_folder = FileType::from_raw_mode(found.stx_mode.into()).is_dir();
                    self.add_entry(found.stx_blocks * 512, if is_folder { 1 } else { found.stx_nlink.max(1).into() });
                    if is_folder {
                        self.add_folder(folder, name, depth + 1);
                    }
                }
                Err(cause) => self.usage.is_partial |= cause != Errno::NOENT,
            }
        }
    }

    /// Each of a file's names counts for its share.
    fn add_entry(&mut self, bytes: u64, names: u64) {
        self.usage.bytes += bytes / names;
        self.usage.inodes += u64::from(self.entries.is_multiple_of(names));
    }
}

pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
