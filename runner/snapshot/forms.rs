//! How a captured file relates to what git stores, and a cache that spares working it out again.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write as _};
use std::path::PathBuf;

use super::filters::Applied;
use super::{Context, Staging};
use crate::machine;
use crate::model::Digest;

const MAGIC: &[u8] = b"proctor form cache 1\n";
const RECORD_BYTES: usize = 32 + 32 + 8 + 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    /// Of the blob that git would store.
    pub id: Digest,
    /// Of the captured file.
    pub size: u64,
    pub applied: Applied,
    pub standing: Standing,
}

/// Whether the file is a checkout of the blob that git records for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Differs,
    Verified,
    /// Only the index says so.
    Unverified,
    /// It is the blob itself, where a checkout would have run a filter.
    Unfiltered,
}

const STANDINGS: [Standing; 4] = [
    Standing::Differs,
    Standing::Verified,
    Standing::Unverified,
    Standing::Unfiltered,
];

/// A key covers everything that its form was worked out from.
#[derive(Default)]
pub struct FormCache {
    path: Option<PathBuf>,
    /// Read on first use, which a tree with no conversions never makes.
    known: Option<HashMap<Digest, Form>>,
    used: Vec<(Digest, Form)>,
    has_news: bool,
}

impl FormCache {
    /// `source` names the work tree, or its revisions.
    pub fn new(source: &[u8], context: &Context) -> Self {
        let path = context
            .objects
            .map(|objects| objects.stat_cache(Digest::of([source, b"\0forms"].concat())));
        Self {
            path,
            ..Self::default()
        }
    }

    pub fn recall(&mut self, key: Digest) -> Option<Form> {
        let known = self.known.get_or_insert_with(|| {
            let bytes = self
                .path
                .as_ref()
                .and_then(|path| fs::read(path).ok())
                .unwrap_or_default();
            let records = bytes.strip_prefix(heading().as_slice()).unwrap_or_default();
            records
                .chunks_exact(RECORD_BYTES)
                .filter_map(parse_record)
                .collect()
        });
        let form = *known.get(&key)?;
        self.used.push((key, form));
        Some(form)
    }

    pub fn remember(&mut self, key: Digest, form: Form) {
        self.used.push((key, form));
        self.has_news = true;
    }

    pub fn save(&self, staging: &Staging) -> io::Result<()> {
        let Some(path) = self.path.as_ref().filter(|_| self.has_news) else {
            return Ok(());
        };
        staging.replace(path, |out| {
            out.write_all(&heading())?;
            self.used.iter().try_for_each(|(key, form)| {
                let state = [form.applied.0, form.standing as u8];
                out.write_all(&[&key.0[..], &form.id.0, &form.size.to_le_bytes(), &state].concat())
            })
        })
    }
}

/// The file is never synced, so it is void after a reboot.
fn heading() -> Vec<u8> {
    [MAGIC, machine::boot_id()].concat()
}

fn parse_record(record: &[u8]) -> Option<(Digest, Form)> {
    let (key, rest) = record.split_first_chunk()?;
    let (id, rest) = rest.split_first_chunk()?;
    let (size, &[applied, standing]) = rest.split_first_chunk()? else {
        return None;
    };
    let standing = *STANDINGS.get(usize::from(standing))?;
    Some((
        Digest(*key),
        Form {
            id: Digest(*id),
            size: u64::from_le_bytes(*size),
            applied: Applied(applied),
            standing,
        },
    ))
}
