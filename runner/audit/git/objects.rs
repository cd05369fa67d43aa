//! git's objects, from repositories and from a client's upload.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead as _, BufReader, Read as _, Seek as _, SeekFrom, Write as _};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context as _;
use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};
use gix::ObjectId;
use gix::objs::Kind;

use crate::audit::commit::Commit;
use crate::model::{Error, InputCode, Result, Size};
use crate::snapshot::{self, Location};

/// Of one object in an upload. It is held in memory.
const MAX_SENT_OBJECT: Size = Size(256 << 20);
/// Each tree is read for its id, for its differences and for merges, and may be the end of a long chain of deltas.
const CACHE_BYTES: usize = 8 << 20;
const MAX_SUBMODULE_DEPTH: usize = 16;

pub struct Objects {
    repositories: RefCell<Vec<gix::Repository>>,
    upload: Option<Upload>,
    /// What a merge has made.
    made: RefCell<HashMap<ObjectId, Vec<u8>>>,
    interrupted: Arc<AtomicBool>,
}

struct Upload {
    file: File,
    /// Each object's offset and packed length, by the id that was worked out here.
    index: HashMap<ObjectId, (u64, u64)>,
}

impl Objects {
    pub fn new(interrupted: &Arc<AtomicBool>) -> Self {
        Self {
            repositories: RefCell::default(),
            upload: None,
            made: RefCell::default(),
            interrupted: interrupted.clone(),
        }
    }

    /// With its submodules.
    pub fn add_repository(&self, location: &Location) -> Result<()> {
        let mut repository = snapshot::open_repository(&location.root)?;
        repository.object_cache_size(CACHE_BYTES);
        let kept = repository.common_dir().join("modules");
        self.repositories.borrow_mut().push(repository);
        self.add_submodules(&kept, 0);
        Ok(())
    }

    fn add_submodules(&self, folder: &Path, depth: usize) {
        for entry in fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|_| depth < MAX_SUBMODULE_DEPTH)
        {
            let path = entry.path();
            if path.join("HEAD").is_file() {
                self.repositories
                    .borrow_mut()
                    .extend(snapshot::open_git_dir(&path).ok());
                self.add_submodules(&path.join("modules"), depth + 1);
            } else {
                self.add_submodules(&path, depth + 1);
            }
        }
    }

    /// One object of an upload: a line with its kind and its length, and then its deflated bytes.
    pub(super) fn send(kind: Kind, bytes: &[u8], out: &mut dyn io::Write) -> io::Result<()> {
        let mut packer = DeflateEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(bytes)?;
        let packed = packer.finish()?;
        writeln!(out, "{kind} {}", packed.len())?;
        out.write_all(&packed)
    }

    /// Every object is hashed here, so nothing rests on the sender's word.
    pub fn add_upload(&mut self, mut upload: BufReader<File>, hash: gix::hash::Kind) -> Result<()> {
        let mut index = HashMap::new();
        while !upload.fill_buf().context("reading an upload")?.is_empty() {
            self.stop_if_interrupted()?;
            let mut read = || {
                let mut header = String::new();
                upload.by_ref().take(40).read_line(&mut header).ok()?;
                let (kind, length) = header.trim_end().split_once(' ')?;
                let length = length.parse().ok()?;
                let offset = upload.stream_position().ok()?;
                let mut packed = upload.by_ref().take(length);
                let bytes = inflate(&mut packed).ok()?;
                io::copy(&mut packed, &mut io::sink()).ok()?;
                let id =
                    gix::objs::compute_hash(hash, Kind::from_bytes(kind.as_bytes()).ok()?, &bytes)
                        .ok()?;
                Some((id, (offset, length)))
            };
            index.extend([read().ok_or_else(|| {
                Error::invalid(
                    InputCode::Upload,
                    format!("The upload has an object that is damaged, or larger than {MAX_SENT_OBJECT}."),
                    "Register the repository, so that the server reads it itself; or export on the server, with --team.",
                )
            })?]);
        }
        self.upload = Some(Upload {
            file: upload.into_inner(),
            index,
        });
        Ok(())
    }

    pub fn stop_if_interrupted(&self) -> Result<()> {
        match self.interrupted.load(Ordering::Relaxed) {
            true => Err(Error::Interrupted),
            false => Ok(()),
        }
    }

    pub(super) fn find(&self, id: ObjectId) -> Option<Vec<u8>> {
        let sent = || {
            let upload = self.upload.as_ref()?;
            let &(offset, length) = upload.index.get(&id)?;
            (&upload.file).seek(SeekFrom::Start(offset)).ok()?;
            inflate((&upload.file).take(length)).ok()
        };
        let repositories = self.repositories.borrow();
        let mut same_kind = repositories
            .iter()
            .filter(|repository| repository.object_hash() == id.kind());
        let made = self.made.borrow().get(&id).cloned();
        made.or_else(sent).or_else(|| {
            same_kind
                .find_map(|repository| Some(repository.try_find_object(id).ok()??.detach().data))
        })
    }

    pub fn needed(&self, id: ObjectId) -> Result<Vec<u8>> {
        self.stop_if_interrupted()?;
        self.find(id).ok_or_else(|| absent(id))
    }

    pub(super) fn commit(&self, id: ObjectId) -> Option<Commit> {
        Commit::parse(id, &self.find(id)?)
    }

    pub(super) fn make(
        &self,
        hash: gix::hash::Kind,
        kind: Kind,
        bytes: Vec<u8>,
    ) -> Option<ObjectId> {
        let id = gix::objs::compute_hash(hash, kind, &bytes).ok()?;
        self.made.borrow_mut().insert(id, bytes);
        Some(id)
    }

    pub(super) fn forget_made(&self) {
        self.made.borrow_mut().clear();
    }
}

fn inflate(packed: impl io::Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    DeflateDecoder::new(packed)
        .take(MAX_SENT_OBJECT.0 + 1)
        .read_to_end(&mut bytes)?;
    (bytes.len() as u64 <= MAX_SENT_OBJECT.0)
        .then_some(bytes)
        .ok_or_else(|| io::ErrorKind::FileTooLarge.into())
}

pub(super) fn absent(id: ObjectId) -> Error {
    Error::invalid(
        InputCode::Revision,
        format!(
            "The repository lacks the object {id}, or it is damaged. An audit reads every commit of its range, and the one before."
        ),
        "Use a whole clone. `git fetch --unshallow` fills a shallow one, and `git fetch --refetch --no-filter` a partial one.",
    )
}
