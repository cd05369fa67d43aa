//! Turns the files that a setup step wrote into its layer's cached copy, without writing them again.
//!
//! That copy must equal one that was unpacked. So whatever a stored tree cannot hold goes: other entries, permissions,
//! times, extended attributes, and second names.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirEntry, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::{DirEntryExt as _, PermissionsExt as _};
use std::path::Path;
use std::sync::Mutex;

use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

use crate::machine::{self, locked};
use crate::model::RepoPath;
use crate::snapshot::{Item, ItemKind, Mode};

/// The most that the kernel lists.
const MAX_ATTRIBUTE_LIST_BYTES: usize = 64 << 10;

/// `items` were read from `upper`, and nothing has written there since. Returns the files that are yet to be written.
pub fn move_items(upper: &Path, tree: &Path, items: &[Item]) -> io::Result<Vec<Item>> {
    let sorter = Sorter {
        upper,
        wanted: items.iter().map(|item| (&item.path, item)).collect(),
        inodes: Mutex::default(),
    };
    let root = RepoPath::root();
    let inner = items
        .iter()
        .filter(|item| matches!(item.kind, ItemKind::Folder));
    let folders: Vec<_> = inner.map(|item| &item.path).chain([&root]).collect();
    let kept = folders.par_iter().map(|folder| sorter.sort_out(folder));
    let kept: HashSet<_> = kept
        .collect::<io::Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect();
    // The upper folder itself counts as in use until the kernel has taken its overlay down.
    for entry in fs::read_dir(upper)? {
        let entry = entry?;
        fs::rename(entry.path(), tree.join(entry.file_name()))?;
    }
    let missing = items.iter().filter(|item| !kept.contains(&item.path));
    Ok(missing.cloned().collect())
}

struct Sorter<'a> {
    upper: &'a Path,
    wanted: HashMap<&'a RepoPath, &'a Item>,
    /// Of the files that are kept.
    inodes: Mutex<HashSet<u64>>,
}

impl<'a> Sorter<'a> {
    /// Returns the entries that stay in the folder.
    fn sort_out(&self, folder: &RepoPath) -> io::Result<Vec<&'a RepoPath>> {
        let on_disk = self.upper.join(folder.as_path());
        let mut names = Vec::with_capacity(MAX_ATTRIBUTE_LIST_BYTES);
        fs::set_permissions(&on_disk, Permissions::from_mode(Mode::Folder.permissions()))?;
        remove_attributes(&on_disk, &mut names)?;
        let mut kept = Vec::new();
        for entry in fs::read_dir(&on_disk)? {
            let entry = entry?;
            let item = self.wanted.get(&folder.join(entry.file_name().as_bytes()));
            match item {
                Some(item) if self.keep(&entry, item, &mut names)? => kept.push(&item.path),
                _ if entry.file_type()?.is_dir() => machine::remove_tree(&entry.path())?,
                _ => fs::remove_file(entry.path())?,
            }
        }
        Ok(kept)
    }

    fn keep(&self, entry: &DirEntry, item: &Item, names: &mut Vec<u8>) -> io::Result<bool> {
        let ItemKind::File(stored) = item.kind else {
            return Ok(true);
        };
        if !entry.file_type()?.is_file() || !locked(&self.inodes).insert(entry.ino()) {
            return Ok(false);
        }
        let path = entry.path();
        fs::set_permissions(&path, Permissions::from_mode(stored.mode.permissions()))?;
        remove_attributes(&path, names)?;
        let time = Timespec {
            tv_sec: item.modified.unwrap_or_default().cast_signed(),
            tv_nsec: 0,
        };
        let times = Timestamps {
            last_access: time,
            last_modification: time,
        };
        rustix::fs::utimensat(CWD, &path, &times, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(true)
    }
}

/// Those that the step or its overlay may have set. `names` is a buffer.
fn remove_attributes(path: &Path, names: &mut Vec<u8>) -> io::Result<()> {
    names.clear();
    rustix::fs::llistxattr(path, rustix::buffer::spare_capacity(names))?;
    for name in names.split(|&byte| byte == 0) {
        if name.starts_with(b"user.") || name.starts_with(b"system.posix_acl_") {
            rustix::fs::lremovexattr(path, name)?;
        }
    }
    Ok(())
}
