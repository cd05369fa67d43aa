//! Capturing a git work tree or a plain folder, as it is on disk.

use std::fs::File;
use std::io::{self, Read as _};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use rayon::prelude::*;
use rustix::fs::{OFlags, Stat};

use super::git::{self, Location, Repository};
use super::intake::{Content, GitId, Listed, ReadFault};
use super::stat_cache::StatCache;
use super::tree::Mode;
use super::walk::{self, Walk};
use super::{Capture, Context, Limits, limits};
use crate::credentials::is_withheld_by_name;
use crate::model::{BlockerCode, Error, Origin, RepoPath, Result};

const READ_ATTEMPTS: usize = 5;
const PAUSE_BETWEEN_READS: Duration = Duration::from_millis(40);

/// A tree's files, listed and not yet read.
pub struct Survey {
    location: Location,
    root: OwnedFd,
    files: Vec<Listed>,
    skipped: Vec<RepoPath>,
    repository: Option<Repository>,
    nested: Vec<(Arc<Repository>, Option<GitId>)>,
}

impl Survey {
    pub fn of(location: &Location, limits: &Limits, interrupted: &AtomicBool) -> Result<Self> {
        let root =
            OwnedFd::from(File::open(&location.root).map_err(|cause| walk::unreadable(&RepoPath::root(), cause))?);
        let repository = location.is_git.then(|| Repository::read(&location.root)).transpose()?;
        let walk = Walk::new(&location.root, limits, interrupted);
        let files = walk.list(root.as_fd(), repository.as_ref())?;
        let skipped = walk.skipped.into_inner().unwrap_or_else(PoisonError::into_inner);
        let nested = walk.nested.into_inner().unwrap_or_else(PoisonError::into_inner);
        limits.check(&files)?;
        Ok(Self { location: location.clone(), root, files, skipped, repository, nested })
    }

    pub fn largest_paths(&self) -> String {
        limits::largest_paths(&self.files, false)
    }

    /// Reads the files that have changed since the last capture. `allowed` is recorded in the origin.
    pub fn capture(mut self, context: &Context, allowed: &[String]) -> Result<Capture> {
        let mut cache = StatCache::load(self.location.root.as_os_str().as_encoded_bytes(), context);
        cache.recall(&mut self.files);
        let mut unread = Vec::new();
        for file in &mut self.files {
            let untracked = file.tracked.is_none() && file.mode != Mode::Link;
            if untracked && is_withheld_by_name(&file.path) && !context.allowed.covers(&file.path) {
                file.content = Content::Withheld;
            } else if file.content == Content::Unread {
                unread.push(file);
            }
        }
        unread.into_par_iter().with_min_len(8).try_for_each(|file| read(self.root.as_fd(), file, context))?;
        // What is still unread was deleted after it was listed.
        self.files.retain(|file| file.content != Content::Unread);

        let commit = context.staging.and_then(|_| self.commit());
        let origin = Origin::Tree { path: self.location.root.into(), allowed: allowed.to_vec() };
        let mut capture = Capture::assemble(self.files, self.skipped, origin, Some(cache));
        capture.snapshot.commit = commit;
        capture.refuse_protected_names(context)?;
        Ok(capture)
    }

    /// HEAD, if the captured bytes are exactly what it and its submodules' commits hold.
    fn commit(&self) -> Option<String> {
        let repository = self.repository.as_ref()?;
        let mut count = 0;
        for file in &self.files {
            let Content::Hashed { id, sha1 } = file.content else { continue };
            let (mode, indexed) = file.tracked?;
            if mode != file.mode || indexed != sha1 && !id.0.starts_with(&indexed) {
                return None;
            }
            count += 1;
        }
        let tracked =
            repository.tracked_files() + self.nested.iter().map(|(nested, _)| nested.tracked_files()).sum::<usize>();
        let is_at_recorded_commit = |(nested, recorded): &(Arc<Repository>, Option<GitId>)| {
            recorded.is_some() && nested.head_if_unstaged().map(|head| git::short_id(&head)) == *recorded
        };
        let is_clean = count == tracked && self.nested.iter().all(is_at_recorded_commit);
        is_clean.then(|| repository.head_if_unstaged())?.map(|head| head.to_string())
    }
}

/// Reads a file that holds still from when it was last looked at until it has been read.
fn read(root: BorrowedFd, file: &mut Listed, context: &Context) -> Result<()> {
    // A file that was changing as it was listed has no stamp, and only its size can be compared.
    let mut last_seen = file.stamp;
    for attempt in 0..READ_ATTEMPTS {
        if attempt > 0 {
            std::thread::sleep(PAUSE_BETWEEN_READS);
        }
        let started = walk::now();
        let (handle, before) = match open_beneath(root, &file.path, file.mode) {
            Ok(opened) => opened,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
            Err(cause) => return Err(walk::unreadable(&file.path, cause)),
        };
        let Some(mode) = walk::mode_of(&before) else { continue };
        let (stamp, size) = (walk::stamp_of(&before), before.st_size.cast_unsigned());
        let held_still = last_seen.map_or(size == file.size, |seen| seen == stamp);
        (last_seen, file.size, file.mode) = (Some(stamp), size, mode);
        if !held_still {
            continue;
        }
        context.limits.check_file(&file.path, size)?;
        file.stamp = walk::has_settled(&before, started).then_some(stamp);
        let taken = match mode {
            Mode::Link => link_text(&handle).map_err(ReadFault::Unreadable).and_then(|text| {
                // Some file systems give a link a size that is not the length of its text.
                file.size = text.len() as u64;
                file.take_in(text.as_slice(), context)
            }),
            _ => file.take_in(&handle, context),
        };
        match taken {
            Ok(()) if rustix::fs::fstat(&handle).is_ok_and(|after| walk::stamp_of(&after) == stamp) => return Ok(()),
            Ok(()) | Err(ReadFault::WrongSize) => file.content = Content::Unread,
            Err(ReadFault::Unreadable(cause)) => return Err(walk::unreadable(&file.path, cause)),
            Err(ReadFault::Other(error)) => return Err(error),
        }
    }
    Err(Error::refused(
        BlockerCode::SourceChanged,
        format!("{} kept changing while it was being captured.", file.path),
        "Stop the program that writes it, or add it to .gitignore.",
    ))
}

fn link_text(link: &File) -> io::Result<Vec<u8>> {
    Ok(rustix::fs::readlinkat(link, c"", Vec::new())?.into_bytes())
}

/// Opens a file, or a link itself, without following a link at any step.
fn open_beneath(root: BorrowedFd, path: &RepoPath, mode: Mode) -> io::Result<(File, Stat)> {
    let flags = if mode == Mode::Link { OFlags::PATH } else { OFlags::NONBLOCK | OFlags::NOCTTY };
    let resolve = rustix::fs::ResolveFlags::BENEATH | rustix::fs::ResolveFlags::NO_SYMLINKS;
    let all_flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let handle = rustix::fs::openat2(root, path.as_path(), all_flags, rustix::fs::Mode::empty(), resolve)?;
    let stat = rustix::fs::fstat(&handle)?;
    Ok((handle.into(), stat))
}

/// The start of a live file or the text of a live link, for showing what has changed.
pub fn read_live_file(root: &Path, path: &RepoPath, mode: Mode, limit: u64) -> io::Result<Vec<u8>> {
    let (handle, _) = open_beneath(File::open(root)?.as_fd(), path, mode)?;
    if mode == Mode::Link {
        return link_text(&handle);
    }
    let mut bytes = Vec::new();
    handle.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
