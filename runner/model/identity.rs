//! Identity keys: when two policies, environments, checks or requests are the same.
//!
//! Each key names its fields, so a field that a struct gains changes none by accident. A later field joins a key
//! only when it differs from what its absence meant, which leaves the keys of earlier evidence as they were.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    AdmittedPolicy, BackendKind, Check, Digest, Environment, Host, Layer, Limits, Request, SetupStep, Snapshot,
};

/// What a policy's setting has a say in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Bearing {
    /// Whether, where or how a check runs. Evidence holds only while it stays the same.
    Run,
    /// The same, for a run on a cluster.
    ClusterRun,
    /// What a result holds, how long it is kept, or who may see it. Evidence holds, but is not reused.
    Result,
    /// A quota, or a rule that the gate applies afresh.
    Nothing,
}

/// A section stands for all its settings.
const SETTINGS: &[(&str, Bearing)] = &[
    ("admission.approval", Bearing::Run),
    ("admission.backends", Bearing::Run),
    ("admission.images", Bearing::Run),
    ("admission.pull", Bearing::Nothing),
    ("admission.require_image", Bearing::Run),
    ("admission.runtime", Bearing::Run),
    ("admission.self_approval", Bearing::Run),
    ("admission.workspaces", Bearing::Run),
    ("credentials.allow_paths", Bearing::Run),
    ("credentials.allow_variables", Bearing::Run),
    ("credentials.protect", Bearing::Run),
    ("credentials.values", Bearing::Run),
    ("gate.allow_base", Bearing::Nothing),
    ("gate.allow_installed", Bearing::Nothing),
    ("gate.challenge", Bearing::Nothing),
    ("gate.review", Bearing::Result),
    ("gate.sign_off", Bearing::Nothing),
    ("gate.trusted_ref", Bearing::Nothing),
    ("hosting", Bearing::Nothing),
    ("judging.approve_criteria", Bearing::Run),
    ("judging.attempts", Bearing::Nothing),
    ("judging.blind_review", Bearing::Result),
    ("judging.challenge_files", Bearing::Nothing),
    ("judging.challenge_time", Bearing::Nothing),
    ("judging.protected", Bearing::Result),
    ("judging.protected_paths", Bearing::Result),
    ("judging.test_paths", Bearing::Run),
    ("kubernetes.allow_unenforced_network", Bearing::ClusterRun),
    ("kubernetes.canary_image", Bearing::ClusterRun),
    ("kubernetes.cpu_request", Bearing::Nothing),
    ("kubernetes.disk", Bearing::Result),
    ("kubernetes.memory_request", Bearing::Nothing),
    ("kubernetes.namespace", Bearing::ClusterRun),
    ("kubernetes.node_selector", Bearing::ClusterRun),
    ("kubernetes.node_timeout", Bearing::Nothing),
    ("kubernetes.runtime_class", Bearing::ClusterRun),
    ("kubernetes.schedule_timeout", Bearing::Nothing),
    ("kubernetes.tolerations", Bearing::ClusterRun),
    ("limits.artifacts", Bearing::Result),
    ("limits.checks", Bearing::Nothing),
    ("limits.command", Bearing::Nothing),
    ("limits.config", Bearing::Nothing),
    ("limits.cpus", Bearing::Run),
    ("limits.enforce", Bearing::Run),
    ("limits.max_timeout", Bearing::Nothing),
    ("limits.memory", Bearing::Run),
    ("limits.output", Bearing::Result),
    ("limits.processes", Bearing::Run),
    ("limits.report", Bearing::Result),
    // It is compared as part of each check that states no time of its own.
    ("limits.timeout", Bearing::Nothing),
    ("limits.writes", Bearing::Result),
    ("retention.automatic", Bearing::Nothing),
    ("retention.gate_evidence", Bearing::Result),
    ("retention.output", Bearing::Result),
    ("retention.size", Bearing::Nothing),
    ("retention.snapshots", Bearing::Result),
    ("retention.unexecuted", Bearing::Result),
    ("setup.credentials", Bearing::Run),
    ("setup.network", Bearing::Run),
    ("setup.timeout", Bearing::Nothing),
    ("setup.warm_caches", Bearing::Run),
    ("snapshot", Bearing::Nothing),
    ("variables.pass", Bearing::Run),
    ("workspace.exempt", Bearing::Run),
];

