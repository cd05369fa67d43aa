//! Adds to a request's environment what the project's ecosystems need: caches, layers and setup steps.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::needs::{Need, Use};
use super::registries::MachineSettings;
use super::sources::Sources;
use crate::ecosystem::support::{Ecosystem, HostFolder, Installed, LATEST_RELEASE, Script};
use crate::ecosystem::{self, is_portable};
use crate::model::settings::Setup;
use crate::model::{
    Activation, Check, Digest, EnvironmentSpec, HostPath, LayerKind, RepoPath, Result, SetupStep,
    Snapshot, matches_name,
};
use crate::policy::{ProjectSetup, SetupNetwork};

pub struct Demands<'a> {
    pub snapshot: &'a Snapshot,
    pub checks: &'a [Check],
    /// The commands that each check is sure to start, through its scripts too.
    pub started: Vec<Vec<Use>>,
    /// From `--setup` and `--no-setup`, or else from `install` under `[setup]`.
    pub setup: Option<bool>,
    pub project_setup: Option<&'a ProjectSetup>,
    pub git: bool,
    pub latest_release: &'a dyn Fn() -> Option<String>,
    pub policy: &'a Setup,
    pub host_variables: &'a BTreeMap<String, OsString>,
}

/// What is left to decide, once the environment that the machine offers is known.
pub struct Provision {
    pub needs: Vec<Need>,
    /// They follow the installs.
    last_steps: Vec<SetupStep>,
}

impl Provision {
    /// `missing` says for each need whether it is to be installed.
    pub fn complete(&self, mut env_spec: EnvironmentSpec, missing: &[bool]) -> EnvironmentSpec {
        for (need, _) in self
            .needs
            .iter()
            .zip(missing)
            .filter(|(_, missing)| **missing)
        {
            need.install_in(&mut env_spec);
        }
        env_spec.setup.extend(self.last_steps.iter().cloned());
        env_spec
    }
}

fn names_a_tool(words: &[String], ecosystem: &Ecosystem) -> bool {
    words
        .iter()
        .any(|word| ecosystem.tools.contains(&word.as_str()))
}

impl Demands<'_> {
    /// A check's own words stand in where its script cannot be followed.
    fn uses_of<'a>(&'a self, ecosystem: &Ecosystem, whole: &'a [Use]) -> Vec<&'a Use> {
        let is_use = |command: &&Use| names_a_tool(&command.words, ecosystem);
        let of_check = |(started, whole): (&'a Vec<Use>, &'a Use)| {
            let certain: Vec<_> = started.iter().filter(is_use).collect();
            let elsewhere = certain.iter().any(|command| command.cwd != whole.cwd);
            certain
                .into_iter()
                .chain(Some(whole).filter(|whole| !elsewhere && is_use(whole)))
        };
        self.started.iter().zip(whole).flat_map(of_check).collect()
    }

    fn with_network(&self, step: &mut SetupStep) {
        step.network &= self.policy.network != SetupNetwork::Deny;
        if step.network {
            let settings =
                MachineSettings::read(step, &self.snapshot.manifests, self.host_variables, &[]);
            step.registries = Some(settings.digest(self.policy));
        }
    }
}

