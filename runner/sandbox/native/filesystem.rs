//! Carries out a spec's mounts, inside the new namespaces, and makes the result the root.

use std::fs::{self, File};
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::io::{self, Write as _};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::Mode;
use nix::unistd::{chdir, chroot, fchdir, mkfifo, pivot_root};
use rustix::fs::{CWD, FileType, OFlags};
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use super::protocol::{Failure, Mount, MountKind, SandboxSpec, Step as _, Workspace};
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

pub struct Sources {
    image: Option<OwnedFd>,
    /// What each mount is made from, in the spec's order.
    mounts: Vec<Vec<OwnedFd>>,
}

impl Sources {
    pub fn open(spec: &SandboxSpec, toolchains: Vec<Option<OwnedFd>>) -> Result<Self, Failure> {
        mount(
            None::<&str>,
            "/",
            None::<&str>,
            MsFlags::MS_REC | MsFlags::MS_PRIVATE,
            None::<&str>,
        )
        .step("making the mounts private")?;
        let open = |(mount, toolchain): (&Mount, Option<OwnedFd>)| {
            let target = &mount.target;
            let toolchain = || toolchain.map_or_else(|| clone_read_only(target, None), Ok);
            let opened = match &mount.kind {
                MountKind::System => match clone_read_only(target, None) {
                    Err(cause) if matches!(cause.kind(), NotFound | PermissionDenied) => vec![],
                    result => vec![result],
                },
                MountKind::Toolchain => vec![toolchain()],
                MountKind::Cache { upper, work } => {
                    vec![open_path(upper), open_path(work), toolchain()]
                }
                // A device on a read-only mount can still be written, and its owner and mode cannot.
                MountKind::Device => vec![clone(
                    target,
                    libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_RDONLY,
                    None,
                )],
                MountKind::Scratch(folder) => vec![clone(folder, SAFE, None)],
                MountKind::Layer(folder) => vec![clone_read_only(folder, None)],
                MountKind::Workspace(workspace) => [&workspace.upper, &workspace.work]
                    .into_iter()
                    .chain(&workspace.lower)
                    .map(|folder| open_path(folder))
                    .collect(),
                _ => vec![],
            };
            let opened: io::Result<Vec<_>> = opened.into_iter().collect();
            opened.step(format_args!("opening the source of {target}"))
        };
        let image = spec.image.as_deref().map(open_path).transpose();
        let mounts = spec.mounts.iter().zip(toolchains).map(open);
        Ok(Self {
            image: image.step("opening the image")?,
            mounts: mounts.collect::<Result<_, _>>()?,
        })
    }
}

pub fn clone_read_only(path: &Path, owners: Option<BorrowedFd>) -> io::Result<OwnedFd> {
    clone(path, READ_ONLY, owners)
}

fn clone(path: &Path, flags: u64, owners: Option<BorrowedFd>) -> io::Result<OwnedFd> {
    let tree = open_tree(
        CWD,
        path,
        OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE,
    )?;
    sys::set_mount_flags(tree.as_fd(), flags, true, owners)?;
    Ok(tree)
}

fn open_path(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        rustix::fs::Mode::empty(),
    )?)
}

pub fn build(mounts: &[Mount], mut sources: Sources) -> Result<(), Failure> {
    mount_new("tmpfs", STAGE.as_ref(), SAFE_FLAGS, "mode=755")
        .and_then(|()| mount_root(sources.image.take()))
        .step("mounting the new root")?;
    for (number, (entry, sources)) in mounts.iter().zip(&mut sources.mounts).enumerate() {
        match entry.kind {
            MountKind::Workspace(_) => {
                *sources = stage_workspace(sources).step(MOUNTING_OVERLAY)?
            }
            MountKind::Cache { .. } => {
                *sources = vec![
                    stage_cache(sources, number).step(format_args!("mounting {}", entry.target))?,
                ]
            }
            _ => {}
        }
    }

    // From inside, no link in an image can lead a step to the host's files.
    let host_root = open_path("/".as_ref())
        .and_then(|root| Ok(chroot(NEW_ROOT).map(|()| root)?))
        .step("entering the new root")?;
    for (entry, sources) in mounts.iter().zip(&sources.mounts) {
        place(entry, sources).step(format_args!("mounting {}", entry.target))?;
    }
    open_path("/".as_ref())
        .and_then(|root| sys::set_mount_flags(root.as_fd(), READ_ONLY, false, None))
        .step("making the root read-only")?;
    // This stacks the old root on the new one, from where it can be detached.
    fchdir(host_root)
        .and_then(|()| chroot("."))
        .and_then(|()| chdir(NEW_ROOT))
        .and_then(|()| pivot_root(".", "."))
        .step("changing the root")?;
    umount2(".", MntFlags::MNT_DETACH)
        .and_then(|()| chdir("/"))
        .step("leaving the host's root")
}

