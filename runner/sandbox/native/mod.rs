//! Sandboxes made of Linux namespaces, with no daemon, on the host's own toolchains.
//!
//! The runner prepares a blueprint and starts a copy of its own binary, which has no threads. That
//! `supervisor` creates the namespaces; `init` is their PID 1, builds the file system and reports the
//! end; `workload` gives up every privilege and becomes the check.

mod blueprint;
mod cgroup;
mod filesystem;
mod fingerprint;
mod init;
mod layers;
mod layout;
mod process;
mod seccomp;
mod supervisor;
#[allow(unsafe_code)]
mod sys;
mod toolchains;
mod upper;
mod workload;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Mutex;

use blueprint::{Blueprint, HostUser};
use cgroup::Cgroups;
pub use cgroup::sweep;
use process::Helper;
pub use supervisor::{HELPER_NAME, supervise};

use super::{Backend, Bench, Plan, Ran, guest, launcher};
use crate::model::{BlockerCode, Ending, Enforced, Environment, Error, HostPath, Result, Wishes};

const CGROUP_REMEDY: &str = "Run in a cgroup that is delegated to you, as with `systemd-run --user --scope proctor …`, or as \
    root, or use `--backend docker`.";

pub struct Native {
    variables: BTreeMap<String, OsString>,
    /// A helper that has loaded, and waits for a blueprint.
    spare: Mutex<Option<Helper>>,
}

impl Native {
    pub fn new(variables: &BTreeMap<String, OsString>) -> Self {
        Self { variables: variables.clone(), spare: Mutex::default() }
    }
}

impl Backend for Native {
    fn resolve(&self, wishes: &Wishes, tree: Option<&Path>, words: &[String]) -> Result<Environment> {
        if let Some(image) = &wishes.image {
            return Err(Error::refused(
                BlockerCode::ImageUnavailable,
                format!("The native backend runs on the host's toolchains, and cannot run the image {image}."),
                "Leave out `--backend native` to run the image on Docker or Podman.",
            ));
        }
        let workspace = tree.unwrap_or(Path::new(guest::WORKSPACE));
        let found = toolchains::find(&self.variables, workspace);
        let mut variables = guest::variables(&found.home);
        variables.extend(found.variables);
        let mut environment = wishes.environment(fingerprint::platform(), workspace.into(), variables);
        environment.host = Some(fingerprint::take(&environment, found.home.into(), found.folders, words));
        Ok(environment)
    }

    fn refresh(&self, admitted: &Environment, words: &[String]) -> Result<Environment> {
        let host = admitted.host.as_ref().map(|host| {
            let folders = host.toolchains.keys().filter(|folder| folder.exists()).cloned();
            fingerprint::take(admitted, host.home.clone(), folders.collect(), words)
        });
        Ok(Environment { platform: fingerprint::platform(), host, ..admitted.clone() })
    }

    fn anticipate(&self) {
        if let Ok(mut spare) = self.spare.lock() {
            *spare = HostUser::choose().and_then(Helper::spawn).ok();
        }
    }

    fn run(&self, plan: &Plan, bench: &mut Bench) -> Result<Ran> {
        let user = HostUser::choose()?;
        let spare = self.spare.lock().ok().and_then(|mut spare| spare.take());
        let mut helper = spare.map_or_else(|| Helper::spawn(user), Ok)?;
        let limits = &plan.environment.limits;
        let cgroups = Cgroups::create(limits, bench.scratch)?;
        limits.check_demands(&cgroups.unenforced, CGROUP_REMEDY)?;
        let layers = layers::prepare(plan, bench, user)?;
        let mut argv = [launcher::SHELL, "-c", &launcher::script("_proctor_launch \"$@\""), "proctor"]
            .map(OsString::from)
            .to_vec();
        argv.extend(launcher::arguments(plan));
        let blueprint = Blueprint {
            mounts: layout::mounts(plan, bench, &layers)?,
            cgroups: cgroups.joins(),
            processes: limits.processes,
            timeout_ms: plan.check.timeout_ms,
            variables: plan.environment.variables.clone(),
            argv: argv.into_iter().map(HostPath::from).collect(),
        };
        if bench.is_cancelled() {
            return Err(Error::Interrupted);
        }

        let mut observation = helper.watch(&blueprint, plan.check, bench);
        if !matches!(observation.ending, Ending::NotStarted(_)) {
            observation.enforced = Some(Enforced::isolated(plan.environment, cgroups.unenforced.clone()));
            observation.out_of_memory = cgroups.ran_out_of_memory();
            observation.peak_memory = cgroups.peak_memory().or(observation.peak_memory);
            observation.writes =
                upper::writes(&layers.upper, bench.objects, plan.snapshot).map_err(|fault| fault.to_string());
        }
        Ok(Ran { observation, remains: Box::new((helper, layers)) })
    }
}
