//! A check's stored output: its head, written as it comes, and its tail, held in bounded memory.
//!
//! A log is the plain bytes of both streams in the order they arrived. A file beside it lists the
//! offsets at which the stream changes, starting from stdout.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read as _, Seek as _, SeekFrom, Write as _};
use std::path::{Path, PathBuf};

use anyhow::Context as _;

use super::{Store, private_file};
use crate::machine;
use crate::model::{Hasher, KeptOutput, RequestId, Size, Stream};

/// The log of one check. A check that printed nothing has no file.
#[derive(Default)]
pub struct LogFile(PathBuf);

impl Store {
    pub fn log(&self, request: RequestId, check: usize) -> LogFile {
        let name = format!("{request}.{check}.log");
        LogFile(self.home.join("logs").join(&name[..2]).join(name))
    }

    /// The number for a log that is not kept. Several of one request may be under way at once.
    pub fn passing_log(&self) -> crate::model::Result<usize> {
        Ok((1 << 32) + u32::from_le_bytes(machine::random()?) as usize)
    }

    /// The numbers of all the logs that a request has, which may go beyond those of its checks.
    pub fn log_numbers(&self, request: RequestId) -> Vec<usize> {
        let any = self.log(request, 0);
        let prefix = format!("{request}.");
        let files = any.0.parent().into_iter().flat_map(fs::read_dir).flatten();
        let number_in = |name: &str| {
            name.strip_prefix(&prefix)?
                .strip_suffix(".log")?
                .parse()
                .ok()
        };
        files
            .filter_map(|entry| number_in(entry.ok()?.file_name().to_str()?))
            .collect()
    }
}

impl LogFile {
    pub fn path(&self) -> &Path {
        &self.0
    }

    fn changes_path(&self) -> PathBuf {
        self.0.with_extension("streams")
    }

    pub fn remove(&self) {
        for file in [&self.0, &self.changes_path()] {
            let _ = fs::remove_file(file);
        }
    }

    pub fn copy_to(&self, other: &Self) -> crate::model::Result<()> {
        other
            .0
            .parent()
            .map(machine::create_private_folder)
            .transpose()?;
        fs::copy(&self.0, &other.0).context("copying a log")?;
        // A log of one stream has no changes.
        let _ = fs::copy(self.changes_path(), other.changes_path());
        Ok(())
    }

    pub fn read_from(&self, offset: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match File::open(&self.0) {
            Ok(mut file) => drop(
                file.seek(SeekFrom::Start(offset))
                    .and_then(|_| file.read_to_end(&mut bytes))?,
            ),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => return Err(cause),
        }
        Ok(bytes)
    }

    pub fn read_stream(&self, stream: Stream) -> io::Result<Vec<u8>> {
        let bytes = self.read_from(0)?;
        let changes = fs::read(self.changes_path()).unwrap_or_default();
        let changes = changes
            .as_chunks()
            .0
            .iter()
            .map(|offset| usize::try_from(u64::from_le_bytes(*offset)).unwrap_or(usize::MAX));
        let bounds: Vec<_> = [0]
            .into_iter()
            .chain(changes)
            .chain([bytes.len()])
            .collect();
        let runs = bounds
            .windows(2)
            .skip(usize::from(stream == Stream::Stderr))
            .step_by(2);
        Ok(runs
            .filter_map(|run| bytes.get(run[0]..run[1]))
            .flatten()
            .copied()
            .collect())
    }

    /// The end of the log as text, in at most `length` bytes.
    pub fn tail(&self, length: usize) -> String {
        let size = fs::metadata(&self.0).map_or(0, |found| found.len());
        let bytes = self
            .read_from(size.saturating_sub(length as u64 + 3))
            .unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        text[text.ceil_char_boundary(text.len().saturating_sub(length))..].to_owned()
    }

    pub fn writer(self, limit: Size) -> LogWriter {
        let limit = usize::try_from(limit.0).unwrap_or(usize::MAX);
        let mut writer = LogWriter {
            head_room: limit / 2,
            tail_limit: limit - limit / 2,
            ..LogWriter::default()
        };
        writer.disk.log = self;
        writer
    }
}

#[derive(Default)]
pub struct LogWriter {
    disk: Disk,
    head_room: usize,
    tail_limit: usize,
    tail: VecDeque<u8>,
    /// The stream and length of each run in the tail.
    tail_runs: VecDeque<(Stream, usize)>,
    total: u64,
}

