//! The system calls that a check may not make. Most need a capability that it lacks anyway; denying them
//! also keeps it away from the kernel code behind them.

use std::collections::BTreeMap;
use std::io;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

const DENIED: &[libc::c_long] = &[
    // Keyrings are not namespaced, and hold the user's credentials.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // io_uring makes calls that no filter sees.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // These run code in the kernel, watch it, or stall it at a chosen moment.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
    // The mounts are the sandbox.
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_setns,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    // A file handle reaches a file by any mount of its file system.
    libc::SYS_open_by_handle_at,
    // These belong to the machine.
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
    libc::SYS_kexec_load,
    libc::SYS_reboot,
    libc::SYS_swapon,
    libc::SYS_swapoff,
    libc::SYS_acct,
    libc::SYS_quotactl,
];

/// x32 calls carry this bit under x86-64's own architecture id, so they would pass a list of numbers.
const X32_BIT: u32 = 0x4000_0000;

pub struct Filter(BpfProgram);

impl Filter {
    pub fn compile() -> io::Result<Self> {
        program().map(Self).map_err(io::Error::other)
    }

    /// Answers as a full disk would, when one call asks for more than `max_bytes`.
    pub fn for_allocations(max_bytes: u64) -> io::Result<Self> {
        allocation_program(max_bytes)
            .map(Self)
            .map_err(io::Error::other)
    }

    pub fn apply(&self) -> io::Result<()> {
        seccompiler::apply_filter(&self.0).map_err(io::Error::other)
    }
}

fn allocation_program(max_bytes: u64) -> Result<BpfProgram, BackendError> {
    let takes_no_room =
        libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_COLLAPSE_RANGE | libc::FALLOC_FL_INSERT_RANGE;
    let too_large = SeccompRule::new(vec![
        SeccompCondition::new(
            1,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::MaskedEq(takes_no_room.cast_unsigned().into()),
            0,
        )?,
        SeccompCondition::new(3, SeccompCmpArgLen::Qword, SeccompCmpOp::Gt, max_bytes)?,
    ])?;
    deny(
        [(libc::SYS_fallocate, vec![too_large])].into(),
        libc::ENOSPC,
    )
}

/// Allows every other call, and kills a process that uses another architecture's.
fn deny(
    rules: BTreeMap<i64, Vec<SeccompRule>>,
    errno: libc::c_int,
) -> Result<BpfProgram, BackendError> {
    let denial = SeccompAction::Errno(errno.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Allow, denial, architecture)?.try_into()
}

fn program() -> Result<BpfProgram, BackendError> {
    let first_argument = |operation, value: libc::c_int| {
        SeccompRule::new(vec![SeccompCondition::new(
            0,
            SeccompCmpArgLen::Dword,
            operation,
            value.cast_unsigned().into(),
        )?])
    };
    let mut rules: BTreeMap<_, _> = DENIED.iter().map(|&call| (call, Vec::new())).collect();
    // A new user namespace would give back every capability.
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        let has_flag = SeccompCmpOp::MaskedEq(libc::CLONE_NEWUSER.cast_unsigned().into());
        rules.insert(call, vec![first_argument(has_flag, libc::CLONE_NEWUSER)?]);
    }
    // vsock reaches the hypervisor from any network namespace.
    rules.insert(
        libc::SYS_socket,
        vec![first_argument(SeccompCmpOp::Eq, libc::AF_VSOCK)?],
    );

    let filter = deny(rules, libc::EPERM)?;

    // clone3 keeps its flags where a filter cannot read them. ENOSYS makes the C library fall back to clone.
    let instruction = |code: u32, k, jt, jf| sock_filter {
        code: u16::try_from(code).unwrap_or_default(),
        jt,
        jf,
        k,
    };
    let unknown_calls = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, X32_BIT, 1, 0),
        instruction(
            libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K,
            u32::try_from(libc::SYS_clone3).unwrap_or_default(),
            0,
            1,
        ),
        instruction(
            libc::BPF_RET | libc::BPF_K,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS.cast_unsigned(),
            0,
            0,
        ),
    ];
    Ok(unknown_calls.into_iter().chain(filter).collect())
}
