//! Decides what a sandbox's file system holds. `filesystem` carries it out.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

use super::layers::Prepared;
use super::protocol::{Mount, MountKind, Workspace};
use crate::model::{Blocker, BlockerCode, Digest, RepoPath, Result, WorkspaceMode};
use crate::sandbox::{Plan, RunContext, guest, repository};
use crate::snapshot::{Objects, Tree};

pub const SYSTEM_FOLDERS: [&str; 8] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
];

/// The parts of the host's `/etc` that programs need, and that hold no secret.
const ETC_ENTRIES: [&str; 25] = [
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "debian_version",
    "fonts",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "os-release",
    "perl",
    "php",
    "pki/ca-trust",
    "pki/java",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "R",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "terminfo",
];
const ETC_PREFIXES: [&str; 3] = ["java", "python3", "ld-musl"];

const TEST_FOLDERS: [&str; 2] = ["test", "tests"];

/// Each bind takes time. Project folders are opened only while the total stays under this.
const MAX_PROJECT_BINDS: usize = 1000;
/// Well under the kernel's 100,000 mounts in a namespace.
const MAX_BINDS: usize = 50_000;

pub fn mounts(plan: &Plan, context: &RunContext, layers: &Prepared) -> Result<Vec<Mount>> {
    let environment = plan.environment;
    let home = environment
        .host
        .as_ref()
        .map_or(Path::new(guest::HOME), |host| &host.home);
    // Ordered by path, each mount comes after those above it. A later entry replaces an earlier one.
    let mut mounts = own_mounts(home);
    if environment.host.is_some() {
        mounts.extend(host_mounts());
    }
    for (target, folder) in [
        (Path::new("/tmp"), &layers.tmp),
        (Path::new("/var/tmp"), &layers.tmp),
        (home, &layers.home),
    ] {
        mounts.insert(target.into(), MountKind::Scratch(folder.into()));
    }
    let toolchains = environment
        .host
        .iter()
        .flat_map(|host| host.toolchains.keys());
    mounts.extend(
        toolchains
            .filter(|folder| !folder.starts_with(context.home))
            .map(|folder| (folder.to_path_buf(), MountKind::Toolchain)),
    );

    mounts.extend(layers.caches.iter().map(|(cache, upper, work)| {
        (
            cache.to_path_buf(),
            MountKind::Cache {
                upper: upper.into(),
                work: work.into(),
            },
        )
    }));
    if repository::is_wanted(plan) {
        mounts.extend(repository::PIPES.map(|pipe| (pipe.into(), MountKind::Pipe)));
        for (number, layer) in layers.of_snapshot().iter().rev().enumerate() {
            mounts.insert(
                Path::new(repository::SOURCES).join(number.to_string()),
                MountKind::Layer(layer.into()),
            );
        }
    }

    let shows_host = |kind: &MountKind| {
        matches!(
            kind,
            MountKind::System | MountKind::Toolchain | MountKind::Cache { .. }
        )
    };
    if mount_above(&mounts, context.home).is_some_and(shows_host) {
        mounts.insert(context.home.into(), MountKind::Mask);
    }
    let workspace = &*environment.workspace_path;
    let on_scratch = |folder: &&Path| {
        !mounts.contains_key(*folder)
            && matches!(mount_above(&mounts, folder), Some(MountKind::Scratch(_)))
    };
    let pins: Vec<_> = workspace.ancestors().skip(1).filter(on_scratch).collect();
    mounts.extend(
        pins.into_iter()
            .map(|folder| (folder.into(), MountKind::Pin)),
    );
    mounts.retain(|target, _| !target.starts_with(workspace));

    let binds = match environment.workspace {
        WorkspaceMode::ReadOnly => read_only_binds(plan, context.objects)?,
        WorkspaceMode::Overlay => Vec::new(),
    };
    let lower = layers.lower.iter().map(Into::into).collect();
    let overlay = Workspace {
        lower,
        upper: (&layers.upper).into(),
        work: (&layers.work).into(),
        binds,
    };
    mounts.insert(workspace.into(), MountKind::Workspace(overlay));
    Ok(mounts
        .into_iter()
        .map(|(target, kind)| Mount {
            target: target.into(),
            kind,
        })
        .collect())
}

