//! The same jobs with what macOS has.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};

use super::opened::{Opened, Wanted};

/// Goes down one folder at a time, since `O_NOFOLLOW` covers only a path's last name.
pub fn open_beneath(root: BorrowedFd, path: &Path, wanted: Wanted) -> io::Result<Opened> {
    let open = |folder: BorrowedFd, name, flags| {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        rustix::fs::openat(folder, name, flags, Mode::empty())
    };
    let mut names = path.iter();
    let name = names.next_back().ok_or(io::ErrorKind::InvalidInput)?;
    let mut reached: Option<OwnedFd> = None;
    for inner in names {
        let outer = reached.as_ref().map_or(root, OwnedFd::as_fd);
        reached = Some(open(outer, inner, OFlags::DIRECTORY)?);
    }
    let folder = reached.as_ref().map_or(root, OwnedFd::as_fd);
    if wanted == Wanted::Link {
        // If the link is replaced in between, its stamp is the old one's, and the next look sees a change.
        let stat = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        if FileType::from_raw_mode(stat.st_mode).is_symlink() {
            let text = rustix::fs::readlinkat(folder, name, Vec::new())?;
            return Ok(Opened::Link(text.into_bytes(), stat));
        }
    }
    Opened::file(open(folder, name, OFlags::NONBLOCK | OFlags::NOCTTY)?)
}

pub fn entries_of(folder: BorrowedFd) -> rustix::io::Result<Vec<(CString, FileType)>> {
    Dir::read_from(folder)?
        .map(|entry| entry.map(|entry| (entry.file_name().to_owned(), entry.file_type())))
        .collect()
}

pub fn stamps_its_folders(_: BorrowedFd) -> bool {
    false
}

pub fn unread() -> OFlags {
    OFlags::RDONLY
}

/// `sync` hands the data to the drive. On macOS, `sync_all` then has the drive empty its cache.
pub fn sync_file_system(any_file: &File) -> io::Result<()> {
    rustix::fs::sync();
    any_file.sync_all()
}

pub fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// On Linux it is not the kernel's own id, just as a Mac's is not that of its engine's virtual machine.
pub fn boot_id() -> Option<Vec<u8>> {
    let [program, arguments @ ..] = if cfg!(target_os = "macos") {
        ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]
    } else {
        ["/bin/grep", "^btime", "/proc/stat"]
    };
    let output = std::process::Command::new(program).args(arguments).output();
    output
        .ok()
        .map(|output| output.stdout)
        .filter(|id| !id.is_empty())
}