/// Settings by their dotted names. One that is unset is left out.
pub type Settings = BTreeMap<String, Value>;

fn select(settings: &Value, is_wanted: impl Fn(Bearing) -> bool) -> Settings {
    let value_of = |name: &str| name.split('.').try_fold(settings, |table, key| table.get(key));
    SETTINGS
        .iter()
        .filter(|(_, bearing)| is_wanted(*bearing))
        .filter_map(|(name, _)| Some(((*name).to_owned(), value_of(name)?.clone())))
        .filter(|(_, value)| !value.is_null())
        .collect()
}

/// Those of a policy's settings that bear on a run on this backend.
pub fn run_settings(settings: &Value, backend: BackendKind) -> Settings {
    select(settings, |bearing| match bearing {
        Bearing::Run => true,
        Bearing::ClusterRun => backend == BackendKind::Kubernetes,
        Bearing::Result | Bearing::Nothing => false,
    })
}

impl AdmittedPolicy {
    /// Equal for policies under which a run on this backend is the same evidence.
    pub fn key(&self, backend: BackendKind) -> Digest {
        Digest::of_json(&json!(["proctor.policy-key/1", run_settings(&self.settings, backend)]))
    }
}

impl Environment {
    /// Equal for environments in which a check meets the same system.
    pub fn key(&self) -> Digest {
        let cluster = self.cluster.as_ref().map(|cluster| json!([cluster.server, cluster.namespace, cluster.image]));
        Digest::of_json(&json!(["proctor.environment-key/1", {
            "backend": self.backend,
            "image": self.image.as_ref().map(|image| &image.digest),
            "host": self.host.as_ref().map(host_identity),
            "platform": self.platform,
            "variables": self.variables,
            "workspace": self.workspace,
            "workspace_path": self.workspace_path,
            "network": self.network,
            "limits": limits_identity(&self.limits),
            "requirements": self.requirements,
            "runtime": self.runtime,
            "layers": self.layers.iter().map(layer_identity).collect::<Vec<_>>(),
            "setup": self.setup.iter().map(step_identity).collect::<Vec<_>>(),
            "cluster": cluster,
        }]))
    }
}

fn host_identity(host: &Host) -> Value {
    json!([host.os, host.kernel, host.packages, host.home, host.tools, host.toolchains, host.caches])
}

fn limits_identity(limits: &Limits) -> Value {
    json!([limits.memory, limits.processes, limits.cpus, limits.demanded])
}

fn layer_identity(layer: &Layer) -> Value {
    json!([layer.kind, layer.name, layer.digest, layer.paths])
}

fn step_identity(step: &SetupStep) -> Value {
    let SetupStep { kind, name, command, cwd, inputs, inputs_digest, stubs, outputs, network } = step;
    json!([kind, name, command, cwd, inputs, inputs_digest, stubs, outputs, network])
}

impl Snapshot {
    /// Whether the dates of its files may decide what a check does.
    pub fn is_built_by_date(&self) -> bool {
        self.manifests.iter().any(|name| ["Makefile", "makefile", "GNUmakefile"].contains(&name.as_str()))
    }
}

impl Check {
    /// What a criterion's digest covers of it. `needs` is left empty, since numbers shift when a check is added.
    pub fn definition(&self) -> Value {
        json!({
            "name": self.name,
            "command": self.command,
            "purpose": self.purpose,
            "cwd": self.cwd,
            "timeout_ms": self.timeout_ms,
            "expected_exit": self.expected_exit,
            "outputs": self.outputs,
            "needs": [],
            "junit": self.junit,
            "min_tests": self.min_tests,
            "fails_on_base": self.fails_on_base,
        })
    }

    /// Whether two starts on one snapshot are attempts at the same thing, whatever their environments.
    pub fn is_attempt_at(&self, other: &Self) -> bool {
        self.cwd == other.cwd && self.command.to_string() == other.command.to_string()
    }
}