impl Sources<'_> {
    pub fn provision(self, env_spec: &mut EnvironmentSpec, demands: &Demands) -> Result<Provision> {
        let installed = demands.snapshot.dependencies.iter();
        let installed = installed.filter(|layer| env_spec.image.is_none() || is_portable(layer));
        env_spec.layers = installed.cloned().collect();
        self.activate_environments(env_spec, demands);
        let own_step = self.own_step(demands)?;
        let may_install = own_step.is_none() && demands.setup != Some(false);
        let is_asked = may_install && (demands.setup.is_some() || demands.project_setup.is_some());
        env_spec.setup.extend(own_step);

        let whole = demands.checks.iter().map(|check| Use {
            cwd: check.cwd.clone(),
            words: check.command.words(),
        });
        let whole: Vec<_> = whole.collect();
        let mut provision = Provision {
            needs: Vec::new(),
            last_steps: Vec::new(),
        };
        for ecosystem in ecosystem::ALL {
            let mut uses = demands.uses_of(ecosystem, &whole);
            let has_manifest = |found: &String| ecosystem.manifests.contains(&found.as_str());
            if uses.is_empty() && !demands.snapshot.manifests.iter().any(has_manifest) {
                continue;
            }
            show_host(ecosystem, env_spec, demands);
            if uses.is_empty() && is_asked {
                uses.extend(&whole);
            }
            let Some(mut need) = Need::of(self, ecosystem, &uses, is_asked)? else {
                continue;
            };
            let is_installed = env_spec
                .layers
                .iter()
                .any(|layer| layer.name == ecosystem.name);
            need.is_missing = match (may_install, is_asked) {
                (false, _) => Some(false),
                (true, true) => (!is_installed).then_some(true),
                (true, false) => None,
            };
            for step in &mut need.steps {
                demands.with_network(step);
                if step.command.contains(LATEST_RELEASE) {
                    let version = (demands.latest_release)();
                    step.command = step
                        .command
                        .replace(LATEST_RELEASE, version.as_deref().unwrap_or("0.0.1"));
                }
            }
            provision.last_steps.extend(self.warm_steps(
                &need,
                demands,
                env_spec.image.is_none(),
            )?);
            provision.needs.push(need);
        }
        if demands.git {
            let script = Script::new(include_str!("git.sh"), "*", "", "/.git");
            let root = self.folder(RepoPath::root());
            provision
                .last_steps
                .push(root.step(LayerKind::Git, "git", &script)?);
        }
        Ok(provision)
    }

    fn own_step(self, demands: &Demands) -> Result<Option<SetupStep>> {
        let setup = demands
            .project_setup
            .filter(|_| demands.setup != Some(false));
        let Some((command, setup)) = setup.and_then(|setup| Some((setup.command.clone()?, setup)))
        else {
            return Ok(None);
        };
        let script = Script {
            text: command,
            inputs: setup.inputs.clone(),
            stubs: Vec::new(),
            outputs: setup.outputs.clone(),
        };
        let root = self.folder(RepoPath::root());
        let mut step = root.step(LayerKind::Setup, SetupStep::PROJECT, &script)?;
        step.network = setup.network.unwrap_or(true);
        demands.with_network(&mut step);
        Ok(Some(step))
    }

    /// Any lock files first, and then one for each build folder, from the first check that would fill it.
    fn warm_steps(
        self,
        need: &Need,
        demands: &Demands,
        is_on_host: bool,
    ) -> Result<Vec<SetupStep>> {
        if !demands.policy.warm_caches {
            return Ok(Vec::new());
        }
        let started = demands
            .started
            .iter()
            .flatten()
            .map(|one| one.words.clone());
        let whole = demands.checks.iter().map(|check| check.command.words());
        let mut steps =
            need.resolving_steps(self, &Vec::from_iter(started.chain(whole).flatten()))?;
        // Offline, the versions are chosen among those at hand.
        for step in &mut steps {
            let caches = need.stamp_of_caches(is_on_host.then_some(demands.host_variables));
            step.inputs_digest = Digest::of_json(&(step.inputs_digest, caches));
        }
        for check in demands.checks {
            let step = need.warm_step(self, &check.cwd, &check.command)?;
            let is_new = |step: &SetupStep| steps.iter().all(|other| other.outputs != step.outputs);
            steps.extend(step.filter(is_new));
        }
        Ok(steps)
    }

    /// Does what a person does before they run the tests, unless they have done it.
    fn activate_environments(self, env_spec: &mut EnvironmentSpec, demands: &Demands) {
        for (name, installed) in ecosystem::installed() {
            let Installed::Environment {
                variable,
                usual_names,
                kept_outside,
                ..
            } = installed
            else {
                continue;
            };
            if demands.host_variables.contains_key(*variable) {
                return;
            }
            let layer = env_spec.layers.iter().find(|layer| layer.name == name);
            for check in demands.checks {
                let mut usual = check.cwd.ancestors().flat_map(|folder| {
                    usual_names
                        .iter()
                        .map(move |name| folder.join(name.as_bytes()))
                });
                let found =
                    usual.find(|path| layer.is_some_and(|layer| layer.paths.contains(path)));
                let activation = found.map(|folder| Activation {
                    variable: (*variable).to_owned(),
                    folder,
                });
                let is_new = |activation: &Activation| !env_spec.activations.contains(activation);
                env_spec.activations.extend(activation.filter(is_new));
            }
            let tree = demands
                .snapshot
                .origin
                .path()
                .filter(|_| env_spec.image.is_none());
            let first = demands
                .checks
                .first()
                .filter(|_| env_spec.activations.is_empty());
            let outside = tree.zip(first).and_then(|(tree, check)| {
                check.cwd.ancestors().find_map(|project| {
                    let path: PathBuf = tree.join(project.as_path()).components().collect();
                    let places = kept_outside(&self.folder(project), &path);
                    places
                        .iter()
                        .find_map(|(home, name)| latest_in(&home.on(demands.host_variables)?, name))
                })
            });
            env_spec.host_environment = outside.map(|folder| (*variable, folder));
            if env_spec.host_environment.is_some() || !env_spec.activations.is_empty() {
                return;
            }
        }
    }
}

/// The entry that matches the pattern, and was changed last.
fn latest_in(folder: &Path, pattern: &str) -> Option<HostPath> {
    let patterns = [pattern.to_owned()];
    let entries = std::fs::read_dir(folder).ok()?.flatten();
    let matching =
        entries.filter(|entry| matches_name(&patterns, &entry.file_name().to_string_lossy()));
    let latest =
        matching.max_by_key(|entry| entry.metadata().and_then(|found| found.modified()).ok())?;
    latest.path().canonicalize().ok().map(Into::into)
}

fn show_host(ecosystem: &Ecosystem, env_spec: &mut EnvironmentSpec, demands: &Demands) {
    let offline = ecosystem.offline.iter();
    env_spec
        .defaults
        .extend(offline.map(|&(name, value)| (name.to_owned(), value.to_owned())));
    let is_harmless = |file: &Path| {
        let has_login = |text: &str| {
            ["token", "@", "passw"]
                .iter()
                .any(|sign| text.to_lowercase().contains(sign))
        };
        std::fs::read_to_string(file).is_ok_and(|text| !has_login(&text))
    };
    let found = |folders: &'static [HostFolder]| {
        let paths = folders
            .iter()
            .filter_map(|folder| folder.on(demands.host_variables));
        paths
            .filter(|path| path.is_dir() || is_harmless(path))
            .map(HostPath::from)
    };
    env_spec.host_caches.extend(found(ecosystem.host.caches));
    env_spec
        .host_toolchains
        .extend(found(ecosystem.host.toolchains));
}
