//! Which folders outside the system's a sandbox needs, for the programs on the runner's `PATH` to work.
//!
//! Only the runner's own variables are followed. What a request or a project sets never mounts anything, but for
//! choosing among the virtual environments that the machine's tools have made.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::layout::SYSTEM_FOLDERS;
use crate::ecosystem::every;
use crate::model::{EnvironmentSpec, HostPath};
use crate::sandbox::guest;

/// Beside any other `bin`, only these are shown: its parent may be `~/.local`, or someone's project.
const SIBLINGS: [&str; 4] = ["lib", "lib64", "libexec", "include"];

/// These hold sockets, devices and settings, whatever `PATH` says.
const NEVER_SHOWN: [&str; 6] = ["/dev", "/etc", "/proc", "/run", "/sys", "/var/run"];

pub struct Found {
    pub home: PathBuf,
    pub variables: BTreeMap<String, String>,
    pub folders: BTreeSet<HostPath>,
    pub caches: BTreeSet<HostPath>,
}

struct Search<'a> {
    home: &'a Path,
    workspace: &'a Path,
    folders: BTreeSet<PathBuf>,
    visited: BTreeSet<PathBuf>,
}

pub fn find(
    variables: &BTreeMap<String, OsString>,
    workspace: &Path,
    env_spec: &EnvironmentSpec,
) -> Found {
    let real_path = |name: &str| {
        Path::new(variables.get(name)?)
            .canonicalize()
            .ok()
            .filter(|path| path.to_str().is_some())
    };
    // Keeping the home folder's path lets tools find what they installed under it.
    let host_home = real_path("HOME");
    let is_usable = |home: &&Path| {
        !home.starts_with(workspace)
            && home.parent().is_some()
            && !is_system(home)
            && !is_never_shown(home)
            && !home.as_os_str().as_encoded_bytes().contains(&b':')
    };
    let home = host_home
        .as_deref()
        .filter(is_usable)
        .unwrap_or(Path::new(guest::HOME));
    let mut search = Search {
        home: host_home.as_deref().unwrap_or(home),
        workspace,
        folders: BTreeSet::new(),
        visited: BTreeSet::new(),
    };

    let mut path: Vec<String> = Vec::new();
    let usual = guest::PATH.into();
    let activated = env_spec.host_environment.iter();
    for entry in activated
        .map(|(_, folder)| folder.join("bin"))
        .chain(std::env::split_paths(
            variables.get("PATH").unwrap_or(&usual),
        ))
        .filter(|entry| entry.is_absolute())
    {
        let Some(entry) = entry
            .canonicalize()
            .ok()
            .and_then(|entry| entry.into_os_string().into_string().ok())
        else {
            continue;
        };
        if !path.contains(&entry) && !entry.contains(':') {
            search.add_programs(Path::new(&entry));
            if search.shows(Path::new(&entry)) {
                path.push(entry);
            }
        }
    }

    let mut passed = BTreeMap::from([("PATH".to_owned(), path.join(":"))]);
    if path
        .iter()
        .any(|folder| Path::new(folder).join("rustup").is_file())
        && let Some(folder) =
            real_path("RUSTUP_HOME").or_else(|| search.home.join(".rustup").canonicalize().ok())
    {
        search.add(&folder);
        passed.insert(
            "RUSTUP_HOME".to_owned(),
            folder.to_string_lossy().into_owned(),
        );
    }
    env_spec
        .host_toolchains
        .iter()
        .for_each(|folder| search.add(folder));
    let caches: BTreeSet<_> = env_spec
        .host_caches
        .iter()
        .filter(|cache| search.may_mount(cache))
        .cloned()
        .collect();
    for name in every(|known| known.host.location_variables) {
        let is_shown = |folder: &PathBuf| {
            search.shows(folder)
                || search.shows(&folder.join("bin"))
                || caches.iter().any(|cache| cache.starts_with(folder))
        };
        passed.extend(
            real_path(name)
                .filter(is_shown)
                .map(|folder| (name.to_owned(), folder.to_string_lossy().into_owned())),
        );
    }
    for (name, list) in every(|known| known.host.search_path_variables)
        .filter_map(|name| Some((name, variables.get(name)?.to_str()?)))
    {
        let shown: Vec<_> = list
            .split(':')
            .filter(|folder| !folder.starts_with('/') || search.shows(Path::new(folder)))
            .collect();
        passed.extend((!shown.is_empty()).then(|| (name.to_owned(), shown.join(":"))));
    }
    passed.extend(
        every(|known| known.host.version_variables)
            .filter_map(|name| Some((name.to_owned(), variables.get(name)?.to_str()?.to_owned()))),
    );

    if let Some((name, folder)) = &env_spec.host_environment {
        passed.insert((*name).to_owned(), folder.display().to_string());
    }

    let outermost = search.folders.iter().filter(|folder| {
        !folder
            .ancestors()
            .skip(1)
            .any(|above| search.folders.contains(above))
    });
    Found {
        home: home.to_owned(),
        variables: passed,
        caches,
        folders: outermost.map(Into::into).collect(),
    }
}

