//! Where a request's checks run.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cluster::{Placement, PodRecord};
use super::{
    BackendKind, Blocker, BlockerCode, Cluster, Cpus, Digest, HostPath, Layer, RepoPath,
    Requirement, SetupStep, Size, WorkspaceMode, named_enum,
};

named_enum! {
    /// A limit that not every machine can enforce.
    Limit {
        Memory = "memory",
        Processes = "processes",
        Cpus = "cpus",
    }
}

/// The environment that the policy allows a request, before a backend has said what it really is.
#[derive(Clone, Debug, Default)]
pub struct EnvironmentSpec {
    pub backend: BackendKind,
    pub image: Option<String>,
    pub may_pull: bool,
    pub workspace: WorkspaceMode,
    pub variables: BTreeMap<String, String>,
    pub limits: Limits,
    pub require: Vec<Requirement>,
    /// The engine's runtime, such as gVisor's.
    pub runtime: Option<String>,
    pub layers: Vec<Layer>,
    pub setup: Vec<SetupStep>,
    /// What the project's ecosystems ask for. Each yields to a wished variable.
    pub defaults: BTreeMap<String, String>,
    /// Variables that name a folder in the workspace, each with the text that comes before the folder.
    pub folders: BTreeMap<String, (&'static str, RepoPath)>,
    /// The first holds for every check, unless another is nearer to it.
    pub activations: Vec<Activation>,
    /// A virtual environment outside the tree, and the variable that activates it.
    pub host_environment: Option<(&'static str, HostPath)>,
    /// The host's package caches, which a sandbox without an image gets copy-on-write.
    pub host_caches: Vec<HostPath>,
    /// Toolchains and settings on the host that `PATH` does not lead to.
    pub host_toolchains: Vec<HostPath>,
    pub cluster: Cluster,
}

impl EnvironmentSpec {
    /// A sandbox with nothing in it but the backend's defaults.
    pub fn plain(backend: BackendKind, image: Option<String>) -> Self {
        Self {
            backend,
            image,
            ..Self::default()
        }
    }

    /// The parts of an environment that do not depend on the backend. A wished variable beats a default.
    pub fn environment(
        &self,
        platform: String,
        workspace_path: HostPath,
        mut defaults: BTreeMap<String, String>,
    ) -> Environment {
        defaults.extend(self.defaults.clone());
        for (name, (prefix, folder)) in &self.folders {
            let folder = workspace_path.join(folder.as_path());
            defaults.insert(name.clone(), format!("{prefix}{}", folder.display()));
        }
        if let Some(first) = self.activations.first() {
            first.apply(&workspace_path, &mut defaults);
        }
        defaults.extend(self.variables.clone());
        Environment {
            backend: self.backend,
            image: None,
            host: None,
            platform,
            variables: defaults,
            workspace: self.workspace,
            workspace_path,
            network: "none".to_owned(),
            limits: self.limits.clone(),
            requirements: BTreeMap::new(),
            runtime: self.runtime.clone(),
            layers: self.layers.clone(),
            setup: self.setup.clone(),
            cluster: None,
            activations: match self.activations.as_slice() {
                [_] => Vec::new(),
                several => several.to_vec(),
            },
        }
    }
}

/// A virtual environment in the workspace. It serves the checks in the folder that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Activation {
    pub variable: String,
    pub folder: RepoPath,
}

impl Activation {
    fn apply(&self, workspace: &HostPath, variables: &mut BTreeMap<String, String>) {
        let folder = workspace.join(self.folder.as_path()).display().to_string();
        if let Some(path) = variables.get_mut("PATH") {
            *path = format!("{folder}/bin:{path}");
        }
        variables.insert(self.variable.clone(), folder);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Environment {
    pub backend: BackendKind,
    pub image: Option<Image>,
    pub host: Option<Host>,
    pub platform: String,
    pub variables: BTreeMap<String, String>,
    pub workspace: WorkspaceMode,
    /// Where the snapshot is mounted.
    pub workspace_path: HostPath,
    pub network: String,
    pub limits: Limits,
    /// Each requirement, with the version that met it.
    pub requirements: BTreeMap<String, Option<String>>,
    pub runtime: Option<String>,
    /// The dependency folders that were captured with the tree.
    pub layers: Vec<Layer>,
    /// The steps that make further layers. Each check's result names the layers that they gave.
    pub setup: Vec<SetupStep>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Box<Placement>>,
    /// Where a request spans several virtual environments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub activations: Vec<Activation>,
}

impl Environment {
    /// As a command that starts in this folder gets it.
    pub fn in_folder(&self, cwd: &RepoPath) -> Cow<'_, Self> {
        let serves = |above: &RepoPath| {
            let mut all = self.activations.iter();
            all.find(|activation| activation.folder.parent().as_ref() == Some(above))
        };
        let mut environment = Cow::Borrowed(self);
        if let Some(nearest) = cwd.ancestors().find_map(|above| serves(&above)) {
            nearest.apply(&self.workspace_path, &mut environment.to_mut().variables);
        }
        environment
    }

    pub fn digest(&self) -> Digest {
        Digest::of_json(self)
    }

    /// Names the layer that a setup step gives, on top of the `earlier` ones. Limits, and the tools that
    /// the checks happen to name, make no difference to it.
    pub fn setup_key(&self, step: &impl Serialize, earlier: &[Layer]) -> Digest {
        let host = self.host.clone().map(|host| Host {
            tools: BTreeMap::new(),
            ..host
        });
        let image = self.image.as_ref().map(|image| &image.digest);
        let context = serde_json::json!([
            self.backend,
            image,
            host,
            self.platform,
            self.variables,
            self.workspace_path
        ]);
        Digest::of_json(&serde_json::json!([context, step, earlier]))
    }
}

/// An image, pinned to the digest that its reference had at admission.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Image {
    pub reference: String,
    pub digest: String,
}

impl Image {
    pub fn is_named(&self, name: &str) -> bool {
        name == self.digest
            || name.trim_end_matches(":latest") == self.reference.trim_end_matches(":latest")
    }
}

/// A host's fingerprint. It notices change; unlike an image's digest, it does not pin every byte.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Host {
    pub os: String,
    pub kernel: String,
    pub packages: Digest,
    /// Where the sandbox has its empty home folder.
    pub home: HostPath,
    /// Each program on `PATH` that a check names.
    pub tools: BTreeMap<String, Digest>,
    /// Each folder outside the system's that the sandbox sees, with the digest of its package listings.
    pub toolchains: BTreeMap<HostPath, Digest>,
    /// Package caches, which the sandbox sees copy-on-write. A lock file, not the cache, says what is used.
    pub caches: BTreeSet<HostPath>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Limits {
    pub memory: Option<Size>,
    pub processes: Option<u32>,
    pub cpus: Option<Cpus>,
    /// A check does not start unless these are enforced. The others are applied where they can be.
    pub demanded: BTreeSet<Limit>,
}

impl Limits {
    pub fn is_set(&self, limit: Limit) -> bool {
        match limit {
            Limit::Memory => self.memory.is_some(),
            Limit::Processes => self.processes.is_some(),
            Limit::Cpus => self.cpus.is_some(),
        }
    }

