//! Limits on memory and CPU, through cgroups v2 or v1.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context as _;
use rustix::fs::{Access, access};

use crate::machine;
use crate::model::{HostPath, Limit, Limits, Result};

pub const MOUNT: &str = "/sys/fs/cgroup";
/// The file in a scratch folder that lists the cgroups to remove.
const NOTE: &str = "cgroups";
const CPU_PERIOD_US: u64 = 100_000;

/// The cgroups that a process is in, as `/proc/PID/cgroup` lists them.
pub struct Membership(String);

impl Membership {
    pub fn own() -> Self {
        Self::of("self")
    }

    pub fn of(process: impl std::fmt::Display) -> Self {
        Self(fs::read_to_string(format!("/proc/{process}/cgroup")).unwrap_or_default())
    }

    pub fn v1(&self, controller: &str) -> Option<PathBuf> {
        self.0.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let hierarchy =
                Path::new(MOUNT).join(controllers.split(',').find(|&name| name == controller)?);
            // A container sees its own cgroup as the top of the hierarchy.
            [hierarchy.join(path.trim_start_matches('/')), hierarchy]
                .into_iter()
                .find(|folder| folder.is_dir())
        })
    }

    /// `None` also where v2 is mounted beside v1, which then has the controllers.
    pub fn v2(&self) -> Option<PathBuf> {
        let folder =
            Path::new(MOUNT).join(self.0.lines().find_map(|line| line.strip_prefix("0::/"))?);
        folder.join("cgroup.controllers").exists().then_some(folder)
    }
}

pub fn is_writable(path: &Path) -> bool {
    access(path, Access::WRITE_OK).is_ok()
}

/// Never creates the file.
pub fn write(file: &Path, value: &str) -> io::Result<()> {
    fs::File::options()
        .write(true)
        .open(file)?
        .write_all(value.as_bytes())
}

#[derive(Default)]
pub struct Cgroups {
    joins: BTreeSet<PathBuf>,
    pub memory: Option<PathBuf>,
    pub unenforced: BTreeSet<Limit>,
}

impl Cgroups {
    /// On v1, the check's cgroups go beneath the runner's own.
    pub fn create(
        limits: &Limits,
        own: &Membership,
        v2_parent: Option<&Path>,
        scratch: &Path,
    ) -> Result<Self> {
        let name = format!("proctor-{}", hex::encode(machine::random::<8>()?));
        let mut cgroups = Self::default();
        for (limit, controller) in [(Limit::Memory, "memory"), (Limit::Cpus, "cpu")] {
            if !limits.is_set(limit) {
                continue;
            }
            let v1_parent = own.v1(controller);
            let is_v1 = v1_parent.is_some();
            let Some(parent) = v1_parent
                .as_deref()
                .or(v2_parent)
                .filter(|parent| is_writable(parent))
            else {
                cgroups.unenforced.insert(limit);
                continue;
            };
            let folder = parent.join(&name);
            note(&folder, scratch).context("noting the cgroups")?;
            if fs::create_dir_all(&folder)
                .and_then(|()| set(&folder, limit, limits, is_v1))
                .is_err()
            {
                cgroups.unenforced.insert(limit);
                continue;
            }
            // Joining by `tasks` takes no global lock, and is a hundred times quicker.
            cgroups
                .joins
                .insert(folder.join(if is_v1 { "tasks" } else { "cgroup.procs" }));
            if limit == Limit::Memory {
                cgroups.memory = Some(folder);
            }
        }
        Ok(cgroups)
    }

    pub fn joins(&self) -> Vec<HostPath> {
        self.joins.iter().map(Into::into).collect()
    }

    fn read_memory(&self, files: [&str; 2]) -> Option<String> {
        files
            .into_iter()
            .find_map(|file| fs::read_to_string(self.memory.as_ref()?.join(file)).ok())
    }

    pub fn peak_memory(&self) -> Option<u64> {
        self.read_memory(["memory.peak", "memory.max_usage_in_bytes"])?
            .trim()
            .parse()
            .ok()
    }

    pub fn ran_out_of_memory(&self) -> bool {
        let events = self
            .read_memory(["memory.events", "memory.oom_control"])
            .unwrap_or_default();
        events.lines().any(|line| {
            line.strip_prefix("oom_kill ")
                .is_some_and(|count| count != "0")
        })
    }
}

fn note(cgroup: &Path, scratch: &Path) -> io::Result<()> {
    let mut note = fs::File::options()
        .create(true)
        .append(true)
        .open(scratch.join(NOTE))?;
    note.write_all(format!("{}\n", HostPath::from(cgroup)).as_bytes())
}

fn set(folder: &Path, limit: Limit, limits: &Limits, is_v1: bool) -> io::Result<()> {
    let write = |file: &str, value: String| write(&folder.join(file), &value);
    // Where swap is not accounted, its file is absent.
    let write_if_present = |file: &str, value: String| {
        if folder.join(file).exists() {
            write(file, value)
        } else {
            Ok(())
        }
    };
    let bytes = limits.memory.map_or(0, |size| size.0).to_string();
    let quota = limits.cpus.map_or(0, |cpus| cpus.0 * CPU_PERIOD_US / 1000);
    match (limit, is_v1) {
        (Limit::Memory, true) => write("memory.limit_in_bytes", bytes.clone())
            .and_then(|()| write_if_present("memory.memsw.limit_in_bytes", bytes)),
        (Limit::Memory, false) => write("memory.max", bytes)
            .and_then(|()| write_if_present("memory.swap.max", "0".to_owned())),
        (_, true) => write("cpu.cfs_period_us", CPU_PERIOD_US.to_string())
            .and_then(|()| write("cpu.cfs_quota_us", quota.to_string())),
        (_, false) => write("cpu.max", format!("{quota} {CPU_PERIOD_US}")),
    }
}

/// Removes the cgroups that a scratch folder lists. Returns false if one is still in use.
pub fn sweep(scratch: &Path) -> bool {
    let note = fs::read_to_string(scratch.join(NOTE)).unwrap_or_default();
    note.lines()
        .filter_map(|line| line.parse::<HostPath>().ok())
        .all(|folder| {
            // Killed processes take a moment to leave.
            (0..100).any(|_| {
                let is_busy = fs::remove_dir(&*folder)
                    .is_err_and(|cause| cause.kind() == io::ErrorKind::ResourceBusy);
                if is_busy {
                    std::thread::sleep(Duration::from_millis(5));
                }
                !is_busy
            })
        })
}
