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
    let options = DownloadFromContainerOptions { path: format!("{CARRIED}/upper") };
    let chunks = engine.api.download_from_container(&workspace.carrier, Some(options)).boxed();
    let mut archive =
        tar::Archive::new(Download { engine, chunks, chunk: Bytes::new(), until: Instant::now() + DOWNLOAD_PATIENCE });
    let mut writes = Writes::new(bench.objects, plan.snapshot)?;
    let captured_group = u64::from(Owner::of_captured_folder(plan.environment.workspace).gid);
    let mut whiteouts = HashSet::new();
    for entry in archive.entries().context(READING)? {
        let mut entry = entry.context(READING)?;
        let (name, target) =
            (entry.path_bytes().into_owned(), entry.link_name_bytes().unwrap_or_default().into_owned());
        let (kind, size) = (entry.header().entry_type(), entry.size());
        let (permissions, group) = (entry.header().mode().context(READING)?, entry.header().gid().context(READING)?);
        let mut link = target.as_slice();
        let upper = match kind {
            // The tar has no opaque markers.
            EntryType::Directory => Upper::Folder { remade: group != captured_group },
            EntryType::Symlink => Upper::File { mode: Mode::Link, size: target.len() as u64, content: &mut link },
            EntryType::Regular => Upper::File { mode: Mode::of_file(permissions), size, content: &mut entry },
            // All whiteouts share one inode, so Docker sends the later ones as hard links to the first.
            EntryType::Link if whiteouts.contains(&target) => Upper::Whiteout,
            EntryType::Char => {
                whiteouts.insert(name.clone());
                Upper::Whiteout
            }
            _ => Upper::Other,
        };
        if let Some(path) = name.strip_prefix(b"upper/tree/").and_then(|path| RepoPath::root().resolve(path)) {
            writes.note(path, upper)?;
        }
    }
    Ok(writes.finish(|path| {
        let options =
            ContainerArchiveInfoOptions { path: format!("{LAYERS}/tree/{}", path.as_path().to_string_lossy()) };
        engine.call("", engine.api.get_container_archive_info(container, Some(options))).is_ok()
    }))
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
