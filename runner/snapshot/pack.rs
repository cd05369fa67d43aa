//! Objects on their way to a server. Each is a line, `ID SIZE`, and then its bytes. No id is taken on trust.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead as _, BufReader, Read, Seek as _, SeekFrom, Write};

use anyhow::Context as _;

use super::archive::{MAX_PATH_BYTES, is_link_target};
use super::intake::{Listed, ReadFault};
use super::tree::{self, Entry, Mode, Tree};
use super::{Capture, Context, Objects};
use crate::model::{DeclineCode, Digest, Error, InputCode, Origin, RepoPath, Result};

const MAX_TREE_BYTES: u64 = 64 << 20;
const READING: &str = "reading an upload";

pub fn write_packed(objects: &Objects, entry: Entry, to: &mut impl Write) -> Result<()> {
    writeln!(to, "{} {}", entry.id, objects.size(entry.id)?).context("writing an upload")?;
    match entry.mode {
        Mode::Folder => Ok(to
            .write_all(&objects.tree_body(entry.id)?)
            .context("writing an upload")?),
        _ => objects.open_blob(entry.id)?.copy_to(to),
    }
}

pub struct Pack {
    file: BufReader<File>,
    /// Each object's offset and size.
    places: HashMap<Digest, (u64, u64)>,
}

fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::invalid(
        InputCode::Upload,
        format!("The upload {problem}."),
        "Send it again, from a proctor client.",
    )
}

fn missing(id: Digest) -> Error {
    Error::declined(
        DeclineCode::MissingObjects,
        format!("The object {id:.12} is neither in the upload nor on the server."),
        "Upload every object that the server lacks.",
    )
}

impl Pack {
    /// Reads from the file's present position to its end.
    pub fn index(mut file: BufReader<File>, max_objects: u64) -> Result<Self> {
        let end = file.get_ref().metadata().context(READING)?.len();
        let mut places = HashMap::new();
        loop {
            let mut line = Vec::new();
            let read = file.by_ref().take(128).read_until(b'\n', &mut line);
            if read.context(READING)? == 0 {
                return Ok(Self { file, places });
            }
            let heading = std::str::from_utf8(&line)
                .ok()
                .and_then(|line| line.strip_suffix('\n')?.split_once(' '));
            let heading =
                heading.and_then(|(id, size)| Some((id.parse().ok()?, size.parse::<u64>().ok()?)));
            let (id, size) = heading.ok_or_else(|| {
                invalid(format!(
                    "has a damaged heading after {} objects",
                    places.len()
                ))
            })?;
            let offset = file.stream_position().context(READING)?;
            if size > end.saturating_sub(offset) || places.len() as u64 >= max_objects {
                return Err(invalid("is cut off, or holds too many objects"));
            }
            places.insert(id, (offset, size));
            file.seek_relative(size.cast_signed()).context(READING)?;
        }
    }

    fn open(&mut self, id: Digest) -> Result<Option<(impl Read, u64)>> {
        let Some(&(offset, size)) = self.places.get(&id) else {
            return Ok(None);
        };
        self.file.seek(SeekFrom::Start(offset)).context(READING)?;
        Ok(Some((self.file.by_ref().take(size), size)))
    }

    fn tree(&mut self, id: Digest, objects: &Objects) -> Result<Tree> {
        let Some((source, _)) = self.open(id)? else {
            return if objects.holds(id) {
                objects.tree(id).map_err(|_| missing(id))
            } else {
                Err(missing(id))
            };
        };
        let mut body = Vec::new();
        source
            .take(MAX_TREE_BYTES)
            .read_to_end(&mut body)
            .context(READING)?;
        Tree::parse(&body)
            .filter(|_| tree::tree_id(&body) == id)
            .ok_or_else(|| invalid(format!("has a folder that is not the tree {id:.12}")))
    }

    /// Captures the tree from the pack and the store together, under the same rules as a work tree's tracked files.
    pub fn capture(
        &mut self,
        root: Digest,
        origin: Origin,
        objects: &Objects,
        context: &Context,
    ) -> Result<Capture> {
        let mut files = Vec::new();
        let mut folders = vec![(RepoPath::root(), root, 0)];
        let mut bytes = 0u64;
        let mut entries = 0u64;
        while let Some((folder, id, depth)) = folders.pop() {
            context.limits.check_depth(&folder, depth)?;
            for (name, entry) in self.tree(id, objects)?.entries() {
                let path = folder.join(name);
                if name == b".git" && !context.is_package
                    || name.len() > 255
                    || path.as_bytes().len() > MAX_PATH_BYTES
                {
                    return Err(invalid(format!("holds the forbidden path {path}")));
                }
                // A few trees that name each other many times stand for any number of paths.
                entries += 1;
                context
                    .limits
                    .check_totals((files.len() as u64).max(entries / 2), bytes, &[])?;
                if entry.mode == Mode::Folder {
                    folders.push((path, entry.id, depth + 1));
                } else {
                    let file = self.file(path, entry, objects, context)?;
                    bytes = bytes.saturating_add(file.size);
                    files.push(file);
                }
            }
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        context.limits.check(&files)?;
        let capture = Capture::assemble(files, Vec::new(), origin, None);
        if capture.snapshot.id != root {
            return Err(invalid(format!(
                "is not the tree {root:.12} as git would write it"
            )));
        }
        capture.refuse_protected_names(context)?;
        Ok(capture)
    }

    /// Enough of a blob to tell whether it can be a link's target.
    fn start_of(&mut self, id: Digest, objects: &Objects) -> Result<Vec<u8>> {
        let Some((source, _)) = self.open(id)? else {
            let is_short = objects.bytes_of(id) <= MAX_PATH_BYTES as u64;
            return if is_short {
                objects.blob(id).map_err(|_| missing(id))
            } else {
                Ok(Vec::new())
            };
        };
        let mut start = Vec::new();
        source
            .take(MAX_PATH_BYTES as u64 + 1)
            .read_to_end(&mut start)
            .context(READING)?;
        Ok(start)
    }

    fn file(
        &mut self,
        path: RepoPath,
        entry: Entry,
        objects: &Objects,
        context: &Context,
    ) -> Result<Listed> {
        if entry.mode == Mode::Link && !is_link_target(&self.start_of(entry.id, objects)?) {
            return Err(invalid(format!(
                "has a link, {path}, with no usable target"
            )));
        }
        let Some((source, size)) = self.open(entry.id)? else {
            let stored = || Listed::stored(path, entry, objects.bytes_of(entry.id));
            return objects
                .holds(entry.id)
                .then(stored)
                .ok_or_else(|| missing(entry.id));
        };
        context.limits.check_file(&path, size)?;
        let mut file = Listed {
            tracked: Some((entry.mode, Default::default())),
            ..Listed::new(path, entry.mode, size)
        };
        match file.take_in(source, context) {
            Err(ReadFault::Other(error)) => Err(error),
            Ok(()) if file.id() == Some(&entry.id) => Ok(file),
            _ => Err(invalid(format!(
                "has a file, {}, that does not have its digest, or is a credential",
                file.path
            ))),
        }
    }
}
