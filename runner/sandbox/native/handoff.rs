//! What the supervisor hands to `init`: the spec, and the files that only the runner's own user can open.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use super::filesystem;
use super::protocol::{
    Failure, Mount, MountKind, SandboxSpec, Step as _, receive_file, receive_frame,
    receive_optional_file, send_file, send_frame,
};

pub struct Handoff {
    pub spec: SandboxSpec,
    /// For each mount, a copy in which root's files belong to the check's user, where that is needed and the
    /// file system can do it. Only real root may make one.
    pub toolchains: Vec<Option<OwnedFd>>,
    /// The kernel judges a move between cgroups by who opened the file.
    pub cgroups: Vec<File>,
}

/// Passes the runner's spec on, and returns it. `owners` is the namespace through which toolchains are mapped.
pub fn forward(
    runner: &UnixStream,
    owners: Option<&File>,
    to_init: &UnixStream,
) -> Result<SandboxSpec, Failure> {
    let frame = receive_frame(runner).step("reading the plan")?;
    // It goes first, so that both processes parse it at once.
    send_frame(to_init, &frame);
    let spec: SandboxSpec = serde_json::from_slice(&frame).step("reading the plan")?;
    let cgroups = spec
        .cgroups
        .iter()
        .map(|file| File::options().write(true).open(&**file));
    let cgroups = cgroups
        .map(|file| Ok(Some(file?.into())))
        .collect::<io::Result<Vec<_>>>()
        .step("opening the cgroups")?;
    let toolchains = spec
        .mounts
        .iter()
        .filter(|mount| is_toolchain(mount))
        .map(|mount| filesystem::clone_read_only(&mount.target, Some(owners?.as_fd())).ok());
    let mut files = toolchains.chain(cgroups);
    files
        .try_for_each(|file| send_file(to_init, file.as_ref().map(AsFd::as_fd)))
        .step("briefing PID 1")?;
    Ok(spec)
}

/// It is cut short if the supervisor gave up, or if the runner had no use for this sandbox.
pub fn receive(supervisor: &UnixStream) -> io::Result<Handoff> {
    let spec: SandboxSpec = serde_json::from_slice(&receive_frame(supervisor)?)?;
    let toolchain = |mount| {
        if is_toolchain(mount) {
            receive_optional_file(supervisor)
        } else {
            Ok(None)
        }
    };
    let toolchains = spec
        .mounts
        .iter()
        .map(toolchain)
        .collect::<io::Result<_>>()?;
    let cgroup = |_| Ok(receive_file(supervisor)?.into());
    let cgroups = spec.cgroups.iter().map(cgroup).collect::<io::Result<_>>()?;
    Ok(Handoff {
        spec,
        toolchains,
        cgroups,
    })
}

fn is_toolchain(mount: &Mount) -> bool {
    matches!(mount.kind, MountKind::Toolchain | MountKind::Cache { .. })
}
