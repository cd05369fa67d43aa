//! Remembers each folder's entries beside its stamp, so that a large tree need not be listed for every capture.
//!
//! A stale listing would hide a new file. So only file systems that are known to stamp a folder at each change of its
//! entries are trusted, and only within one boot.

use std::collections::HashMap;
use std::io::{self, Write as _};
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use super::children::Listing;
use super::stamp::{Stamp, device_of, stamp_of};
use super::walk::ListedFolder;
use super::{Objects, Staging};
use crate::credentials::Secrets;
use crate::model::Digest;
use crate::{machine, platform};

const MAGIC: &[u8] = b"proctor listing cache 1\n";
/// Listing fewer takes about a millisecond.
const MIN_FOLDERS: usize = 200;
/// Listing a few folders again is cheaper than writing out a large cache.
const FOLDERS_PER_MISS: usize = 64;

#[derive(Default)]
pub struct ListingCache {
    path: Option<PathBuf>,
    /// A header, the records, and the digest of both. A record is a stamp, a length and a listing.
    bytes: Vec<u8>,
    listings: HashMap<Stamp, Range<usize>>,
}

/// A cache that is yet to be saved.
pub struct NewListings {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl ListingCache {
    pub fn load(root: &Path, objects: &Objects) -> Self {
        let key = Digest::of([MAGIC, root.as_os_str().as_encoded_bytes()].concat());
        let path = objects.stat_cache(key);
        let bytes = std::fs::read(&path).unwrap_or_default();
        Self {
            path: Some(path),
            listings: records_in(&bytes).unwrap_or_default(),
            bytes,
        }
    }

    pub fn recall(&self, stamp: &Stamp) -> Option<Listing> {
        Some(Listing(
            self.bytes[self.listings.get(stamp)?.clone()].to_vec(),
        ))
    }

    /// `None` unless it is worth saving. The names of ignored files are in it too, so they are searched here.
    pub fn updated(
        self,
        root: BorrowedFd,
        folders: &[ListedFolder],
        secrets: &Secrets,
    ) -> Option<NewListings> {
        if folders.len() < MIN_FOLDERS || !platform::stamps_its_folders(root) {
            return None;
        }
        let device = device_of(&stamp_of(&rustix::fs::fstat(root).ok()?));
        let stamped = folders
            .iter()
            .filter_map(|folder| Some((folder.stamp?, &folder.listing)));
        let stamped = stamped.filter(|(stamp, _)| device_of(stamp) == device);
        let misses = stamped
            .clone()
            .filter(|(stamp, _)| !self.listings.contains_key(stamp));
        if misses.count() <= folders.len() / FOLDERS_PER_MISS {
            return None;
        }
        let mut bytes = header();
        for (stamp, Listing(names)) in
            stamped.filter(|(_, listing)| secrets.find(&listing.0).is_none())
        {
            bytes.extend(stamp);
            bytes.extend(names.len().to_le_bytes());
            bytes.extend(names);
        }
        bytes.extend(Digest::of(&bytes).0);
        Some(NewListings {
            path: self.path?,
            bytes,
        })
    }
}

impl NewListings {
    pub fn save(&self, staging: &Staging) -> io::Result<()> {
        staging.replace(&self.path, |out| out.write_all(&self.bytes))
    }
}

fn header() -> Vec<u8> {
    [MAGIC, machine::boot_id()].concat()
}

fn records_in(bytes: &[u8]) -> Option<HashMap<Stamp, Range<usize>>> {
    let (body, digest) = bytes.split_last_chunk()?;
    let mut rest = body
        .strip_prefix(header().as_slice())
        .filter(|_| Digest::of(body).0 == *digest)?;
    let mut listings = HashMap::new();
    while let Some((stamp, after)) = rest.split_first_chunk() {
        let (length, after) = after.split_first_chunk()?;
        let start = body.len() - after.len();
        rest = after.get(usize::from_le_bytes(*length)..)?;
        listings.insert(*stamp, start..body.len() - rest.len());
    }
    Some(listings)
}
