//! Capturing a tar, plain or compressed. Nothing is unpacked, so no entry can reach outside.

mod zstd;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};

use tar::EntryType;

use super::intake::{Content, Listed, ReadFault};
use super::tree::Mode;
use super::{Capture, Context};
use crate::credentials::is_withheld_by_name;
use crate::model::{Error, InputCode, Origin, RepoPath, Result};

/// The tar crate reads long names and extended headers into memory, whatever size they claim.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_NAME_BYTES: usize = 255;
pub const MAX_PATH_BYTES: usize = 4000;

/// `name` is the archive's name in messages.
pub fn capture_tar(source: impl Read, name: &str, context: &Context) -> Result<Capture> {
    let invalid = |problem: String| {
        Error::invalid(
            InputCode::Tar,
            format!("The tar {name} {problem}."),
            "Make it again from inside the tree, as in `tar -cf ../source.tar .`, plain or gzipped.",
        )
    };
    let source =
        decompressed(source).map_err(|cause| invalid(format!("cannot be read: {cause}")))?;
    let mut contents = Contents {
        context,
        files: Vec::new(),
        positions: BTreeMap::new(),
        skipped: Vec::new(),
        bytes: 0,
    };
    if let Some(place) = source.each_entry(context, &invalid, |entry| contents.add(entry))? {
        return Err(invalid(format!("is cut off {place}")));
    }
    for path in contents.positions.keys() {
        if let Some(parent) = path
            .parents()
            .find(|parent| contents.positions.contains_key(parent))
        {
            return Err(invalid(format!(
                "has an entry, `{path}`, that lies beneath the link or file `{parent}`"
            )));
        }
    }
    contents.files.sort_by(|a, b| a.path.cmp(&b.path));
    let capture = Capture::assemble(contents.files, contents.skipped, Origin::Tar, None);
    capture.refuse_protected_names(context)?;
    Ok(capture)
}

/// Unpacks gzip and zstd, and passes anything else through.
pub fn decompressed<'a>(source: impl Read + 'a) -> io::Result<Stream<'a>> {
    let mut source = BufReader::with_capacity(64 * 1024, source);
    Ok(Stream(match source.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::new(source))
        }
        _ => Box::new(source),
    }))
}

/// The bytes of a tar that nobody vouches for.
pub struct Stream<'a>(Box<dyn Read + 'a>);

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Stream<'_> {
    /// For an image and its layers, which need not end in blocks of zeros. An entry reaches `take` only if it is
    /// within the limits, and a file system could hold it. `invalid` completes the sentence "The tar …".
    pub fn each_sound_entry(
        self,
        context: &Context,
        invalid: &dyn Fn(String) -> Error,
        mut take: impl FnMut(&mut tar::Entry<Watched>) -> Result<()>,
    ) -> Result<()> {
        let limits = context.limits;
        let mut count = 0;
        let mut bytes = 0u64;
        let read = self.each_entry(context, invalid, |entry| {
            let name = entry.path_bytes();
            check_length(&name)?;
            let path = RepoPath::root()
                .resolve(&name[name.iter().take_while(|&&byte| byte == b'/').count()..]);
            let path = path.ok_or(EntryFault::Invalid("leads out of the image"))?;
            count += 1;
            bytes = bytes.saturating_add(entry.size());
            limits.check_file(&path, entry.size())?;
            limits.check_totals(count, bytes, &[])?;
            limits.check_depth(&path, path.components().count().saturating_sub(1))?;
            entry
                .header()
                .mode()
                .map_err(|_| EntryFault::Invalid("has a damaged header"))?;
            if entry.header().entry_type().is_symlink()
                && !is_link_target(&entry.link_name_bytes().unwrap_or_default())
            {
                return Err(EntryFault::Invalid("is a link with no usable target"));
            }
            take(entry)?;
            io::copy(entry, &mut io::sink())
                .map(drop)
                .map_err(|_| EntryFault::Invalid("is cut off"))
        });
        read.map(drop)
    }

    /// `take` must read each entry to its end. Returns where the tar stops, if it has no proper end.
    fn each_entry(
        self,
        context: &Context,
        invalid: &dyn Fn(String) -> Error,
        mut take: impl FnMut(&mut tar::Entry<Watched>) -> Result<(), EntryFault>,
    ) -> Result<Option<String>> {
        let allowance = Cell::new(MAX_HEADER_BYTES);
        let ran_dry = Cell::new(false);
        let mut archive = tar::Archive::new(Watched {
            source: self.0,
            allowance: &allowance,
            ran_dry: &ran_dry,
        });
        let mut place = "at its start".to_owned();
        for entry in archive
            .entries()
            .map_err(|cause| invalid(format!("cannot be read: {cause}")))?
        {
            context.check_interrupt()?;
            // The crate's own message may quote the damaged header's bytes.
            let mut entry =
                entry.map_err(|_| invalid(format!("is damaged, cut off or not a tar {place}")))?;
            let name = entry.path_bytes();
            let shown = RepoPath::root().join(&name[..name.len().min(MAX_PATH_BYTES)]);
            allowance.set(entry.size().saturating_add(MAX_HEADER_BYTES));
            take(&mut entry).map_err(|fault| match fault {
                EntryFault::Invalid(problem) => {
                    invalid(format!("has an entry, `{shown}`, that {problem}"))
                }
                EntryFault::Other(error) => error,
            })?;
            allowance.set(MAX_HEADER_BYTES);
            place = format!("after the entry `{shown}`");
        }
        // A whole tar ends in blocks of zeros, and a whole gzip in a checksum.
        let is_cut_off = ran_dry.get()
            || io::copy(
                &mut archive.into_inner().source.take(64 * MAX_HEADER_BYTES),
                &mut io::sink(),
            )
            .is_err();
        Ok(is_cut_off.then_some(place))
    }
}

