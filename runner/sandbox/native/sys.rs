//! The system calls that have no safe wrapper. This is the only module that may use `unsafe`.
//!
//! All of it runs in the helper process, which never starts a thread.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::sched::CloneFlags;
use nix::unistd::Pid;
use socket2::{Domain, Socket, Type};

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// Forks into new namespaces. Returns the child's id in the parent, and `None` in the child.
pub fn fork_into(namespaces: CloneFlags) -> io::Result<Option<Pid>> {
    let flags = libc::c_long::from(namespaces.bits() | libc::SIGCHLD);
    // SAFETY: without a stack or CLONE_VM this is fork. The process has one thread, so no lock is held
    // by a thread that the child would lack.
    let child =
        checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?;
    Ok(i32::try_from(child)
        .ok()
        .filter(|&child| child != 0)
        .map(Pid::from_raw))
}

/// Ends a process without running anything that it inherited from its parent.
pub fn exit(status: i32) -> ! {
    // SAFETY: _exit takes no pointer and does not return.
    unsafe { libc::_exit(status) }
}

/// Closes whatever the runner's own parent left open. Call it before opening anything.
pub fn close_inherited() -> io::Result<()> {
    // SAFETY: no value in this process owns a descriptor above 2 yet.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3u32, u32::MAX, 0u32) }).map(drop)
}

/// An ignored signal stays ignored across exec, and Rust ignores SIGPIPE.
pub fn reset_signals() {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: the default disposition runs no code of ours. Signals that cannot be set give an error.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Children that end leave no zombie, and cannot be waited for.
pub fn disown_children() {
    // SAFETY: ignoring a signal runs no code of ours.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// Sets flags on a mount and on all beneath it. With `owners`, ids on disk are mapped through that namespace.
pub fn set_mount_flags(
    mount: BorrowedFd,
    flags: u64,
    recursive: bool,
    owners: Option<BorrowedFd>,
) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: flags | owners.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: 0,
        // A mount that the host makes later must not appear in the sandbox.
        propagation: libc::MS_PRIVATE,
        userns_fd: owners.map_or(0, |owners| owners.as_raw_fd().cast_unsigned().into()),
    };
    let at = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the path and the attributes outlive the call, and the size passed is the structure's own.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            at,
            &raw const attributes,
            size_of_val(&attributes),
        )
    };
    checked(result).map(drop)
}

/// Loopback also gets a second address of each family. With only the usual ones, the C library takes the family
/// to be absent, and `AI_ADDRCONFIG` then resolves no name in it, not even `localhost`.
pub fn bring_up_loopback() -> io::Result<()> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    let configure = |operation, label: &[u8], ifr_ifru| {
        let mut ifr_name = [0; libc::IFNAMSIZ];
        ifr_name
            .iter_mut()
            .zip(label)
            .for_each(|(to, from)| *to = libc::c_char::from_ne_bytes([*from]));
        let request = libc::ifreq { ifr_name, ifr_ifru };
        // SAFETY: both operations read one ifreq, of which they use the name and the member that is set.
        checked(unsafe { libc::ioctl(socket.as_raw_fd(), operation, &raw const request) }.into())
    };
    let ifru_flags = i16::try_from(libc::IFF_UP | libc::IFF_RUNNING).map_err(io::Error::other)?;
    configure(
        libc::SIOCSIFFLAGS as _,
        b"lo",
        libc::__c_anonymous_ifr_ifru { ifru_flags },
    )?;

    // After the family come the port's two bytes, and then the address.
    let sa_data = [0, 0, 127, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0];
    let ifru_addr = libc::sockaddr {
        sa_family: libc::AF_INET.try_into().map_err(io::Error::other)?,
        sa_data,
    };
    configure(
        libc::SIOCSIFADDR as _,
        b"lo:1",
        libc::__c_anonymous_ifr_ifru { ifru_addr },
    )?;
    // The kernel may have no IPv6.
    let _ = add_link_local_address();
    Ok(())
}

fn add_link_local_address() -> io::Result<()> {
    const LOOPBACK_INDEX: libc::c_int = 1;
    let socket = Socket::new(Domain::IPV6, Type::DGRAM, None)?;
    let ifr6_addr = libc::in6_addr {
        s6_addr: std::net::Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1).octets(),
    };
    let request = libc::in6_ifreq {
        ifr6_addr,
        ifr6_prefixlen: 128,
        ifr6_ifindex: LOOPBACK_INDEX,
    };
    // SAFETY: on an IPv6 socket, SIOCSIFADDR reads one in6_ifreq.
    checked(
        unsafe {
            libc::ioctl(
                socket.as_raw_fd(),
                libc::SIOCSIFADDR as _,
                &raw const request,
            )
        }
        .into(),
    )
    .map(drop)
}
