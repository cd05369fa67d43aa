//! Carries out a blueprint's mounts, inside the new namespaces, and makes the result the root.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::unistd::{chdir, pivot_root};
use rustix::fs::{CWD, FileType, OFlags};
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use super::blueprint::{Failure, Mount, MountKind, Step as _, Workspace};
use super::sys;

pub const MOUNTING_OVERLAY: &str = "mounting the workspace's overlay";

/// Covered by a tmpfs while the sandbox is assembled. Every source is opened before that.
const STAGE: &str = "/tmp";
const NEW_ROOT: &str = "/tmp/root";
const WRITABLE_VIEW: &str = "/tmp/writable";
const READ_ONLY_VIEW: &str = "/tmp/read-only";

const SAFE: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = SAFE | libc::MOUNT_ATTR_RDONLY;
const SAFE_FLAGS: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);

/// What each mount is made from, in the blueprint's order.
pub struct Sources(Vec<Vec<OwnedFd>>);

impl Sources {
    pub fn open(mounts: &[Mount], toolchains: Vec<Option<OwnedFd>>) -> Result<Self, Failure> {
        mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)
            .step("making the mounts private")?;
        let open = |(mount, toolchain): (&Mount, Option<OwnedFd>)| {
            let opened = match &mount.kind {
                MountKind::System => match clone_read_only(&mount.target, None) {
                    Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
                        Ok(Vec::new())
                    }
                    result => result.map(|tree| vec![tree]),
                },
                MountKind::Toolchain => {
                    toolchain.map_or_else(|| clone_read_only(&mount.target, None), Ok).map(|tree| vec![tree])
                }
                // A device on a read-only mount can still be written, and its owner and mode cannot.
                MountKind::Device => {
                    clone(&mount.target, libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_RDONLY, None).map(|tree| vec![tree])
                }
                MountKind::Scratch(folder) => clone(folder, SAFE, None).map(|tree| vec![tree]),
                MountKind::Workspace(workspace) => [&workspace.upper, &workspace.work]
                    .into_iter()
                    .chain(&workspace.lower)
                    .map(|folder| open_path(folder))
                    .collect(),
                _ => Ok(Vec::new()),
            };
            opened.step(format_args!("opening the source of {}", mount.target))
        };
        mounts.iter().zip(toolchains).map(open).collect::<Result<_, _>>().map(Self)
    }
}

pub fn clone_read_only(path: &Path, owners: Option<BorrowedFd>) -> io::Result<OwnedFd> {
    clone(path, READ_ONLY, owners)
}

fn clone(path: &Path, flags: u64, owners: Option<BorrowedFd>) -> io::Result<OwnedFd> {
    let tree = open_tree(
        CWD,
        path,
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE,
    )?;
    sys::set_mount_flags(tree.as_fd(), flags, true, owners)?;
    Ok(tree)
}

fn open_path(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, rustix::fs::Mode::empty())?)
}

