//! A host's fingerprint: enough to notice that it is no longer the one that was admitted.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rayon::prelude::*;

use crate::ecosystem;
use crate::model::{Digest, Environment, Hasher, Host, HostPath};

const PACKAGE_DATABASES: [&str; 5] = [
    "/var/lib/dpkg/status",
    "/var/lib/rpm/rpmdb.sqlite",
    "/usr/lib/sysimage/rpm/rpmdb.sqlite",
    "/var/lib/pacman/local",
    "/lib/apk/db/installed",
];

/// Where toolchains keep their packages, beneath a prefix or its `lib`. A star ends a name's prefix.
/// Fingerprints hold these in this order, so they stay here. Any other belongs in its ecosystem's file.
const PACKAGE_FOLDERS: [&str; 7] = [
    "python*/site-packages",
    "python*/dist-packages",
    "node_modules",
    "lib/python*/site-packages",
    "lib/node_modules",
    "versions",
    "versions/*/lib/python*/site-packages",
];
/// Files in which version managers keep their default.
const DEFAULT_VERSIONS: [&str; 2] = ["version", "settings.toml"];

pub fn take(
    environment: &Environment,
    home: HostPath,
    toolchains: BTreeSet<HostPath>,
    caches: BTreeSet<HostPath>,
    words: &[String],
) -> Host {
    let mut packages = Hasher::default();
    PACKAGE_DATABASES
        .iter()
        .for_each(|database| packages.update(stamp(Path::new(database)).unwrap_or_default()));
    packages.update(listings(Path::new("/usr/local/lib")).0);

    let path = environment.variables.get("PATH").map_or("", String::as_str);
    // Programs in the tree are part of the snapshot.
    let is_on_host =
        |file: &Path| file.is_absolute() && !file.starts_with(&*environment.workspace_path);
    let tool = |word: &String| {
        let is_visible = |file: &Path| {
            super::layout::SYSTEM_FOLDERS
                .iter()
                .any(|folder| file.starts_with(folder))
                || toolchains.iter().any(|folder| file.starts_with(&**folder))
        };
        let mut candidates = path.split(':').map(|folder| Path::new(folder).join(word));
        let file =
            candidates.find(|file| is_on_host(file) && is_visible(file) && file.is_file())?;
        Some((
            word.clone(),
            Digest::of(format!("{} {}", file.display(), stamp(&file)?)),
        ))
    };
    let is_name = |word: &&String| {
        !word.is_empty() && !word.starts_with('-') && (word.starts_with('/') || !word.contains('/'))
    };

    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let os = release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="))
        .unwrap_or("Linux")
        .trim_matches('"');
    Host {
        os: os.to_owned(),
        kernel: nix::sys::utsname::uname()
            .map(|name| name.release().to_string_lossy().into_owned())
            .unwrap_or_default(),
        packages: packages.finish(),
        caches,
        home,
        tools: words.iter().filter(is_name).filter_map(tool).collect(),
        toolchains: toolchains
            .par_iter()
            .map(|folder| (folder.clone(), listings(folder)))
            .collect(),
    }
}

fn stamp(path: &Path) -> Option<String> {
    let found = fs::metadata(path).ok()?;
    Some(format!(
        "{} {}.{} {}.{}\n",
        found.len(),
        found.mtime(),
        found.mtime_nsec(),
        found.ctime(),
        found.ctime_nsec()
    ))
}

fn listings(toolchain: &Path) -> Digest {
    let mut hasher = Hasher::default();
    let top = names_in(toolchain);
    top.iter()
        .for_each(|name| hasher.update([name.as_bytes(), b"\0"].concat()));
    for pattern in PACKAGE_FOLDERS
        .into_iter()
        .chain(ecosystem::every(|known| known.host.package_folders))
    {
        hasher.update(list_matches(toolchain, &top, pattern));
    }
    for name in top
        .iter()
        .filter(|name| DEFAULT_VERSIONS.contains(&name.as_str()))
    {
        hasher.update(stamp(&toolchain.join(name)).unwrap_or_default());
    }
    hasher.finish()
}

/// `names` are the entries of `folder`.
fn list_matches(folder: &Path, names: &[String], pattern: &str) -> String {
    let (first, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
    let matches = |name: &&String| {
        first
            .strip_suffix('*')
            .map_or(*name == first, |prefix| name.starts_with(prefix))
    };
    let list = |name: &String| {
        let mut folder = folder.join(name);
        let mut rest = rest;
        // A plain name needs no listing to be found.
        while let Some((plain, after)) = Some(rest.split_once('/').unwrap_or((rest, "")))
            .filter(|(next, _)| !next.is_empty() && !next.contains('*'))
        {
            folder.push(plain);
            rest = after;
        }
        let inner = names_in(&folder);
        if rest.is_empty() {
            format!("{name}/{}\n", inner.join("\0"))
        } else {
            list_matches(&folder, &inner, rest)
        }
    };
    let matching: Vec<_> = names.iter().filter(matches).collect();
    matching.into_par_iter().map(list).collect()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    // Merely using a toolchain makes these come and go.
    let mut names: Vec<_> = names
        .filter(|name| !name.starts_with('.') && name != "__pycache__")
        .collect();
    names.sort_unstable();
    names
}