/// All that a sandbox without an image sees of the host.
pub fn host_folders(host: &crate::model::Host) -> Vec<PathBuf> {
    let system = host_mounts()
        .into_iter()
        .filter(|(_, kind)| matches!(kind, MountKind::System))
        .map(|(path, _)| path);
    system
        .chain(
            host.toolchains
                .keys()
                .chain(&host.caches)
                .map(|folder| folder.to_path_buf()),
        )
        .collect()
}

fn mount_above<'a>(mounts: &'a BTreeMap<PathBuf, MountKind>, path: &Path) -> Option<&'a MountKind> {
    path.ancestors().skip(1).find_map(|above| mounts.get(above))
}

fn host_mounts() -> BTreeMap<PathBuf, MountKind> {
    let mut mounts = BTreeMap::new();
    for folder in SYSTEM_FOLDERS {
        mounts.insert(
            folder.into(),
            std::fs::read_link(folder).map_or(MountKind::System, |to| MountKind::Link(to.into())),
        );
    }
    let etc = Path::new("/etc");
    mounts.extend(
        ETC_ENTRIES
            .iter()
            .map(Into::into)
            .chain(versioned_etc_entries())
            .map(|name| (etc.join(name), MountKind::System)),
    );
    mounts.insert(
        etc.join("localtime"),
        MountKind::Link("/usr/share/zoneinfo/UTC".into()),
    );
    mounts
}

