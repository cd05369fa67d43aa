//! What proctor knows of each ecosystem. To add one, write its file and list it here.
//!
//! `docs/real-projects.md` says which have been proved on real projects.

mod cargo;
mod cmake;
mod common;
mod conda;
mod dotnet;
mod go;
mod gradle;
mod just;
mod make;
mod maven;
mod node;
mod php;
mod python;
mod ruby;
pub mod support;
#[cfg(test)]
mod tests;

use support::{Ecosystem, Installed, Reader, is_named};

use crate::model::{Layer, RepoPath};

/// In the order in which a command is looked for. Setup steps
/// and package listings reach identity keys in this order, so those that are listed keep theirs.
pub static ALL: &[Ecosystem] = &[
    cargo::ECOSYSTEM,
    node::ECOSYSTEM,
    python::ECOSYSTEM,
    go::ECOSYSTEM,
    maven::ECOSYSTEM,
    gradle::ECOSYSTEM,
    dotnet::ECOSYSTEM,
    php::ECOSYSTEM,
    conda::ECOSYSTEM,
    common::ECOSYSTEM,
    cmake::ECOSYSTEM,
    make::ECOSYSTEM,
    ruby::ECOSYSTEM,
    just::ECOSYSTEM,
];

/// One of the lists, from every ecosystem.
pub fn every<T: Copy + 'static>(
    list: impl Fn(&Ecosystem) -> &'static [T],
) -> impl Iterator<Item = T> {
    ALL.iter().flat_map(list).copied()
}

/// The kind of project manifest that has this name.
pub fn manifest_named(name: &[u8]) -> Option<&'static str> {
    let fits = |known: &&str| {
        if known.starts_with('.') {
            name.ends_with(known.as_bytes())
        } else {
            name == known.as_bytes()
        }
    };
    ALL.iter()
        .find_map(|ecosystem| ecosystem.manifests.iter().copied().find(fits))
}

pub fn reader_for(name: &str, is_among_tests: bool) -> Option<Reader> {
    let special =
        every(|ecosystem| ecosystem.protection.readers_among_tests).filter(|_| is_among_tests);
    let mut readers = special.chain(every(|ecosystem| ecosystem.protection.readers));
    readers
        .find(|(names, _)| is_named(names, name))
        .map(|(_, reader)| reader)
}

/// Each kind of installed folder, with its ecosystem's name.
pub fn installed() -> impl Iterator<Item = (&'static str, &'static Installed)> {
    ALL.iter()
        .filter_map(|ecosystem| Some((ecosystem.name, ecosystem.dependencies.installed.as_ref()?)))
}

/// Which ecosystem installed the folder of this name, if one did. `holds` looks for a file in it.
pub fn installer_of(name: &[u8], holds: impl Fn(&str) -> bool) -> Option<&'static str> {
    installed().find_map(|(ecosystem, installed)| match installed {
        Installed::Packages { folder, .. } => (name == folder.as_bytes()).then_some(ecosystem),
        Installed::Environment { marker, .. } => holds(marker).then_some(ecosystem),
    })
}

/// Tools fill these as they run on the host. Capturing them would make each run another environment.
pub fn is_tool_cache(path: &RepoPath) -> bool {
    let (parent, name) = path.split();
    installed().any(|(_, installed)| match installed {
        Installed::Packages {
            folder,
            tool_caches,
        } => {
            parent.ends_with(folder.as_bytes())
                && tool_caches.iter().any(|cache| name == cache.as_bytes())
        }
        Installed::Environment { .. } => false,
    })
}

/// Whether the layer works away from the host on which it was installed.
pub fn is_portable(layer: &Layer) -> bool {
    !installed().any(|(name, installed)| {
        name == layer.name && matches!(installed, Installed::Environment { .. })
    })
}
