//! Adds to a request's environment what the project's ecosystems need: caches, layers and setup steps.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::sources::{SourceFolder, Sources};
use crate::ecosystem::support::{
    Ecosystem, Folder as _, HostFolder, Installed, Installer, Need, Output,
};
use crate::ecosystem::{self, is_portable};
use crate::model::{
    Check, Digest, EnvironmentSpec, HostPath, LayerKind, PathPatterns, RepoPath, Result, SetupStep,
    Snapshot,
};
use crate::policy::{ProjectSetup, SetupNetwork};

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
    /// The first check that names one of the ecosystem's tools.
    fn user_of(&self, ecosystem: &Ecosystem) -> Option<&Check> {
        self.checks.iter().find(|check| {
            check
                .command
                .words()
                .iter()
                .any(|word| ecosystem.tools.contains(&word.as_str()))
        })
    }

    fn is_in_use(&self, ecosystem: &Ecosystem) -> bool {
        self.snapshot
            .manifests
            .iter()
            .any(|found| ecosystem.manifests.contains(&found.as_str()))
            || self.user_of(ecosystem).is_some()
    }
}

impl Sources<'_> {
    pub fn provision(self, env_spec: &mut EnvironmentSpec, demands: &Demands) -> Result<()> {
        let installed = demands
            .snapshot
            .dependencies
            .iter()
            .filter(|layer| env_spec.image.is_none() || is_portable(layer));
        env_spec.layers = installed.cloned().collect();
        activate_usual_environments(env_spec, demands);

        let own_setup = demands
            .project_setup
            .filter(|_| demands.setup != Some(false));
        let own_setup = own_setup.and_then(|setup| Some((setup.command.as_ref()?, setup)));
        if let Some((command, setup)) = own_setup {
            let step = self.step(
                LayerKind::Setup,
                "project",
                command,
                &setup.inputs,
                setup.outputs.clone(),
            )?;
            let network = setup.network.unwrap_or(true) && demands.network != SetupNetwork::Deny;
            env_spec.setup.push(SetupStep { network, ..step });
        }
        for ecosystem in ecosystem::ALL
            .iter()
            .filter(|ecosystem| demands.is_in_use(ecosystem))
        {
            let offline = ecosystem
                .offline
                .iter()
                .map(|&(name, value)| (name.to_owned(), value.to_owned()));
            env_spec.defaults.extend(offline);
            let found = |folders: &'static [HostFolder]| {
                folders.iter().filter_map(|folder| on_host(folder, demands))
            };
            env_spec.host_caches.extend(found(ecosystem.host.caches));
            env_spec
                .host_toolchains
                .extend(found(ecosystem.host.toolchains));
            let Some(installation) = Installation::find(self, ecosystem, demands) else {
                continue;
            };
            if own_setup.is_none() && installation.is_due(env_spec, demands)? {
                installation.add_to(env_spec, demands)?;
            }
            env_spec.setup.extend(installation.warm_step(demands)?);
        }
        if demands.git {
            env_spec.setup.push(self.step(
                LayerKind::Git,
                "git",
                include_str!("git.sh"),
                &["*".to_owned()],
                vec!["/.git".to_owned()],
            )?);
        }
        Ok(())
    }

    /// A step at the root, without the network.
    fn step(
        self,
        kind: LayerKind,
        name: &str,
        script: &str,
        inputs: &[String],
        outputs: Vec<String>,
    ) -> Result<SetupStep> {
        let seen = self.files.matching(inputs)?;
        let seen: Vec<_> = seen
            .into_iter()
            .map(|(path, entry)| (path, entry.mode.octal(), entry.id))
            .collect();
        Ok(SetupStep {
            kind,
            name: name.to_owned(),
            command: script
                .lines()
                .filter(|line| !line.starts_with("# "))
                .collect::<Vec<_>>()
                .join("\n"),
            cwd: RepoPath::root(),
            inputs: inputs.to_vec(),
            inputs_digest: Digest::of_json(&seen),
            stubs: Vec::new(),
            outputs,
            network: false,
        })
    }
}

/// Where and how one ecosystem's dependencies would be installed.
struct Installation<'a> {
    ecosystem: &'static Ecosystem,
    installer: &'static Installer,
    folder: SourceFolder<'a>,
}

impl<'a> Installation<'a> {
    /// A workspace's lock file is above its members, so the outermost folder that has a file wins.
    fn find(
        sources: Sources<'a>,
        ecosystem: &'static Ecosystem,
        demands: &Demands,
    ) -> Option<Self> {
        let check = demands.user_of(ecosystem).or(demands.checks.first());
        let cwd = check.map_or_else(RepoPath::root, |check| check.cwd.clone());
        ecosystem
            .dependencies
            .installers
            .iter()
            .find_map(|installer| {
                let folders = cwd.ancestors().map(|path| sources.folder(path));
                Some(Self {
                    ecosystem,
                    installer,
                    folder: folders.filter(|folder| folder.has(installer.file)).last()?,
                })
            })
    }

