//! A stored snapshot as a gzipped tar that gives the same id when it is captured.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use anyhow::Context as _;
use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{EntryType, Header};

use crate::model::{Digest, RepoPath, Result};
use crate::snapshot::{Files, MODIFIED, Mode, Objects};

/// The tar crate's builder tidies link targets such as `a//b`, which would change the snapshot's
/// id. It also refuses a long name whose first byte is not UTF-8.
pub fn write_source(objects: &Objects, snapshot: Digest, file: &File) -> Result<()> {
    let mut tar = GzEncoder::new(BufWriter::new(file), Compression::fast());
    for (path, entry) in Files::Stored(objects, snapshot).matching(&["*".to_owned()])? {
        let blob = objects.open_blob(entry.id)?;
        let (size, target) = match entry.mode {
            Mode::Link => (0, objects.blob(entry.id)?),
            _ => (blob.size, Vec::new()),
        };
        write_header(&mut tar, &path, entry.mode, size, &target).context("writing the source")?;
        if entry.mode != Mode::Link {
            blob.copy_to(&mut tar)?;
            pad(&mut tar, size).context("writing the source")?;
        }
    }
    Ok(tar
        .write_all(&[0; 1024])
        .and_then(|()| tar.finish()?.flush())
        .context("writing the source")?)
}

fn pad(tar: &mut impl Write, size: u64) -> io::Result<()> {
    tar.write_all(&[0; 512][..(size.wrapping_neg() % 512) as usize])
}

fn write_header(
    tar: &mut impl Write,
    path: &RepoPath,
    mode: Mode,
    size: u64,
    target: &[u8],
) -> io::Result<()> {
    let header = |kind, name: &[u8], size, target: &[u8]| {
        let mut header = Header::new_gnu();
        let fields = header.as_old_mut();
        fields
            .name
            .iter_mut()
            .zip(name)
            .chain(fields.linkname.iter_mut().zip(target))
            .for_each(|(to, from)| *to = *from);
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_mode(mode.permissions());
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(MODIFIED);
        header.set_cksum();
        *header.as_bytes()
    };
    for (kind, text) in [
        (EntryType::GNULongName, path.as_bytes()),
        (EntryType::GNULongLink, target),
    ] {
        if text.len() >= 100 {
            let length = text.len() as u64 + 1;
            tar.write_all(&[&header(kind, b"././@LongLink", length, b""), text, b"\0"].concat())?;
            pad(tar, length)?;
        }
    }
    let kind = if mode == Mode::Link {
        EntryType::Symlink
    } else {
        EntryType::Regular
    };
    tar.write_all(&header(kind, path.as_bytes(), size, target))
}
