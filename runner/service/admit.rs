//! Admission: from what was asked to a request that is fixed for good, or to a refusal.

use std::borrow::Cow;
use std::num::NonZeroUsize;

use jiff::{SignedDuration, Timestamp};

use super::judging::BaseSource;
use super::{RunSpec, Service};
use crate::credentials::Secrets;
use crate::machine;
use crate::model::{
    BackendKind, Check, EnvironmentSpec, Error, InputCode, Judging, RepoPath, Request, RequestId, Result, Snapshot,
};
use crate::policy::{PROJECT_FILE, Policy, Project, SetupNetwork};
use crate::project::{Demands, Sources};
use crate::sandbox::Backend;
use crate::snapshot::add_edits_since;

const MAX_TASK_NAME: usize = 200;

pub(super) struct Admission<'a> {
    pub ask: &'a RunSpec,
    pub policy: &'a Policy,
    pub secrets: &'a Secrets,
    pub snapshot: &'a Snapshot,
    pub sources: Sources<'a>,
    pub here: &'a RepoPath,
}

impl Service {
    /// `checks` is filled in as soon as they are known, so that a refusal can list them.
    pub(super) fn admit(&self, admission: Admission, checks: &mut Vec<Check>) -> Result<(Request, Box<dyn Backend>)> {
        let base =
            admission.ask.base.as_ref().map(|base| self.find_base(base, None, admission.policy, admission.secrets));
        self.admit_on(base.transpose()?.as_ref(), admission, checks)
    }

    /// The same, with a base that the caller has found. Only so can it be a revision.
    pub(super) fn admit_on(
        &self,
        base: Option<&BaseSource>,
        admission: Admission,
        checks: &mut Vec<Check>,
    ) -> Result<(Request, Box<dyn Backend>)> {
        let Admission { ask, policy, secrets, snapshot, sources, here } = admission;
        let project = super::capture::project_in(sources)?;
        let ask = &*self.with_defaults(ask, &project);
        let has_own_checks = ask.criteria.iter().any(|criterion| criterion.command.is_some());
        if ask.checks.is_empty() && ask.only.is_empty() {
            super::capture::refuse_uncaptured_project(snapshot, sources.files, here)?;
        }
        let is_detected = ask.checks.is_empty() && ask.only.is_empty() && project.checks.is_empty() && !has_own_checks;
        let unread = here.join(PROJECT_FILE.as_bytes());
        if is_detected && !here.is_root() && sources.files.has(&unread) {
            return Err(Error::invalid(
                InputCode::Config,
                format!("{unread} is not read, because only the tree's root may hold one."),
                "Move it to the root and give its checks a `cwd`, or name a command.",
            ));
        }
        let detected = if is_detected { sources.detect(here)? } else { None };
        let ask =
            &detected.map_or(Cow::Borrowed(ask), |check| Cow::Owned(RunSpec { checks: vec![check], ..ask.clone() }));
        let criteria;
        (*checks, criteria) = policy.admit_checks(ask, &project, here)?;
        refuse_credentials_in_checks(checks, secrets)?;
        let mut judging =
            Judging { criteria, spec: ask.spec.clone(), asked: policy.asked(ask, &project)?, ..Judging::default() };
        check_judging(&judging, ask, secrets)?;
        let mut dated = snapshot.clone();
        match base {
            Some(base) => {
                add_edits_since(self.files_of(base)?, &mut dated, sources.files)?;
                let (base, findings) =
                    self.describe_change(base, (snapshot, sources.files), checks, ask.must_change, policy)?;
                (judging.base, judging.findings) = (Some(base), findings);
            }
            None if ask.must_change || checks.iter().any(|check| check.fails_on_base) => {
                let what = if ask.must_change { "--must-change" } else { "A check that must fail on the base" };
                return Err(Error::invalid(
                    InputCode::Usage,
                    format!("{what} needs a base, and the request has none."),
                    "Add --base REV, as in `--base HEAD` or `--base origin/main`.",
                ));
            }
            None => {}
        }
        let host_variables = &self.surroundings.variables;
        let mut env_spec = policy.admit_environment(ask, &project, host_variables, secrets)?;
        let demands = Demands {
            snapshot,
            checks,
            is_detected,
            host_variables,
            setup: ask.setup,
            project_setup: project.setup.as_ref(),
            git: ask.git || project.environment.git,
            network: policy.settings.setup.network,
            warm_caches: policy.settings.setup.warm_caches,
        };
        sources.provision(&mut env_spec, &demands)?;
        refuse_credentials_in_wishes(&env_spec, secrets)?;

        let backend = self.backend(env_spec.backend)?;
        let required = env_spec.require.iter().map(|requirement| requirement.tool.clone());
        let words: Vec<_> = words_of(checks).chain(required).collect();
        let mut environment = backend.resolve(&env_spec, snapshot.origin.path().map(|path| &**path), &words)?;
        self.refuse_visible_key(&environment)?;
        if !env_spec.require.is_empty() {
            // A required tool may be in a dependency folder, and a sandbox can be given only what is stored.
            sources.files.store_dependencies()?;
        }
        environment.requirements = self.probe(&*backend, &environment, &env_spec.require)?;

        let asks_for_network =
            policy.settings.setup.network == SetupNetwork::Approval && self.setup_needs_network(&environment)?;
        let created_at = Timestamp::now();
        let life = SignedDuration::from_millis(policy.settings.retention.unexecuted.0.cast_signed());
        let mut request = Request {
            id: RequestId(machine::random()?),
            created_at,
            expires_at: created_at.checked_add(life).unwrap_or(Timestamp::MAX),
            requester: self.surroundings.user.clone(),
            agent: None,
            snapshot: dated,
            environment,
            policy: policy.admitted(),
            checks: checks.clone(),
            jobs: match (ask.jobs, checks.len()) {
                (_, 1) => 1,
                // The cluster does the scheduling.
                (None, count) if env_spec.backend == BackendKind::Kubernetes => count,
                (jobs, _) => jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get),
            },
            fail_fast: ask.fail_fast,
            allow_changed: false,
            needs_approval: policy.needs_approval() || asks_for_network || self.has_new_criteria(&judging, policy)?,
            judging,
        };
        self.assign_task(ask, &mut request)?;
        Ok((request, backend))
    }

    /// A server may have an environment for requests that name none.
    pub(super) fn with_defaults<'a>(&self, ask: &'a RunSpec, project: &Project) -> Cow<'a, RunSpec> {
        match &self.surroundings.hosting {
            Some(hosting) if ask.backend.is_none() => {
                let image =
                    ask.image.clone().or_else(|| project.environment.image.clone()).or_else(|| hosting.image.clone());
                Cow::Owned(RunSpec { backend: hosting.backend, image, ..ask.clone() })
            }
            _ => Cow::Borrowed(ask),
        }
    }

    /// Whether the policy wants criteria approved, and nobody has approved these.
    fn has_new_criteria(&self, judging: &Judging, policy: &Policy) -> Result<bool> {
        let Some(first) = judging.criteria.first().filter(|_| policy.settings.judging.approve_criteria) else {
            return Ok(false);
        };
        let approved = self.store()?.read(|transaction| transaction.approved_requests_with(first.digest))?;
        let policy = policy.admitted();
        Ok(!approved.iter().any(|record| {
            let backend = record.request.environment.backend;
            record.request.policy.key(backend) == policy.key(backend)
                && record.request.judging.criteria_digest() == judging.criteria_digest()
        }))
    }
}

