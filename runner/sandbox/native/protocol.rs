//! What the runner and the processes of a sandbox tell each other.
//!
//! The runner sends a spec in a frame, and one more byte when the check may start. Closing its end asks for a stop. It is
//! answered with lines of JSON: any alerts, and then a report.

use std::collections::BTreeMap;
use std::io::{self, IoSlice, IoSliceMut, Read as _, Write as _};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::unistd::{getegid, geteuid};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};

use crate::model::{BlockerCode, Error, Exit, HostPath, RepoPath, Result};
use crate::sandbox::headroom::{Blame, Resource};

/// Above the ranges that distributions and systemd hand out.
const UNUSED_HOST_ID: u32 = 1_900_061_000;

#[derive(Debug, Serialize, Deserialize)]
pub struct SandboxSpec {
    /// Each mount comes after those above it.
    pub mounts: Vec<Mount>,
    /// The files that the root starts from.
    pub image: Option<HostPath>,
    /// Standard output is a terminal, which becomes the command's own.
    pub terminal: bool,
    /// Files that move the process which writes `0` to them into a cgroup.
    pub cgroups: Vec<HostPath>,
    pub processes: Option<u32>,
    pub timeout_ms: u64,
    pub variables: BTreeMap<String, String>,
    /// An argument can be a path, and so any bytes.
    pub argv: Vec<HostPath>,
    pub watch: WatchSpec,
    /// A listener on each goes to the runner, before the start.
    pub proxy_ports: Vec<u16>,
}

/// What the supervisor's watch on memory and disk needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WatchSpec {
    pub scratch: HostPath,
    /// The check's memory cgroup.
    pub cgroup: Option<HostPath>,
    /// For a check without one.
    pub memory_limit: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Mount {
    /// The path in the sandbox.
    pub target: HostPath,
    pub kind: MountKind,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum MountKind {
    /// The host's file or folder at the same path, read-only. One that is missing is left out.
    System,
    /// The same, but root's private files in it are readable when root started the sandbox.
    Toolchain,
    /// A toolchain that takes writes, into a throwaway layer.
    Cache {
        upper: HostPath,
        work: HostPath,
    },
    Device,
    Scratch(HostPath),
    /// One of the workspace's lower folders by itself, read-only.
    Layer(HostPath),
    /// A named pipe.
    Pipe,
    File(String),
    Link(HostPath),
    /// An empty, read-only folder over one that must not be seen.
    Mask,
    /// Makes a scratch folder a mount point, so that it cannot be renamed and made anew.
    Pin,
    Proc,
    Terminals,
    SharedMemory,
    Workspace(Workspace),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Workspace {
    /// Topmost first.
    pub lower: Vec<HostPath>,
    pub upper: HostPath,
    pub work: HostPath,
    /// Entries to bind over themselves, each after those above it. `true` makes one writable again.
    pub binds: Vec<(RepoPath, bool)>,
}

/// A line to the runner, before the report of the check's end.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Alert {
    Stopped(Resource, Blame),
    /// The check went on, and its writes may have failed.
    DiskWasFull(Blame),
    /// The check went on, and the kernel may have killed one of its processes.
    MemoryWasShort(Blame),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// A step of the set-up failed, and the check was not started.
    Failed(Failure),
    /// Every process in the sandbox has ended.
    Ended {
        exit: Exit,
        stopped: Option<Stop>,
        duration_us: u64,
        peak_memory: u64,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Stop {
    Deadline,
    /// The runner closed its end of the socket, or died.
    Asked,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub step: String,
    pub cause: String,
}

pub fn tell_runner(mut runner: &UnixStream, message: &impl Serialize) {
    // If the runner has gone, there is nobody to tell.
    let _ = serde_json::to_string(message).map(|line| runner.write_all((line + "\n").as_bytes()));
}

/// If the reader has gone, its own report says why.
pub fn send_frame(mut socket: &UnixStream, bytes: &[u8]) {
    let _ = socket.write_all(&[&bytes.len().to_ne_bytes(), bytes].concat());
}

/// Reads nothing past the frame, since what follows may be for another process.
pub fn receive_frame(mut socket: &UnixStream) -> io::Result<Vec<u8>> {
    let mut length = 0usize.to_ne_bytes();
    socket.read_exact(&mut length)?;
    let mut bytes = vec![0; usize::from_ne_bytes(length)];
    socket.read_exact(&mut bytes).map(|()| bytes)
}

/// Sends one byte, and the file with it.
pub fn send_file(socket: &UnixStream, file: Option<BorrowedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    rustix::net::sendmsg(
        socket,
        &[IoSlice::new(&[0])],
        &mut control,
        SendFlags::NOSIGNAL,
    )?;
    Ok(())
}

pub fn receive_optional_file(socket: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    if rustix::net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut [0])],
        &mut control,
        RecvFlags::CMSG_CLOEXEC,
    )?
    .bytes
        == 0
    {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() else {
        return Ok(None);
    };
    Ok(files.next())
}

pub fn receive_file(socket: &UnixStream) -> io::Result<OwnedFd> {
    Ok(receive_optional_file(socket)?.ok_or(io::ErrorKind::InvalidData)?)
}

/// Names the step of the set-up that a system call belongs to.
pub trait Step<T> {
    fn step(self, step: impl std::fmt::Display) -> Result<T, Failure>;
}

impl<T, E: Into<std::io::Error>> Step<T> for Result<T, E> {
    fn step(self, step: impl std::fmt::Display) -> Result<T, Failure> {
        self.map_err(|cause| Failure {
            step: step.to_string(),
            cause: cause.into().to_string(),
        })
    }
}

/// Who a check is, as the host sees it.
#[derive(Clone, Copy, Debug)]
pub struct HostUser {
    pub uid: u32,
    pub gid: u32,
    /// Root started the sandbox, and these ids are not its own.
    pub is_borrowed: bool,
}

impl HostUser {
    pub fn choose() -> Result<Self> {
        let own = Self {
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
            is_borrowed: false,
        };
        if own.uid != 0 {
            return Ok(own);
        }
        let ranges = |file: &str| -> Vec<Vec<u32>> {
            let map = std::fs::read_to_string(file).unwrap_or_else(|_| format!("0 0 {}", u32::MAX));
            map.lines()
                .map(|line| {
                    line.split_whitespace()
                        .filter_map(|number| number.parse().ok())
                        .collect()
                })
                .collect()
        };
        // Inside a container only some ids exist.
        let spare = |ranges: &[Vec<u32>]| {
            let ends = ranges
                .iter()
                .filter_map(|range| range.first()?.checked_add(range.get(2)?.checked_sub(1)?));
            ends.max()
                .map(|last| last.min(UNUSED_HOST_ID))
                .filter(|&id| id != 0)
        };
        let uids = ranges("/proc/self/uid_map");
        match (spare(&uids), spare(&ranges("/proc/self/gid_map"))) {
            (Some(uid), Some(gid)) => Ok(Self {
                uid,
                gid,
                is_borrowed: true,
            }),
            _ if uids.iter().all(|range| range.get(1) != Some(&0)) => Ok(own),
            _ => Err(Error::refused(
                BlockerCode::SandboxUnavailable,
                "This user namespace maps only the host's root, and a check never runs as that.",
                "Run proctor outside the namespace, or as an ordinary user.",
            )),
        }
    }
}
