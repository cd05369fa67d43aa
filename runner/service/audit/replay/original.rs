//! Asking again for what a receipt says was asked.

use serde::Deserialize;

use crate::model::{
    Check, CheckDraft, Environment, Finding, Layer, LayerKind, Limit, Outcome, RepoPath, RequestId,
    Snapshot, Span,
};
use crate::policy::RunSpec;

#[derive(Deserialize)]
pub struct Original {
    pub request: RequestId,
    pub snapshot: Snapshot,
    pub environment: OriginalEnvironment,
    pub fail_fast: bool,
    pub checks: Vec<OriginalCheck>,
    pub findings: Vec<Finding>,
}

#[derive(Deserialize)]
pub struct OriginalEnvironment {
    pub admitted: Environment,
}

#[derive(Deserialize)]
pub struct OriginalCheck {
    #[serde(flatten)]
    pub check: Check,
    pub outcome: Outcome,
    pub layers: Vec<Layer>,
}

fn has_step(environment: &Environment, kind: LayerKind) -> bool {
    environment.setup.iter().any(|step| step.kind == kind)
}

impl Original {
    /// Runs on the base, criteria and tasks judge a change, and are no part of a replay.
    pub fn spec(&self) -> RunSpec {
        let environment = &self.environment.admitted;
        let limits = &environment.limits;
        let demands = |limit| limits.demanded.contains(&limit);
        let name_of = |number: &usize| self.checks.get(number.checked_sub(1)?)?.check.name.clone();
        let text = |path: &RepoPath| path.as_path().to_string_lossy().into_owned();
        let from_cwd = |check: &Check, path: &RepoPath| {
            "../".repeat(check.cwd.components().count()) + &text(path)
        };
        let checks = self
            .checks
            .iter()
            .map(|OriginalCheck { check, .. }| CheckDraft {
                name: check.name.clone(),
                purpose: check.purpose.clone(),
                cwd: Some(text(&check.cwd)),
                timeout: Some(Span(check.timeout_ms)),
                expect_exit: Some(check.expected_exit),
                outputs: check
                    .outputs
                    .iter()
                    .map(|path| from_cwd(check, path))
                    .collect(),
                junit: check.junit.as_ref().map(|path| from_cwd(check, path)),
                min_tests: check.min_tests,
                inputs: check.inputs.clone(),
                needs: check.needs.iter().filter_map(name_of).collect(),
                ..CheckDraft::new(check.command.clone())
            });
        RunSpec {
            checks: checks.collect(),
            backend: Some(environment.backend),
            image: environment
                .image
                .as_ref()
                .map(|image| image.reference.clone()),
            workspace: Some(environment.workspace),
            memory: limits.memory.filter(|_| demands(Limit::Memory)),
            processes: limits
                .processes
                .filter(|_| demands(Limit::Processes))
                .and_then(|most| most.try_into().ok()),
            cpus: limits.cpus.filter(|_| demands(Limit::Cpus)),
            fail_fast: self.fail_fast,
            git: has_step(environment, LayerKind::Git),
            ..Default::default()
        }
    }

    /// Adds what the requester must have chosen, because the `plain` environment has it otherwise.
    pub fn with_choices(&self, spec: RunSpec, plain: &Environment) -> RunSpec {
        let original = &self.environment.admitted;
        // Another host's folders, as on its PATH, lead nowhere on this one.
        let is_chosen = |(name, value): &(&String, &String)| match plain.variables.get(*name) {
            Some(usual) => usual != *value && (original.host.is_none() || !usual.starts_with('/')),
            None => true,
        };
        let installs = |environment| has_step(environment, LayerKind::Setup);
        RunSpec {
            env: original
                .variables
                .iter()
                .filter(is_chosen)
                .map(|(name, value)| format!("{name}={value}"))
                .collect(),
            require: original
                .requirements
                .keys()
                .filter_map(|text| text.parse().ok())
                .collect(),
            setup: Some(installs(original)).filter(|&did| did != installs(plain)),
            ..spec
        }
    }
}
