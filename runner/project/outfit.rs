//! Adds to a request's environment what the project's ecosystems need: caches, layers and setup steps.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Sources;
use super::profiles::{CARGO, HostFolder, Installer, NODE, Output, PROFILES, PYTHON, Profile};
use crate::model::{
    Check, Digest, EnvironmentSpec, HostPath, Layer, LayerKind, PathPatterns, RepoPath, Result, SetupStep, Snapshot,
};
use crate::policy::{ProjectSetup, SetupNetwork};

const DEFAULT_VIRTUAL_ENVIRONMENTS: [&str; 2] = [".venv", "venv"];

/// A virtual environment is tied to the host's interpreter and to its own path.
pub fn is_portable(layer: &Layer) -> bool {
    layer.name != PYTHON
}

pub struct Demands<'a> {
    pub snapshot: &'a Snapshot,
    pub checks: &'a [Check],
    /// Nobody named the command, so nobody has said that the environment is ready for it.
    pub is_detected: bool,
    /// From `--setup` and `--no-setup`.
    pub setup: Option<bool>,
    pub project_setup: Option<&'a ProjectSetup>,
    pub git: bool,
    pub network: SetupNetwork,
    pub warm_caches: bool,
    pub host_variables: &'a BTreeMap<String, OsString>,
}

impl Demands<'_> {
    /// The variables to leave out of a setup step that has the network.
    pub fn offline_variables() -> impl Iterator<Item = &'static str> {
        PROFILES.iter().flat_map(|profile| profile.offline).map(|(name, _)| *name)
    }

    /// The first check that names one of the profile's tools.
    fn user_of(&self, profile: &Profile) -> Option<&Check> {
        self.checks.iter().find(|check| check.command.words().iter().any(|word| profile.tools.contains(&word.as_str())))
    }
}

