//! Linux's own calls, which are quicker than the portable ones.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use nix::sys::statfs;
use rustix::fs::{FileType, Mode, OFlags, RawDir, ResolveFlags};

use super::opened::{Opened, Wanted};

pub fn open_beneath(root: BorrowedFd, path: &Path, wanted: Wanted) -> io::Result<Opened> {
    let open = |flags| {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        rustix::fs::openat2(root, path, flags, Mode::empty(), resolve)
    };
    if wanted == Wanted::Link {
        let link = open(OFlags::PATH)?;
        let stat = rustix::fs::fstat(&link)?;
        if FileType::from_raw_mode(stat.st_mode).is_symlink() {
            let text = rustix::fs::readlinkat(&link, c"", Vec::new())?;
            return Ok(Opened::Link(text.into_bytes(), stat));
        }
    }
    Opened::file(open(OFlags::NONBLOCK | OFlags::NOCTTY)?)
}

pub fn entries_of(folder: BorrowedFd) -> rustix::io::Result<Vec<(CString, FileType)>> {
    let mut buffer = Vec::with_capacity(32 * 1024);
    let mut listing = RawDir::new(folder, buffer.spare_capacity_mut());
    let mut entries = Vec::new();
    while let Some(entry) = listing.next() {
        let entry = entry?;
        entries.push((entry.file_name().to_owned(), entry.file_type()));
    }
    Ok(entries)
}

pub fn stamps_its_folders(folder: BorrowedFd) -> bool {
    let known = [
        statfs::EXT4_SUPER_MAGIC,
        statfs::BTRFS_SUPER_MAGIC,
        statfs::TMPFS_MAGIC,
        // nix has no name for XFS's under musl.
        statfs::FsType(0x5846_5342),
    ];
    statfs::fstatfs(folder).is_ok_and(|found| known.contains(&found.filesystem_type()))
}

pub fn unread() -> OFlags {
    OFlags::PATH
}

pub fn sync_file_system(any_file: &File) -> io::Result<()> {
    Ok(rustix::fs::syncfs(any_file)?)
}

/// It is this very binary, even after an upgrade has replaced the file.
pub fn own_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub fn boot_id() -> Option<Vec<u8>> {
    std::fs::read("/proc/sys/kernel/random/boot_id").ok()
}