impl Search<'_> {
    fn shows(&self, path: &Path) -> bool {
        is_system(path)
            || path.starts_with(self.workspace)
            || path.ancestors().any(|above| self.folders.contains(above))
    }

    /// Not if it would expose the home folder, the live tree, or a folder that everyone writes to.
    fn may_show(&self, path: &Path) -> bool {
        let is_too_wide = [
            self.home,
            self.workspace,
            Path::new("/tmp"),
            Path::new("/var/tmp"),
        ]
        .iter()
        .any(|guarded| guarded.starts_with(path));
        !is_too_wide && !is_never_shown(path) && !path.starts_with(self.workspace)
    }

    /// A link is mounted as what it leads to, so both ends must be fit to show.
    fn may_mount(&self, path: &Path) -> bool {
        self.may_show(path) && path.canonicalize().is_ok_and(|real| self.may_show(&real))
    }

    fn add(&mut self, path: &Path) {
        if !self.shows(path) && self.may_mount(path) {
            self.folders.insert(path.to_owned());
        }
    }

    fn add_programs(&mut self, folder: &Path) {
        // The package manager keeps its own folders' links inside the system.
        let is_managed = is_system(folder) && !folder.starts_with("/usr/local");
        if is_managed || !self.visited.insert(folder.to_owned()) {
            return;
        }
        let is_bin = folder
            .file_name()
            .is_some_and(|name| ["bin", "sbin", "shims"].iter().any(|known| name == *known));
        if let Some(prefix) = folder.parent().filter(|_| is_bin && !self.shows(folder)) {
            if prefix.starts_with("/opt") && prefix != Path::new("/opt")
                || every(|known| known.host.installation_markers)
                    .chain(["shims"])
                    .any(|marker| prefix.join(marker).exists())
            {
                self.add(prefix);
            }
            SIBLINGS
                .iter()
                .for_each(|sibling| self.add(&prefix.join(sibling)));
        }
        self.add(folder);
        // A tracked link in the tree must not choose what is mounted.
        if folder.starts_with(self.workspace) || !self.shows(folder) {
            return;
        }
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let Ok(target) =
                fs::read_link(link.path()).map(|target| normalised(&folder.join(target)))
            else {
                continue;
            };
            match target.parent() {
                _ if self.shows(&target) || !target.is_file() => {}
                Some(parent) if parent.ends_with("bin") => self.add_programs(parent),
                _ => self.add(&target),
            }
        }
    }
}

fn is_system(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

fn is_never_shown(path: &Path) -> bool {
    NEVER_SHOWN.iter().any(|folder| path.starts_with(folder))
}

fn normalised(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(part);
        }
    }
    normal
}
