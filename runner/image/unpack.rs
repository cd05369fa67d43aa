//! Lays each image layer over those before it. Nothing is written by its path, so no entry can reach outside.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::Context as _;
use tar::EntryType;

use crate::model::{Blocker, Digest, Error, Hasher, RepoPath, Result};
use crate::snapshot::{self, Context, Mode, TreeBuilder};

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";
/// One record of tar's usual size.
const MAX_PADDING_BLOCKS: usize = 20;
const READING: &str = "reading an image's layer";
pub const ADVICE: &str = "Use a smaller image";

/// Copies all of `source`, and returns its hash so far and its size.
pub fn copy_and_hash(source: &mut impl Read, mut copy: impl Write) -> io::Result<(Hasher, u64)> {
    let mut hasher = Hasher::default();
    let mut size = 0;
    let mut chunk = vec![0; 256 * 1024];
    loop {
        match source.read(&mut chunk)? {
            0 => return Ok((hasher, size)),
            count => {
                hasher.update(&chunk[..count]);
                copy.write_all(&chunk[..count])?;
                size += count as u64;
            }
        }
    }
}

/// Some versions of Podman and skopeo leave the zeros at a tar's end out of a `zstd:chunked` layer, and not out of its digest.
pub fn has_digest(mut layer: Hasher, diff_id: &str) -> bool {
    (0..=MAX_PADDING_BLOCKS).any(|_| {
        let digest = layer.clone().finish();
        layer.update([0; 512]);
        format!("sha256:{digest}") == diff_id
    })
}

pub struct Layers<'a> {
    pub tree: TreeBuilder<'a>,
    context: Context<'a>,
    /// Every path so far, with the folders that it implies. Folders and hard links take memory as files do.
    paths: HashSet<Digest>,
}

impl<'a> Layers<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self {
            tree: TreeBuilder::new(context),
            context,
            paths: HashSet::new(),
        }
    }

    /// `invalid` completes the sentence "The layer …".
    pub fn apply(&mut self, layer: &Path, invalid: &dyn Fn(String) -> Error) -> Result<()> {
        let open = || {
            File::open(layer)
                .and_then(snapshot::decompressed)
                .context(READING)
        };
        let most = self.context.limits.files;
        let Self {
            tree,
            context,
            paths,
        } = self;
        // A whiteout hides only what earlier layers hold, wherever in this one it stands.
        open()?.each_sound_entry(context, invalid, |entry| {
            let path = path_of(&entry.path_bytes());
            let mut implied = path.ancestors().take_while(|path| !path.is_root());
            while implied
                .next()
                .is_some_and(|path| paths.insert(Digest::of(path.as_bytes())))
            {}
            if paths.len() as u64 > most {
                let message = format!("The image holds more files than the limit of {most}.");
                return Err(Blocker::over_limit(message, ADVICE, "snapshot.files").into());
            }
            let folder = path.parent().unwrap_or_default();
            match path.name().strip_prefix(WHITEOUT) {
                _ if path.name() == OPAQUE => tree.empty(&folder),
                Some(b"") | None => {}
                Some(hidden) => tree.remove(&folder.join(hidden)),
            }
            Ok(())
        })?;
        open()?.each_sound_entry(context, invalid, |entry| {
            let path = path_of(&entry.path_bytes());
            let header = entry.header();
            let size = entry.size();
            let mode = Mode::of_file(header.mode().context(READING)?);
            let modified = header.mtime().unwrap_or(0);
            let target = entry.link_name_bytes().unwrap_or_default().into_owned();
            match header.entry_type() {
                _ if path.components().any(|name| name.starts_with(WHITEOUT)) => {}
                EntryType::Directory => tree.add_folder(path),
                EntryType::Symlink => {
                    tree.add_file(path, Mode::Link, target.len() as u64, modified, &*target)?
                }
                EntryType::Link if tree.add_link(path.clone(), &path_of(&target)) => {}
                EntryType::Link => {
                    return Err(invalid(format!(
                        "has a hard link, {path}, to no earlier file"
                    )));
                }
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    tree.add_file(path, mode, size, modified, entry)?
                }
                // A sandbox makes its own devices.
                _ => {}
            }
            Ok(())
        })
    }
}

/// The root, which no file is, for a name that leads out of the image.
fn path_of(name: &[u8]) -> RepoPath {
    RepoPath::root()
        .resolve(&name[name.iter().take_while(|&&byte| byte == b'/').count()..])
        .unwrap_or_default()
}