fn check_judging(judging: &Judging, ask: &RunSpec, secrets: &Secrets) -> Result<()> {
    if ask.task.as_ref().is_some_and(|name| name.trim().is_empty() || name.len() > MAX_TASK_NAME) {
        let message = format!("The task's name is empty, or longer than {MAX_TASK_NAME} bytes.");
        return Err(Error::invalid(InputCode::Usage, message, "Give a short name, such as a ticket's."));
    }
    let criteria = judging
        .criteria
        .iter()
        .flat_map(|criterion| [&criterion.id, &criterion.text])
        .map(|text| (text, "A criterion"));
    let others = [(&judging.spec, "The specification"), (&ask.task, "The task's name")]
        .into_iter()
        .filter_map(|(text, place)| Some((text.as_ref()?, place)));
    criteria.chain(others).try_for_each(|(text, place)| refuse_credential(text, place, secrets))
}

/// The words that may name a tool.
pub(super) fn words_of(checks: &[Check]) -> impl Iterator<Item = String> {
    checks.iter().flat_map(|check| check.command.words())
}

pub(super) fn refuse_credential(text: &str, place: &str, secrets: &Secrets) -> Result<()> {
    match secrets.find(text.as_bytes()) {
        Some(source) => Err(source.refusal(place, "A made-up token belongs in a tracked test fixture.").into()),
        None => Ok(()),
    }
}

pub(super) fn refuse_credentials_in_checks(checks: &[Check], secrets: &Secrets) -> Result<()> {
    for (number, check) in (1..).zip(checks) {
        // Quoting can hide a value in one form of the command, and not in the other.
        let command = format!("{}\n{}", check.command, check.command.words().join("\n"));
        let paths = check
            .outputs
            .iter()
            .chain([&check.cwd])
            .chain(&check.junit)
            .map(RepoPath::to_string)
            .collect::<Vec<_>>()
            .join("\n");
        let fields = [
            ("command", Some(&command)),
            ("purpose", check.purpose.as_ref()),
            ("name", check.name.as_ref()),
            ("folder or output", Some(&paths)),
        ];
        for (field, text) in fields {
            text.map_or(Ok(()), |text| refuse_credential(text, &format!("The {field} of check {number}"), secrets))?;
        }
    }
    Ok(())
}

fn refuse_credentials_in_wishes(env_spec: &EnvironmentSpec, secrets: &Secrets) -> Result<()> {
    for (name, value) in &env_spec.variables {
        refuse_credential(name, "The name of a variable", secrets)?;
        refuse_credential(value, &format!("The variable {name}"), secrets)?;
    }
    env_spec
        .require
        .iter()
        .try_for_each(|requirement| refuse_credential(&requirement.tool, "A requirement", secrets))?;
    env_spec.setup.iter().try_for_each(|step| refuse_credential(&step.command, "The setup command", secrets))?;
    env_spec.image.iter().try_for_each(|image| refuse_credential(image, "The image's name", secrets))
}
