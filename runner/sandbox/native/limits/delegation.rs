//! Finds the part of the cgroup v2 tree that the runner may manage. systemd owns all the rest, whatever the files'
//! modes allow: see its `CGROUP_DELEGATION.md`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::cgroup::{self, MOUNT, Membership};

/// A cgroup that holds processes cannot give controllers to children, so its processes move to a child of this name.
const LEAF: &str = "proctor-runner";
const CONTROLLERS: [&str; 2] = ["memory", "cpu"];
/// A process may fork between being listed and being moved.
const MAX_EVACUATIONS: usize = 10;

pub fn has_systemd() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

/// Where checks' cgroups go. It is the runner's own cgroup, so every limit on that also holds for them.
/// `is_asked` says that a limit was asked for, and is not merely the default.
pub fn parent(own: &Membership, is_asked: bool) -> Option<PathBuf> {
    let mut own = own.v2()?;
    if own.ends_with(LEAF) {
        own.pop();
    }
    if !has_systemd() {
        // Nobody says whose this cgroup is, so its processes are not moved without need.
        return (is_asked || gives(&own, "memory"))
            .then(|| claim(&own, &own))
            .flatten();
    }
    let unit = unit_of(&own).filter(|unit| is_delegated(unit))?;
    claim(unit, &own)
}

/// The innermost service or scope. A user's manager is itself a delegated service, and its subtree is taken.
fn unit_of(cgroup: &Path) -> Option<&Path> {
    let is_unit = |folder: &&Path| {
        folder
            .extension()
            .is_some_and(|kind| kind == "service" || kind == "scope")
    };
    let unit = cgroup
        .ancestors()
        .take_while(|folder| *folder != Path::new(MOUNT))
        .find(is_unit)?;
    (!unit.file_name()?.as_encoded_bytes().starts_with(b"user@")).then_some(unit)
}

fn is_delegated(unit: &Path) -> bool {
    let is_marked = |name: &str| {
        let mut value = [0];
        rustix::fs::getxattr(unit, name, &mut value).is_ok() && value == *b"1"
    };
    // Before version 251, systemd leaves an ordinary user no mark but the owner.
    let owner = |folder: &Path| folder.metadata().ok().map(|found| found.uid());
    is_marked("user.delegate")
        || is_marked("trusted.delegate")
        || owner(unit) != unit.parent().and_then(owner)
}

/// Makes `cgroup`, which lies in the delegated subtree at `top`, give its controllers to children.
pub fn claim(top: &Path, cgroup: &Path) -> Option<PathBuf> {
    let available = fs::read_to_string(top.join("cgroup.controllers")).ok()?;
    let wanted: Vec<_> = available
        .split_whitespace()
        .filter(|name| CONTROLLERS.contains(name))
        .collect();
    if wanted.is_empty() || !cgroup::is_writable(&cgroup.join("cgroup.procs")) {
        return None;
    }
    if wanted.iter().all(|controller| gives(cgroup, controller)) {
        return Some(cgroup.to_owned());
    }
    let request = wanted
        .iter()
        .map(|controller| format!("+{controller}"))
        .collect::<Vec<_>>()
        .join(" ");
    let enable = |folder: &Path| cgroup::write(&folder.join("cgroup.subtree_control"), &request);
    let above: Vec<_> = cgroup
        .ancestors()
        .skip(1)
        .take_while(|folder| folder.starts_with(top))
        .collect();
    above.into_iter().rev().try_for_each(enable).ok()?;
    for _ in 0..MAX_EVACUATIONS {
        match enable(cgroup) {
            Ok(()) => return Some(cgroup.to_owned()),
            Err(cause) if cause.kind() == std::io::ErrorKind::ResourceBusy => evacuate(cgroup)?,
            Err(_) => break,
        }
    }
    None
}

fn gives(cgroup: &Path, controller: &str) -> bool {
    let given = fs::read_to_string(cgroup.join("cgroup.subtree_control")).unwrap_or_default();
    given.split_whitespace().any(|name| name == controller)
}

fn evacuate(cgroup: &Path) -> Option<()> {
    let leaf = cgroup.join(LEAF);
    fs::create_dir_all(&leaf).ok()?;
    for process in fs::read_to_string(cgroup.join("cgroup.procs"))
        .ok()?
        .lines()
    {
        // It may have ended.
        let _ = cgroup::write(&leaf.join("cgroup.procs"), process);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_and_a_user_s_manager_are_never_taken_for_the_runner_s_unit() {
        let unit = |path: &str| {
            let cgroup = Path::new(MOUNT).join(path);
            unit_of(&cgroup).map(|unit| unit.file_name().unwrap().to_str().unwrap().to_owned())
        };
        assert_eq!(
            unit("system.slice/ci.service/jobs/7").unwrap(),
            "ci.service"
        );
        assert_eq!(
            unit("user.slice/user-7.slice/user@7.service/app.slice/shell.scope").unwrap(),
            "shell.scope"
        );
        assert_eq!(
            unit("user.slice/user-7.slice/user@7.service/app.slice"),
            None
        );
        assert_eq!(unit("system.slice"), None);
    }
}