pub fn is_link_target(target: &[u8]) -> bool {
    (1..=MAX_PATH_BYTES).contains(&target.len()) && !target.contains(&0)
}

fn check_length(name: &[u8]) -> Result<(), EntryFault> {
    if name.len() > MAX_PATH_BYTES
        || name
            .split(|&b| b == b'/')
            .any(|part| part.len() > MAX_NAME_BYTES)
    {
        return Err(EntryFault::Invalid(
            "has a longer name than a file system takes",
        ));
    }
    Ok(())
}

enum EntryFault {
    Invalid(&'static str),
    Other(Error),
}

impl<E: Into<Error>> From<E> for EntryFault {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

struct Contents<'a> {
    context: &'a Context<'a>,
    files: Vec<Listed>,
    positions: BTreeMap<RepoPath, usize>,
    skipped: Vec<RepoPath>,
    bytes: u64,
}

impl Contents<'_> {
    fn add(&mut self, entry: &mut tar::Entry<impl Read>) -> Result<(), EntryFault> {
        let kind = entry.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            return Ok(());
        }
        let path = safe_path(&entry.path_bytes())?;
        let limits = self.context.limits;
        self.bytes = self.bytes.saturating_add(entry.size());
        limits.check_file(&path, entry.size())?;
        limits.check_totals(
            (self.files.len() + self.skipped.len()) as u64,
            self.bytes,
            &self.files,
        )?;
        limits.check_depth(&path, path.components().count().saturating_sub(1))?;

        // Old archives mark a folder only by the slash that ends its name.
        let is_folder = kind.is_dir() || kind.is_file() && entry.path_bytes().ends_with(b"/");
        if !is_folder && !path.components().any(|name| name == b".git") {
            match self.read(entry, path.clone())? {
                // As when a tar is unpacked, a later entry replaces an earlier one.
                Some(file) => match self.positions.get(&path) {
                    Some(&at) => self.files[at] = file,
                    None => {
                        self.positions.insert(path, self.files.len());
                        self.files.push(file);
                    }
                },
                None => self.skipped.push(path),
            }
            limits.check_totals(self.files.len() as u64, self.bytes, &self.files)?;
        }
        io::copy(entry, &mut io::sink()).map_err(|_| EntryFault::Invalid("is cut off"))?;
        Ok(())
    }

    fn read(
        &mut self,
        entry: &mut tar::Entry<impl Read>,
        path: RepoPath,
    ) -> Result<Option<Listed>, EntryFault> {
        if path.is_root() {
            return Err(EntryFault::Invalid("has no name"));
        }
        let is_withheld = is_withheld_by_name(&path) && !self.context.allowed.covers(&path);
        let permissions = entry
            .header()
            .mode()
            .map_err(|_| EntryFault::Invalid("has a damaged header"))?;
        let mode = Mode::of_file(permissions);
        let mut file = Listed {
            content: Content::Withheld,
            ..Listed::new(path, mode, entry.size())
        };
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        let taken = match entry.header().entry_type() {
            EntryType::Symlink if !is_link_target(&target) => {
                return Err(EntryFault::Invalid("is a link with no usable target"));
            }
            EntryType::Symlink => {
                file.mode = Mode::Link;
                file.size = target.len() as u64;
                file.take_in(target.as_slice(), self.context)
            }
            EntryType::Fifo | EntryType::Char | EntryType::Block => return Ok(None),
            _ if is_withheld => Ok(()),
            EntryType::Link => {
                let first = self
                    .positions
                    .get(&safe_path(&target)?)
                    .map(|&at| &self.files[at]);
                let first =
                    first.ok_or(EntryFault::Invalid("is a hard link to no earlier file"))?;
                file.mode = first.mode;
                file.size = first.size;
                file.content = first.content;
                self.bytes = self.bytes.saturating_add(file.size);
                Ok(())
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                file.take_in(entry, self.context)
            }
            _ => return Err(EntryFault::Invalid("is of an unknown kind")),
        };
        match taken {
            Ok(()) => Ok(Some(file)),
            Err(ReadFault::WrongSize | ReadFault::Unreadable(_)) => {
                Err(EntryFault::Invalid("is cut off"))
            }
            Err(ReadFault::Other(error)) => Err(error.into()),
        }
    }
}

fn safe_path(name: &[u8]) -> Result<RepoPath, EntryFault> {
    if name.split(|&b| b == b'/').any(|part| part == b"..") {
        return Err(EntryFault::Invalid("leads out of the tree with `..`"));
    }
    check_length(name)?;
    RepoPath::root()
        .resolve(name)
        .ok_or(EntryFault::Invalid("has an absolute name"))
}

/// Bounds what the tar crate may read, and notices the end of the input, which the crate takes as a proper end.
pub struct Watched<'a> {
    source: Box<dyn Read + 'a>,
    allowance: &'a Cell<u64>,
    ran_dry: &'a Cell<bool>,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.ran_dry
            .set(self.ran_dry.get() || count == 0 && !buffer.is_empty());
        self.allowance.set(
            self.allowance
                .get()
                .checked_sub(count as u64)
                .ok_or(io::ErrorKind::InvalidData)?,
        );
        Ok(count)
    }
}
