//! A receipt read back as the facts that the rule for evidence takes.

use serde::de::IgnoredAny;

use super::predicate::{EnvironmentEntry, Predicate};
use crate::evidence::{Required, Run, RunPolicy, has_project_setup};
use crate::model::identity::Settings;
use crate::model::{Asked, Digest, Environment, LayerKind, Remark, matches_name};

/// The variables that proctor 0.1.0 set by itself. Its receipts do not say which others were asked for.
const UNASKED_VARIABLES: &str = "CI HOME LANG LOGNAME PATH TERM USER CARGO_HOME CARGO_NET_OFFLINE CONDA_PREFIX \
    COREPACK_* DOTNET_* GOPATH GOPROXY GOROOT GRADLE_USER_HOME JAVA_HOME MAVEN_ARGS NODE_PATH NUGET_PACKAGES \
    PIP_NO_INDEX PNPM_HOME PYENV_ROOT PYENV_VERSION PYTHONPATH RUSTUP_HOME RUSTUP_TOOLCHAIN UV_* VIRTUAL_ENV \
    npm_config_*";

pub type Receipted = Predicate<IgnoredAny>;

impl Receipted {
    /// The image that the request would have had if it had named none.
    pub fn usual_image(&self) -> Option<String> {
        let EnvironmentEntry {
            admitted,
            asked,
            usual_image,
            ..
        } = &self.environment;
        match asked {
            Some(_) => usual_image.clone(),
            None if self.requester.unauthenticated => None,
            None => admitted.image.as_ref().map(|image| image.reference.clone()),
        }
    }

    pub fn into_run(
        self,
        snapshot: Digest,
        receipt: Digest,
        remarks: Vec<Remark>,
        required: Option<&Required>,
    ) -> Run {
        let checks = self
            .checks
            .iter()
            .map(|check| check.declared.clone())
            .collect();
        let results = self
            .checks
            .into_iter()
            .map(|check| check.into_result(&self.findings))
            .collect();
        let EnvironmentEntry {
            admitted, asked, ..
        } = self.environment;
        let wanted = required
            .map(|required| required.asked.clone())
            .unwrap_or_default();
        Run {
            id: self.request,
            requester_aliases: self.requester.aliases().cloned().collect(),
            requester: self.requester.name,
            snapshot,
            repository: self.repository,
            pull: self.pull,
            authors: self.authors,
            is_rebased: false,
            is_revoked: false,
            task: self.task,
            base: self.base,
            policy: RunPolicy {
                name: self.policy.name,
                digest: self.policy.digest,
                settings: Settings::new(),
                trusted_ref: None,
            },
            backend: admitted.backend,
            asked: asked.unwrap_or_else(|| asked_in(&admitted, wanted)),
            has_project_setup: has_project_setup(&admitted),
            has_installed: !admitted.layers.is_empty(),
            dated_later: None,
            criteria: self.criteria,
            spec: self.spec.map(|spec| spec.sha256),
            verdict: Some(self.verdict),
            receipt: Some(receipt),
            findings: self
                .findings
                .into_iter()
                .filter(|finding| finding.check.is_none())
                .collect(),
            checks,
            results,
            remarks,
            is_carried: false,
        }
    }
}

/// What must have been asked for to get this environment: `wanted`, except where the environment shows otherwise.
fn asked_in(environment: &Environment, wanted: Asked) -> Asked {
    let variables = &environment.variables;
    let is_met = |entry: &&String| {
        entry
            .split_once('=')
            .is_none_or(|(name, value)| variables.get(name).is_some_and(|found| found == value))
    };
    let mut explained: Vec<_> = UNASKED_VARIABLES
        .split_whitespace()
        .map(str::to_owned)
        .collect();
    explained.extend(
        wanted
            .env
            .iter()
            .filter(is_met)
            .filter_map(|entry| entry.split('=').next().map(str::to_owned)),
    );
    let others = variables
        .iter()
        .filter(|(name, _)| !matches_name(&explained, name));
    let others = others.map(|(name, value)| format!("{name}={value}"));
    Asked {
        image: environment
            .image
            .as_ref()
            .map(|image| image.reference.clone()),
        workspace: Some(environment.workspace),
        env: wanted
            .env
            .iter()
            .filter(is_met)
            .cloned()
            .chain(others)
            .collect(),
        // A backend adds limits of its own, and demands none of them.
        limits: if environment.limits.demanded.is_empty() && wanted.limits.demanded.is_empty() {
            wanted.limits
        } else {
            environment.limits.clone()
        },
        require: wanted
            .require
            .into_iter()
            .filter(|tool| environment.requirements.contains_key(&tool.to_string()))
            .collect(),
        git: environment
            .setup
            .iter()
            .any(|step| step.kind == LayerKind::Git),
        setup: wanted.setup,
    }
}