pub fn build(mounts: &[Mount], sources: Sources) -> Result<(), Failure> {
    mount_new("tmpfs", STAGE.as_ref(), SAFE_FLAGS, "mode=755")
        .and_then(|()| mount_new("tmpfs", NEW_ROOT.as_ref(), SAFE_FLAGS, "mode=755"))
        .step("mounting the new root")?;
    for (entry, sources) in mounts.iter().zip(sources.0) {
        let target = Path::new(NEW_ROOT).join(entry.target.strip_prefix("/").unwrap_or(&entry.target));
        let done = match &entry.kind {
            MountKind::System | MountKind::Toolchain | MountKind::Device | MountKind::Scratch(_) => {
                sources.iter().try_for_each(|tree| attach(tree, &target))
            }
            MountKind::File(text) => in_new_folder(&target, || fs::write(&target, text)),
            MountKind::Link(to) => in_new_folder(&target, || std::os::unix::fs::symlink(&**to, &target)),
            MountKind::Mask => mount_new("tmpfs", &target, SAFE_FLAGS | MsFlags::MS_RDONLY, "mode=755"),
            MountKind::Pin => fs::create_dir_all(&target).and_then(|()| attach(&clone(&target, SAFE, None)?, &target)),
            MountKind::Proc => mount_new("proc", &target, SAFE_FLAGS | MsFlags::MS_NOEXEC, ""),
            MountKind::Terminals => mount_new(
                "devpts",
                &target,
                MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC,
                "newinstance,ptmxmode=666,mode=620",
            ),
            MountKind::SharedMemory => mount_new("tmpfs", &target, SAFE_FLAGS, "mode=1777,size=1g"),
            MountKind::Workspace(workspace) => {
                mount_overlay(&sources).step(MOUNTING_OVERLAY)?;
                mount_workspace(workspace, &target)
            }
        };
        done.step(format_args!("mounting {}", entry.target))?;
    }
    open_path(NEW_ROOT.as_ref())
        .and_then(|root| sys::set_mount_flags(root.as_fd(), READ_ONLY, false, None))
        .step("making the root read-only")?;
    // This stacks the old root on the new one, from where it can be detached.
    chdir(NEW_ROOT).and_then(|()| pivot_root(".", ".")).step("entering the new root")?;
    umount2(".", MntFlags::MNT_DETACH).and_then(|()| chdir("/")).step("leaving the host's root")
}

fn mount_overlay(sources: &[OwnedFd]) -> io::Result<()> {
    // Descriptors spare the options any quoting, and a walk through folders that the user cannot enter.
    let paths: Vec<_> = sources.iter().map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd())).collect();
    let [upper, work, lower @ ..] = paths.as_slice() else { return Err(io::ErrorKind::InvalidInput.into()) };
    // Without `volatile`, unmounting syncs the whole disk. `userxattr` also forbids renaming a captured folder.
    let options = format!("lowerdir={},upperdir={upper},workdir={work},userxattr,volatile,index=off", lower.join(":"));
    mount_new("overlay", WRITABLE_VIEW.as_ref(), SAFE_FLAGS, &options)?;
    // With a work folder that it cannot use, the kernel mounts the overlay read-only instead of failing.
    let is_read_only = rustix::fs::statvfs(WRITABLE_VIEW)?.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY);
    if is_read_only { Err(io::ErrorKind::ReadOnlyFilesystem.into()) } else { Ok(()) }
}

fn mount_workspace(workspace: &Workspace, target: &Path) -> io::Result<()> {
    attach(&clone(WRITABLE_VIEW.as_ref(), SAFE, None)?, target)?;
    if workspace.binds.is_empty() {
        return Ok(());
    }
    attach(&clone_read_only(WRITABLE_VIEW.as_ref(), None)?, READ_ONLY_VIEW.as_ref())?;
    let (writable, read_only) = (open_path(WRITABLE_VIEW.as_ref())?, open_path(READ_ONLY_VIEW.as_ref())?);
    let target = open_path(target)?;
    // A captured link must be pinned itself, and not what it points at.
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    for (path, is_writable) in &workspace.binds {
        let entry = open_tree(if *is_writable { &writable } else { &read_only }, path.as_path(), flags)?;
        move_mount(&entry, "", &target, path.as_path(), MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    }
    Ok(())
}

fn mount_new(kind: &str, target: &Path, flags: MsFlags, options: &str) -> io::Result<()> {
    fs::create_dir_all(target)?;
    Ok(mount(Some(kind), target, Some(kind), flags, Some(options))?)
}

fn attach(tree: &OwnedFd, target: &Path) -> io::Result<()> {
    if FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode).is_dir() {
        fs::create_dir_all(target)?;
    } else {
        in_new_folder(target, || File::create_new(target).map(drop))?;
    }
    Ok(move_mount(tree, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn in_new_folder(path: &Path, create: impl Fn() -> io::Result<()>) -> io::Result<()> {
    create().or_else(|_| {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        create()
    })
}
