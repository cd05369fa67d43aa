//! Limits on memory and CPU, through cgroups v2 or v1. A check without either limit needs no cgroup.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context as _;

use crate::machine;
use crate::model::{HostPath, Limit, Limits, Result};

const MOUNT: &str = "/sys/fs/cgroup";
/// The file in a scratch folder that lists the cgroups to remove.
const NOTE: &str = "cgroups";
const CPU_PERIOD_US: u64 = 100_000;

#[derive(Default)]
pub struct Cgroups {
    joins: BTreeSet<PathBuf>,
    memory: Option<PathBuf>,
    pub unenforced: BTreeSet<Limit>,
}

impl Cgroups {
    pub fn create(limits: &Limits, scratch: &Path) -> Result<Self> {
        let wanted: Vec<_> = [(Limit::Memory, "memory"), (Limit::Cpus, "cpu")]
            .into_iter()
            .filter(|(limit, _)| limits.is_set(*limit))
            .collect();
        let mut cgroups = Self::default();
        if wanted.is_empty() {
            return Ok(cgroups);
        }
        let name = format!("proctor-{}", hex::encode(machine::random::<8>()?));
        let own = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let mut note = fs::File::create(scratch.join(NOTE)).context("noting the cgroups")?;
        let controllers: Vec<_> = wanted.iter().map(|(_, controller)| *controller).collect();
        let v2 = v2_parent(Path::new(MOUNT), &own, &controllers);
        for (limit, controller) in wanted {
            let v1 = v1_parent(Path::new(MOUNT), &own, controller);
            let is_v1 = v1.is_some();
            let folder = v1.or_else(|| v2.clone()).map(|parent| parent.join(&name));
            if let Some(folder) = &folder {
                writeln!(note, "{}", HostPath::from(folder)).context("noting the cgroups")?;
            }
            match folder
                .filter(|folder| fs::create_dir_all(folder).and_then(|()| set(folder, limit, limits, is_v1)).is_ok())
            {
                Some(folder) => {
                    // Joining by `tasks` takes no global lock, and is a hundred times quicker.
                    cgroups.joins.insert(folder.join(if is_v1 { "tasks" } else { "cgroup.procs" }));
                    cgroups.memory = cgroups.memory.or((limit == Limit::Memory).then_some(folder));
                }
                None => drop(cgroups.unenforced.insert(limit)),
            }
        }
        Ok(cgroups)
    }

    pub fn joins(&self) -> Vec<HostPath> {
        self.joins.iter().map(Into::into).collect()
    }

    fn read_memory(&self, files: [&str; 2]) -> Option<String> {
        files.into_iter().find_map(|file| fs::read_to_string(self.memory.as_ref()?.join(file)).ok())
    }

    pub fn peak_memory(&self) -> Option<u64> {
        self.read_memory(["memory.peak", "memory.max_usage_in_bytes"])?.trim().parse().ok()
    }

    pub fn ran_out_of_memory(&self) -> bool {
        let events = self.read_memory(["memory.events", "memory.oom_control"]).unwrap_or_default();
        events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }
}

fn set(folder: &Path, limit: Limit, limits: &Limits, is_v1: bool) -> io::Result<()> {
    let write = |file: &str, value: String| {
        fs::File::options().write(true).open(folder.join(file))?.write_all(value.as_bytes())
    };
    // Where swap is not accounted, its file is absent.
    let write_if_present =
        |file: &str, value: String| if folder.join(file).exists() { write(file, value) } else { Ok(()) };
    let bytes = limits.memory.map_or(0, |size| size.0).to_string();
    let quota = limits.cpus.map_or(0, |cpus| cpus.0 * CPU_PERIOD_US / 1000);
    match (limit, is_v1) {
        (Limit::Memory, true) => write("memory.limit_in_bytes", bytes.clone())
            .and_then(|()| write_if_present("memory.memsw.limit_in_bytes", bytes)),
        (Limit::Memory, false) => {
            write("memory.max", bytes).and_then(|()| write_if_present("memory.swap.max", "0".to_owned()))
        }
        (_, true) => write("cpu.cfs_period_us", CPU_PERIOD_US.to_string())
            .and_then(|()| write("cpu.cfs_quota_us", quota.to_string())),
        (_, false) => write("cpu.max", format!("{quota} {CPU_PERIOD_US}")),
    }
}

/// `own` is `/proc/self/cgroup`.
fn v1_parent(mount: &Path, own: &str, controller: &str) -> Option<PathBuf> {
    own.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let hierarchy = mount.join(controllers.split(',').find(|&name| name == controller)?);
        // A container sees its own cgroup as the top of the hierarchy.
        [hierarchy.join(path.trim_start_matches('/')), hierarchy].into_iter().find(|folder| folder.is_dir())
    })
}

/// A v2 cgroup that holds processes cannot give controllers to children, so the check's cgroup goes under an ancestor
/// that this user may write. A process is in one cgroup only, so it is the nearest that gives the most of `wanted`.
fn v2_parent(mount: &Path, own: &str, wanted: &[&str]) -> Option<PathBuf> {
    let own = mount.join(own.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let count_given = |folder: &Path| {
        let controllers = fs::read_to_string(folder.join("cgroup.subtree_control")).unwrap_or_default();
        controllers.split_whitespace().filter(|controller| wanted.contains(controller)).count()
    };
    own.ancestors()
        .take_while(|folder| folder.starts_with(mount))
        .filter(|folder| rustix::fs::access(folder.join("cgroup.procs"), rustix::fs::Access::WRITE_OK).is_ok())
        .map(|folder| (count_given(folder), folder))
        .filter(|(given, _)| *given > 0)
        .min_by_key(|(given, _)| Reverse(*given))
        .map(|(_, folder)| folder.to_owned())
}

/// Removes the cgroups that a scratch folder lists. Returns false if one is still in use.
pub fn sweep(scratch: &Path) -> bool {
    let note = fs::read_to_string(scratch.join(NOTE)).unwrap_or_default();
    note.lines().filter_map(|line| line.parse::<HostPath>().ok()).all(|folder| {
        // Killed processes take a moment to leave.
        (0..100).any(|_| {
            let is_busy = fs::remove_dir(&*folder).is_err_and(|cause| cause.kind() == io::ErrorKind::ResourceBusy);
            if is_busy {
                std::thread::sleep(Duration::from_millis(5));
            }
            !is_busy
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_v2_cgroup_goes_under_the_nearest_ancestor_with_controllers() {
        let mount = tempfile::tempdir().unwrap();
        for (folder, controllers) in [("", "cpu memory"), ("app.slice", "cpuset memory"), ("app.slice/shell.scope", "")]
        {
            let folder = mount.path().join(folder);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("cgroup.subtree_control"), controllers).unwrap();
            fs::write(folder.join("cgroup.procs"), "").unwrap();
        }
        let own = "0::/app.slice/shell.scope\n";
        assert_eq!(v1_parent(mount.path(), own, "memory"), None);
        let parent = |wanted: &[&str]| v2_parent(mount.path(), own, wanted);
        assert_eq!(parent(&["memory"]), Some(mount.path().join("app.slice")));
        assert_eq!(parent(&["cpu"]).as_deref(), Some(mount.path()));
        assert_eq!(parent(&["memory", "cpu"]).as_deref(), Some(mount.path()));
        assert_eq!(parent(&["io"]), None);
    }
}
