//! The dependencies that a request's checks need, with the steps that find out whether they are there, and those that
//! install them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;

use super::sources::{SourceFolder, Sources};
use crate::ecosystem::support::{Ecosystem, Folder as _, Install, Installed, Script};
use crate::model::{
    Activation, Command, Digest, EnvironmentSpec, Hasher, LayerKind, PathPatterns, RepoPath,
    Result, SetupStep,
};

/// How far down in a cache a new or removed entry is noticed.
const STAMP_DEPTH: usize = 2;

/// A command that a check starts, or may start.
pub struct Use {
    pub cwd: RepoPath,
    pub words: Vec<String>,
}

/// One ecosystem's, in all of the request's projects. They share its variables, so all are installed or none.
pub struct Need {
    pub ecosystem: &'static Ecosystem,
    /// For each use, the probes of which one must succeed.
    pub probes: Vec<Vec<SetupStep>>,
    /// Known without a probe.
    pub is_missing: Option<bool>,
    pub steps: Vec<SetupStep>,
    folders: BTreeMap<String, (&'static str, RepoPath)>,
    activations: Vec<Activation>,
    /// Each install, by its folder.
    installs: BTreeMap<RepoPath, Install>,
}

impl Need {
    /// `None` if there is nothing to install. With `is_asked`, that goes for commands that need nothing too.
    pub(super) fn of(
        sources: Sources,
        ecosystem: &'static Ecosystem,
        uses: &[&Use],
        is_asked: bool,
    ) -> Result<Option<Self>> {
        let mut need = Self {
            ecosystem,
            probes: Vec::new(),
            is_missing: None,
            steps: Vec::new(),
            folders: BTreeMap::new(),
            activations: Vec::new(),
            installs: BTreeMap::new(),
        };
        let mut seen = BTreeSet::new();
        for Use { cwd, words } in uses {
            let Some((project, root)) = project_and_root(sources, ecosystem, cwd) else {
                continue;
            };
            let probes = (ecosystem.dependencies.probes)(&project, words);
            let scripts: Vec<_> = probes.iter().map(|probe| probe.script.clone()).collect();
            if probes.is_empty() && !is_asked || !seen.insert((project.path.clone(), scripts)) {
                continue;
            }
            need.add_install(&root)?;
            let Some(Install { fetch, .. }) = need.installs.get(&root.path) else {
                continue;
            };
            let mut steps = Vec::new();
            for probe in probes {
                let more = probe.also_sees.iter().map(|&pattern| pattern.to_owned());
                let script = Script {
                    text: probe.script,
                    inputs: fetch.inputs.iter().cloned().chain(more).collect(),
                    stubs: fetch.stubs.clone(),
                    outputs: Vec::new(),
                };
                steps.push(project.step(LayerKind::Setup, ecosystem.name, &script)?);
            }
            need.probes.extend((!steps.is_empty()).then_some(steps));
        }
        Ok((!need.installs.is_empty()).then_some(need))
    }

    fn add_install(&mut self, root: &SourceFolder) -> Result<()> {
        if self.installs.contains_key(&root.path) {
            return Ok(());
        }
        let dependencies = &self.ecosystem.dependencies;
        let Some(install) = (dependencies.install)(root)? else {
            return Ok(());
        };
        let step = |script| root.step(LayerKind::Setup, self.ecosystem.name, script);
        self.steps.push(SetupStep {
            network: true,
            by_hand: Some(install.by_hand.clone()),
            ..step(&install.fetch)?
        });
        self.steps
            .extend(install.build.as_ref().map(step).transpose()?);
        for &(name, prefix, folder) in install.folders {
            let folder = RepoPath::root().join(folder.as_bytes());
            self.folders.insert(name.to_owned(), (prefix, folder));
        }
        if let Some((name, Installed::Environment { variable, .. })) =
            install.environment.zip(dependencies.installed.as_ref())
        {
            self.activations.push(Activation {
                variable: (*variable).to_owned(),
                folder: root.path(name),
            });
        }
        self.installs.insert(root.path.clone(), install);
        Ok(())
    }

    /// What the tree or the host has installed falls short, and must not show through.
    pub fn install_in(&self, env_spec: &mut EnvironmentSpec) {
        env_spec
            .layers
            .retain(|layer| layer.name != self.ecosystem.name);
        if !self.activations.is_empty() {
            env_spec.activations.clone_from(&self.activations);
            env_spec.host_environment = None;
        }
        env_spec.folders.extend(self.folders.clone());
        env_spec.setup.extend(self.steps.iter().cloned());
    }

