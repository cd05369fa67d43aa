//! Copies the layers and the snapshot into a pod, and proves that all of them arrived.

use std::collections::BTreeMap;
use std::io::BufWriter;
use std::time::Duration;

use super::listing::{self, Stat};
use super::names::{CHECK, KEEPER, VOLUME};
use super::pod::Pod;
use super::pod_exec::{PodExec, ScriptIo};
use super::watch;
use crate::model::{Error, RepoPath, Result, Size, WorkspaceMode};
use crate::sandbox::supervisor::watchdog::Settings;
use crate::sandbox::tar_layer::{Owner, TarWriter};
use crate::sandbox::{Plan, RunContext, guest};
use crate::snapshot::{Item, ItemKind, Mode, Objects, all_items, sealed_items};

/// Takes the folder to list afterwards, if any, and the folder to unpack in.
const UNPACK: &str = "umask 0 && cd \"$2\" && tar -xpof - || exit\n[ -n \"$1\" ] || exit 0\n";
const USUAL_BLOCK_BYTES: u64 = 4096;

type Tar<'a, 'b> = TarWriter<BufWriter<&'a mut ScriptIo<'b>>>;

/// The workspace before the check.
pub struct Filled {
    pub entries: BTreeMap<RepoPath, Stat>,
    /// A container that runs as the check's user, and where it has the workspace.
    pub container: &'static str,
    pub root: String,
}

impl Filled {
    /// A pod always has a memory limit, and its node keeps a reserve of its own.
    pub fn watch_settings(&self, quota: Size) -> Settings {
        Settings {
            watches_memory: false,
            quota: Some(quota.0),
            bytes_at_start: self
                .entries
                .values()
                .map(|stat| stat.size.next_multiple_of(USUAL_BLOCK_BYTES))
                .sum(),
            inodes_at_start: self.entries.len() as u64,
        }
    }
}

pub fn fill(pod: &Pod, plan: &Plan, context: &RunContext) -> Result<Filled> {
    let objects = context.objects;
    let mode = plan.environment.workspace;
    let (captured, provided) = merge(plan, objects)?;
    let pod_exec = PodExec::new(pod, KEEPER, Some(context.cancelled));
    let tree = format!("{VOLUME}/tree");
    // Tools expect to own their dependencies, so in a read-only workspace the check's user unpacks those.
    let is_split = mode == WorkspaceMode::ReadOnly && !provided.is_empty();
    let mut entries = unpack(pod_exec, VOLUME, (!is_split).then_some(&tree), |tar| {
        tar.file(watch::SCRIPT_NAME, watch::script(plan))?;
        tar.tree("tree", &captured, objects, mode)?;
        tar.repository("tree", plan)?;
        tar.items(
            "tree",
            if is_split { &[] } else { &provided },
            objects,
            mode,
        )
    })?;
    if is_split {
        entries = unpack(
            pod_exec.in_container(CHECK),
            guest::WORKSPACE,
            Some(guest::WORKSPACE),
            |tar| tar.items(".", &provided, objects, WorkspaceMode::Overlay),
        )?;
    }

    for (items, mode) in [(&captured, mode), (&provided, WorkspaceMode::Overlay)] {
        for item in items {
            if !has_arrived(item, mode, entries.get(&item.path), objects)? {
                return Err(pod_exec.blocked(
                    "given the whole snapshot",
                    &format!("{} is missing or differs", item.path),
                ));
            }
        }
    }
    // A write in the same second as the copy would leave the file's stamp as it was.
    if !entries.values().any(|stat| stat.has_nanoseconds) {
        std::thread::sleep(Duration::from_millis(1100));
    }
    Ok(match mode {
        WorkspaceMode::Overlay => Filled {
            entries,
            container: KEEPER,
            root: tree,
        },
        WorkspaceMode::ReadOnly => Filled {
            entries,
            container: CHECK,
            root: guest::WORKSPACE.to_owned(),
        },
    })
}

/// The snapshot, and what an overlay would show of the layers beneath it. Each folder precedes its contents.
fn merge(plan: &Plan, objects: &Objects) -> Result<(Vec<Item>, Vec<Item>)> {
    let mut captured = all_items(objects, plan.snapshot)?;
    plan.history.dates.apply(objects, &mut captured)?;
    let mut provided = Vec::new();
    if !plan.layers.is_empty() {
        let entry = |item: &Item| (item.path.clone(), matches!(item.kind, ItemKind::Folder));
        let mut is_folder: BTreeMap<_, _> = captured
            .iter()
            .map(entry)
            .chain([(RepoPath::root(), true)])
            .collect();
        for layer in plan.layers.iter().rev() {
            for item in sealed_items(objects, layer.digest)? {
                let has_folder = item
                    .path
                    .parent()
                    .is_some_and(|parent| is_folder.get(&parent) == Some(&true));
                if has_folder && !is_folder.contains_key(&item.path) {
                    is_folder.extend([entry(&item)]);
                    provided.push(item);
                }
            }
        }
    }
    Ok((captured, provided))
}

fn unpack(
    pod_exec: PodExec,
    folder: &str,
    listed: Option<&str>,
    write: impl FnOnce(&mut Tar) -> Result<()>,
) -> Result<BTreeMap<RepoPath, Stat>> {
    let blocked = |cause: &dyn std::fmt::Display| pod_exec.blocked("given the snapshot", cause);
    let script_io = pod_exec.start(
        &[UNPACK, listing::SCRIPT].concat(),
        &[listed.unwrap_or_default(), folder],
    );
    let mut script_io = script_io.map_err(|cause| blocked(&cause))?;
    let mut tar = TarWriter(BufWriter::with_capacity(64 * 1024, &mut script_io));
    match write(&mut tar).and_then(|()| tar.finish()) {
        Err(Error::Fault(cause)) => return Err(blocked(&cause.root_cause())),
        written => written?,
    }
    drop(tar);
    let mut entries = BTreeMap::new();
    let read = match listed {
        Some(_) => listing::read(script_io, |path, stat| entries.extend([(path, stat)])),
        None => std::io::copy(&mut script_io, &mut std::io::sink()).map(drop),
    };
    read.map(|()| entries).map_err(|cause| blocked(&cause))
}

/// The permissions count too, since they are what makes a workspace read-only.
fn has_arrived(
    item: &Item,
    mode: WorkspaceMode,
    found: Option<&Stat>,
    objects: &Objects,
) -> Result<bool> {
    let Some(found) = found else { return Ok(false) };
    Ok(match item.kind {
        ItemKind::Folder => {
            found.kind == Some(Mode::Folder)
                && found.permissions & 0o1777 == Owner::of_captured_folder(mode).mode
        }
        ItemKind::File(entry) => {
            let is_guarded =
                entry.mode == Mode::Link || found.permissions == entry.mode.permissions();
            found.kind == Some(entry.mode) && is_guarded && found.size == objects.size(entry.id)?
        }
        ItemKind::Whiteout => false,
    })
}