    /// Blocks if a demanded limit is among those that a sandbox could not apply.
    pub fn check_demands(&self, unenforced: &BTreeSet<Limit>, remedy: &str) -> Result<(), Blocker> {
        match self.demanded.intersection(unenforced).next() {
            None => Ok(()),
            Some(limit) => Err(Blocker::new(
                BlockerCode::SandboxUnavailable,
                format!(
                    "This sandbox cannot enforce the {limit} limit, so a check that demands it is blocked."
                ),
                remedy,
            )),
        }
    }
}

/// What a sandbox really held a check to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Enforced {
    pub read_only_root: bool,
    pub read_only_source: bool,
    pub no_network: bool,
    pub non_root: bool,
    pub no_capabilities: bool,
    pub seccomp: bool,
    pub time: bool,
    pub output: bool,
    pub memory: Option<Size>,
    pub processes: Option<u32>,
    pub cpus: Option<Cpus>,
    /// Limits that were set and not demanded, and that the sandbox could not apply.
    pub not_enforced: BTreeSet<Limit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<Box<PodRecord>>,
}

impl Enforced {
    /// A sandbox that lacks any of the isolation never starts a check, unless the policy excuses a cluster's network.
    pub fn isolated(environment: &Environment, not_enforced: BTreeSet<Limit>) -> Self {
        let limits = &environment.limits;
        let holds = |limit| !not_enforced.contains(&limit);
        Self {
            read_only_root: true,
            read_only_source: environment.workspace == WorkspaceMode::ReadOnly,
            no_network: true,
            non_root: true,
            no_capabilities: true,
            seccomp: true,
            time: true,
            output: true,
            memory: limits.memory.filter(|_| holds(Limit::Memory)),
            processes: limits.processes.filter(|_| holds(Limit::Processes)),
            cpus: limits.cpus.filter(|_| holds(Limit::Cpus)),
            not_enforced,
            pod: None,
        }
    }
}

/// One line for each field that differs, as `field: was A, now B`.
pub fn differences(admitted: &impl Serialize, now: &impl Serialize) -> Vec<String> {
    fn compare(field: &str, was: &Value, now: &Value, lines: &mut Vec<String>) {
        if let (Value::Object(was), Value::Object(now)) = (was, now) {
            for key in was.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
                let inner = if field.is_empty() {
                    key.clone()
                } else {
                    format!("{field}.{key}")
                };
                compare(
                    &inner,
                    was.get(key).unwrap_or(&Value::Null),
                    now.get(key).unwrap_or(&Value::Null),
                    lines,
                );
            }
        } else if was != now {
            lines.push(format!("{field}: was {}, now {}", brief(was), brief(now)));
        }
    }

    fn brief(value: &Value) -> String {
        match value {
            Value::Null => "absent".to_owned(),
            Value::String(text) if text.trim_start_matches("sha256:").parse::<Digest>().is_ok() => {
                format!("{}…", &text[..text.len() - 52])
            }
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }

    let mut lines = Vec::new();
    compare(
        "",
        &serde_json::json!(admitted),
        &serde_json::json!(now),
        &mut lines,
    );
    lines
}
