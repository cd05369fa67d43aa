//! Asks systemd for a delegated scope around one sandbox. systemd removes it when its last process has gone.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::cgroup::Membership;
use super::delegation;
use crate::machine;

const START_TIMEOUT: Duration = Duration::from_secs(10);
const START_TRANSIENT_UNIT: [&str; 6] = [
    "call",
    "org.freedesktop.systemd1",
    "/org/freedesktop/systemd1",
    "org.freedesktop.systemd1.Manager",
    "StartTransientUnit",
    "ssa(sv)a(sa(sv))",
];

pub fn is_possible(own: &Membership) -> bool {
    own.v2().is_some() && delegation::has_systemd() && user_bus().is_none_or(|bus| bus.exists())
}

/// `None` for root, who asks the system's manager.
fn user_bus() -> Option<PathBuf> {
    let user = nix::unistd::geteuid();
    (!user.is_root()).then(|| format!("/run/user/{user}/bus").into())
}

/// Moves a process that has no children yet into a new scope, and returns the scope's cgroup.
pub fn start(process: u32, own: &Membership) -> Option<PathBuf> {
    let name = format!(
        "proctor-{}.scope",
        hex::encode(machine::random::<8>().ok()?)
    );
    let id = process.to_string();
    let own = own.v2()?;
    let mut properties = vec![
        vec!["Description", "s", "A check that proctor runs"],
        vec!["PIDs", "au", "1", &id],
        vec!["Delegate", "b", "true"],
        vec!["CollectMode", "s", "inactive-or-failed"],
    ];
    let mut busctl = Command::new("busctl");
    match user_bus() {
        Some(bus) => _ = busctl.arg(format!("--address=unix:path={}", bus.display())),
        // The limits of the runner's slice then hold for its checks too.
        None => properties.extend(system_slice(&own).map(|slice| vec!["Slice", "s", slice])),
    }
    busctl
        .arg(format!("--timeout={}", START_TIMEOUT.as_secs()))
        .args(START_TRANSIENT_UNIT)
        .args([&name, "fail"]);
    busctl
        .arg(properties.len().to_string())
        .args(properties.concat())
        .arg("0");
    let status = busctl
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .ok()?;

    // The answer only says that the job is queued.
    let asked = Instant::now();
    while status.success() && asked.elapsed() < START_TIMEOUT {
        let cgroup = Membership::of(process).v2()?;
        if cgroup.ends_with(&name) {
            return Some(cgroup);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    None
}

/// The innermost slice that the system's manager keeps. Those beneath a service are another manager's.
fn system_slice(cgroup: &Path) -> Option<&str> {
    let names = cgroup
        .strip_prefix(super::cgroup::MOUNT)
        .ok()?
        .iter()
        .filter_map(|name| name.to_str());
    names.take_while(|name| name.ends_with(".slice")).last()
}
