//! The gate's own rule, applied to what a bundle or a lone receipt shows.

use serde_json::Value;

use super::Folder;
use super::answer::{Answer, failed, not_checked, ok};
use crate::evidence::{
    GateCase, GateCode, GateReason, GateRules, History, Objection, Required, Run, adverse_part,
    weigh,
};
use crate::model::{
    AdmittedPolicy, BaseResult, BaseRun, CheckResult, Digest, Outcome, Remark, Result, Span, text,
};
use crate::policy::{Policy, Project, RunSpec};
use crate::receipt::bundle::{self, HISTORY, POLICY};
use crate::receipt::run::Receipted;
use crate::receipt::{Claims, Opened, PREDICATE_TYPE, REMARK_TYPE};

pub struct Ruling {
    /// Whether the receipt's checks are the required ones, in the required environment.
    pub required_checks: Answer,
    pub objections: Vec<Objection>,
    /// With required checks, all that a gate would hold against it.
    pub reasons: Vec<GateReason>,
    is_readable: bool,
}

impl Ruling {
    /// What cannot be read may hold an objection.
    pub fn is_unopposed(&self) -> bool {
        self.is_readable && self.objections.is_empty() && self.reasons.is_empty()
    }

    fn without_requirements(objections: Vec<Objection>) -> Self {
        let required_checks = not_checked("Give --checks-from to require checks.");
        Self {
            required_checks,
            objections,
            reasons: Vec::new(),
            is_readable: true,
        }
    }

    fn unreadable(problem: String, project: Option<&Project>) -> Self {
        let required_checks = if project.is_some() {
            failed(problem)
        } else {
            not_checked(problem)
        };
        Self {
            required_checks,
            objections: Vec::new(),
            reasons: Vec::new(),
            is_readable: false,
        }
    }
}

/// The other questions say whether these files are the signed ones.
pub fn apply(
    envelope: &[u8],
    claims: &Claims,
    folder: Option<Folder>,
    revoked_remarks: &[usize],
    project: Option<&Project>,
) -> Result<Ruling> {
    if folder.is_none() && project.is_none() {
        return Ok(Ruling::without_requirements(Vec::new()));
    }
    let opened = match Opened::<Receipted>::parse(envelope, PREDICATE_TYPE) {
        Ok(opened) => opened,
        Err(problem) => {
            return Ok(Ruling::unreadable(
                format!("For this release, the receipt {problem}."),
                project,
            ));
        }
    };
    let policy = policy_of(claims, folder);
    let fallback = Policy::default();
    let defaults = RunSpec {
        image: opened.predicate.usual_image(),
        ..RunSpec::default()
    };
    let required = project.map(|project| {
        let defaults = if project.environment.image.is_some() {
            &RunSpec::default()
        } else {
            &defaults
        };
        Required::of(project, policy.as_ref().unwrap_or(&fallback), defaults)
    });
    let mut required = required.transpose()?.map(|required| Required {
        policy: None,
        ..required
    });
    let remarks = folder
        .map(|folder| remarks_in(folder, revoked_remarks))
        .unwrap_or_default();
    let run = opened.predicate.into_run(
        opened.snapshot,
        Digest::of(envelope),
        remarks,
        required.as_ref(),
    );
    let history = match history_around(&run, folder) {
        Ok(history) => history,
        Err(problem) => return Ok(Ruling::unreadable(problem, project)),
    };
    let objections = history.objections(run.snapshot);
    let (Some(project), Some(required)) = (project, &mut required) else {
        return Ok(Ruling::without_requirements(objections));
    };
    if policy.is_none() {
        take_policys_part_from(&run, project, required);
    }
    let rules = GateRules::of(policy.as_ref().unwrap_or(&fallback));
    let case = GateCase {
        required: required.clone(),
        checks_of_base: required.checks.clone(),
        ..GateCase::of_run(&run, history, rules)
    };
    Ok(Ruling {
        required_checks: coverage(&run, &case),
        objections,
        reasons: weigh(case).reasons,
        is_readable: true,
    })
}