impl LogWriter {
    /// The bytes must already be redacted.
    pub fn push(&mut self, stream: Stream, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.head_room));
        self.head_room -= head.len();
        self.disk.append(stream, head);
        if rest.is_empty() {
            return;
        }
        let rest = &rest[rest.len().saturating_sub(self.tail_limit)..];
        self.shorten_tail_to(self.tail_limit - rest.len());
        self.tail.extend(rest);
        match self.tail_runs.back_mut() {
            Some((last, length)) if *last == stream => *length += rest.len(),
            _ => self.tail_runs.push_back((stream, rest.len())),
        }
    }

    fn shorten_tail_to(&mut self, length: usize) {
        let mut excess = self.tail.len().saturating_sub(length);
        self.tail.drain(..excess);
        while let Some((stream, run)) = self.tail_runs.pop_front() {
            if run > excess {
                self.tail_runs.push_front((stream, run - excess));
                break;
            }
            excess -= run;
        }
    }

    /// Makes the log durable, because a receipt is about to name its digest.
    pub fn finish(mut self) -> KeptOutput {
        let dropped = |writer: &Self| writer.total - writer.disk.length - writer.tail.len() as u64;
        let mut notice_length = 0;
        if dropped(&self) > 0 {
            const ROOM_FOR_NOTICE: usize = 64;
            self.shorten_tail_to(self.tail_limit.saturating_sub(ROOM_FOR_NOTICE));
            let notice = format!("\n[proctor: {} bytes dropped]\n", dropped(&self));
            let before = self.disk.length;
            self.disk.append(Stream::Stderr, notice.as_bytes());
            notice_length = self.disk.length - before;
        }
        let mut rest = &*self.tail.make_contiguous();
        for &(stream, length) in &self.tail_runs {
            let (run, after) = rest.split_at(length);
            self.disk.append(stream, run);
            rest = after;
        }
        // The outcome stands even if its log could not be kept; the digest then shows the loss.
        let _ = self.disk.sync();
        let dropped_bytes = self.total - (self.disk.length - notice_length);
        KeptOutput {
            sha256: self.disk.hasher.finish(),
            bytes: self.total,
            dropped_bytes,
        }
    }
}

#[derive(Default)]
struct Disk {
    log: LogFile,
    file: Option<File>,
    hasher: Hasher,
    length: u64,
    changes: Vec<u64>,
    /// After a fault, such as a full disk, the rest counts as dropped.
    has_failed: bool,
}

impl Disk {
    fn append(&mut self, stream: Stream, bytes: &[u8]) {
        if bytes.is_empty() || self.has_failed {
            return;
        }
        if self.file.is_none() {
            let _ = self.log.0.parent().map(machine::create_private_folder);
            self.file = create_private(&self.log.0).ok();
        }
        self.has_failed = self
            .file
            .as_mut()
            .is_none_or(|file| file.write_all(bytes).is_err());
        if self.has_failed {
            let _ = self.file.as_ref().map(|file| file.set_len(self.length));
            return;
        }
        if (stream == Stream::Stderr) == self.changes.len().is_multiple_of(2) {
            self.changes.push(self.length);
        }
        self.hasher.update(bytes);
        self.length += bytes.len() as u64;
    }

    fn sync(&self) -> io::Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        if !self.changes.is_empty() {
            let offsets: Vec<_> = self
                .changes
                .iter()
                .flat_map(|offset| offset.to_le_bytes())
                .collect();
            create_private(&self.log.changes_path())?.write_all(&offsets)?;
        }
        file.sync_all()
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    private_file().create(true).truncate(true).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Digest;

    #[test]
    fn the_head_and_the_tail_are_kept_and_the_rest_is_counted() {
        let folder = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(3);
        for round in 0..200 {
            let log = || LogFile(folder.path().join(format!("{round}.log")));
            let mut writer = log().writer(Size(400));
            let mut all = Vec::new();
            for _ in 0..random.usize(..8) {
                let (stream, letters) = if random.bool() {
                    (Stream::Stdout, b'a'..=b'z')
                } else {
                    (Stream::Stderr, b'A'..=b'Z')
                };
                let chunk: Vec<_> = (0..random.usize(..250))
                    .map(|_| random.u8(letters.clone()))
                    .collect();
                writer.push(stream, &chunk);
                all.extend(chunk);
            }
            let kept = writer.finish();
            let stored = log().read_from(0).unwrap();
            let mut expected = all.clone();
            if all.len() > 400 {
                assert_eq!(kept.dropped_bytes, all.len() as u64 - 336);
                expected.splice(
                    200..all.len() - 136,
                    format!("\n[proctor: {} bytes dropped]\n", kept.dropped_bytes).bytes(),
                );
                all.drain(200..all.len() - 136);
            }
            assert_eq!((kept.sha256, &stored), (Digest::of(&expected), &expected));
            all.retain(u8::is_ascii_lowercase);
            assert_eq!(log().read_stream(Stream::Stdout).unwrap(), all);
        }
    }
}
