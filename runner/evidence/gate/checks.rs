//! Whether each required check, and each criterion, has a run that counts.

use std::collections::BTreeSet;

use super::{GateCase, GateCode, GateEvidence, GateReason};
use crate::evidence::criteria::is_proof;
use crate::evidence::{CriterionStatus, Run, criterion_rows};
use crate::model::identity::run_settings;
use crate::model::{Check, CheckResult, Effect, FindingCode, Outcome, differences, text};

impl GateCase {
    pub(super) fn evidence_for(&self, required: &Check) -> Result<GateEvidence, GateReason> {
        let mut nearest_miss = None;
        for run in self.runs() {
            for (index, check, result) in run
                .checks()
                .filter(|(_, check, _)| check.command == required.command)
            {
                let faults = [
                    self.faults_of_environment(run),
                    self.faults_of_check(run, check, result, required),
                ]
                .concat();
                if faults.is_empty() {
                    return Ok(GateEvidence {
                        check: required.label(),
                        request: run.id,
                        index,
                        receipt: run.receipt,
                    });
                }
                nearest_miss.get_or_insert_with(|| {
                    format!(
                        " Its run in {:.12} does not count: {}.",
                        run.id,
                        faults.join("; ")
                    )
                });
            }
        }
        let message = format!(
            "The required check `{}` has no passing evidence on this tree.{}",
            required.label(),
            nearest_miss.unwrap_or_default()
        );
        let remedy = match &self.moved_on {
            Some(trusted) => {
                format!(
                    "Merge {trusted}, whose proctor.toml has changed since this branch began. Then run `proctor run`."
                )
            }
            None => format!(
                "Run `{}`, with the base's proctor.toml unchanged.",
                self.rerun
            ),
        };
        Err(GateReason::new(GateCode::NoEvidence, message, remedy))
    }

    /// Why no check of this run counts: it was not made under this policy, or where the base asks.
    pub(super) fn faults_of_environment(&self, run: &Run) -> Vec<String> {
        let mut faults = differences(&self.required.asked, &run.asked);
        if run.is_revoked {
            faults.push("its receipt is signed by a revoked key".to_owned());
        }
        if self.required.has_project_setup && !run.has_project_setup {
            faults.push("it ran without the [setup] step".to_owned());
        }
        let layers = run.results.iter().flat_map(|result| &result.layers);
        let mut builds = layers.filter_map(|layer| layer.built_on.as_ref());
        // A server finds a pull request's base itself.
        if let Some(foreign) = builds.find(|built_on| run.pull.is_none() && !self.trusts(built_on))
        {
            faults.push(format!(
                "it started from a build of {:.12}, which is not in the base's history",
                foreign.commit
            ));
        }
        if !self.rules.gate.allow_installed && run.has_installed {
            faults.push("it used dependencies from the requester's own tree".to_owned());
        }
        if let Some(dated) = &run.dated_later
            && !self.is_on_base(run)
            && let Some(path) = self
                .dated_later
                .iter()
                .find(|path| !dated.iter().any(|later| path.is_within(later)))
        {
            faults.push(format!(
                "it had another base, so make did not see {path} as changed"
            ));
        }
        if let Some(policy) = &self.required.policy {
            let wanted = run_settings(policy, run.backend);
            let had = &run.policy.settings;
            let names: BTreeSet<_> = wanted
                .keys()
                .chain(had.keys())
                .filter(|name| wanted.get(*name) != had.get(*name))
                .collect();
            if !names.is_empty() {
                let names = text::some_of(names);
                faults.push(format!(
                    "it ran under another policy, {}, which differs in {names}",
                    run.policy.name
                ));
            }
        }
        faults
    }

    fn faults_of_check(
        &self,
        run: &Run,
        check: &Check,
        result: &CheckResult,
        required: &Check,
    ) -> Vec<String> {
        // Asking more of a run than the base does can only have lowered it.
        let comparable = |check: &Check| {
            Check {
                name: None,
                min_tests: None,
                fails_on_base: false,
                ..check.clone()
            }
            .definition()
        };
        let mut faults = differences(&comparable(required), &comparable(check));
        // The gate finds protected paths for itself.
        let lowering = run
            .findings
            .iter()
            .chain(&result.findings)
            .filter(|finding| {
                finding.effect == Effect::Lowers
                    && finding.code != FindingCode::ProtectedPathChanged
            });
        faults.extend(lowering.map(|finding| finding.code.to_string()));
        if result.outcome != Outcome::Succeeded {
            faults.push(format!("it is {}", result.outcome));
        }
        if run.receipt.is_none() {
            faults.push("its request is not settled".to_owned());
        }
        if check.min_tests < required.min_tests
            || check.min_tests == Some(0) && required.min_tests.is_none()
        {
            faults.push("it asked for fewer tests".to_owned());
        }
        if required.fails_on_base
            && !(self.is_on_base(run) && check.fails_on_base && is_proof(check, result))
        {
            faults.push("it was not shown to fail on this base".to_owned());
        }
        faults
    }

    /// The latest run that stated criteria. Leaving them out of a later request does not lift them.
    pub(super) fn criteria_in_force(&self) -> Option<&Run> {
        self.history
            .0
            .iter()
            .rev()
            .find(|run| !run.criteria.is_empty() && !run.is_carried)
    }

    pub(super) fn unmet_criteria(&self) -> Vec<GateReason> {
        let Some(stated) = self.criteria_in_force() else {
            return Vec::new();
        };
        let counts = |run: &&Run| {
            run.criteria_key() == stated.criteria_key()
                && self.faults_of_environment(run).is_empty()
        };
        let Some(run) = self.runs().find(counts) else {
            let message = format!(
                "The criteria of {:.12} have no evidence on this tree, under this policy and in the base's environment.",
                stated.id
            );
            let remedy = format!("Run `{} --criteria FILE`.", self.rerun);
            return vec![GateReason::new(
                GateCode::CriterionUnverified,
                message,
                remedy,
            )];
        };
        let mut reasons = Vec::new();
        for row in criterion_rows(run, &self.history, self.rules.gate.review) {
            let checks = || {
                run.checks()
                    .filter(|(number, ..)| row.checks.contains(number))
                    .map(|(_, check, _)| check)
            };
            let message =
                if row.status != CriterionStatus::Verified {
                    format!(
                        "The criterion `{}` is {}: {}.",
                        row.id,
                        row.status,
                        row.evidence.join(". ")
                    )
                } else if !self.is_on_base(run) && checks().any(|check| check.fails_on_base) {
                    format!(
                        "The criterion `{}` was demonstrated on another base.",
                        row.id
                    )
                } else {
                    let against = checks().filter(|check| !self.is_required_as(check));
                    reasons.extend(against.filter_map(|check| {
                        self.unsuccessful_start(check, "criterion's check", true)
                    }));
                    continue;
                };
            let remedy = format!(
                "See `proctor show {:.12}`. Give it a passing check, or an approving review.",
                run.id
            );
            reasons.push(GateReason::new(
                GateCode::CriterionUnverified,
                message,
                remedy,
            ));
        }
        reasons
    }

    /// Whether a required check already asks all that this one does.
    fn is_required_as(&self, check: &Check) -> bool {
        self.required
            .checks
            .iter()
            .any(|required| required.definition() == check.definition())
    }
}
