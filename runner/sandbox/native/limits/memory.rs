//! How much memory the runner's checks can draw on, and the watch on one check's part of it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::cgroup::{MOUNT, Membership};
use super::usage;
use super::usage::Pause;
use super::view::{BYTES_PER_INODE, View};
use crate::sandbox::field;
use crate::sandbox::headroom::{Blame, Guard, Holding, Supply};
use crate::sandbox::native::protocol::WatchSpec;

/// The check is compared with its limit again when the free memory has moved by this much.
const LIMIT_STEP_BYTES: u64 = 8 << 20;

/// The machine's memory, and each limit that the process is under.
pub struct Pool {
    machine: u64,
    cgroups: Vec<(PathBuf, u64)>,
}

impl Pool {
    pub fn of(own: &Membership) -> io::Result<Self> {
        let machine = field(&fs::read_to_string("/proc/meminfo")?, "MemTotal:")
            .ok_or(io::ErrorKind::InvalidData)?
            << 10;
        let (own, files) = match own.v1("memory") {
            Some(own) => (Some(own), &["memory.limit_in_bytes"][..]),
            // Past `memory.high` a process is slowed until it all but stands still.
            None => (own.v2(), &["memory.max", "memory.high"][..]),
        };
        let limited = |folder: &Path| {
            let limit = files
                .iter()
                .filter_map(|file| number_in(&folder.join(file)))
                .min()?;
            (limit < machine).then(|| (folder.to_owned(), limit))
        };
        let above = own
            .iter()
            .flat_map(|own| own.ancestors())
            .take_while(|folder| folder.starts_with(MOUNT));
        Ok(Self {
            machine,
            cgroups: above.filter_map(limited).collect(),
        })
    }

    pub fn total(&self) -> u64 {
        self.cgroups
            .iter()
            .map(|(_, limit)| *limit)
            .fold(self.machine, u64::min)
    }

    /// Caches that the kernel would give up count as free.
    fn free(&self) -> u64 {
        let meminfo = fs::read_to_string("/proc/meminfo").unwrap_or_default();
        let machine = field(&meminfo, "MemAvailable:")
            .map_or(self.machine, |free| (free << 10) + zfs_cache());
        let in_cgroups = self
            .cgroups
            .iter()
            .filter_map(|(folder, limit)| Some(limit.saturating_sub(held_by(folder)?)));
        in_cgroups.fold(machine.min(self.total()), u64::min)
    }
}

/// ZFS keeps a cache of its own, which it gives up on demand and `MemAvailable` leaves out.
fn zfs_cache() -> u64 {
    let statistics = fs::read_to_string("/proc/spl/kstat/zfs/arcstats").unwrap_or_default();
    let value = |name| {
        let line = statistics
            .lines()
            .find(|line| line.split_whitespace().next() == Some(name))?;
        line.split_whitespace().last()?.parse::<u64>().ok()
    };
    value("size")
        .zip(value("c_min"))
        .map_or(0, |(size, least)| size.saturating_sub(least))
}

/// What a cgroup holds that the kernel cannot take back.
fn held_by(cgroup: &Path) -> Option<u64> {
    let statistics = fs::read_to_string(cgroup.join("memory.stat")).ok()?;
    let sum = |names: &[&str]| {
        names
            .iter()
            .filter_map(|name| field(&statistics, name))
            .sum()
    };
    Some(match number_in(&cgroup.join("memory.current")) {
        Some(current) => {
            current.saturating_sub(sum(&["active_file", "inactive_file", "slab_reclaimable"]))
        }
        None => sum(&["total_rss", "total_shmem"]),
    })
}

/// How many processes the kernel has killed for memory since the boot.
pub fn kills() -> Option<u64> {
    field(&fs::read_to_string("/proc/vmstat").ok()?, "oom_kill")
}

fn number_in(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

pub struct MemoryWatch<'a> {
    spec: &'a WatchSpec,
    pool: Pool,
    guard: Guard,
    free: u64,
    free_when_compared: u64,
}

impl<'a> MemoryWatch<'a> {
    pub fn new(spec: &'a WatchSpec) -> io::Result<Self> {
        let pool = Pool::of(&Membership::own())?;
        let free = pool.free();
        let guard = Guard::of_memory(Supply {
            total: pool.total(),
            free,
        });
        Ok(Self {
            spec,
            pool,
            guard,
            free,
            free_when_compared: free,
        })
    }

    /// The bytes that could be taken before the reserve is touched, as of the last look.
    pub fn slack(&self) -> u64 {
        self.free.saturating_sub(self.guard.reserve())
    }

    /// Whether the reserve had been touched at the last look, and whose doing that was.
    pub fn shortage(&self) -> Option<Blame> {
        (self.free < self.guard.reserve()).then(|| self.guard.latest_blame(self.free))
    }

    pub fn look(&mut self, view: &View) -> Option<Blame> {
        self.free = self.pool.free();
        let in_use = self.pool.total() - self.free;
        let guard = self.guard.clone();
        let mut forecast = None;
        let mut pause = || {
            forecast = forecast.or_else(|| guard.forecast(self.pool.free()));
            forecast.is_none()
        };
        let mut measured = None;
        let mut measure = || {
            let held = *measured.get_or_insert_with(|| holding(self.spec, view, &mut pause));
            // Processes that share their memory may have been counted twice.
            Holding {
                amount: held.amount.min(in_use),
                ..held
            }
        };
        if let Some(limit) = self.spec.memory_limit
            && in_use > limit
            && self.free.abs_diff(self.free_when_compared) > LIMIT_STEP_BYTES
        {
            self.free_when_compared = self.free;
            if measure().amount > limit {
                return Some(Blame::Check);
            }
        }
        let blame = self.guard.look(self.free, measure);
        forecast.or(blame)
    }
}

fn holding(spec: &WatchSpec, view: &View, pause: Pause) -> Holding {
    if let Some(amount) = spec.cgroup.as_deref().and_then(held_by) {
        return Holding {
            amount,
            is_partial: false,
        };
    }
    let mut held = view.memory(pause);
    if rustix::fs::statfs(&*spec.scratch).is_ok_and(|disk| disk.f_type == libc::TMPFS_MAGIC) {
        let written = usage::usage(&spec.scratch, view.unlinked_files(pause), pause);
        held.amount += written.bytes + written.inodes * BYTES_PER_INODE;
    }
    held
}
