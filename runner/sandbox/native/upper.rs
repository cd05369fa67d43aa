//! Reads the overlay's upper folder, once nothing in the sandbox is alive to change it.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::Context as _;

use crate::model::{Change, Digest, RepoPath, Result};
use crate::sandbox::writes::{Upper, Writes};
use crate::snapshot::{Mode, Objects};

const READING: &str = "reading the overlay's upper folder";

pub fn writes(upper: &Path, objects: &Objects, snapshot: Digest) -> Result<Vec<(RepoPath, Change)>> {
    unlock(upper, &fs::metadata(upper).context(READING)?, 0o500).context(READING)?;
    if fs::read_dir(upper).context(READING)?.next().is_none() {
        return Ok(Vec::new());
    }
    let mut writes = Writes::new(objects, snapshot)?;
    let mut folders = vec![RepoPath::root()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(upper.join(folder.as_path())).context(READING)? {
            let entry = entry.context(READING)?;
            let (path, on_disk, found) =
                (folder.join(entry.file_name().as_bytes()), entry.path(), entry.metadata().context(READING)?);
            let mut content: Box<dyn Read>;
            let kind = if found.is_dir() {
                unlock(&on_disk, &found, 0o500).context(READING)?;
                let mut value = [0];
                Upper::Folder {
                    remade: rustix::fs::lgetxattr(&on_disk, "user.overlay.opaque", &mut value).is_ok()
                        && value == *b"y",
                }
            } else if found.is_symlink() {
                let text = fs::read_link(&on_disk).context(READING)?.into_os_string().into_vec();
                let size = text.len() as u64;
                content = Box::new(io::Cursor::new(text));
                Upper::File { mode: Mode::Link, size, content: &mut content }
            } else if found.is_file() {
                content =
                    Box::new(unlock(&on_disk, &found, 0o400).and_then(|()| File::open(&on_disk)).context(READING)?);
                Upper::File { mode: Mode::of_file(found.mode()), size: found.len(), content: &mut content }
            } else if found.file_type().is_char_device() && found.rdev() == 0 {
                Upper::Whiteout
            } else {
                Upper::Other
            };
            if writes.note(path.clone(), kind)? {
                folders.push(path);
            }
        }
    }
    Ok(writes.finish(&Default::default()))
}

/// A check may have taken away its own user's access.
fn unlock(path: &Path, found: &Metadata, needed: u32) -> io::Result<()> {
    if found.mode() & needed == needed {
        Ok(())
    } else {
        fs::set_permissions(path, Permissions::from_mode(found.mode() & 0o777 | needed))
    }
}
