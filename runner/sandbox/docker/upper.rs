//! Reads the overlay's upper folder back from the engine: as a tar, or in place where the runner can.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use futures_util::TryStreamExt as _;
use tar::EntryType;

use super::cleanup::CleanupGuard;
use super::container::{self, Template};
use super::engine::{Download, Engine};
use super::in_place;
use super::workspace::{CARRIED, Workspace};
use crate::model::{Change, RepoPath, Result, WorkspaceMode};
use crate::sandbox::launcher::path_for_printf;
use crate::sandbox::writes::{Upper, Writes};
use crate::sandbox::{OutputCollector, Plan, RunContext, WrittenFile, upper_folder};
use crate::snapshot::Mode;

const READING: &str = "reading the writes from the engine";
/// A sparse file can make the tar endless.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_PATHS_PER_LOOK: usize = 2000;
/// Takes paths in printf's escapes, and prints y or n for each. The dot guards a final newline.
const LOOK: &str = r#"cd /.proctor/layers/tree || exit
for path; do
    path=$(printf "./$path.") && path=${path%.}
    if [ -e "$path" ] || [ -L "$path" ]; then printf y; else printf n; fi
done"#;

pub fn writes(
    image: &Template,
    workspace: &mut Workspace,
    plan: &Plan,
    context: &RunContext,
    cleanup: &mut CleanupGuard,
) -> Result<Vec<(RepoPath, Change)>> {
    let mut writes = Writes::new(context.objects, plan.snapshot)?;
    let engine = &image.engine;
    // The tar has no opaque markers, and Podman's no owners, so any folder may have been removed and made anew.
    let remade = plan.environment.workspace == WorkspaceMode::Overlay;
    let upper = Path::new(&workspace.run.mountpoint).join("upper/tree");
    if in_place::is_reachable(engine, &workspace.run)
        && upper.symlink_metadata().is_ok_and(|found| found.is_dir())
    {
        // A tar would bring every byte of a build, only for its folder to be named.
        upper_folder::visit(&upper, |path, entry| match entry {
            Upper::Folder { .. } => writes.note(path, Upper::Folder { remade }),
            other => writes.note(path, other),
        })?;
    } else {
        note_from_tar(
            engine,
            &workspace.carrier(image, cleanup)?,
            remade,
            &mut writes,
        )?;
    }
    let visible = still_visible(image, workspace, writes.witnesses(), cleanup)?;
    Ok(writes.finish(&visible))
}

fn note_from_tar(engine: &Engine, carrier: &str, remade: bool, writes: &mut Writes) -> Result<()> {
    let mut whiteouts = HashSet::new();
    let mut linked_files = Vec::new();
    for entry in download(engine, carrier, None).entries().context(READING)? {
        let mut entry = entry.context(READING)?;
        let name = entry.path_bytes().into_owned();
        let target = entry.link_name_bytes().unwrap_or_default();
        let kind = entry.header().entry_type();
        // All whiteouts share one inode, so Docker sends the later ones as hard links to the first.
        let is_whiteout =
            kind == EntryType::Char || kind == EntryType::Link && whiteouts.contains(&*target);
        match in_tree(&name) {
            Some(path) if is_whiteout => drop(writes.note(path, Upper::Whiteout)?),
            Some(path) if kind == EntryType::Link && writes.is_captured(&path) => {
                linked_files.push(path)
            }
            Some(path) => with_entry(&mut entry, remade, |upper| {
                writes.note(path, upper).map(drop)
            })?,
            None => {}
        }
        if kind == EntryType::Char {
            whiteouts.insert(name);
        }
    }
    // A file with a second name came without its bytes. Asked for alone, it has them.
    for path in linked_files {
        let mut archive = download(engine, carrier, Some(&path));
        match archive.entries().context(READING)?.next() {
            Some(Ok(mut entry)) => with_entry(&mut entry, remade, |upper| {
                writes.note(path, upper).map(drop)
            })?,
            _ => drop(writes.note(path, Upper::Other)?),
        }
    }
    Ok(())
}