impl Sources<'_> {
    pub fn outfit(self, env_spec: &mut EnvironmentSpec, demands: &Demands) -> Result<()> {
        let installed =
            demands.snapshot.dependencies.iter().filter(|layer| env_spec.image.is_none() || is_portable(layer));
        env_spec.layers = installed.cloned().collect();
        if env_spec.image.is_none() && !demands.host_variables.contains_key("VIRTUAL_ENV") {
            activate_usual_virtual_environment(env_spec, demands);
        }
        let custom = demands
            .project_setup
            .filter(|_| demands.setup != Some(false))
            .and_then(|setup| Some((setup.command.clone()?, setup)));
        if let Some((command, setup)) = &custom {
            let network = setup.network.unwrap_or(true) && demands.network != SetupNetwork::Deny;
            let step = self.step(
                LayerKind::Setup,
                "project",
                command,
                &RepoPath::root(),
                setup.inputs.clone(),
                setup.outputs.clone(),
            )?;
            env_spec.setup.push(SetupStep { network, ..step });
        }

        for profile in &PROFILES {
            let user = demands.user_of(profile);
            if user.is_none()
                && !profile.manifests.iter().any(|name| demands.snapshot.manifests.iter().any(|found| found == name))
            {
                continue;
            }
            env_spec
                .defaults
                .extend(profile.offline.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
            env_spec.host_caches.extend(profile.caches.iter().filter_map(|folder| on_host(folder, demands)));
            env_spec.host_toolchains.extend(profile.toolchains.iter().filter_map(|folder| on_host(folder, demands)));
            let cwd = user.or(demands.checks.first()).map_or_else(RepoPath::root, |check| check.cwd.clone());
            if custom.is_none()
                && let Some((folder, installer)) = self.installer(profile, &cwd)
                && self.should_install(profile, installer, &folder, env_spec, demands)?
            {
                self.add_installer(profile, installer, &folder, env_spec, demands)?;
            }
            if let Some(check) = user.filter(|_| profile.name == CARGO && demands.warm_caches) {
                env_spec.setup.extend(self.warm_cargo(profile, check)?);
            }
        }
        if demands.git {
            let (everything, repository) = (vec!["*".to_owned()], vec!["/.git".to_owned()]);
            env_spec.setup.push(self.step(
                LayerKind::Git,
                "git",
                include_str!("scripts/git.sh"),
                &RepoPath::root(),
                everything,
                repository,
            )?);
        }
        Ok(())
    }

    /// A workspace's lock file is above its members, so the outermost folder that has a file wins.
    pub(super) fn installer(self, profile: &'static Profile, cwd: &RepoPath) -> Option<(RepoPath, &'static Installer)> {
        let folders: Vec<_> = std::iter::successors(Some(cwd.clone()), RepoPath::parent).collect();
        profile.installers.iter().find_map(|installer| {
            Some((folders.iter().rfind(|folder| self.has(folder, installer.file))?.clone(), installer))
        })
    }

    /// Without being asked, it installs only where the check could hardly work otherwise, or where the
    /// policy gives the network anyway.
    fn should_install(
        self,
        profile: &Profile,
        installer: &Installer,
        folder: &RepoPath,
        env_spec: &EnvironmentSpec,
        demands: &Demands,
    ) -> Result<bool> {
        let is_asked = demands.setup.unwrap_or(false) || demands.project_setup.is_some();
        let is_installed = env_spec.layers.iter().any(|layer| layer.name == profile.name);
        if demands.setup == Some(false) || is_installed || !is_asked && demands.user_of(profile).is_none() {
            return Ok(false);
        }
        let (has_dependencies, is_locked) = match profile.name {
            NODE => {
                let package = self.package_json(folder)?;
                let declares = |key: &&str| {
                    package[*key].as_object().is_some_and(|entries| !entries.is_empty()) || package[*key].is_array()
                };
                let is_declared = ["dependencies", "devDependencies", "workspaces"].iter().any(declares)
                    || self.has(folder, "pnpm-workspace.yaml");
                // Yarn's Plug'n'Play installs without node_modules.
                (is_declared && !self.has(folder, ".pnp.cjs"), installer.file != "package.json")
            }
            CARGO => (self.has_crates(folder)?, false),
            _ => (true, false),
        };
        let is_bare = is_locked || env_spec.image.is_some() && demands.is_detected;
        Ok(has_dependencies && (is_asked || is_bare || demands.network == SetupNetwork::Allow))
    }

    fn add_installer(
        self,
        profile: &Profile,
        installer: &Installer,
        folder: &RepoPath,
        env_spec: &mut EnvironmentSpec,
        demands: &Demands,
    ) -> Result<()> {
        let output = match installer.output {
            Output::Anywhere(name) => name.to_owned(),
            Output::VirtualEnvironment(name) => {
                PathPatterns::exactly(&activate(env_spec, folder.join(name.as_bytes())))
            }
            Output::Home { variable, folder: home } => {
                let home = folder.resolve(home.as_bytes()).unwrap_or_default();
                env_spec.folders.insert(variable.to_owned(), home.clone());
                PathPatterns::exactly(&home)
            }
        };
        let step = self.step(
            LayerKind::Setup,
            profile.name,
            installer.command,
            folder,
            strings(installer.inputs),
            vec![output],
        )?;
        // Cargo reads no manifest whose targets are missing.
        let stubs = if profile.name == CARGO { strings(&["*.rs"]) } else { Vec::new() };
        env_spec.setup.push(SetupStep { network: demands.network != SetupNetwork::Deny, stubs, ..step });
        Ok(())
    }

    pub(super) fn step(
        self,
        kind: LayerKind,
        name: &str,
        command: &str,
        cwd: &RepoPath,
        inputs: Vec<String>,
        outputs: Vec<String>,
    ) -> Result<SetupStep> {
        let seen: Vec<_> = self
            .files
            .matching(&inputs)?
            .into_iter()
            .map(|(path, entry)| (path, entry.mode.octal(), entry.id))
            .collect();
        let command = command.lines().filter(|line| !line.starts_with("# ")).collect::<Vec<_>>().join("\n");
        let (name, cwd, inputs_digest) = (name.to_owned(), cwd.clone(), Digest::of_json(&seen));
        Ok(SetupStep { kind, name, command, cwd, inputs, inputs_digest, stubs: Vec::new(), outputs, network: false })
    }
}

pub(super) fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| (*text).to_owned()).collect()
}

fn activate(env_spec: &mut EnvironmentSpec, environment: RepoPath) -> RepoPath {
    env_spec.programs = Some(environment.join(b"bin"));
    env_spec.folders.insert("VIRTUAL_ENV".to_owned(), environment.clone());
    environment
}

fn activate_usual_virtual_environment(env_spec: &mut EnvironmentSpec, demands: &Demands) {
    let captured: Vec<_> =
        env_spec.layers.iter().filter(|layer| layer.name == PYTHON).flat_map(|layer| &layer.paths).collect();
    let folders = std::iter::successors(demands.checks.first().map(|check| check.cwd.clone()), RepoPath::parent);
    let mut candidates =
        folders.flat_map(|folder| DEFAULT_VIRTUAL_ENVIRONMENTS.map(|name| folder.join(name.as_bytes())));
    if let Some(environment) = candidates.find(|candidate| captured.contains(&candidate)) {
        activate(env_spec, environment);
    }
}

fn on_host(folder: &HostFolder, demands: &Demands) -> Option<HostPath> {
    let variable = |name: &str| demands.host_variables.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let top = variable(folder.variable).or_else(|| Some(variable("HOME")?.canonicalize().ok()?.join(folder.usual)))?;
    let path: PathBuf = top.join(folder.inside).components().collect();
    let is_harmless =
        |file: &Path| std::fs::read_to_string(file).is_ok_and(|text| !text.contains("token") && !text.contains('@'));
    (path.is_dir() || is_harmless(&path)).then(|| path.into())
}
