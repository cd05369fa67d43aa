//! A node mounts a writable folder at each `VOLUME` of an image, even inside the workspace, and no pod can forbid that.
//!
//! Runtimes mount the shortest paths first, and follow links. So our own mounts are named by links that lie deep in the
//! pod's volume: they come last, and cover the image's however those are spelt. Elsewhere, an image's volume is covered
//! by a read-only copy of itself.

use std::path::Path;

use serde_json::{Value, json};

use super::names::VOLUME;
use crate::model::{BlockerCode, Error, Result};
use crate::sandbox::guest;

/// Deeper than any image's volume.
const LINK_DEPTH: usize = 64;
const RUNTIMES_OWN: [&str; 7] = [
    "/proc",
    "/sys",
    "/dev",
    "/etc/hosts",
    "/etc/hostname",
    "/etc/resolv.conf",
    "/run/.containerenv",
];

/// The outermost volumes in the `mountinfo` of a container that was given none.
pub fn find(mountinfo: &str, reference: &str) -> Result<Vec<String>> {
    let volume_in = |line: &str| {
        let fields: Vec<_> = line.split(' ').collect();
        let point = unescape(fields.get(4)?);
        let is_writable_disk = fields.get(5)?.starts_with("rw") && !line.contains(" - tmpfs ");
        let is_volume = is_writable_disk
            && point != "/"
            && !RUNTIMES_OWN.iter().any(|own| is_within(&point, own));
        (is_volume || is_within(&point, guest::WORKSPACE)).then_some(point)
    };
    let mut volumes: Vec<_> = mountinfo.lines().filter_map(volume_in).collect();
    volumes.sort_by(|a, b| Path::new(a).cmp(Path::new(b)));
    volumes.dedup_by(|inner, outer| is_within(inner, outer));
    if let Some(volume) = volumes.iter().find(|volume| is_within(volume, VOLUME)) {
        return Err(Error::refused(
            BlockerCode::ImageUnavailable,
            format!(
                "The image {reference} has a volume at {volume}, where proctor keeps the snapshot."
            ),
            "Build the image without that VOLUME.",
        ));
    }
    Ok(volumes)
}

fn is_within(path: &str, folder: &str) -> bool {
    Path::new(path).starts_with(folder)
}

fn unescape(point: &str) -> String {
    point
        .replace(r"\040", " ")
        .replace(r"\011", "\t")
        .replace(r"\012", "\n")
        .replace(r"\134", r"\")
}

/// A part of the pod's volume, and where the check has it.
pub struct Part {
    pub name: String,
    pub path: String,
    pub is_read_only: bool,
}

impl Part {
    pub fn mount_at(&self, path: &str) -> Value {
        json!({ "name": "work", "subPath": self.name, "mountPath": path, "readOnly": self.is_read_only })
    }
}

/// The mounts that put `parts` over the image's volumes, and the commands that prepare them in the pod's volume.
pub fn cover(volumes: &[String], parts: &[Part]) -> (Vec<Value>, Vec<String>) {
    let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let for_copies = "d/".repeat(LINK_DEPTH);
    let for_parts = format!("{for_copies}d/");
    let mut commands = vec![format!("mkdir -p {for_parts}")];
    let mut copies = Vec::new();
    for (at, volume) in volumes.iter().enumerate() {
        if parts.iter().any(|part| is_within(volume, &part.path)) {
            continue;
        }
        let name = format!("volume-{at}");
        // What the keeper cannot read, the check could not either.
        commands.push(format!(
            "mkdir {name} && {{ tar -C {} -cf - . | tar -C {name} -xpf - || :; }}",
            quote(volume)
        ));
        for part in parts {
            let Ok(inside) = Path::new(&part.path).strip_prefix(volume) else {
                continue;
            };
            let point = format!("{name}/{}", inside.display());
            commands.push(format!(
                "chmod u+w {name} && if [ -d {} ]; then mkdir -p {point}; else : >> {point}; fi",
                part.name
            ));
        }
        copies.push(Part {
            name,
            path: volume.clone(),
            is_read_only: true,
        });
    }
    let placed = copies
        .iter()
        .map(|copy| (copy, &for_copies))
        .chain(parts.iter().map(|part| (part, &for_parts)));
    let mut mounts = Vec::new();
    for (at, (part, folder)) in placed.enumerate() {
        commands.push(format!("ln -s {} {folder}{at}", quote(&part.path)));
        mounts.push(part.mount_at(&format!("{VOLUME}/{folder}{at}")));
    }
    (mounts, commands)
}
