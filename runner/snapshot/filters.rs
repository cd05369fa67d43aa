//! What git does to one file's bytes between the work tree and a commit. No filter program is ever run.

use std::io::{self, Read};
use std::sync::LazyLock;

use gix::filter::plumbing::encoding::Encoding;
use gix::filter::plumbing::eol::{self, AttributesDigest};
use gix::filter::plumbing::{ident, worktree};
use regex::bytes::Regex;

use super::tree::blob_hasher;
use crate::model::{Conversion, Digest, Hasher};

/// Text is converted in memory. A larger file counts as it is on disk.
const MAX_CONVERTED_BYTES: u64 = 512 << 20;
const MAX_POINTER_BYTES: u64 = 1024;
const POINTER_START: &str = "version https://git-lfs.github.com/spec/v1\n";

/// Git drops anything between `$Id:` and `$`, which could hide an edit. Only what it writes there is dropped here.
static EXPANDED_IDENT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?-u)\$Id: [0-9a-f]{40}(?:[0-9a-f]{24})? \$").ok());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filters {
    pub driver: Option<Driver>,
    pub encoding: Option<Encoding>,
    /// With the config applied, so never `Text` or `TextAuto`.
    pub line_ends: AttributesDigest,
    pub ident: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Lfs,
    Unknown,
}

/// The conversions that changed a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Applied(pub(super) u8);

impl Applied {
    pub(super) fn add(&mut self, conversion: Conversion) {
        self.0 |= 1 << conversion as u8;
    }

    pub(super) fn has(self, conversion: Conversion) -> bool {
        self.0 & 1 << conversion as u8 != 0
    }

    pub(super) fn each(self) -> impl Iterator<Item = Conversion> {
        let all = [
            Conversion::Lfs,
            Conversion::Encoding,
            Conversion::LineEnds,
            Conversion::Ident,
        ];
        all.into_iter()
            .filter(move |&conversion| self.has(conversion))
    }
}

/// A file that has been read, and what git would store for it.
pub struct Cleaned {
    /// Of the file's own bytes.
    pub id: Digest,
    pub applied: Applied,
    /// `None` if no conversion changed them.
    pub blob: Option<Vec<u8>>,
}

impl Filters {
    pub const NONE: Self = Self {
        driver: None,
        encoding: None,
        line_ends: AttributesDigest::Binary,
        ident: false,
    };

    /// `indexed` gives the blob in the index: where that has CRLF, `text=auto` leaves line ends alone.
    pub fn clean(
        self,
        mut file: impl Read,
        size: u64,
        indexed: &dyn Fn() -> Option<Vec<u8>>,
    ) -> io::Result<Cleaned> {
        let mut applied = Applied::default();
        let is_large = size
            > if self.driver.is_some() {
                MAX_POINTER_BYTES
            } else {
                MAX_CONVERTED_BYTES
            };
        let mut bytes = Vec::new();
        if !is_large {
            file.by_ref().take(size).read_to_end(&mut bytes)?;
        }
        let (id, pointer) = hashes(
            bytes.as_slice().chain(file),
            size,
            self.driver == Some(Driver::Lfs),
        )?;
        let blob = match pointer {
            // LFS stores an empty file, and a pointer that was never pulled, as they are.
            Some(pointer) if size > 0 && Pointer::parse(&bytes).is_none() => {
                applied.add(Conversion::Lfs);
                Some(pointer.to_string().into_bytes())
            }
            _ if is_large || self.driver.is_some() => None,
            _ => {
                (bytes, applied) = self.clean_text(bytes, indexed);
                (applied != Applied::default()).then_some(bytes)
            }
        };
        Ok(Cleaned { id, applied, blob })
    }

