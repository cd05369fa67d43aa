//! Lays one image layer over those before it. Nothing is written by its path, so no entry can reach outside.

use std::io::{self, Read, Write};

use anyhow::{Context as _, anyhow};
use tar::EntryType;

use crate::model::{Digest, Hasher, RepoPath, Result};
use crate::snapshot::{Mode, TreeBuilder};

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";
const READING: &str = "reading its entries";

/// Copies all of `source`, and returns its digest and its size.
pub fn digest_of(source: &mut impl Read, mut copy: impl Write) -> io::Result<(Digest, u64)> {
    let (mut hasher, mut size, mut chunk) = (Hasher::default(), 0, vec![0; 256 * 1024]);
    loop {
        match source.read(&mut chunk)? {
            0 => return Ok((hasher.finish(), size)),
            count => {
                hasher.update(&chunk[..count]);
                copy.write_all(&chunk[..count])?;
                size += count as u64;
            }
        }
    }
}

pub fn apply<R: Read>(open: &impl Fn() -> io::Result<R>, tree: &mut TreeBuilder) -> Result<()> {
    // A whiteout hides only what earlier layers hold, wherever in this one it stands.
    for entry in tar::Archive::new(open().context(READING)?).entries().context(READING)? {
        let path = path_of(&entry.context(READING)?.path_bytes())?;
        let folder = path.parent().unwrap_or_default();
        match path.name().strip_prefix(WHITEOUT) {
            _ if path.name() == OPAQUE => tree.empty(&folder),
            Some(hidden) => tree.remove(&folder.join(hidden)),
            None => {}
        }
    }
    for entry in tar::Archive::new(open().context(READING)?).entries().context(READING)? {
        let mut entry = entry.context(READING)?;
        let path = path_of(&entry.path_bytes())?;
        let (header, size) = (entry.header(), entry.size());
        let (mode, modified) = (Mode::of_file(header.mode().context(READING)?), header.mtime().unwrap_or(0));
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        match header.entry_type() {
            _ if path.components().any(|name| name.starts_with(WHITEOUT)) => {}
            EntryType::Directory => tree.add_folder(path),
            EntryType::Symlink => tree.add_file(path, Mode::Link, target.len() as u64, modified, target.as_slice())?,
            EntryType::Link if tree.add_link(path.clone(), &path_of(&target)?) => {}
            EntryType::Link => return Err(anyhow!("{path} is a hard link to no earlier file").into()),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                tree.add_file(path, mode, size, modified, &mut entry)?
            }
            // A sandbox makes its own devices.
            _ => {}
        }
    }
    Ok(())
}

fn path_of(name: &[u8]) -> Result<RepoPath> {
    let relative = &name[name.iter().take_while(|&&byte| byte == b'/').count()..];
    Ok(RepoPath::root()
        .resolve(relative)
        .ok_or_else(|| anyhow!("{} leads out of the image", String::from_utf8_lossy(name)))?)
}