/// A server asks three times for each check, so the answer is kept while the folder keeps its change time.
fn versioned_etc_entries() -> Vec<OsString> {
    static KNOWN: Mutex<Option<(Duration, Vec<OsString>)>> = Mutex::new(None);
    let changed = std::fs::metadata("/etc").ok().and_then(|etc| {
        Some(Duration::new(
            etc.ctime().try_into().ok()?,
            etc.ctime_nsec().try_into().ok()?,
        ))
    });
    // A second change within the same tick of the clock would not show.
    let settled = changed.filter(|&changed| {
        (UNIX_EPOCH + changed)
            .elapsed()
            .is_ok_and(|since| since.as_secs() > 1)
    });
    let mut known = crate::machine::locked(&KNOWN);
    if let Some((_, names)) = known.as_ref().filter(|(stamp, _)| Some(*stamp) == settled) {
        return names.clone();
    }
    let Ok(entries) = std::fs::read_dir("/etc") else {
        return Vec::new();
    };
    let mut names: Vec<_> = entries.flatten().map(|entry| entry.file_name()).collect();
    names.retain(|name| {
        ETC_PREFIXES
            .iter()
            .any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    *known = settled.map(|stamp| (stamp, names.clone()));
    names
}

/// What every sandbox has, with or without an image.
fn own_mounts(home: &Path) -> BTreeMap<PathBuf, MountKind> {
    let etc = Path::new("/etc");
    let mut mounts = BTreeMap::from(
        guest::etc_files(home).map(|(name, text)| (etc.join(name), MountKind::File(text))),
    );
    mounts.insert(
        etc.join("nsswitch.conf"),
        MountKind::File("passwd: files\ngroup: files\nhosts: files dns\n".to_owned()),
    );
    mounts.insert(etc.join("resolv.conf"), MountKind::File(String::new()));

    let dev = Path::new("/dev");
    mounts.extend(
        ["null", "zero", "full", "random", "urandom", "tty"]
            .map(|name| (dev.join(name), MountKind::Device)),
    );
    let links = [
        ("/dev/fd", "/proc/self/fd"),
        ("/dev/stdin", "/proc/self/fd/0"),
        ("/dev/stdout", "/proc/self/fd/1"),
        ("/dev/stderr", "/proc/self/fd/2"),
        ("/dev/ptmx", "pts/ptmx"),
        ("/etc/mtab", "/proc/self/mounts"),
    ];
    mounts.extend(links.map(|(link, to)| (link.into(), MountKind::Link(to.into()))));
    mounts.insert(dev.join("pts"), MountKind::Terminals);
    mounts.insert(dev.join("shm"), MountKind::SharedMemory);
    mounts.insert("/proc".into(), MountKind::Proc);
    mounts.insert("/sys/devices/system/cpu".into(), MountKind::System);
    mounts
}

/// The overlay is writable. Captured entries are made immutable by binding each over itself, read-only.
/// A folder is "open" when its entries are bound one by one, which leaves room for new ones.
fn read_only_binds(plan: &Plan, objects: &Objects) -> Result<Vec<(RepoPath, bool)>> {
    let mut open = OpenFolders {
        objects,
        snapshot: plan.snapshot,
        trees: BTreeMap::new(),
        binds: 0,
    };
    let check = plan.check;
    for path in [&RepoPath::root(), &check.cwd]
        .into_iter()
        .chain(&check.outputs)
    {
        // An output that does not exist yet is made in the nearest folder that does.
        for folder in path.ancestors() {
            if open.add(&folder, usize::MAX)? {
                break;
            }
        }
    }
    let mut beneath_outputs = check.outputs.clone();
    while let Some(folder) = beneath_outputs.pop() {
        if open.add(&folder, usize::MAX)? {
            let entries = open.trees.get(&folder).into_iter().flat_map(Tree::entries);
            beneath_outputs.extend(
                entries
                    .filter(|(_, entry)| entry.folder().is_some())
                    .map(|(name, _)| folder.join(name)),
            );
        }
    }
    if open.binds > MAX_BINDS {
        return Err(Blocker::new(
            BlockerCode::SandboxUnavailable,
            format!("The root, the check's folder and its outputs hold {} entries, and at most {MAX_BINDS} can be made read-only.", open.binds),
            "Use `--workspace overlay`, or `--backend docker`.",
        )
        .into());
    }

    let mut projects: Vec<_> = plan.project_folders.iter().collect();
    projects.sort_by_cached_key(|folder| {
        let shared = folder
            .components()
            .zip(check.cwd.components())
            .take_while(|(a, b)| a == b)
            .count();
        (std::cmp::Reverse(shared), folder.components().count())
    });
    // Test programs are often built beside their sources.
    let tests = TEST_FOLDERS.map(|name| check.cwd.join(name.as_bytes()));
    let budget = open.binds + MAX_PROJECT_BINDS;
    // Finding that a folder does not fit takes a read, so the search ends after a few.
    let mut passed_over = 0;
    for folder in projects.into_iter().chain(&tests) {
        passed_over += usize::from(!open.add(folder, budget)?);
        if passed_over == 16 {
            break;
        }
    }
    // A dependency folder is not captured, so only a read-only folder above it is in the way.
    let mut reopened = Vec::new();
    for path in plan.layers.iter().flat_map(|layer| &layer.paths) {
        let parent = path.parent().unwrap_or_default();
        let is_in_captured_folder = objects
            .entry(plan.snapshot, &parent)?
            .is_some_and(|entry| entry.folder().is_some());
        if !open.add(path, usize::MAX)?
            && is_in_captured_folder
            && !open.trees.contains_key(&parent)
            && objects.entry(plan.snapshot, path)?.is_none()
        {
            reopened.push((path.clone(), true));
        }
    }
    Ok(open.into_binds(reopened))
}

struct OpenFolders<'a> {
    objects: &'a Objects,
    snapshot: Digest,
    trees: BTreeMap<RepoPath, Tree>,
    binds: usize,
}

impl OpenFolders<'_> {
    /// Returns whether the folder is captured and now open.
    fn add(&mut self, folder: &RepoPath, budget: usize) -> Result<bool> {
        if self.trees.contains_key(folder) {
            return Ok(true);
        }
        let entry = match folder.parent().and_then(|parent| self.trees.get(&parent)) {
            Some(parent) => parent.get(folder.name()),
            None => self.objects.entry(self.snapshot, folder)?,
        };
        let Some(id) = entry.and_then(|entry| entry.folder()) else {
            return Ok(false);
        };
        let tree = self.objects.tree(id)?;
        let binds = self.binds + tree.entries().len();
        if binds <= budget {
            self.binds = binds;
            self.trees.insert(folder.clone(), tree);
        }
        Ok(binds <= budget)
    }

    fn into_binds(self, others: Vec<(RepoPath, bool)>) -> Vec<(RepoPath, bool)> {
        let mut binds = BTreeMap::from_iter(others);
        for (folder, tree) in &self.trees {
            if folder
                .parent()
                .is_some_and(|parent| !self.trees.contains_key(&parent))
            {
                binds.insert(folder.clone(), true);
            }
            let entries = tree.entries().map(|(name, _)| folder.join(name));
            binds.extend(
                entries
                    .filter(|path| !self.trees.contains_key(path))
                    .map(|path| (path, false)),
            );
        }
        binds.into_iter().collect()
    }
}