fn place(entry: &Mount, sources: &[OwnedFd]) -> io::Result<()> {
    let target = &*entry.target;
    match &entry.kind {
        MountKind::System
        | MountKind::Toolchain
        | MountKind::Cache { .. }
        | MountKind::Device
        | MountKind::Layer(_)
        | MountKind::Scratch(_) => sources.iter().try_for_each(|tree| attach(tree, target)),
        MountKind::File(text) => create_anew(target, || {
            File::create_new(target)?.write_all(text.as_bytes())
        }),
        MountKind::Link(to) => create_anew(target, || std::os::unix::fs::symlink(&**to, target)),
        MountKind::Pipe => Ok(mkfifo(target, Mode::S_IRUSR | Mode::S_IWUSR)?),
        MountKind::Mask => mount_new("tmpfs", target, SAFE_FLAGS | MsFlags::MS_RDONLY, "mode=755"),
        MountKind::Pin => {
            fs::create_dir_all(target).and_then(|()| attach(&clone(target, SAFE, None)?, target))
        }
        MountKind::Proc => mount_new("proc", target, SAFE_FLAGS | MsFlags::MS_NOEXEC, ""),
        MountKind::Terminals => mount_new(
            "devpts",
            target,
            MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC,
            "newinstance,ptmxmode=666,mode=620",
        ),
        MountKind::SharedMemory => mount_new("tmpfs", target, SAFE_FLAGS, "mode=1777,size=1g"),
        MountKind::Workspace(workspace) => mount_workspace(workspace, sources, target),
    }
}

/// An image gets a small upper layer, which takes the mount points and the generated files.
fn mount_root(image: Option<OwnedFd>) -> io::Result<()> {
    let Some(image) = image else {
        return mount_new("tmpfs", NEW_ROOT.as_ref(), SAFE_FLAGS, "mode=755");
    };
    let folder = |name| {
        fs::create_dir(Path::new(STAGE).join(name))
            .and_then(|()| open_path(&Path::new(STAGE).join(name)))
    };
    mount_overlay(
        &[folder("root-upper")?, folder("root-work")?, image],
        NEW_ROOT.as_ref(),
    )
}

/// `layers` are the upper folder, the work folder, and the lower folders from the top.
fn mount_overlay(layers: &[OwnedFd], target: &Path) -> io::Result<()> {
    // Descriptors spare the options any quoting, and a walk through folders that the user cannot enter.
    let paths: Vec<_> = layers
        .iter()
        .map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()))
        .collect();
    let [upper, work, lower @ ..] = paths.as_slice() else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    // Without `volatile`, unmounting syncs the whole disk. `userxattr` also forbids renaming a captured folder.
    let options = format!(
        "lowerdir={},upperdir={upper},workdir={work},userxattr,volatile,index=off",
        lower.join(":")
    );
    mount_new("overlay", target, SAFE_FLAGS, &options)?;
    // With a work folder that it cannot use, the kernel mounts the overlay read-only instead of failing.
    let is_read_only = rustix::fs::statvfs(target)?
        .f_flag
        .contains(rustix::fs::StatVfsMountFlags::RDONLY);
    if is_read_only {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    } else {
        Ok(())
    }
}

/// A cache on a file system that no overlay takes is still shown, read-only.
fn stage_cache(layers: &[OwnedFd], number: usize) -> io::Result<OwnedFd> {
    let lower = Path::new(STAGE).join(format!("cache-{number}"));
    let merged = Path::new(STAGE).join(format!("merged-{number}"));
    layers
        .last()
        .map_or(Ok(()), |cache| attach(cache, &lower))?;
    mount_overlay(layers, &merged).map_or_else(
        |_| clone_read_only(&lower, None),
        |()| clone(&merged, SAFE, None),
    )
}

/// Returns the workspace's mount, and two views of it to bind entries from: writable, and read-only.
fn stage_workspace(layers: &[OwnedFd]) -> io::Result<Vec<OwnedFd>> {
    let writable = Path::new(WRITABLE_VIEW);
    let read_only = Path::new(READ_ONLY_VIEW);
    mount_overlay(layers, writable)?;
    attach(&clone_read_only(writable, None)?, read_only)?;
    Ok(vec![
        clone(writable, SAFE, None)?,
        open_path(writable)?,
        open_path(read_only)?,
    ])
}

fn mount_workspace(workspace: &Workspace, staged: &[OwnedFd], target: &Path) -> io::Result<()> {
    let [root, writable, read_only] = staged else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    attach(root, target)?;
    // A captured link must be pinned itself, and not what it points at.
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    for (path, is_writable) in &workspace.binds {
        let entry = open_tree(
            if *is_writable { writable } else { read_only },
            path.as_path(),
            flags,
        )?;
        move_mount(
            &entry,
            "",
            root,
            path.as_path(),
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
        )?;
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
        create_anew(target, || File::create_new(target).map(drop))?;
    }
    Ok(move_mount(
        tree,
        "",
        CWD,
        target,
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS,
    )?)
}

/// The folder may be missing, or an image may have a file of its own there.
fn create_anew(path: &Path, create: impl Fn() -> io::Result<()>) -> io::Result<()> {
    create().or_else(|cause| {
        match cause.kind() {
            io::ErrorKind::AlreadyExists => fs::remove_file(path)?,
            _ => path.parent().map_or(Ok(()), fs::create_dir_all)?,
        }
        create()
    })
}
