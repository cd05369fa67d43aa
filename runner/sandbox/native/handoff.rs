//! What the supervisor hands to `init`: the spec, and the files that only the runner's own user can open.

use std::fs::File;
use std::io::{self, Read as _, Write as _};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use super::filesystem;
use super::protocol::{
    Failure, Mount, MountKind, SandboxSpec, Step as _, receive_file, receive_optional_file, send_file,
};

pub struct Handoff {
    pub spec: SandboxSpec,
    /// For each mount, a copy in which root's files belong to the check's user, where that is needed and the
    /// file system can do it. Only real root may make one.
    pub toolchains: Vec<Option<OwnedFd>>,
    /// The kernel judges a move between cgroups by who opened the file.
    pub cgroups: Vec<File>,
}

/// `line` is the spec as the runner sent it, and `owners` the namespace through which toolchains are mapped.
pub fn send(line: &[u8], owners: Option<&File>, mut to_init: &UnixStream) -> Result<(), Failure> {
    // It goes first, so that both processes parse it at once. If `init` has gone, its own report says why.
    let _ = to_init.write_all(&[&line.len().to_ne_bytes(), line].concat());
    let spec: SandboxSpec = serde_json::from_slice(line).step("reading the plan")?;
    let cgroups = spec.cgroups.iter().map(|file| File::options().write(true).open(&**file));
    let cgroups =
        cgroups.map(|file| Ok(Some(file?.into()))).collect::<io::Result<Vec<_>>>().step("opening the cgroups")?;
    let toolchains = spec
        .mounts
        .iter()
        .filter(|mount| is_toolchain(mount))
        .map(|mount| filesystem::clone_read_only(&mount.target, Some(owners?.as_fd())).ok());
    let mut files = toolchains.chain(cgroups);
    files.try_for_each(|file| send_file(to_init, file.as_ref().map(AsFd::as_fd))).step("briefing PID 1")
}

/// It is cut short if the supervisor gave up, or if the runner had no use for this sandbox.
pub fn receive(mut supervisor: &UnixStream) -> io::Result<Handoff> {
    let mut length = 0usize.to_ne_bytes();
    supervisor.read_exact(&mut length)?;
    let mut line = vec![0; usize::from_ne_bytes(length)];
    supervisor.read_exact(&mut line)?;
    let spec: SandboxSpec = serde_json::from_slice(&line)?;
    let toolchain = |mount| if is_toolchain(mount) { receive_optional_file(supervisor) } else { Ok(None) };
    let toolchains = spec.mounts.iter().map(toolchain).collect::<io::Result<_>>()?;
    let cgroup = |_| Ok(receive_file(supervisor)?.into());
    let cgroups = spec.cgroups.iter().map(cgroup).collect::<io::Result<_>>()?;
    Ok(Handoff { spec, toolchains, cgroups })
}

fn is_toolchain(mount: &Mount) -> bool {
    matches!(mount.kind, MountKind::Toolchain | MountKind::Cache { .. })
}
