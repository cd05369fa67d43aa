//! Adding up what a folder holds.

use std::os::fd::BorrowedFd;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, StatxFlags};
use rustix::io::Errno;

use crate::sandbox::native::layers::takes_writes;
use crate::sandbox::paths_in;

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

/// All that a check has written, and still has.
pub fn usage(scratch: &Path, unlinked: Usage, pause: Pause) -> Usage {
    let mut count = Count {
        usage: unlinked,
        entries: 0,
        goes_on: true,
        pause,
    };
    for folder in paths_in(scratch).filter(|folder| takes_writes(folder)) {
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
        let mut listing =
            match rustix::fs::openat(parent, name, flags, Mode::empty()).and_then(Dir::new) {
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
            match rustix::fs::statx(
                folder,
                name,
                AtFlags::SYMLINK_NOFOLLOW,
                StatxFlags::BASIC_STATS,
            ) {
                Ok(found) => {
                    let is_folder = FileType::from_raw_mode(found.stx_mode.into()).is_dir();
                    // Each of a file's names counts for its share.
                    let names = if is_folder {
                        1
                    } else {
                        found.stx_nlink.max(1).into()
                    };
                    self.usage.bytes += found.stx_blocks * 512 / names;
                    self.usage.inodes += u64::from(self.entries.is_multiple_of(names));
                    if is_folder {
                        self.add_folder(folder, name, depth + 1);
                    }
                }
                Err(cause) => self.usage.is_partial |= cause != Errno::NOENT,
            }
        }
    }
}
