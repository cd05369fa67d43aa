//! The facts that the rule weighs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::evidence::{History, Run};
use crate::model::{
    Asked, BuiltOn, Check, Digest, ProtectedChange, RepoPath, RequestId, Result, settings,
};
use crate::policy::{Policy, Project, RunSpec};

/// The run that answers for one required check.
#[derive(Clone, Serialize, Deserialize)]
pub struct GateEvidence {
    pub check: String,
    pub request: RequestId,
    pub index: usize,
    pub receipt: Option<Digest>,
}

/// What a trusted `proctor.toml` and the policy ask of a run.
#[derive(Clone, Debug)]
pub struct Required {
    pub checks: Vec<Check>,
    pub asked: Asked,
    pub has_project_setup: bool,
    pub needs_judgement: bool,
    /// The policy's settings. `None` takes each run's own.
    pub policy: Option<Value>,
}

impl Required {
    /// `defaults` holds the environment that a server gives to requests which name none.
    pub fn of(project: &Project, policy: &Policy, defaults: &RunSpec) -> Result<Self> {
        let spec = RunSpec {
            only: project.required(),
            ..defaults.clone()
        };
        let checks = if spec.only.is_empty() {
            Vec::new()
        } else {
            policy.admit_checks(&spec, project, &RepoPath::root())?.0
        };
        Ok(Self {
            checks,
            asked: policy.asked(&spec, project)?,
            has_project_setup: project
                .setup
                .as_ref()
                .is_some_and(|setup| setup.command.is_some()),
            needs_judgement: project.gate.judge,
            policy: Some(policy.admitted().settings),
        })
    }
}

/// The policy's rules for the gate itself.
#[derive(Clone, Debug)]
pub struct GateRules {
    pub gate: settings::Gate,
    pub judging: settings::Judging,
    pub allows_self_approval: bool,
    /// The held-out tests as they are now, by the name of their check. Empty where their folders are not at hand.
    pub held_out: BTreeMap<String, Option<Digest>>,
}

impl GateRules {
    pub fn of(policy: &Policy) -> Self {
        Self {
            gate: policy.settings.gate.clone(),
            judging: policy.settings.judging.clone(),
            allows_self_approval: policy.settings.admission.self_approval,
            held_out: BTreeMap::new(),
        }
    }

    pub fn needs_judgement(&self, required: &Required) -> bool {
        let has_held_out_tests = |check| self.judging.held_out_for(check).is_some();
        required.needs_judgement
            || self.gate.judge
            || self.gate.unnoticed_lines
            || required.checks.iter().any(has_held_out_tests)
    }
}

#[derive(Clone, Debug)]
pub struct GateCase {
    pub snapshot: Digest,
    /// The ids that the base goes by. There is none for a request that is judged alone, and had no base.
    pub bases: Vec<Digest>,
    pub required: Required,
    /// What the base itself requires. Only these clear what a challenge found, so that a check which the trusted ref
    /// adds later can close a gate and never open one.
    pub checks_of_base: Vec<Check>,
    pub rules: GateRules,
    pub protected: Vec<ProtectedChange>,
    /// The submodules that the change adds or moves, and that are not checked out.
    pub unseen_submodules: Vec<RepoPath>,
    /// The files that make must have seen as newer than the rest, or it would have taken stale ones for fresh.
    pub dated_later: Vec<RepoPath>,
    /// The commits of warm builds that are not known to be in the history of the base or of the trusted ref.
    pub foreign_commits: Vec<String>,
    /// Starts of checks with declared inputs, on other snapshots in which those are the same: each run, and its check.
    pub starts_elsewhere: Vec<(Run, usize)>,
    /// The requests on the snapshot, and the other attempts at its change.
    pub history: History,
    /// Who asks.
    pub asker: Option<String>,
    /// The command that would make the missing evidence.
    pub rerun: String,
    /// The one that would also judge it.
    pub rejudge: String,
    /// The trusted ref, if its `proctor.toml` has changed since the base.
    pub moved_on: Option<String>,
}

impl GateCase {
    /// One request of the history, against its own checks and its own base.
    pub fn of_run(run: &Run, history: History, rules: GateRules) -> Self {
        Self {
            snapshot: run.snapshot,
            bases: run.base.iter().map(|base| base.id).collect(),
            required: Required {
                checks: run.checks.clone(),
                asked: run.asked.clone(),
                has_project_setup: false,
                needs_judgement: false,
                policy: None,
            },
            checks_of_base: run.checks.clone(),
            rules,
            protected: run
                .base
                .iter()
                .flat_map(|base| base.protected.clone())
                .collect(),
            unseen_submodules: Vec::new(),
            dated_later: Vec::new(),
            foreign_commits: Vec::new(),
            starts_elsewhere: Vec::new(),
            history,
            asker: None,
            rerun: "proctor run".to_owned(),
            rejudge: "proctor judge".to_owned(),
            moved_on: None,
        }
    }

    /// Latest first.
    pub(super) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.history.on(self.snapshot).rev()
    }

    /// A build of the very snapshot shows no less than a cold check does.
    pub(super) fn trusts(&self, built_on: &BuiltOn) -> bool {
        let is_known =
            built_on.snapshot == self.snapshot || self.bases.contains(&built_on.snapshot);
        is_known && built_on.earlier_builds == 0 || !self.foreign_commits.contains(&built_on.commit)
    }

    pub fn untrusted_builds(&self) -> Vec<BuiltOn> {
        let results = self
            .runs()
            .filter(|run| run.pull.is_none())
            .flat_map(|run| &run.results);
        let layers = results.flat_map(|result| &result.layers);
        let builds = layers.filter_map(|layer| layer.built_on.clone());
        let mut builds: Vec<_> = builds.filter(|built_on| !self.trusts(built_on)).collect();
        builds.dedup_by_key(|built_on| built_on.snapshot);
        builds
    }

    pub(super) fn is_on_base(&self, run: &Run) -> bool {
        run.base
            .as_ref()
            .is_some_and(|base| self.bases.contains(&base.id))
    }
}
