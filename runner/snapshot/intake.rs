//! One file's way into a snapshot: searched for credentials, hashed and staged in a single read.

use std::io::{self, Read, Write as _};

use sha1::Digest as _;

use super::Context;
use super::forms::Form;
use super::stamp::Stamp;
use super::tree::{self, Entry, Mode, blob_hasher};
use crate::credentials::{FileScanner, Treatment};
use crate::model::{Digest, Error, RepoPath, Result};

const CHUNK_BYTES: usize = 1 << 20;

/// The first 20 bytes of an id in a git repository, whichever hash it uses.
pub type GitId = [u8; 20];

/// A file that belongs in the snapshot, unless its content says otherwise.
pub struct Listed {
    pub path: RepoPath,
    pub mode: Mode,
    pub size: u64,
    /// In seconds. Only layers keep it.
    pub modified: u64,
    /// What git records for the path. `None` for an untracked file.
    pub tracked: Option<(Mode, GitId)>,
    /// Stands for the content in the next capture. `None` where that would not be safe.
    pub stamp: Option<Stamp>,
    pub content: Content,
    pub on_disk: OnDisk,
    /// Only for a file that git may store otherwise than as these bytes.
    pub form: Option<Box<Form>>,
}

/// How a work tree holds a captured file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnDisk {
    AsListed,
    /// Git disregards this mode, and the index gave another.
    WithMode(Mode),
    /// It lies outside a sparse checkout.
    Absent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Unread,
    Withheld,
    /// `sha1` is the blob's id in an ordinary repository, which tells whether a commit holds these bytes.
    Hashed {
        id: Digest,
        sha1: GitId,
    },
}

pub enum ReadFault {
    /// The source gave more or fewer bytes than the file was listed with.
    WrongSize,
    Unreadable(io::Error),
    Other(Error),
}

impl Listed {
    pub fn new(path: RepoPath, mode: Mode, size: u64) -> Self {
        Self {
            path,
            mode,
            size,
            modified: 0,
            tracked: None,
            stamp: None,
            content: Content::Unread,
            on_disk: OnDisk::AsListed,
            form: None,
        }
    }

    /// For an object that is already stored.
    pub fn stored(path: RepoPath, Entry { mode, id }: Entry, size: u64) -> Self {
        let sha1 = GitId::default();
        Self {
            content: Content::Hashed { id, sha1 },
            ..Self::new(path, mode, size)
        }
    }

    /// Whether its bytes are the very blob that git records for it.
    pub fn is_as_tracked(&self) -> bool {
        match (self.content, self.tracked) {
            (Content::Hashed { id, sha1 }, Some((_, tracked))) => {
                tracked == sha1 || id.0.starts_with(&tracked)
            }
            _ => false,
        }
    }

    pub fn id(&self) -> Option<&Digest> {
        match &self.content {
            Content::Hashed { id, .. } => Some(id),
            Content::Unread | Content::Withheld => None,
        }
    }

    pub fn entry(&self) -> Option<Entry> {
        self.id().map(|&id| Entry {
            mode: self.mode,
            id,
        })
    }

    /// Reads the file's bytes. No chunk is written before it has been searched.
    pub fn take_in(&mut self, mut source: impl Read, context: &Context) -> Result<(), ReadFault> {
        let mut scanner = FileScanner::new(context.secrets, &self.path);
        let mut hasher = blob_hasher(self.size);
        // No commit is compared with a package's files.
        let mut sha1 = (!context.is_package)
            .then(|| sha1::Sha1::new_with_prefix(tree::header("blob", self.size)));
        let mut chunk =
            vec![0; usize::try_from(self.size).map_or(CHUNK_BYTES, |size| size.min(CHUNK_BYTES))];
        let mut spill = match context.staging {
            Some(staging) if self.size > CHUNK_BYTES as u64 => {
                Some(staging.create().map_err(storing)?)
            }
            _ => None,
        };
        let mut left = self.size;
        while left > 0 {
            context.check_interrupt().map_err(ReadFault::Other)?;
            chunk.truncate(usize::try_from(left).unwrap_or(CHUNK_BYTES));
            source
                .read_exact(&mut chunk)
                .map_err(|cause| match cause.kind() {
                    io::ErrorKind::UnexpectedEof => ReadFault::WrongSize,
                    _ => ReadFault::Unreadable(cause),
                })?;
            left -= chunk.len() as u64;
            scanner.push(&chunk);
            if !scanner.marks.is_plain() {
                let treatment = if context.is_package {
                    scanner.marks.treatment_of_package_file(&self.path)
                } else {
                    scanner.marks.treatment(
                        &self.path,
                        self.tracked.is_some(),
                        context.allowed.covers(&self.path),
                    )
                };
                match treatment {
                    Treatment::Withhold => {
                        self.content = Content::Withheld;
                        return Ok(());
                    }
                    Treatment::Refuse(blocker) if context.staging.is_some() => {
                        return Err(ReadFault::Other(blocker.into()));
                    }
                    // The treatment can change while the file does not, so it is judged anew each time.
                    Treatment::Refuse(_) | Treatment::Capture => self.stamp = None,
                }
            }
            hasher.update(&chunk);
            sha1.iter_mut().for_each(|sha1| sha1.update(&chunk));
            spill
                .iter_mut()
                .try_for_each(|(file, _)| file.write_all(&chunk))
                .map_err(storing)?;
        }
        if source.read(&mut [0]).map_err(ReadFault::Unreadable)? != 0 {
            return Err(ReadFault::WrongSize);
        }
        let id = hasher.finish();
        match (context.staging, spill) {
            (Some(staging), Some((_, path))) if staging.needs(id, self.size) => {
                staging.keep(id, path)
            }
            (Some(_), Some((_, path))) => std::fs::remove_file(path).map_err(storing)?,
            (Some(staging), None) => staging.add(id, &chunk).map_err(storing)?,
            (None, _) => {}
        }
        self.content = Content::Hashed {
            id,
            sha1: sha1.map(|sha1| sha1.finalize().into()).unwrap_or_default(),
        };
        Ok(())
    }
}

fn storing(cause: io::Error) -> ReadFault {
    ReadFault::Other(
        anyhow::Error::new(cause)
            .context("storing a captured file")
            .into(),
    )
}
