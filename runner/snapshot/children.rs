//! The entries of one folder.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir, ResolveFlags};

use super::stat_cache::Stamp;
use super::walk::{now, open_at, settled_stamp};
use crate::model::{Digest, Hasher, RepoPath};

/// Below this, reading ahead could run out of descriptors.
const MAX_READ_AHEAD: usize = 8;

pub(super) struct Child {
    pub name: CString,
    pub is_folder: bool,
}

/// Folders that were listed while git's index was being read. Each counts only while it keeps its stamp.
#[derive(Default)]
pub(super) struct ReadAhead(Mutex<HashMap<RepoPath, (Stamp, Vec<Child>)>>);

impl ReadAhead {
    /// It knows no ignore rule, so it stays on one file system, where no folder can keep it waiting.
    pub fn read(&self, folder: BorrowedFd, path: RepoPath, must_stop: &AtomicBool) {
        let (stamp, depth) = (settled_stamp(folder, now()), path.components().count());
        let Ok(children) = list(folder, must_stop) else { return };
        let inner = children.iter().filter(|child| child.is_folder && !child.name.as_bytes().starts_with(b"."));
        for child in inner.take_while(|_| depth < MAX_READ_AHEAD && !must_stop.load(Ordering::Relaxed)) {
            let (flags, resolve) =
                (OFlags::DIRECTORY | OFlags::CLOEXEC, ResolveFlags::NO_XDEV | ResolveFlags::NO_SYMLINKS);
            if let Ok(inner) = rustix::fs::openat2(folder, &child.name, flags, Mode::empty(), resolve) {
                self.read(inner.as_fd(), path.join(child.name.as_bytes()), must_stop);
            }
        }
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend(stamp.map(|stamp| (path, (stamp, children))));
    }

    pub fn take(&self, path: &RepoPath, stamp: Stamp) -> Option<Vec<Child>> {
        let (known, children) = self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(path)?;
        (known == stamp).then_some(children)
    }
}

/// Reads no more than the first entries.
pub(super) fn is_empty(parent: BorrowedFd, name: &CStr) -> bool {
    let entries = open_at(parent, name, OFlags::DIRECTORY).and_then(rustix::fs::Dir::new);
    entries.is_ok_and(|mut entries| {
        entries.all(|entry| entry.is_ok_and(|entry| [c".", c".."].contains(&entry.file_name())))
    })
}

pub(super) fn names_in(folder: BorrowedFd) -> rustix::io::Result<Digest> {
    children_of(folder).map(|children| names_digest(&children))
}

pub(super) fn names_digest(children: &[Child]) -> Digest {
    let mut hasher = Hasher::default();
    for child in children {
        hasher.update(child.name.as_bytes());
        hasher.update(if child.is_folder { "/" } else { "\0" });
    }
    hasher.finish()
}

/// In git's order, where a folder sorts as if its name ended in a slash.
pub(super) fn children_of(folder: BorrowedFd) -> rustix::io::Result<Vec<Child>> {
    list(folder, &AtomicBool::new(false))
}

fn list(folder: BorrowedFd, must_stop: &AtomicBool) -> rustix::io::Result<Vec<Child>> {
    let mut buffer = Vec::with_capacity(32 * 1024);
    let mut entries = RawDir::new(folder, buffer.spare_capacity_mut());
    let mut children = Vec::new();
    while let Some(entry) = entries.next() {
        if must_stop.load(Ordering::Relaxed) {
            return Err(rustix::io::Errno::CANCELED);
        }
        let entry = entry?;
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        let file_type = match entry.file_type() {
            FileType::Unknown => rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
                .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
            known => known,
        };
        children.push(Child { name: name.to_owned(), is_folder: file_type.is_dir() });
    }
    children.sort_unstable_by(|a, b| {
        let shared = a.name.as_bytes().len().min(b.name.as_bytes().len());
        let next = |child: &Child| child.name.as_bytes().get(shared).copied().or(child.is_folder.then_some(b'/'));
        a.name.as_bytes()[..shared].cmp(&b.name.as_bytes()[..shared]).then_with(|| next(a).cmp(&next(b)))
    });
    Ok(children)
}
