//! Reads the overlay's upper folder back from the engine, as a tar.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use bollard::query_parameters::{AttachContainerOptions, DownloadFromContainerOptions};
use bytes::{Buf as _, Bytes};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt as _, TryStreamExt as _};
use tar::EntryType;

use super::container;
use super::engine::{self, Engine, PATIENCE};
use super::remains::Remains;
use super::volumes::{CARRIED, Workspace};
use crate::model::{Change, RepoPath, Result, WorkspaceMode};
use crate::sandbox::writes::{Upper, Writes};
use crate::sandbox::{Bench, Plan};
use crate::snapshot::Mode;

const READING: &str = "reading the writes from the engine";
/// A sparse file can make the tar endless.
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(300);
const PATHS_PER_LOOK: usize = 2000;
/// Takes paths in printf's escapes, and prints y or n for each. The dot guards a final newline.
const LOOK: &str = r#"cd /.proctor/layers/tree || exit
for path; do
    path=$(printf "./$path.") && path=${path%.}
    if [ -e "$path" ] || [ -L "$path" ]; then printf y; else printf n; fi
done"#;

pub fn writes(
    engine: &Engine,
    image: &str,
    workspace: &Workspace,
    plan: &Plan,
    bench: &Bench,
    remains: &mut Remains,
) -> Result<Vec<(RepoPath, Change)>> {
    let until = Instant::now() + DOWNLOAD_PATIENCE;
    let download = |path: String| {
        let options = DownloadFromContainerOptions { path: format!("{CARRIED}/{path}") };
        let chunks = engine.api.download_from_container(&workspace.carrier, Some(options)).boxed();
        tar::Archive::new(Download { engine, chunks, chunk: Bytes::new(), until })
    };
    let mut writes = Writes::new(bench.objects, plan.snapshot)?;
    // The tar has no opaque markers, and Podman's no owners, so any folder may have been removed and made anew.
    let remade = plan.environment.workspace == WorkspaceMode::Overlay;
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
            Some(path) => note(&mut writes, path, &mut entry, remade)?,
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
            Some(Ok(mut entry)) => note(&mut writes, path, &mut entry, remade)?,
            _ => drop(writes.note(path, Upper::Other)?),
        }
    }
    let visible = still_visible(engine, image, workspace, writes.witnesses(), remains)?;
    Ok(writes.finish(&visible))
}

/// Looks for paths in the overlay, from a fresh container that holds none of the check's code.
fn still_visible(
    engine: &Engine,
    image: &str,
    workspace: &Workspace,
    paths: Vec<RepoPath>,
    remains: &mut Remains,
) -> Result<BTreeSet<RepoPath>> {
    let mut visible = BTreeSet::new();
    for paths in paths.chunks(PATHS_PER_LOOK) {
        let escape = |byte: &u8| {
            if byte.is_ascii_alphanumeric() || *byte == b'/' {
                char::from(*byte).to_string()
            } else {
                format!("\\{byte:03o}")
            }
        };
        let arguments = paths.iter().map(|path| path.as_bytes().iter().map(escape).collect());
        let inspector = container::create_inspector(engine, image, workspace, LOOK, arguments.collect(), remains)?;
        let answers = engine.call("listing the writes", async {
            let options = AttachContainerOptions { stream: true, stdout: true, ..Default::default() };
            let attached = engine.api.attach_container(&inspector, Some(options)).await?;
            engine.api.start_container(&inspector, None).await?;
            attached.output.map_ok(|frame| frame.into_bytes().to_vec()).try_concat().await
        })?;
        if answers.len() != paths.len() {
            return Err(anyhow::anyhow!("the workspace could not be inspected").into());
        }
        visible.extend(paths.iter().zip(answers).filter(|(_, answer)| *answer == b'y').map(|(path, _)| path.clone()));
    }
    Ok(visible)
}

fn note(writes: &mut Writes, path: RepoPath, entry: &mut tar::Entry<Download>, remade: bool) -> Result<()> {
    let (header, size) = (entry.header(), entry.size());
    let permissions = header.mode().context(READING)?;
    let target = entry.link_name_bytes().unwrap_or_default().into_owned();
    let mut link = target.as_slice();
    let upper = match header.entry_type() {
        EntryType::Directory => Upper::Folder { remade },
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