/// Looks for paths in the overlay, from a fresh container that holds none of the check's code.
fn still_visible(
    image: &Template,
    workspace: &Workspace,
    paths: Vec<RepoPath>,
    cleanup: &mut CleanupGuard,
) -> Result<BTreeSet<RepoPath>> {
    let engine = &image.engine;
    let mut visible = BTreeSet::new();
    for paths in paths.chunks(MAX_PATHS_PER_LOOK) {
        let arguments = paths.iter().map(path_for_printf).collect();
        let inspector = container::create_inspector(image, workspace, LOOK, arguments, cleanup)?;
        let answers = engine.call("listing the writes", async {
            let output = engine.start_attached(&inspector, false).await?.output;
            output
                .map_ok(|frame| frame.into_bytes().to_vec())
                .try_concat()
                .await
        })?;
        if answers.len() != paths.len() {
            return Err(anyhow::anyhow!("the workspace could not be inspected").into());
        }
        visible.extend(
            paths
                .iter()
                .zip(answers)
                .filter(|(_, answer)| *answer == b'y')
                .map(|(path, _)| path.clone()),
        );
    }
    Ok(visible)
}

pub fn collect(engine: &Engine, carrier: &str, collector: &mut dyn OutputCollector) -> Result<()> {
    let take =
        |collector: &mut dyn OutputCollector, path: RepoPath, entry: &mut tar::Entry<Download>| {
            with_entry(entry, false, |upper| match upper {
                Upper::File(file) => collector.take_file(path, file),
                Upper::Folder { .. } => {
                    collector.take_folder(path);
                    Ok(())
                }
                Upper::Whiteout | Upper::Other => Ok(()),
            })
        };
    let mut linked_files = Vec::new();
    for entry in download(engine, carrier, None).entries().context(READING)? {
        let mut entry = entry.context(READING)?;
        let kind = entry.header().entry_type();
        let Some(path) =
            in_tree(&entry.path_bytes()).filter(|path| collector.wants(path, kind.is_dir()))
        else {
            continue;
        };
        if kind != EntryType::Link {
            take(collector, path, &mut entry)?;
        } else if !entry
            .link_name_bytes()
            .and_then(|name| in_tree(&name))
            .is_some_and(|earlier| collector.take_link(path.clone(), &earlier))
        {
            linked_files.push(path);
        }
    }
    for path in linked_files {
        if let Some(entry) = download(engine, carrier, Some(&path))
            .entries()
            .context(READING)?
            .next()
        {
            take(collector, path, &mut entry.context(READING)?)?;
        }
    }
    Ok(())
}

/// The whole upper folder, or one file in it.
fn download<'a>(
    engine: &'a Engine,
    carrier: &str,
    file: Option<&RepoPath>,
) -> tar::Archive<Download<'a>> {
    let inside = file
        .map(|file| format!("/tree/{}", file.as_path().to_string_lossy()))
        .unwrap_or_default();
    let until = Instant::now() + DOWNLOAD_TIMEOUT;
    engine.download(carrier, format!("{CARRIED}/upper{inside}"), Some(until))
}

fn in_tree(name: &[u8]) -> Option<RepoPath> {
    RepoPath::root().resolve(name.strip_prefix(b"upper/tree/")?)
}

fn with_entry(
    entry: &mut tar::Entry<Download>,
    remade: bool,
    take: impl FnOnce(Upper) -> Result<()>,
) -> Result<()> {
    let header = entry.header();
    let size = entry.size();
    let mode = Mode::of_file(header.mode().context(READING)?);
    let modified = header.mtime().unwrap_or(0);
    let target = entry.link_name_bytes().unwrap_or_default().into_owned();
    let mut link = target.as_slice();
    let file = |mode, size, content| {
        Upper::File(WrittenFile {
            mode,
            size,
            modified,
            content,
        })
    };
    take(match header.entry_type() {
        EntryType::Directory => Upper::Folder { remade },
        EntryType::Symlink => file(Mode::Link, target.len() as u64, &mut link),
        EntryType::Regular => file(mode, size, entry),
        _ => Upper::Other,
    })
}
