//! The entries of one folder.

use std::cmp::Ordering;
use std::ffi::CStr;
use std::os::fd::BorrowedFd;

use rustix::fs::{AtFlags, FileType, OFlags};

use super::live::open_at;
use crate::platform;

pub struct Child<'a> {
    pub name: &'a CStr,
    pub is_folder: bool,
}

/// For each entry, a letter for its kind, its name and a zero. They are in git's order.
#[derive(PartialEq)]
pub struct Listing(pub Vec<u8>);

const FOLDER: u8 = b'd';
const OTHER: u8 = b'f';

/// Reads no more than the first entries.
pub fn is_empty(parent: BorrowedFd, name: &CStr) -> bool {
    let entries = open_at(parent, name, OFlags::DIRECTORY).and_then(rustix::fs::Dir::new);
    entries.is_ok_and(|mut entries| {
        entries.all(|entry| entry.is_ok_and(|entry| [c".", c".."].contains(&entry.file_name())))
    })
}

impl Listing {
    pub fn of(folder: BorrowedFd) -> rustix::io::Result<Self> {
        let mut entries = platform::entries_of(folder)?;
        entries.retain(|(name, _)| ![c".", c".."].contains(&name.as_c_str()));
        let is_folder = |name: &CStr, file_type| match file_type {
            FileType::Unknown => rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
                .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir()),
            known => known.is_dir(),
        };
        let mut children: Vec<_> = entries
            .iter()
            .map(|(name, file_type)| Child {
                name,
                is_folder: is_folder(name, *file_type),
            })
            .collect();
        children.sort_unstable_by(in_gits_order);
        let mut bytes = Vec::new();
        for child in children {
            bytes.push(if child.is_folder { FOLDER } else { OTHER });
            bytes.extend_from_slice(child.name.to_bytes_with_nul());
        }
        Ok(Self(bytes))
    }

    pub fn children(&self) -> Vec<Child<'_>> {
        let mut children = Vec::new();
        let mut rest = self.0.as_slice();
        while let Some((&kind, after)) = rest.split_first()
            && let Ok(name) = CStr::from_bytes_until_nul(after)
        {
            children.push(Child {
                name,
                is_folder: kind == FOLDER,
            });
            rest = &after[name.count_bytes() + 1..];
        }
        children
    }
}

/// A folder sorts as if its name ended in a slash.
fn in_gits_order(a: &Child, b: &Child) -> Ordering {
    let shared = a.name.count_bytes().min(b.name.count_bytes());
    let next = |child: &Child| {
        let byte = child.name.to_bytes().get(shared).copied();
        byte.or(child.is_folder.then_some(b'/'))
    };
    a.name.to_bytes()[..shared]
        .cmp(&b.name.to_bytes()[..shared])
        .then_with(|| next(a).cmp(&next(b)))
}