/// From the bundle, or else the built-in policy that the receipt names.
fn policy_of(claims: &Claims, folder: Option<Folder>) -> Option<Policy> {
    let Some(folder) = folder else {
        return Policy::built_in().find(|policy| policy.admitted().digest == claims.policy.digest);
    };
    let settings: Value = serde_json::from_slice(&folder.read(POLICY).ok()?).ok()?;
    Some(Policy::as_admitted(&AdmittedPolicy {
        name: POLICY.to_owned(),
        file: None,
        digest: claims.policy.digest,
        settings,
    }))
}

/// A lone receipt does not hold its policy, so the time and the limits that the project leaves open may be any.
fn take_policys_part_from(run: &Run, project: &Project, required: &mut Required) {
    for check in &mut required.checks {
        let stated: Option<Span> = project
            .checks
            .iter()
            .find(|draft| draft.name == check.name)
            .and_then(|draft| draft.timeout);
        if let Some(ran) = run
            .checks
            .iter()
            .find(|ran| stated.is_none() && ran.is_attempt_at(check))
        {
            check.timeout_ms = ran.timeout_ms;
        }
    }
    let stated = &project.environment;
    let limits = &mut required.asked.limits;
    limits.memory = stated.memory.or(run.asked.limits.memory);
    limits.processes = stated
        .processes
        .map(Into::into)
        .or(run.asked.limits.processes);
    limits.cpus = stated.cpus.or(run.asked.limits.cpus);
    limits.demanded.extend(&run.asked.limits.demanded);
}

/// A later release may have more kinds of remark.
fn remarks_in(folder: Folder, revoked: &[usize]) -> Vec<Remark> {
    let envelopes = (1..).map_while(|number| folder.read(&bundle::remark_name(number)).ok());
    let counted = |(number, bytes): (usize, Vec<u8>)| {
        let remark = Opened::<Remark>::parse(&bytes, REMARK_TYPE).ok()?.predicate;
        match revoked.contains(&number) {
            true => adverse_part(remark),
            false => Some(remark),
        }
    };
    (1..).zip(envelopes).filter_map(counted).collect()
}

/// The other requests can speak against the receipt, or answer an objection, and are never its evidence.
fn history_around(run: &Run, folder: Option<Folder>) -> Result<History, String> {
    let Some(folder) = folder.filter(|folder| folder.has(HISTORY)) else {
        return Ok(History(vec![run.clone()]));
    };
    let History(runs) = serde_json::from_slice(&folder.read(HISTORY)?)
        .map_err(|cause| format!("This release cannot read {HISTORY}: {cause}."))?;
    let as_evidence = |mut other: Run| {
        if other.id == run.id {
            return run.clone();
        }
        if (&other.criteria, other.spec) != (&run.criteria, run.spec) {
            other.criteria.clear();
        }
        Run {
            receipt: None,
            ..other
        }
    };
    Ok(History(runs.into_iter().map(as_evidence).collect()))
}

/// Asks the rule whether the receipt would be evidence had all gone well, so that a true record of a failure verifies.
fn coverage(run: &Run, case: &GateCase) -> Answer {
    let mut ideal = Run {
        findings: Vec::new(),
        ..run.clone()
    };
    for result in &mut ideal.results {
        let base = result
            .base
            .clone()
            .map(|_| BaseRun::without_run(BaseResult::Demonstrated, ""));
        *result = CheckResult {
            base,
            ..CheckResult::new(Outcome::Succeeded)
        };
    }
    let reasons = weigh(GateCase {
        history: History(vec![ideal]),
        ..case.clone()
    })
    .reasons;
    let missing = reasons
        .iter()
        .filter(|reason| reason.code == GateCode::NoEvidence)
        .map(|reason| reason.message.as_str());
    match missing.collect::<Vec<_>>().as_slice() {
        _ if case.required.checks.is_empty() => failed("The file requires no check."),
        [] => ok(format!(
            "The receipt covers {}.",
            text::count(case.required.checks.len(), "required check")
        )),
        missing => failed(missing.join(" ")),
    }
}
