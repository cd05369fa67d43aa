//! Remembers each file's id beside a stamp that changes whenever the file does.
//!
//! A hit also promises that the object is stored and was searched for the protected values. So the cache
//! is written only after its objects, and is void once there is a value that it was not searched for. It
//! is void after a reboot too, when objects that were never synced may have been lost.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::PathBuf;

use super::intake::{Content, Listed};
use super::stamp::Stamp;
use super::{Context, Staging};
use crate::machine;
use crate::model::Digest;

const MAGIC: &[u8] = b"proctor stat cache 1\n";
const BUFFER_BYTES: usize = 32 * 1024;

pub struct StatCache {
    path: Option<PathBuf>,
    searched_for: BTreeSet<Digest>,
    /// The entries of a cache that can be trusted, until they are recalled. They are never all in memory.
    entries: Option<BufReader<File>>,
    pub is_cold: bool,
    worth_saving: bool,
}

impl StatCache {
    /// `key` names the source that the stamps describe.
    pub fn load(key: &[u8], context: &Context) -> Self {
        let path = context
            .objects
            .map(|objects| objects.stat_cache(Digest::of(key)));
        let searched_for = context.secrets.fingerprints(machine::boot_id());
        let entries = (|| {
            let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path.as_ref()?).ok()?);
            let expected = [MAGIC, machine::boot_id()].concat();
            let mut head = vec![0; expected.len()];
            file.read_exact(&mut head)
                .ok()
                .filter(|()| head == expected)?;
            let count = u32::from_le_bytes(next(&mut file)?);
            let known = (0..count)
                .map(|_| next(&mut file).map(Digest))
                .collect::<Option<BTreeSet<_>>>()?;
            (searched_for.is_subset(&known) || context.staging.is_none()).then_some(file)
        })();
        Self {
            path,
            searched_for,
            is_cold: entries.is_none(),
            entries,
            worth_saving: false,
        }
    }

    /// Fills in the content of each file whose stamp is unchanged. Both lists are in order of path.
    pub fn recall(&mut self, files: &mut [Listed]) {
        let mut entries = self.entries.take();
        let mut path = Vec::new();
        let mut advance = |path: &mut Vec<u8>| next_entry(entries.as_mut()?, path);
        let mut entry = advance(&mut path);
        let mut cost_of_misses = 0;
        for file in files.iter_mut() {
            while entry.is_some() && *path < *file.path.as_bytes() {
                entry = advance(&mut path);
            }
            match (&entry, &file.stamp) {
                (Some((known, content)), Some(stamp))
                    if path == file.path.as_bytes() && known == stamp =>
                {
                    file.content = *content;
                }
                (_, Some(_)) => cost_of_misses += file.size + 16 * 1024,
                (_, None) => {}
            }
        }
        // Reading a few files again is cheaper than writing out a large cache.
        self.worth_saving = self.is_cold || cost_of_misses > files.len() as u64 * 256;
    }

    pub fn save(&self, files: &[Listed], staging: &Staging) -> io::Result<()> {
        let Some(path) = self.path.as_ref().filter(|_| self.worth_saving) else {
            return Ok(());
        };
        staging.replace(path, |out| self.write(files, out))
    }

    fn write(&self, files: &[Listed], out: &mut impl Write) -> io::Result<()> {
        let count = u32::try_from(self.searched_for.len()).map_err(io::Error::other)?;
        out.write_all(&[MAGIC, machine::boot_id(), &count.to_le_bytes()].concat())?;
        self.searched_for
            .iter()
            .try_for_each(|value| out.write_all(&value.0))?;
        for file in files {
            let length = u16::try_from(file.path.as_bytes().len());
            if let (Ok(length), Some(stamp), Content::Hashed { id, sha1 }) =
                (length, &file.stamp, &file.content)
            {
                let parts = [
                    &length.to_le_bytes()[..],
                    file.path.as_bytes(),
                    stamp,
                    &id.0,
                    sha1,
                ];
                parts.into_iter().try_for_each(|part| out.write_all(part))?;
            }
        }
        Ok(())
    }
}

fn next<const LENGTH: usize>(from: &mut impl Read) -> Option<[u8; LENGTH]> {
    let mut bytes = [0; LENGTH];
    from.read_exact(&mut bytes).ok().map(|()| bytes)
}

/// Leaves the entry's path in `path`.
fn next_entry(from: &mut impl Read, path: &mut Vec<u8>) -> Option<(Stamp, Content)> {
    path.resize(u16::from_le_bytes(next(from)?).into(), 0);
    from.read_exact(path).ok()?;
    Some((
        next(from)?,
        Content::Hashed {
            id: Digest(next(from)?),
            sha1: next(from)?,
        },
    ))
}