    /// The steps that choose the versions once, where each check would. `words` are those of all checks.
    pub(super) fn resolving_steps(
        &self,
        sources: Sources,
        words: &[String],
    ) -> Result<Vec<SetupStep>> {
        let step = |(path, install): (&RepoPath, &Install)| {
            let root = sources.folder(path.clone());
            let dependencies = &self.ecosystem.dependencies;
            let text = (dependencies.warm.as_ref()?.resolve)(&root, words)?;
            let lock = dependencies.lock_files.first()?;
            let script = Script {
                text: text.to_owned(),
                inputs: install.fetch.inputs.clone(),
                stubs: install.fetch.stubs.clone(),
                outputs: vec![PathPatterns::exactly(&root.path(lock))],
            };
            Some(root.step(LayerKind::WarmCache, self.ecosystem.name, &script))
        };
        self.installs.iter().filter_map(step).collect()
    }

    /// Changes when the host's caches gain or lose a package. What is installed in a tree or a toolchain is part of
    /// the environment's own key.
    pub fn stamp_of_caches(&self, host_variables: Option<&BTreeMap<String, OsString>>) -> Digest {
        let mut stamp = Hasher::default();
        let caches = self.ecosystem.host.caches.iter();
        let caches = caches.filter(|_| self.ecosystem.dependencies.installed.is_none());
        for cache in caches.filter_map(|cache| cache.on(host_variables?)) {
            add_stamps(&cache, STAMP_DEPTH, &mut stamp);
        }
        stamp.finish()
    }

    /// The step that compiles the dependencies ahead of this command, if the ecosystem has one.
    pub(super) fn warm_step(
        &self,
        sources: Sources,
        cwd: &RepoPath,
        command: &Command,
    ) -> Result<Option<SetupStep>> {
        let script = || {
            let warm = self.ecosystem.dependencies.warm.as_ref()?;
            let (_, root) = project_and_root(sources, self.ecosystem, cwd)?;
            let fetch = &self.installs.get(&root.path)?.fetch;
            Some(Script {
                text: (warm.script)(command)?,
                inputs: fetch.inputs.clone(),
                stubs: fetch.stubs.clone(),
                outputs: vec![
                    PathPatterns::exactly(&root.path(warm.output)),
                    warm.unpacked.to_owned(),
                ],
            })
        };
        let step = |script| {
            sources
                .folder(cwd.clone())
                .step(LayerKind::WarmCache, self.ecosystem.name, &script)
        };
        script().map(step).transpose()
    }
}

/// The project that a command in `cwd` belongs to, and the folder in which its dependencies are installed.
fn project_and_root<'a>(
    sources: Sources<'a>,
    ecosystem: &Ecosystem,
    cwd: &RepoPath,
) -> Option<(SourceFolder<'a>, SourceFolder<'a>)> {
    let dependencies = &ecosystem.dependencies;
    let has_any = |folder: &SourceFolder, names: &[&str]| {
        names.iter().any(|name| folder.find(name).is_some())
    };
    let mut projects = cwd
        .ancestors()
        .map(|path| sources.folder(path))
        .filter(|folder| has_any(folder, dependencies.project_files));
    let loose =
        || Some(sources.folder(cwd.clone())).filter(|here| here.loose_test(ecosystem).is_some());
    let project = projects.next().or_else(loose)?;
    let stands_alone =
        has_any(&project, dependencies.lock_files) || (dependencies.is_workspace)(&project);
    let workspace = projects.find(|above| !stands_alone && (dependencies.is_workspace)(above));
    let root = workspace.unwrap_or_else(|| project.clone());
    Some((project, root))
}

fn add_stamps(folder: &Path, depth: usize, stamp: &mut Hasher) {
    let Ok(found) = folder.metadata() else { return };
    stamp.update(format!(
        "{} {}.{}\n",
        found.ino(),
        found.mtime(),
        found.mtime_nsec()
    ));
    let entries = (depth > 0).then(|| folder.read_dir().ok()).flatten();
    for entry in entries.into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            add_stamps(&entry.path(), depth - 1, stamp);
        }
    }
}
