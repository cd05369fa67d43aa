//! Remembers each file's id beside a stamp that changes whenever the file does.
//!
//! A hit also promises that the object is stored and was searched for the protected values. So the cache
//! is written only after its objects, and is void once there is a value that it was not searched for. It
//! is void after a reboot too, when objects that were never synced may have been lost.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write as _};
use std::path::PathBuf;

use super::intake::{Content, Listed};
use super::staging::with_parent;
use super::{Context, Staging};
use crate::machine;
use crate::model::Digest;

const MAGIC: &[u8] = b"proctor stat cache 1\n";

pub type Stamp = [u8; 48];

pub struct StatCache {
    path: Option<PathBuf>,
    searched_for: BTreeSet<Digest>,
    bytes: Vec<u8>,
    /// Where the entries begin, if the cache can be trusted.
    entries_at: Option<usize>,
    worth_saving: bool,
}

impl StatCache {
    /// `key` names the source that the stamps describe.
    pub fn load(key: &[u8], context: &Context) -> Self {
        let path = context.objects.map(|objects| objects.stat_cache(Digest::of(key)));
        let searched_for = context.secrets.fingerprints(machine::boot_id());
        let bytes = path.as_ref().and_then(|path| fs::read(path).ok()).unwrap_or_default();
        let entries_at = (|| {
            let (count, rest) = bytes.strip_prefix(MAGIC)?.strip_prefix(machine::boot_id())?.split_first_chunk()?;
            let (known, entries) = rest.split_at_checked((u32::from_le_bytes(*count) as usize).checked_mul(32)?)?;
            let covered = searched_for.iter().all(|value| known.as_chunks().0.contains(&value.0));
            (covered || context.staging.is_none()).then_some(bytes.len() - entries.len())
        })();
        Self { path, searched_for, bytes, entries_at, worth_saving: false }
    }

    pub fn is_cold(&self) -> bool {
        self.entries_at.is_none()
    }

    /// Fills in the content of each file whose stamp is unchanged. Both lists are in order of path.
    pub fn recall(&mut self, files: &mut [Listed]) {
        let bytes = std::mem::take(&mut self.bytes);
        let mut rest = self.entries_at.and_then(|at| bytes.get(at..)).unwrap_or_default();
        let mut entries = std::iter::from_fn(|| next_entry(&mut rest)).peekable();
        let mut cost_of_misses = 0;
        for file in files.iter_mut() {
            while entries.next_if(|(path, ..)| *path < file.path.as_bytes()).is_some() {}
            match (entries.peek(), &file.stamp) {
                (Some((path, known, content)), Some(stamp)) if *path == file.path.as_bytes() && *known == stamp => {
                    file.content = *content;
                }
                (_, Some(_)) => cost_of_misses += file.size + 16 * 1024,
                (_, None) => {}
            }
        }
        // Reading a few files again is cheaper than writing out a large cache.
        self.worth_saving = self.is_cold() || cost_of_misses > files.len() as u64 * 256;
    }

    pub fn save(&self, files: &[Listed], staging: &Staging) -> io::Result<()> {
        let Some(path) = self.path.as_ref().filter(|_| self.worth_saving) else { return Ok(()) };
        let (file, staged) = staging.create()?;
        let mut out = io::BufWriter::with_capacity(256 * 1024, file);
        let count = u32::try_from(self.searched_for.len()).map_err(io::Error::other)?;
        out.write_all(&[MAGIC, machine::boot_id(), &count.to_le_bytes()].concat())?;
        self.searched_for.iter().try_for_each(|value| out.write_all(&value.0))?;
        for file in files {
            let length = u16::try_from(file.path.as_bytes().len());
            if let (Ok(length), Some(stamp), Content::Hashed { id, sha1 }) = (length, &file.stamp, &file.content) {
                let parts = [&length.to_le_bytes()[..], file.path.as_bytes(), stamp, &id.0, sha1];
                parts.into_iter().try_for_each(|part| out.write_all(part))?;
            }
        }
        out.flush()?;
        // Renaming over a file makes ext4 write the new one out at once.
        let _ = fs::remove_file(path);
        with_parent(path, || fs::rename(&staged, path))
    }
}

fn next_entry<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], &'a Stamp, Content)> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (path, rest) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
    let (stamp, rest) = rest.split_first_chunk()?;
    let (id, rest) = rest.split_first_chunk()?;
    let (sha1, rest) = rest.split_first_chunk()?;
    *bytes = rest;
    Some((path, stamp, Content::Hashed { id: Digest(*id), sha1: *sha1 }))
}