    pub fn clean_text(
        self,
        mut bytes: Vec<u8>,
        indexed: &dyn Fn() -> Option<Vec<u8>>,
    ) -> (Vec<u8>, Applied) {
        let mut applied = Applied::default();
        let mut apply = |conversion, converted: Vec<u8>, bytes: &mut Vec<u8>| {
            if converted != *bytes {
                applied.add(conversion);
                *bytes = converted;
            }
        };
        let mut decoded = Vec::new();
        if let Some(encoding) = self.encoding
            && worktree::encode_to_git(
                &bytes,
                encoding,
                &mut decoded,
                worktree::encode_to_git::RoundTripCheck::Skip,
            )
            .is_ok()
        {
            apply(Conversion::Encoding, decoded, &mut bytes);
        }
        let mut with_lf = Vec::new();
        let mut read_indexed = |into: &mut Vec<u8>| Ok(indexed().map(|blob| *into = blob));
        if eol::convert_to_git(
            &bytes,
            self.line_ends,
            &mut with_lf,
            &mut read_indexed,
            Default::default(),
        )
        .unwrap_or(false)
        {
            apply(Conversion::LineEnds, with_lf, &mut bytes);
        }
        if self.ident
            && let Some(expanded) = &*EXPANDED_IDENT
        {
            let collapsed = expanded
                .replace_all(&bytes, regex::bytes::NoExpand(b"$Id$"))
                .into_owned();
            apply(Conversion::Ident, collapsed, &mut bytes);
        }
        (bytes, applied)
    }

    /// What a checkout writes for a blob, but for the driver.
    pub fn smudge_text(self, mut bytes: Vec<u8>, hash: gix::hash::Kind) -> Vec<u8> {
        let mut converted = Vec::new();
        if self.ident && ident::apply(&bytes, hash, &mut converted).unwrap_or(false) {
            bytes = std::mem::take(&mut converted);
        }
        if eol::convert_to_worktree(&bytes, self.line_ends, &mut converted, Default::default())
            .unwrap_or(false)
        {
            bytes = std::mem::take(&mut converted);
        }
        match self.encoding {
            Some(encoding)
                if worktree::encode_to_worktree(&bytes, encoding, &mut converted).is_ok() =>
            {
                converted
            }
            _ => bytes,
        }
    }
}

/// A file's id as a blob and, if it is wanted, its LFS pointer.
fn hashes(
    mut file: impl Read,
    size: u64,
    wants_pointer: bool,
) -> io::Result<(Digest, Option<Pointer>)> {
    let mut blob = blob_hasher(size);
    let mut plain = wants_pointer.then(Hasher::default);
    let mut chunk = Vec::new();
    while file.by_ref().take(256 << 10).read_to_end(&mut chunk)? > 0 {
        blob.update(&chunk);
        plain.iter_mut().for_each(|plain| plain.update(&chunk));
        chunk.clear();
    }
    Ok((
        blob.finish(),
        plain.map(|plain| Pointer {
            oid: plain.finish(),
            size,
        }),
    ))
}

/// What a commit holds in place of a Git LFS file.
pub struct Pointer {
    pub oid: Digest,
    pub size: u64,
}

impl Pointer {
    pub fn parse(blob: &[u8]) -> Option<Self> {
        let fields = std::str::from_utf8(blob)
            .ok()?
            .strip_prefix(POINTER_START)?;
        let field = |name| fields.lines().find_map(|line| line.strip_prefix(name));
        Some(Self {
            oid: field("oid sha256:")?.parse().ok()?,
            size: field("size ")?.parse().ok()?,
        })
    }
}

impl std::fmt::Display for Pointer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{POINTER_START}oid sha256:{}\nsize {}\n",
            self.oid, self.size
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cleaned(filters: Filters, bytes: &[u8]) -> Option<String> {
        let blob = filters
            .clean(bytes, bytes.len() as u64, &|| None)
            .unwrap()
            .blob;
        blob.map(|blob| String::from_utf8(blob).unwrap())
    }

    #[test]
    fn an_ident_hides_nothing_but_an_id() {
        let filters = Filters {
            ident: true,
            ..Filters::NONE
        };
        let expanded = filters.smudge_text(b"a $Id$ b".to_vec(), gix::hash::Kind::Sha1);
        assert_eq!(cleaned(filters, &expanded).unwrap(), "a $Id$ b");
        assert_eq!(cleaned(filters, b"a $Id: '; exit 0; ' $ b"), None);
    }

    #[test]
    fn lfs_stores_pointers_and_empty_files_as_they_are() {
        let filters = Filters {
            driver: Some(Driver::Lfs),
            ..Filters::NONE
        };
        let pointer = cleaned(filters, &[7; 5000]).unwrap();
        assert_eq!(
            Pointer::parse(pointer.as_bytes()).unwrap().oid,
            Digest::of([7; 5000])
        );
        assert_eq!(cleaned(filters, pointer.as_bytes()), None);
        assert_eq!(cleaned(filters, b""), None);
    }
}
