//! Notices that a cached layer has been changed since it was unpacked, without reading its files.
//!
//! Every change to a file sets its change time, and every new, removed or renamed entry sets its folder's.
//! No program can set that time back.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use rustix::fs::{AtFlags, Mode, OFlags};

use crate::model::{Digest, RepoPath, Result};
use crate::snapshot::{Entry, Item, ItemKind, Objects, all_items, blob_id};

/// Each record is a change time in 16 hex digits, a path and a zero. The root's comes last, so a list cannot be cut.
const LIST: &str = "stamps";
const STAMP_DIGITS: usize = 16;
const ROOT: &[u8] = b".";
/// About 200 records. A shorter list is not worth waking a thread for.
const SHARE_BYTES: usize = 8 << 10;

pub fn tree_of(layer: &Path) -> PathBuf {
    layer.join("tree")
}

pub fn record(layer: &Path, items: &[Item]) -> io::Result<()> {
    let tree = File::open(tree_of(layer))?;
    let record = |path: &&[u8]| {
        Ok([
            format!("{:016x}", changed_at(tree.as_fd(), path)?).as_bytes(),
            path,
            b"\0",
        ]
        .concat())
    };
    let mut paths: Vec<_> = items.iter().map(|item| item.path.as_bytes()).collect();
    paths.par_sort_by_key(|path| split(path).0);
    paths.push(ROOT);
    fs::write(
        layer.join(LIST),
        paths
            .par_iter()
            .map(record)
            .collect::<io::Result<Vec<_>>>()?
            .concat(),
    )
}

/// A pass over every entry of a layer that found none changed. It serves one check.
pub struct Confirmation {
    ended: Instant,
    took: Duration,
}

impl Confirmation {
    /// Whether a second pass would only repeat this one: less time has gone by than a pass takes from its first
    /// entry to its last.
    pub fn has_just_ended(&self) -> bool {
        self.ended.elapsed() < self.took
    }
}

pub fn confirm(layer: &Path) -> Option<Confirmation> {
    let began = Instant::now();
    matches(layer)?.then(|| Confirmation {
        ended: Instant::now(),
        took: began.elapsed(),
    })
}

fn matches(layer: &Path) -> Option<bool> {
    let tree = File::open(tree_of(layer)).ok()?;
    let list = fs::read(layer.join(LIST)).ok()?;
    let mut rest = list.strip_suffix(b"\0")?;
    let is_complete = rest.rsplit(|&byte| byte == 0).next()?.get(STAMP_DIGITS..)? == ROOT;
    let mut shares = Vec::new();
    while let Some(end) = (SHARE_BYTES..rest.len()).find(|&at| rest[at] == 0) {
        shares.push(&rest[..end]);
        rest = &rest[end + 1..];
    }
    shares.push(rest);
    Some(
        is_complete
            && shares
                .par_iter()
                .all(|records| are_unchanged(&tree, records) == Some(true)),
    )
}

fn are_unchanged(tree: &File, records: &[u8]) -> Option<bool> {
    // Records are in order of their folders.
    let mut opened: Option<(&[u8], OwnedFd)> = None;
    for record in records.split(|&byte| byte == 0) {
        let (digits, path) = record.split_at_checked(STAMP_DIGITS)?;
        let (parent, name) = split(path);
        if opened.as_ref().is_none_or(|(path, _)| *path != parent) {
            opened = Some((
                parent,
                rustix::fs::openat(tree, parent, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
                    .ok()?,
            ));
        }
        let recorded = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
        if changed_at(opened.as_ref()?.1.as_fd(), name).ok()? != recorded {
            return Some(false);
        }
    }
    Some(true)
}

fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.iter()
        .rposition(|&byte| byte == b'/')
        .map_or((ROOT, path), |at| (&path[..at], &path[at + 1..]))
}

fn changed_at(folder: BorrowedFd, path: &[u8]) -> io::Result<u64> {
    let stat = rustix::fs::statat(folder, path, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(stat
        .st_ctime
        .cast_unsigned()
        .wrapping_mul(1_000_000_000)
        .wrapping_add(stat.st_ctime_nsec))
}

/// Reads a layer that would be used, for damage that no stamp shows, such as the disk's own.
pub fn rotten_file(layer: &Path, tree: Digest, objects: &Objects) -> Result<Option<RepoPath>> {
    if confirm(layer).is_none() {
        return Ok(None);
    }
    let is_rotten = |item: &Item| match item.kind {
        // One that has gone was evicted meanwhile.
        ItemKind::File(entry) => id_on_disk(&tree_of(layer).join(item.path.as_path()), entry)
            .map_or_else(
                |cause| cause.kind() != io::ErrorKind::NotFound,
                |id| id != entry.id,
            ),
        ItemKind::Folder | ItemKind::Whiteout => false,
    };
    Ok(all_items(objects, tree)?
        .into_par_iter()
        .find_any(is_rotten)
        .map(|item| item.path))
}

fn id_on_disk(path: &Path, entry: Entry) -> io::Result<Digest> {
    if entry.mode == crate::snapshot::Mode::Link {
        let text = fs::read_link(path)?;
        return blob_id(text.as_os_str().len() as u64, text.as_os_str().as_bytes());
    }
    let file = File::open(path)?;
    blob_id(file.metadata()?.len(), file)
}
