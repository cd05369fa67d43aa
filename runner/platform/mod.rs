//! What differs between Linux and macOS.
//!
//! `portable` uses only POSIX. It is built on Linux too, where tests choose it with `PROCTOR_TEST_PORTABLE`.

#[cfg(target_os = "linux")]
mod linux;
mod opened;
mod portable;

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use opened::{Opened, Wanted};
use rustix::fs::{FileType, OFlags};

/// Calls Linux's version of a function where that is in use, and the portable one otherwise.
macro_rules! on_this_platform {
    ($function:ident($($argument:expr),*)) => {{
        #[cfg(target_os = "linux")]
        if is_linux() {
            return linux::$function($($argument),*);
        }
        portable::$function($($argument),*)
    }};
}

/// Whether there are namespaces here, and an engine's containers may share this machine's kernel.
pub fn is_linux() -> bool {
    static IS_LINUX: OnceLock<bool> = OnceLock::new();
    *IS_LINUX.get_or_init(|| {
        let pretends_not =
            cfg!(debug_assertions) && std::env::var_os("PROCTOR_TEST_PORTABLE").is_some();
        cfg!(target_os = "linux") && !pretends_not
    })
}

/// Opens a file, or reads a link, without following a link at any step. `path` holds no `..`.
pub fn open_beneath(root: BorrowedFd, path: &Path, wanted: Wanted) -> io::Result<Opened> {
    on_this_platform!(open_beneath(root, path, wanted))
}

/// Every entry, with `.` and `..`. `folder` must not have been read from.
pub fn entries_of(folder: BorrowedFd) -> rustix::io::Result<Vec<(CString, FileType)>> {
    on_this_platform!(entries_of(folder))
}

/// Whether the file system is known to set a folder's change time whenever an entry comes, goes or is renamed.
pub fn stamps_its_folders(folder: BorrowedFd) -> bool {
    on_this_platform!(stamps_its_folders(folder))
}

/// The cheapest way to open a folder that is not to be listed.
pub fn unread() -> OFlags {
    on_this_platform!(unread())
}

/// Makes all that was written to the file system of `any_file` outlast a power cut.
pub fn sync_file_system(any_file: &File) -> io::Result<()> {
    on_this_platform!(sync_file_system(any_file))
}

/// For starting proctor again.
pub fn own_program() -> io::Result<PathBuf> {
    on_this_platform!(own_program())
}

pub fn boot_id() -> Option<Vec<u8>> {
    on_this_platform!(boot_id())
}

/// A field of `stat`, whose width and sign differ between systems. Only its bits matter.
pub fn stat_field(field: impl Into<i128>) -> u64 {
    u64::try_from(field.into() & i128::from(u64::MAX)).unwrap_or_default()
}
