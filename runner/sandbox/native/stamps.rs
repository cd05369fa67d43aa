//! Notices that a cached layer has been changed since it was unpacked, without reading its files.
//!
//! Every change to a file sets its change time, and every new, removed or renamed entry sets its folder's.
//! No program can set that time back.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use rustix::fs::{AtFlags, Mode, OFlags};

use crate::model::{Digest, RepoPath, Result};
use crate::snapshot::{Entry, Item, ItemKind, Objects, blob_id, empty_tree, layer_between};

/// Each record is a change time in 16 hex digits, a path and a zero. The root's comes last, so a list cannot be cut.
const LIST: &str = "stamps";
const STAMP_DIGITS: usize = 16;
const ROOT: &[u8] = b".";
const RECORDS_PER_THREAD: usize = 2000;

pub fn tree_of(layer: &Path) -> PathBuf {
    layer.join("tree")
}

pub fn record(layer: &Path, items: &[Item]) -> io::Result<()> {
    let tree = File::open(tree_of(layer))?;
    let record =
        |path: &&[u8]| Ok([format!("{:016x}", changed_at(tree.as_fd(), path)?).as_bytes(), path, b"\0"].concat());
    let mut paths: Vec<_> = items.iter().map(|item| item.path.as_bytes()).collect();
    paths.par_sort_by_key(|path| split(path).0);
    paths.push(ROOT);
    fs::write(layer.join(LIST), paths.par_iter().map(record).collect::<io::Result<Vec<_>>>()?.concat())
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
    matches(layer).unwrap_or(false).then(|| Confirmation { ended: Instant::now(), took: began.elapsed() })
}

fn matches(layer: &Path) -> io::Result<bool> {
    let (tree, list) = (File::open(tree_of(layer))?, fs::read(layer.join(LIST))?);
    let records = list.strip_suffix(b"\0").unwrap_or_default().split(|&byte| byte == 0);
    let records: Vec<_> = records.map(|record| record.split_at_checked(STAMP_DIGITS).unwrap_or_default()).collect();
    let are_same = |siblings: &[(&[u8], &[u8])]| {
        let folder = rustix::fs::openat(&tree, split(siblings[0].1).0, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let is_same = |folder: BorrowedFd, (stamp, path): &(&[u8], &[u8])| {
            let stamp = str::from_utf8(stamp).ok().and_then(|digits| u64::from_str_radix(digits, 16).ok());
            stamp.is_some() && stamp == changed_at(folder, split(path).1).ok()
        };
        folder.is_ok_and(|folder| siblings.iter().all(|record| is_same(folder.as_fd(), record)))
    };
    let is_same = |share: &[(&[u8], &[u8])]| share.chunk_by(|a, b| split(a.1).0 == split(b.1).0).all(are_same);
    // Not on rayon's threads, which the capture needs meanwhile.
    let threads = (1 + records.len() / RECORDS_PER_THREAD).min(rayon::current_num_threads());
    let mut shares = records.chunks(records.len().div_ceil(threads));
    let own = shares.next().unwrap_or_default();
    Ok(records.last().is_some_and(|(_, path)| *path == ROOT)
        && std::thread::scope(|scope| {
            let others: Vec<_> = shares.map(|share| scope.spawn(move || is_same(share))).collect();
            is_same(own) && others.into_iter().all(|other| other.join().unwrap_or(false))
        }))
}

fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.iter().rposition(|&byte| byte == b'/').map_or((ROOT, path), |at| (&path[..at], &path[at + 1..]))
}

fn changed_at(folder: BorrowedFd, path: &[u8]) -> io::Result<u64> {
    let stat = rustix::fs::statat(folder, path, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(stat.st_ctime.cast_unsigned().wrapping_mul(1_000_000_000).wrapping_add(stat.st_ctime_nsec))
}

/// Reads a layer that would be used, for damage that no stamp shows, such as the disk's own.
pub fn rotten_file(layer: &Path, tree: Digest, objects: &Objects) -> Result<Option<RepoPath>> {
    if confirm(layer).is_none() {
        return Ok(None);
    }
    let is_rotten = |item: &Item| match item.kind {
        // One that has gone was evicted meanwhile.
        ItemKind::File(entry) => id_on_disk(&tree_of(layer).join(item.path.as_path()), entry)
            .map_or_else(|cause| cause.kind() != io::ErrorKind::NotFound, |id| id != entry.id),
        ItemKind::Folder | ItemKind::Whiteout => false,
    };
    let items = layer_between(objects, empty_tree(), tree, usize::MAX)?.unwrap_or_default();
    Ok(items.into_par_iter().find_any(is_rotten).map(|item| item.path))
}

fn id_on_disk(path: &Path, entry: Entry) -> io::Result<Digest> {
    if entry.mode == crate::snapshot::Mode::Link {
        let text = fs::read_link(path)?;
        return blob_id(text.as_os_str().len() as u64, text.as_os_str().as_bytes());
    }
    let file = File::open(path)?;
    blob_id(file.metadata()?.len(), file)
}
