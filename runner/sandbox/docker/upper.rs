//! Reads the overlay's upper folder back from the engine, as a tar.

use std::collections::HashSet;
use std::io::{self, Read};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use bollard::query_parameters::{ContainerArchiveInfoOptions, DownloadFromContainerOptions};
use bytes::{Buf as _, Bytes};
use futures_util::StreamExt as _;
use futures_util::stream::BoxStream;
use tar::EntryType;

use super::container::LAYERS;
use super::engine::{self, Engine, PATIENCE};
use super::tar_layer::Owner;
use super::volumes::{CARRIED, Workspace};
use crate::model::{Change, RepoPath, Result};
use crate::sandbox::writes::{Upper, Writes};
use crate::sandbox::{Bench, Plan};
use crate::snapshot::Mode;

const READING: &str = "reading the writes from the engine";
/// A sparse file can make the tar endless.
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(300);

pub fn writes(
    engine: &Engine,
    workspace: &Workspace,
    container: &str,
    plan: &Plan,
    bench: &Bench,
) -> Result<Vec<(RepoPath, Change)>> {
    let until = Instant::now() + DOWNLOAD_PATIENCE;
    let download = |path: String| {
        let options = DownloadFromContainerOptions { path: format!("{CARRIED}/{path}") };
        let chunks = engine.api.download_from_container(&workspace.carrier, Some(options)).boxed();
        tar::Archive::new(Download { engine, chunks, chunk: Bytes::new(), until })
    };
    let mut writes = Writes::new(bench.objects, plan.snapshot)?;
    let captured_group = u64::from(Owner::of_captured_folder(plan.environment.workspace).gid);
    let (mut whiteouts, mut linked_files) = (HashSet::new(), Vec::new());
    for entry in download("upper".to_owned()).entries().context(READING)? {
        let mut entry = entry.context(READING)?;
        let (name, target) = (entry.path_bytes().into_owned(), entry.link_name_bytes().unwrap_or_default());
        let kind = entry.header().entry_type();
        // All whiteouts share one inode, so Docker sends the later ones as hard links to the first.
        let is_whiteout = kind == EntryType::Char || kind == EntryType::Link && whiteouts.contains(&*target);
        let path = name.strip_prefix(b"upper/tree/").and_then(|path| RepoPath::root().resolve(path));
        match path {
            Some(path) if is_whiteout => drop(writes.note(path, Upper::Whiteout)?),
            Some(path) if kind == EntryType::Link && writes.is_captured(&path) => linked_files.push(path),
            Some(path) => note(&mut writes, path, &mut entry, captured_group)?,
            None => {}
        }
        if kind == EntryType::Char {
            whiteouts.insert(name);
        }
    }
    // A file with a second name came without its bytes. Asked for alone, it has them.
    for path in linked_files {
        let mut archive = download(format!("upper/tree/{}", path.as_path().to_string_lossy()));
        match archive.entries().context(READING)?.next() {
            Some(Ok(mut entry)) => note(&mut writes, path, &mut entry, captured_group)?,
            _ => drop(writes.note(path, Upper::Other)?),
        }
    }
    Ok(writes.finish(|path| {
        let path = format!("{LAYERS}/tree/{}", path.as_path().to_string_lossy());
        let found = engine.api.get_container_archive_info(container, Some(ContainerArchiveInfoOptions { path }));
        engine.block_on(engine::within(PATIENCE, found)).is_ok()
    }))
}

fn note(writes: &mut Writes, path: RepoPath, entry: &mut tar::Entry<Download>, captured_group: u64) -> Result<()> {
    let (header, size) = (entry.header(), entry.size());
    let (permissions, group) = (header.mode().context(READING)?, header.gid().context(READING)?);
    let target = entry.link_name_bytes().unwrap_or_default().into_owned();
    let mut link = target.as_slice();
    let upper = match header.entry_type() {
        // The tar has no opaque markers.
        EntryType::Directory => Upper::Folder { remade: group != captured_group },
        EntryType::Symlink => Upper::File { mode: Mode::Link, size: target.len() as u64, content: &mut link },
        EntryType::Regular => Upper::File { mode: Mode::of_file(permissions), size, content: entry },
        _ => Upper::Other,
    };
    writes.note(path, upper).map(drop)
}

struct Download<'a> {
    engine: &'a Engine,
    chunks: BoxStream<'a, Result<Bytes, bollard::errors::Error>>,
    chunk: Bytes,
    until: Instant,
}

impl Read for Download<'_> {
    /// The end of the stream is an error: a whole tar is never read that far.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            if Instant::now() > self.until {
                return Err(io::Error::other("they are too large to download"));
            }
            let next = self.engine.block_on(engine::within(PATIENCE, async { self.chunks.next().await.transpose() }));
            self.chunk = next
                .map_err(|cause| io::Error::other(engine::describe(&cause)))?
                .ok_or(io::ErrorKind::ConnectionAborted)?;
        }
        let count = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