impl Request {
    /// Equal for requests that ask the same question, and so may share an answer.
    pub fn reuse_key(&self) -> Digest {
        let judging = &self.judging;
        Digest::of_json(&json!(["proctor.request-key/2", {
            "requester": [self.requester.name, self.requester.unauthenticated],
            "agent": self.agent,
            "snapshot": self.snapshot.id,
            "repository": self.snapshot.has_repository(),
            // Committing a change regroups its edits, which is no reason to run a check again unless make sees them.
            "dates": self.snapshot.is_built_by_date().then_some(&self.snapshot.edits),
            "environment": self.environment.key(),
            "policy": self.policy.key(self.environment.backend),
            "result_settings": select(&self.policy.settings, |bearing| bearing == Bearing::Result),
            "checks": self.checks.iter().map(|check| json!([check.definition(), check.needs])).collect::<Vec<_>>(),
            "fail_fast": self.fail_fast,
            "base": judging.base.as_ref().map(|base| json!([base.id, base.protected])),
            "spec": judging.spec,
            "criteria": judging.criteria.iter().map(|criterion| json!([criterion.digest, criterion.checks])).collect::<Vec<_>>(),
            "task": judging.task.as_ref().map(|task| json!([task.name, task.given_name(), judging.repository])),
            "findings": judging.findings.iter().map(|finding| json!([finding.code, finding.effect])).collect::<Vec<_>>(),
            "asked": judging.asked,
        }]))
    }

    /// Equal for every start of one command in one folder of one snapshot. Ledgers hold it, so it never changes.
    pub fn attempt_key(&self, check: &Check) -> Digest {
        Digest::of_json(&json!([self.snapshot.id, check.command.to_string(), check.cwd]))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::model::{Command, EnvironmentSpec, Image, RepoPath};
    use crate::policy::Policy;

    fn default_policy() -> AdmittedPolicy {
        Policy::load(None, Path::new("/")).unwrap().admitted()
    }

    fn with(name: &str, value: Value) -> AdmittedPolicy {
        let mut policy = default_policy();
        let (section, key) = name.split_once('.').unwrap();
        policy.settings[section][key] = value;
        policy
    }

    #[test]
    fn every_setting_has_a_stated_bearing() {
        for (section, keys) in default_policy().settings.as_object().unwrap() {
            for key in keys.as_object().unwrap().keys() {
                let name = format!("{section}.{key}");
                assert!(SETTINGS.iter().any(|(listed, _)| *listed == name || listed == section), "{name}");
            }
        }
    }

    #[test]
    fn only_settings_that_bear_on_a_run_change_a_policys_key() {
        let usual = |backend| default_policy().key(backend);
        let native = BackendKind::Native;
        assert_eq!(with("hosting.queued", json!(7)).key(native), usual(native));
        assert_eq!(with("limits.from_a_later_release", json!(7)).key(native), usual(native));
        assert_ne!(with("workspace.exempt", json!(["*"])).key(native), usual(native));
        let moved = with("kubernetes.namespace", json!("elsewhere"));
        assert_eq!(moved.key(native), usual(native));
        assert_ne!(moved.key(BackendKind::Kubernetes), usual(BackendKind::Kubernetes));
    }

    /// Changing one of these voids evidence that users hold.
    #[test]
    fn keys_keep_their_released_values() {
        let policy = default_policy().key(BackendKind::Kubernetes);
        let mut environment = EnvironmentSpec::plain(BackendKind::Docker, None).environment(
            "linux/amd64".into(),
            "/w".into(),
            BTreeMap::new(),
        );
        environment.image = Some(Image { reference: "proctor/base".into(), digest: "sha256:00".into() });
        let check = Check::internal(Command::Shell("make".into()), RepoPath::root(), 1000);
        let keys = [policy, environment.key(), Digest::of_json(&check.definition())].map(|key| format!("{key:.16}"));
        assert_eq!(keys, ["0b670acb51a0d393", "239dc3344dc2f9e6", "70e867b379a9f695"]);
    }
}
