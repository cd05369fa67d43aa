//! The stored blobs and trees. Every read is checked against the id, so damage cannot reach a sandbox.

mod maintenance;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context as _;

use super::tree::{self, Entry, Mode, Tree, blob_hasher, empty_tree};
use crate::model::{BlockerCode, Digest, Error, RepoPath, Result};

const STAT_CACHE: &str = "stat-";

#[derive(Clone, Debug)]
pub struct Objects {
    folder: PathBuf,
    vouchers: PathBuf,
}

impl Objects {
    pub fn new(home: &Path) -> Self {
        Self {
            folder: home.join("objects"),
            vouchers: home.join("caches"),
        }
    }

    pub(super) fn path(&self, id: Digest) -> PathBuf {
        let name = id.to_string();
        self.folder.join(&name[..2]).join(&name[2..])
    }

    /// The folder for caches that promise objects to be stored. It is emptied when one turns out not to be.
    pub fn vouchers(&self) -> &Path {
        &self.vouchers
    }

    pub(super) fn stat_cache(&self, key: Digest) -> PathBuf {
        self.vouchers.join(format!("{STAT_CACHE}{key}"))
    }

    /// A power cut can leave an object short, which its size reveals.
    pub(super) fn has(&self, id: Digest, size: u64) -> bool {
        fs::metadata(self.path(id)).is_ok_and(|found| found.len() == size)
    }

    pub fn size(&self, id: Digest) -> Result<u64> {
        Ok(fs::metadata(self.path(id))
            .map_err(|cause| self.unreadable(id, cause))?
            .len())
    }

    /// A tree as git hashes it: these are the bytes whose SHA-256 is its id.
    pub fn tree_with_header(&self, id: Digest) -> Result<Vec<u8>> {
        let body = self.tree_body(id)?;
        Ok([tree::header("tree", body.len() as u64).as_bytes(), &body].concat())
    }

    pub fn tree(&self, id: Digest) -> Result<Tree> {
        Tree::parse(&self.tree_body(id)?).ok_or_else(|| self.damaged(id))
    }

    pub(super) fn tree_body(&self, id: Digest) -> Result<Vec<u8>> {
        if id == empty_tree() {
            return Ok(Vec::new());
        }
        let body = fs::read(self.path(id)).map_err(|cause| self.unreadable(id, cause))?;
        if tree::tree_id(&body) == id {
            Ok(body)
        } else {
            Err(self.damaged(id))
        }
    }

    /// What a snapshot holds at a path. Links are not followed.
    pub fn entry(&self, snapshot: Digest, path: &RepoPath) -> Result<Option<Entry>> {
        let mut entry = Some(Entry {
            mode: Mode::Folder,
            id: snapshot,
        });
        for name in path.components() {
            let Some(folder) = entry.and_then(Entry::folder) else {
                return Ok(None);
            };
            entry = self.tree(folder)?.get(name);
        }
        Ok(entry)
    }

    pub fn blob(&self, id: Digest) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open_blob(id)?.copy_to(&mut bytes)?;
        Ok(bytes)
    }

    pub fn open_blob(&self, id: Digest) -> Result<Blob<'_>> {
        let open = || {
            let mut file = File::open(self.path(id))?;
            let size = file.metadata()?.len();
            let mut first =
                vec![0; usize::try_from(size).map_or(CHUNK_BYTES, |size| size.min(CHUNK_BYTES))];
            file.read_exact(&mut first)?;
            Ok(Blob {
                objects: self,
                id,
                file,
                size,
                first,
            })
        };
        open().map_err(|cause| self.unreadable(id, cause))
    }

    fn unreadable(&self, id: Digest, cause: io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof => self.damaged(id),
            _ => anyhow::Error::new(cause)
                .context(format!("reading the object {id:.12}"))
                .into(),
        }
    }

    /// Forgets the object, and the caches that vouch for it, so that the next capture stores it again.
    fn damaged(&self, id: Digest) -> Error {
        let _ = fs::remove_file(self.path(id));
        let _ = fs::remove_dir_all(&self.vouchers);
        Error::refused(
            BlockerCode::EvidenceExpired,
            format!("The snapshot is no longer whole: its object {id:.12} is missing or damaged."),
            "Capture the source again, with `proctor run` or `proctor capture`.",
        )
    }
}

const CHUNK_BYTES: usize = 256 * 1024;

pub struct Blob<'a> {
    objects: &'a Objects,
    id: Digest,
    file: File,
    pub size: u64,
    first: Vec<u8>,
}

impl Blob<'_> {
    /// The first bytes, which are not yet checked against the id.
    pub fn start(&self) -> &[u8] {
        &self.first
    }

    /// The time that the file has in a sandbox, in seconds. A snapshot holds no times, so all unchanged files
    /// share one. Compiled files are a day older, or make would test a stale binary that was captured beside
    /// its edited source.
    pub fn modified(&self) -> u64 {
        const COMPILED: [&[u8]; 3] = [b"\x7fELF", b"!<arch>\n", b"\xca\xfe\xba\xbe"];
        let is_compiled = COMPILED.iter().any(|magic| self.first.starts_with(magic));
        tree::MODIFIED - if is_compiled { 86_400 } else { 0 }
    }

    /// On an error, what was written must be thrown away.
    pub fn copy_to(mut self, to: &mut impl Write) -> Result<()> {
        let mut hasher = blob_hasher(self.size);
        let mut chunk = std::mem::take(&mut self.first);
        let mut left = self.size;
        while !chunk.is_empty() {
            hasher.update(&chunk);
            to.write_all(&chunk).context("copying a captured file")?;
            left -= chunk.len() as u64;
            chunk.truncate(usize::try_from(left).unwrap_or(CHUNK_BYTES));
            self.file
                .read_exact(&mut chunk)
                .map_err(|cause| self.objects.unreadable(self.id, cause))?;
        }
        if hasher.finish() == self.id {
            Ok(())
        } else {
            Err(self.objects.damaged(self.id))
        }
    }
}