    fn need(&self) -> Result<Need> {
        (self.ecosystem.dependencies.need)(&self.folder, self.installer)
    }

    /// Without being asked, it installs only where the check could hardly work otherwise, or where the
    /// policy gives the network anyway.
    fn is_due(&self, env_spec: &EnvironmentSpec, demands: &Demands) -> Result<bool> {
        let is_asked = demands.setup.unwrap_or(false) || demands.project_setup.is_some();
        let is_installed = env_spec
            .layers
            .iter()
            .any(|layer| layer.name == self.ecosystem.name);
        if demands.setup == Some(false)
            || is_installed
            || !is_asked && demands.user_of(self.ecosystem).is_none()
        {
            return Ok(false);
        }
        let is_bare = env_spec.image.is_some() && demands.is_detected;
        Ok(match self.need()? {
            Need::Nothing => false,
            Need::Declared => is_asked || is_bare || demands.network == SetupNetwork::Allow,
            Need::Locked => true,
        })
    }

    fn add_to(&self, env_spec: &mut EnvironmentSpec, demands: &Demands) -> Result<()> {
        let output = match self.installer.output {
            Output::Anywhere(name) => name.to_owned(),
            Output::Home { variable, folder } => {
                env_spec
                    .folders
                    .insert(variable.to_owned(), self.folder.path(folder));
                PathPatterns::exactly(&self.folder.path(folder))
            }
            Output::Environment { variable, folder } => {
                activate(env_spec, variable, self.folder.path(folder));
                PathPatterns::exactly(&self.folder.path(folder))
            }
        };
        let step = self.step(
            LayerKind::Setup,
            self.installer.command,
            &self.folder.path,
            output,
        )?;
        env_spec.setup.push(SetupStep {
            network: demands.network != SetupNetwork::Deny,
            ..step
        });
        Ok(())
    }

    fn warm_step(&self, demands: &Demands) -> Result<Option<SetupStep>> {
        if let Some(warm) = self
            .ecosystem
            .dependencies
            .warm
            .as_ref()
            .filter(|_| demands.warm_caches)
            && let Some(check) = demands.user_of(self.ecosystem)
            && let Some(script) = (warm.script)(&check.command)
            && self.need()? != Need::Nothing
        {
            let output = PathPatterns::exactly(&self.folder.path(warm.output));
            return self
                .step(LayerKind::WarmCache, &script, &check.cwd, output)
                .map(Some);
        }
        Ok(None)
    }

    fn step(
        &self,
        kind: LayerKind,
        script: &str,
        cwd: &RepoPath,
        output: String,
    ) -> Result<SetupStep> {
        let owned = |texts: &[&str]| {
            texts
                .iter()
                .map(|&text| text.to_owned())
                .collect::<Vec<_>>()
        };
        let step = self.folder.sources.step(
            kind,
            self.ecosystem.name,
            script,
            &owned(self.installer.inputs),
            vec![output],
        )?;
        Ok(SetupStep {
            cwd: cwd.clone(),
            stubs: owned(self.ecosystem.dependencies.stubs),
            ..step
        })
    }
}

fn activate(env_spec: &mut EnvironmentSpec, variable: &str, environment: RepoPath) {
    env_spec.programs = Some(environment.join(b"bin"));
    env_spec.folders.insert(variable.to_owned(), environment);
}

fn activate_usual_environments(env_spec: &mut EnvironmentSpec, demands: &Demands) {
    for (name, installed) in ecosystem::installed() {
        let Installed::Environment {
            variable,
            usual_names,
            ..
        } = installed
        else {
            continue;
        };
        let is_captured = |path: &RepoPath| {
            env_spec
                .layers
                .iter()
                .any(|layer| layer.name == name && layer.paths.contains(path))
        };
        let folders = demands
            .checks
            .iter()
            .take(1)
            .flat_map(|check| check.cwd.ancestors());
        let mut candidates = folders.flat_map(|folder| {
            usual_names
                .iter()
                .map(move |name| folder.join(name.as_bytes()))
        });
        if let Some(environment) = candidates
            .find(is_captured)
            .filter(|_| !demands.host_variables.contains_key(*variable))
        {
            activate(env_spec, variable, environment);
        }
    }
}

fn on_host(folder: &HostFolder, demands: &Demands) -> Option<HostPath> {
    let variable = |name: &str| {
        demands
            .host_variables
            .get(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let top = variable(folder.variable)
        .or_else(|| Some(variable("HOME")?.canonicalize().ok()?.join(folder.usual)))?;
    let path: PathBuf = top.join(folder.inside).components().collect();
    let is_harmless = |file: &Path| {
        std::fs::read_to_string(file)
            .is_ok_and(|text| !text.contains("token") && !text.contains('@'))
    };
    (path.is_dir() || is_harmless(&path)).then(|| path.into())
}
