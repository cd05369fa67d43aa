//! The process that gives up every privilege and becomes the check.

use std::convert::Infallible;
use std::ffi::CString;
use std::fs::File;
use std::io::Write as _;

use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use nix::unistd;
use rustix::thread::{
    CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities,
};

use super::limits;
use super::protocol::{Failure, HostUser, SandboxSpec, Step as _};
use super::seccomp::Filter;

pub const STARTING_SHELL: &str = "starting /bin/sh";

pub fn become_check(
    spec: &SandboxSpec,
    user: HostUser,
    cgroups: Vec<File>,
    filter: &Filter,
) -> Result<Infallible, Failure> {
    cgroups
        .into_iter()
        .try_for_each(|mut cgroup| cgroup.write_all(b"0"))
        .step("joining the cgroups")?;
    unshare(CloneFlags::CLONE_NEWCGROUP).step("hiding the host's cgroups")?;
    unistd::setsid().step("starting a session")?;
    if spec.terminal {
        rustix::process::ioctl_tiocsctty(std::io::stdout()).step("taking the terminal")?;
    }
    SigSet::empty()
        .thread_set_mask()
        .step("unblocking signals")?;
    File::open("/dev/null")
        .and_then(|nothing| Ok(unistd::dup2_stdin(nothing)?))
        .step("emptying standard input")?;
    // When the machine runs out of memory, the kernel should pick a check before anything else.
    prctl::set_dumpable(true).step("opening /proc/self")?;
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");

    // A core dump may be piped to a program on the host.
    setrlimit(Resource::RLIMIT_CORE, 0, 0).step("turning off core dumps")?;
    if let Some(processes) = spec.processes {
        // The count is per user namespace, and includes PID 1, and an ordinary user's supervisor.
        let helpers = if user.is_borrowed { 1 } else { 2 };
        let (_, highest) = getrlimit(Resource::RLIMIT_NPROC).step("limiting processes")?;
        let limit = highest.min(u64::from(processes) + helpers);
        setrlimit(Resource::RLIMIT_NPROC, limit, limit).step("limiting processes")?;
    }

    drop_bounding_set().step("dropping capabilities")?;
    let none = CapabilitySet::empty();
    set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )
    .step("dropping capabilities")?;
    prctl::set_no_new_privs().step("forbidding new privileges")?;
    filter.apply().step("installing the seccomp filter")?;
    limits::largest_allocation("/tmp".as_ref())
        .and_then(|bytes| Filter::for_allocations(bytes)?.apply())
        .step("limiting what one call may take of the disk")?;

    let argv = spec
        .argv
        .iter()
        .map(|word| CString::new(word.as_os_str().as_encoded_bytes()));
    let argv = argv
        .collect::<Result<Vec<_>, _>>()
        .step("passing the command")?;
    let variables = spec
        .variables
        .iter()
        .map(|(name, value)| CString::new(format!("{name}={value}")));
    let variables = variables
        .collect::<Result<Vec<_>, _>>()
        .step("passing the variables")?;
    unistd::execve(
        argv.first().map_or(c"", CString::as_c_str),
        &argv,
        &variables,
    )
    .step(STARTING_SHELL)
}

/// Removes every capability, whichever ones this kernel has.
fn drop_bounding_set() -> rustix::io::Result<()> {
    let drop =
        |bit: u32| remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit));
    match (0..u64::BITS).try_for_each(drop) {
        Err(rustix::io::Errno::INVAL) => Ok(()),
        result => result,
    }
}
