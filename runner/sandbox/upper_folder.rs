//! Reads the overlay's upper folder, once nothing in the sandbox is alive to change it.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context as _;

use super::writes::{Upper, Writes};
use super::{OutputCollector, WrittenFile};
use crate::model::{Change, Digest, RepoPath, Result};
use crate::snapshot::{Mode, Objects};

const READING: &str = "reading the overlay's upper folder";

/// `restored` are files that were seen in another state, whatever they hold now.
pub fn writes(
    upper: &Path,
    objects: &Objects,
    snapshot: Digest,
    restored: Vec<RepoPath>,
) -> Result<Vec<(RepoPath, Change)>> {
    let mut writes = Writes::new(objects, snapshot)?;
    visit(upper, |path, entry| writes.note(path, entry))?;
    let mut writes = writes.finish(&Default::default());
    let listed: BTreeSet<_> = writes.iter().map(|(path, _)| path.clone()).collect();
    let is_listed = |path: &RepoPath| path.ancestors().any(|at| listed.contains(&at));
    writes.extend(
        restored
            .into_iter()
            .filter(|path| !is_listed(path))
            .map(|path| (path, Change::Modified)),
    );
    writes.sort();
    Ok(writes)
}

/// Adds the folders of which nothing was wanted to `unwanted`.
pub fn collect(
    upper: &Path,
    collector: &mut dyn OutputCollector,
    unwanted: &mut Vec<PathBuf>,
) -> Result<()> {
    visit(upper, |path, entry| match entry {
        Upper::Whiteout => {
            collector.take_removal(&path);
            Ok(false)
        }
        Upper::Folder { remade } if collector.wants(&path, true) => {
            if remade {
                collector.take_removal(&path);
            }
            collector.take_folder(path);
            Ok(true)
        }
        Upper::Folder { .. } => {
            unwanted.push(upper.join(path.as_path()));
            Ok(false)
        }
        Upper::File(file) if collector.wants(&path, false) => match file.mode {
            Mode::Link => collector.take_file(path, file).map(|()| false),
            _ => collector.take_in_place(upper, path, file).map(|()| false),
        },
        Upper::File(_) | Upper::Other => Ok(false),
    })
}

/// `take` says whether to go into a folder. No link is followed.
pub fn visit(upper: &Path, mut take: impl FnMut(RepoPath, Upper) -> Result<bool>) -> Result<()> {
    unlock(upper, &fs::metadata(upper).context(READING)?, 0o500).context(READING)?;
    let mut folders = vec![RepoPath::root()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(upper.join(folder.as_path())).context(READING)? {
            let entry = entry.context(READING)?;
            let path = folder.join(entry.file_name().as_bytes());
            let on_disk = entry.path();
            let found = entry.metadata().context(READING)?;
            let modified = found.mtime().max(0).cast_unsigned();
            let mut content: Box<dyn Read>;
            let file = |mode, size, content| {
                Upper::File(WrittenFile {
                    mode,
                    size,
                    modified,
                    content,
                })
            };
            let kind = if found.is_dir() {
                unlock(&on_disk, &found, 0o500).context(READING)?;
                let mut value = [0];
                let marker = rustix::fs::lgetxattr(&on_disk, "user.overlay.opaque", &mut value);
                Upper::Folder {
                    remade: marker.is_ok() && value == *b"y",
                }
            } else if found.is_symlink() {
                let text = fs::read_link(&on_disk)
                    .context(READING)?
                    .into_os_string()
                    .into_vec();
                let size = text.len() as u64;
                content = Box::new(io::Cursor::new(text));
                file(Mode::Link, size, &mut content)
            } else if found.is_file() {
                unlock(&on_disk, &found, 0o400).context(READING)?;
                content = Box::new(Unopened(&on_disk, None));
                file(Mode::of_file(found.mode()), found.len(), &mut content)
            } else if found.file_type().is_char_device() && found.rdev() == 0 {
                Upper::Whiteout
            } else {
                Upper::Other
            };
            if take(path.clone(), kind)? {
                folders.push(path);
            }
        }
    }
    Ok(())
}

/// Most files are never read here.
struct Unopened<'a>(&'a Path, Option<File>);

impl Read for Unopened<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let file = self.1.take().map_or_else(|| File::open(self.0), Ok)?;
        self.1.insert(file).read(bytes)
    }
}

/// A check may have taken away its own user's access.
fn unlock(path: &Path, found: &Metadata, needed: u32) -> io::Result<()> {
    if found.mode() & needed == needed {
        Ok(())
    } else {
        fs::set_permissions(path, Permissions::from_mode(found.mode() & 0o777 | needed))
    }
}
