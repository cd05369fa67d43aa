//! The entries of one folder.

use std::ffi::{CStr, CString};
use std::os::fd::BorrowedFd;

use rustix::fs::{AtFlags, FileType, OFlags, RawDir};

use super::live::open_at;
use crate::model::{Digest, Hasher};

pub struct Child {
    pub name: CString,
    pub is_folder: bool,
}

/// Reads no more than the first entries.
pub fn is_empty(parent: BorrowedFd, name: &CStr) -> bool {
    let entries = open_at(parent, name, OFlags::DIRECTORY).and_then(rustix::fs::Dir::new);
    entries.is_ok_and(|mut entries| {
        entries.all(|entry| entry.is_ok_and(|entry| [c".", c".."].contains(&entry.file_name())))
    })
}

pub fn names_in(folder: BorrowedFd) -> rustix::io::Result<Digest> {
    children_of(folder).map(|children| names_digest(&children))
}

pub fn names_digest(children: &[Child]) -> Digest {
    let mut hasher = Hasher::default();
    for child in children {
        hasher.update(child.name.as_bytes());
        hasher.update(if child.is_folder { "/" } else { "\0" });
    }
    hasher.finish()
}

/// In git's order, where a folder sorts as if its name ended in a slash.
pub fn children_of(folder: BorrowedFd) -> rustix::io::Result<Vec<Child>> {
    let mut buffer = Vec::with_capacity(32 * 1024);
    let mut entries = RawDir::new(folder, buffer.spare_capacity_mut());
    let mut children = Vec::new();
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        let file_type = match entry.file_type() {
            FileType::Unknown => rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
                .map_or(FileType::Unknown, |stat| {
                    FileType::from_raw_mode(stat.st_mode)
                }),
            known => known,
        };
        children.push(Child {
            name: name.to_owned(),
            is_folder: file_type.is_dir(),
        });
    }
    children.sort_unstable_by(|a, b| {
        let shared = a.name.as_bytes().len().min(b.name.as_bytes().len());
        let next = |child: &Child| {
            child
                .name
                .as_bytes()
                .get(shared)
                .copied()
                .or(child.is_folder.then_some(b'/'))
        };
        a.name.as_bytes()[..shared]
            .cmp(&b.name.as_bytes()[..shared])
            .then_with(|| next(a).cmp(&next(b)))
    });
    Ok(children)
}
