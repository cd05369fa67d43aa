//! The facts about one request that evidence is judged by. They come from a store, or from a bundle.

use serde::{Deserialize, Serialize};

use crate::model::identity::{Settings, run_settings};
use crate::model::{
    Asked, BackendKind, Base, BaseRun, Check, CheckResult, Criterion, Digest, Environment, Finding,
    Identity, PullRef, Record, Remark, RepoPath, Repository, RequestId, Said, Task, TestCounts,
    Verdict,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: RequestId,
    pub requester: String,
    /// The requester's address, and those whom they act for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requester_aliases: Vec<String>,
    pub snapshot: Digest,
    pub repository: Option<Repository>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull: Option<PullRef>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub authors: Vec<String>,
    pub task: Option<Task>,
    pub base: Option<Base>,
    pub policy: RunPolicy,
    pub backend: BackendKind,
    pub asked: Asked,
    /// The project's own `[setup]` command was among its steps.
    pub has_project_setup: bool,
    /// It used dependency folders from the requester's tree.
    pub has_installed: bool,
    /// The paths that its checks saw as newer than the rest. `None` if it was not captured from git.
    pub dated_later: Option<Vec<RepoPath>>,
    pub criteria: Vec<Criterion>,
    /// The digest of the specification.
    pub spec: Option<Digest>,
    pub verdict: Option<Verdict>,
    pub receipt: Option<Digest>,
    /// About the change as a whole.
    pub findings: Vec<Finding>,
    pub checks: Vec<Check>,
    /// One for each check, in order.
    pub results: Vec<CheckResult>,
    /// Oldest first.
    pub remarks: Vec<Remark>,
    /// It is on other bytes and in another task, and the change being judged still holds much of its own.
    pub is_carried: bool,
    /// It ran on another base with the same diff, and brings only what people decided.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rebased: bool,
    /// A revoked key signed its receipt. It can still speak against a change, and never for one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_revoked: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunPolicy {
    pub name: String,
    pub digest: Digest,
    /// Those that bear on the run.
    pub settings: Settings,
    pub trusted_ref: Option<String>,
}

impl Run {
    pub fn new(record: Record, remarks: Vec<Remark>) -> Self {
        let verdict = record.verdict();
        let request = record.request;
        let backend = request.environment.backend;
        let policy = RunPolicy {
            settings: run_settings(&request.policy.settings, backend),
            trusted_ref: request.policy.settings["gate"]["trusted_ref"]
                .as_str()
                .map(str::to_owned),
            name: request.policy.name,
            digest: request.policy.digest,
        };
        Self {
            id: request.id,
            requester_aliases: request.requester.aliases().cloned().collect(),
            requester: request.requester.name,
            snapshot: request.snapshot.id,
            repository: request.judging.repository,
            pull: request.judging.pull,
            authors: request.judging.authors,
            is_rebased: false,
            is_revoked: false,
            task: request.judging.task,
            base: request.judging.base,
            policy,
            backend,
            asked: request.judging.asked,
            has_project_setup: has_project_setup(&request.environment),
            has_installed: !request.environment.layers.is_empty(),
            dated_later: request
                .snapshot
                .is_git
                .then(|| request.snapshot.edits.concat()),
            criteria: request.judging.criteria,
            spec: request.judging.spec.map(Digest::of),
            verdict,
            receipt: record.receipt,
            findings: request.judging.findings,
            checks: request.checks,
            results: record.results,
            remarks,
            is_carried: false,
        }
    }

    /// Each check with its number and its result.
    pub fn checks(&self) -> impl Iterator<Item = (usize, &Check, &CheckResult)> {
        self.checks
            .iter()
            .zip(&self.results)
            .zip(1..)
            .map(|((check, result), number)| (number, check, result))
    }

    /// Equal for runs that carry the same specification and criteria.
    pub(super) fn criteria_key(&self) -> Option<(Vec<Digest>, Option<Digest>)> {
        let digests: Vec<_> = self
            .criteria
            .iter()
            .map(|criterion| criterion.digest)
            .collect();
        (!digests.is_empty()).then_some((digests, self.spec))
    }

    /// Whether their requesters gave them one task name, in one repository.
    pub fn shares_task_with(&self, other: &Self) -> bool {
        let names = [self, other].map(|run| run.task.as_ref().and_then(Task::given_name));
        names[0].is_some()
            && names[0] == names[1]
            && Repository::may_be_same(self.repository, other.repository)
    }

    pub fn is_written_by(&self, person: &Identity) -> bool {
        self.authors.iter().any(|name| person.is_known_as(name))
    }

    pub fn shares_pull_with(&self, other: &Self) -> bool {
        let pulls = self.pull.as_ref().zip(other.pull.as_ref());
        pulls.is_some_and(|(own, theirs)| own.number == theirs.number)
            && self.repository == other.repository
    }

    /// This run as it bears on a later one of its pull request, if a rebase has left the diff the same.
    pub fn rebased_onto(&self, later: &Self) -> Option<Self> {
        let is_rebase = self.shares_pull_with(later)
            && self.pull == later.pull
            && self.snapshot != later.snapshot;
        let base = self.base.clone().filter(|_| is_rebase)?;
        let mut remarks = self.remarks.clone();
        remarks.retain(|remark| {
            !matches!(
                remark.said,
                Said::GateOpened { .. } | Said::GateClosed { .. } | Said::Challenge { .. }
            )
        });
        Some(Self {
            snapshot: later.snapshot,
            base: Some(Base {
                id: later.base.as_ref()?.id,
                ..base
            }),
            results: Vec::new(),
            remarks,
            is_rebased: true,
            ..self.clone()
        })
    }

    pub fn is_requested_by(&self, person: &Identity) -> bool {
        let mut names = std::iter::once(&self.requester).chain(&self.requester_aliases);
        names.any(|name| person.is_known_as(name))
    }

    /// For another request's bundle: without its variables, nor anything that its checks printed or wrote.
    pub fn for_export(self) -> Self {
        let without_message = |finding: Finding| Finding {
            message: String::new(),
            ..finding
        };
        let results = self.results.into_iter().map(|result| CheckResult {
            started_at: result.started_at,
            exit_code: result.exit_code,
            findings: result.findings.into_iter().map(without_message).collect(),
            earlier_attempts: result.earlier_attempts,
            tests: result.tests.map(|tests| TestCounts {
                failures: Vec::new(),
                ..tests
            }),
            base: result.base.map(|base| {
                BaseRun::without_run(base.result, "The details are in its own receipt.")
            }),
            ..CheckResult::new(result.outcome)
        });
        Self {
            asked: Asked::default(),
            dated_later: None,
            results: results.collect(),
            ..self
        }
    }
}

pub fn has_project_setup(environment: &Environment) -> bool {
    environment.setup.iter().any(|step| !step.is_built_in())
}
