//! Fills a new volume through the file system, where the engine is on this machine and the runner is root.
//! That spares a container and an upload, which take a third of a short run.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

use nix::sys::stat::{Mode, SFlag, mknod};
use tar::EntryType;

use super::engine::Engine;
use super::workspace::Volume;

/// The volume's random name shows that the folder is the engine's. Its owner shows that the engine shifts no ids.
pub fn is_reachable(engine: &Engine, volume: &Volume) -> bool {
    let folder = Path::new(&volume.mountpoint);
    engine.endpoint.may_fill_in_place
        && nix::unistd::geteuid().is_root()
        && has_the_machines_ids()
        && folder.ends_with(Path::new(&volume.name).join("_data"))
        && folder
            .symlink_metadata()
            .is_ok_and(|found| found.is_dir() && found.uid() == 0)
}

/// Whether the engine is this machine's real root. A rootless one, or one in a virtual machine, has a user's socket.
pub fn is_privileged(engine: &Engine) -> bool {
    let socket = engine
        .endpoint
        .address
        .strip_prefix("unix://")
        .map(fs::metadata);
    matches!(socket, Some(Ok(socket)) if socket.uid() == 0) && has_the_machines_ids()
}

/// Whether a check is kept from linking to root's files, as captured ones are.
pub fn protects_hard_links() -> bool {
    fs::read("/proc/sys/fs/protected_hardlinks").is_ok_and(|value| value == b"1\n")
}

fn has_the_machines_ids() -> bool {
    crate::platform::is_linux()
        && fs::read_to_string("/proc/self/uid_map")
            .is_ok_and(|map| map.split_whitespace().eq(["0", "0", "4294967295"]))
}

/// `tar` is our own, so each folder comes before its contents, and no path leads through a link.
pub fn fill(volume: &Volume, tar: &[u8]) -> io::Result<()> {
    let mut dated = Vec::new();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = Path::new(&volume.mountpoint).join(entry.path()?);
        let header = entry.header().clone();
        let kind = header.entry_type();
        match kind {
            EntryType::Directory => fs::create_dir(&path)?,
            EntryType::Symlink => symlink(entry.link_name()?.unwrap_or_default(), &path)?,
            EntryType::Char => mknod(&path, SFlag::S_IFCHR, Mode::empty(), 0)?,
            _ => drop(io::copy(&mut entry, &mut File::create_new(&path)?)?),
        }
        let id = |id: u64| u32::try_from(id).map(Some).map_err(io::Error::other);
        lchown(&path, id(header.uid()?)?, id(header.gid()?)?)?;
        if kind.is_dir() || kind.is_file() {
            fs::set_permissions(&path, Permissions::from_mode(header.mode()?))?;
            dated.push((
                path,
                SystemTime::UNIX_EPOCH + Duration::from_secs(header.mtime()?),
            ));
        }
    }
    dated
        .into_iter()
        .try_for_each(|(path, time)| File::open(path)?.set_modified(time))
}
