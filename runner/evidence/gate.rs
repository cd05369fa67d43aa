//! The gate's rules. It trusts nothing that the author of the change chose.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::criteria::is_proof;
use super::{CriterionStatus, Entry, History, criterion_rows};
use crate::model::plain::shortened;
use crate::model::{
    Asked, Check, Digest, Effect, FindingCode, Notice, Outcome, ProtectedChange, Record, Remark, Request, RequestId,
    ReviewVerdict, Said, differences, named_enum, text,
};

named_enum! {
    GateCode {
        NoBase = "no_base",
        NoRequiredChecks = "no_required_checks",
        NoEvidence = "no_evidence",
        UnsuccessfulAttempt = "unsuccessful_attempt",
        ProtectedPathChanged = "protected_path_changed",
        CriterionUnverified = "criterion_unverified",
        UnnoticedChange = "unnoticed_change",
        ChallengeRequired = "challenge_required",
        ReviewRequired = "review_required",
        ChangesRequested = "changes_requested",
        Rejected = "rejected",
        SignOffRequired = "sign_off_required",
    }
}

/// One reason why the gate is closed.
#[derive(Clone, Serialize, Deserialize)]
pub struct GateReason {
    pub code: GateCode,
    pub message: String,
    pub remedy: String,
}

impl GateReason {
    pub fn new(code: GateCode, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { code, message: message.into(), remedy: remedy.into() }
    }
}

/// The run that answers for one required check.
#[derive(Clone, Serialize, Deserialize)]
pub struct GateEvidence {
    pub check: String,
    pub request: RequestId,
    pub index: usize,
    pub receipt: Option<Digest>,
}

pub struct GateCase<'a> {
    pub snapshot: Digest,
    /// As `History::bases_of` gives them.
    pub bases: &'a [Digest],
    /// The checks and the environment, as the base's `proctor.toml` has them.
    pub required: &'a [Check],
    pub asked: &'a Asked,
    pub policy: Digest,
    pub allows_installed: bool,
    pub needs_review: bool,
    pub needs_sign_off: bool,
    pub needs_challenge: bool,
    pub protected: &'a [ProtectedChange],
    /// The requests on the snapshot, and the other attempts of their tasks.
    pub history: &'a History,
    /// The command that would make the missing evidence.
    pub rerun: &'a str,
}

/// The gate is open if there is no reason to close it.
pub fn weigh(case: &GateCase) -> (Vec<GateEvidence>, Vec<GateReason>) {
    let (mut evidence, mut reasons) = (Vec::new(), Vec::new());
    if case.required.is_empty() {
        reasons.push(GateReason::new(
            GateCode::NoRequiredChecks,
            "The base requires no check.",
            "Commit a proctor.toml with at least one check to the trusted branch. `proctor init` starts one.",
        ));
    }
    for check in case.required {
        match case.evidence_for(check) {
            Ok(found) => evidence.push(found),
            Err(reason) => reasons.push(reason),
        }
        reasons.extend(case.unsuccessful_start(check));
    }
    let suspicious = text::some_of(case.protected.iter().filter(|change| change.suspicious));
    if !suspicious.is_empty() && !case.is_accepted() {
        reasons.push(GateReason::new(
            GateCode::ProtectedPathChanged,
            format!("The change alters its own evidence: {suspicious}."),
            format!("Undo that, or {}", case.how_to_accept()),
        ));
    }
    reasons.extend(case.unmet_criteria());
    reasons.extend(case.open_challenge());
    reasons.extend(case.objections());
    let is_approved = case
        .history
        .standing_reviews()
        .any(|(entry, _, review)| case.is_on_snapshot(entry) && review.verdict == ReviewVerdict::Approve);
    if case.needs_review && !is_approved {
        reasons.push(GateReason::new(
            GateCode::ReviewRequired,
            "The policy asks for an approving review, and this tree has none.",
            format!("Have someone else run `proctor review submit {} FILE`.", case.latest_id()),
        ));
    }
    if case.needs_sign_off && !case.is_accepted() {
        reasons.push(GateReason::new(
            GateCode::SignOffRequired,
            "The policy asks for a person's sign-off, and this tree has none.",
            format!("Once the checks have run, {}", case.how_to_accept()),
        ));
    }
    (evidence, reasons)
}

impl GateCase<'_> {
    fn is_on_snapshot(&self, entry: &Entry) -> bool {
        entry.record.request.snapshot.id == self.snapshot
    }

    fn is_on_base(&self, request: &Request) -> bool {
        request.judging.base.as_ref().is_some_and(|base| self.bases.contains(&base.id))
    }

    /// Under this policy, and in the environment that the base asks for.
    fn is_as_asked(&self, request: &Request) -> bool {
        request.policy.digest == self.policy && request.judging.asked == *self.asked
    }

    fn is_accepted(&self) -> bool {
        self.acceptances().next().is_some()
    }

    /// Latest first.
    fn records(&self) -> impl Iterator<Item = &Record> {
        self.history.0.iter().rev().filter(|entry| self.is_on_snapshot(entry)).map(|entry| &entry.record)
    }

    fn latest_id(&self) -> String {
        self.records().next().map_or("ID".to_owned(), |record| format!("{:.12}", record.request.id))
    }

    fn how_to_accept(&self) -> String {
        format!("have a person look at it and run `proctor accept {} --reason TEXT`.", self.latest_id())
    }

    fn acceptances(&self) -> impl Iterator<Item = &Remark> {
        let on_snapshot =
            self.history.remarks().filter(|(entry, _)| self.is_on_snapshot(entry)).map(|(_, remark)| remark);
        on_snapshot.filter(|remark| matches!(remark.said, Said::Acceptance { .. }))
    }

    fn evidence_for(&self, required: &Check) -> Result<GateEvidence, GateReason> {
        let mut nearest_miss = None;
        for record in self.records() {
            for (index, check, _) in record.checks().filter(|(_, check, _)| check.command == required.command) {
                let faults = self.faults_as_evidence(
                    record,
                    index,
                    &Check { name: required.name.clone(), ..check.clone() },
                    required,
                );
                if faults.is_empty() {
                    return Ok(GateEvidence {
                        check: required.label(),
                        request: record.request.id,
                        index,
                        receipt: record.receipt,
                    });
                }
                nearest_miss.get_or_insert_with(|| {
                    format!(" Its run in {:.12} does not count: {}.", record.request.id, faults.join("; "))
                });
            }
        }
        let message = format!(
            "The required check `{}` has no passing evidence on this tree.{}",
            required.label(),
            nearest_miss.unwrap_or_default()
        );
        Err(GateReason::new(
            GateCode::NoEvidence,
            message,
            format!("Run `{}`, with the base's proctor.toml unchanged.", self.rerun),
        ))
    }

    fn faults_as_evidence(&self, record: &Record, number: usize, check: &Check, required: &Check) -> Vec<String> {
        let (request, result) = (&record.request, &record.results[number - 1]);
        // Asking more of a run than the base does can only have lowered it.
        let comparable =
            |check: &Check| Check { needs: Vec::new(), min_tests: None, fails_on_base: false, ..check.clone() };
        let mut faults =
            [differences(&comparable(required), &comparable(check)), differences(self.asked, &request.judging.asked)]
                .concat();
        let lowering = record.findings().filter(|finding| {
            finding.effect == Effect::Lowers
                && finding.check.is_none_or(|check| check == number)
                && finding.code != FindingCode::ProtectedPathChanged
        });
        faults.extend(lowering.map(|finding| finding.code.to_string()));
        let others = [
            (result.outcome != Outcome::Succeeded, format!("it is {}", result.outcome)),
            (record.receipt.is_none(), "its request is not settled".to_owned()),
            (
                !self.allows_installed && !request.environment.layers.is_empty(),
                "it used dependencies from the requester's own tree".to_owned(),
            ),
            (request.policy.digest != self.policy, format!("it ran under another policy, {}", request.policy.name)),
            (
                check.min_tests < required.min_tests || check.min_tests == Some(0) && required.min_tests.is_none(),
                "it asked for fewer tests".to_owned(),
            ),
            (
                required.fails_on_base && !(self.is_on_base(request) && check.fails_on_base && is_proof(check, result)),
                "it was not shown to fail on this base".to_owned(),
            ),
        ];
        faults.extend(others.into_iter().filter(|(applies, _)| *applies).map(|(_, fault)| fault));
        faults
    }

    /// In any environment, so that retrying until green opens nothing. A waiver covers only what it could have seen.
    fn unsuccessful_start(&self, required: &Check) -> Option<GateReason> {
        let waived_until = self.acceptances().map(|remark| remark.at).max();
        self.records().find_map(|record| {
            let key = record.request.attempt_key(required);
            let (.., result) = record.checks().find(|(_, check, result)| {
                let is_waived = waived_until.is_some() && result.finished_at.or(result.started_at) < waived_until;
                result.started_at.is_some()
                    && result.outcome.is_unsuccessful()
                    && !is_waived
                    && record.request.attempt_key(check) == key
            })?;
            Some(GateReason::new(
                GateCode::UnsuccessfulAttempt,
                format!(
                    "A start of the required check `{}` on this tree ended as {}, in {:.12}.",
                    required.label(),
                    result.outcome,
                    record.request.id
                ),
                format!("Mend the code. If the check is unreliable, {}", self.how_to_accept()),
            ))
        })
    }

    /// The latest that were stated. Leaving them out of a later request does not lift them.
    fn criteria_in_force(&self) -> Option<(RequestId, Digest)> {
        self.history
            .0
            .iter()
            .rev()
            .map(|entry| &entry.record.request)
            .find_map(|request| Some((request.id, request.judging.criteria_digest()?)))
    }

    fn unmet_criteria(&self) -> Vec<GateReason> {
        let Some((stated_in, digest)) = self.criteria_in_force() else { return Vec::new() };
        let counts = |record: &&Record| {
            let request = &record.request;
            request.judging.criteria_digest() == Some(digest)
                && self.is_as_asked(request)
                && (self.allows_installed || request.environment.layers.is_empty())
        };
        let Some(record) = self.records().find(counts) else {
            let message = format!(
                "The criteria of {stated_in:.12} have no evidence on this tree, under this policy and in the base's environment."
            );
            return vec![GateReason::new(
                GateCode::CriterionUnverified,
                message,
                format!("Run `{} --criteria FILE`.", self.rerun),
            )];
        };
        let rows = criterion_rows(record, self.history, self.needs_review).into_iter().filter_map(|row| {
            let mut checks = record.checks().filter(|(number, ..)| row.checks.contains(number));
            let message = if row.status != CriterionStatus::Verified {
                format!("The criterion `{}` is {}: {}.", row.id, row.status, row.evidence.join(". "))
            } else if !self.is_on_base(&record.request) && checks.any(|(_, check, _)| check.fails_on_base) {
                format!("The criterion `{}` was demonstrated on another base.", row.id)
            } else {
                return None;
            };
            Some(GateReason::new(
                GateCode::CriterionUnverified,
                message,
                format!(
                    "See `proctor show {:.12}`. Give it a passing check, or an approving review.",
                    record.request.id
                ),
            ))
        });
        rows.collect()
    }

    /// Whether the gate itself asks for this check. Any other could be made to notice anything.
    fn relies_on(&self, record: &Record, number: usize) -> bool {
        let (request, in_force) = (&record.request, self.criteria_in_force().map(|(_, digest)| digest));
        let is_required = |check: &Check| {
            self.required.iter().any(|required| (&required.command, &required.cwd) == (&check.command, &check.cwd))
        };
        let is_a_criterions = request.judging.criteria_digest() == in_force
            && request.judging.criteria.iter().any(|criterion| criterion.checks.contains(&number));
        self.is_as_asked(request)
            && (is_a_criterions || record.checks().any(|row| row.0 == number && is_required(row.1)))
    }

    /// What a challenge has found stays found, until a person has looked at it.
    fn open_challenge(&self) -> Option<GateReason> {
        let challenges =
            self.history.remarks().filter(|(entry, _)| self.is_on_snapshot(entry)).filter_map(|(entry, remark)| {
                match &remark.said {
                    Said::Challenge { challenge } if self.is_on_base(&entry.record.request) => {
                        Some((&entry.record, challenge))
                    }
                    _ => None,
                }
            });
        let challenges: Vec<_> = challenges.collect();
        let is_noticed = |path: &_| {
            let mut files = challenges
                .iter()
                .flat_map(|(record, challenge)| challenge.files.iter().map(move |file| (record, file)));
            files.any(|(record, file)| {
                file.path == *path
                    && file.result == Notice::Noticed
                    && file.check.is_some_and(|number| self.relies_on(record, number))
            })
        };
        let unnoticed: BTreeSet<_> = challenges
            .iter()
            .flat_map(|(_, challenge)| challenge.paths(Notice::Unnoticed))
            .filter(|path| !is_noticed(path))
            .collect();
        let unnoticed = text::some_of(unnoticed);
        let is_complete = challenges.iter().any(|(_, challenge)| {
            challenge.files.iter().all(|file| file.result == Notice::Test || is_noticed(&file.path))
        });
        if self.is_accepted() {
            None
        } else if !unnoticed.is_empty() {
            Some(GateReason::new(
                GateCode::UnnoticedChange,
                format!("A challenge found that no check notices the change to {unnoticed}."),
                format!("Test that part, leave it out, or {}", self.how_to_accept()),
            ))
        } else if self.needs_challenge && !is_complete {
            Some(GateReason::new(
                GateCode::ChallengeRequired,
                "The policy asks for a complete challenge against this base.",
                format!("Run the checks with --base, then `proctor challenge {}`.", self.latest_id()),
            ))
        } else {
            None
        }
    }

    /// A request for changes binds the reviewed bytes. A rejection binds the whole task.
    fn objections(&self) -> impl Iterator<Item = GateReason> {
        self.history.standing_reviews().filter_map(|(entry, remark, review)| {
            let (code, verb) = match review.verdict {
                ReviewVerdict::Reject => (GateCode::Rejected, "rejected"),
                ReviewVerdict::RequestChanges if self.is_on_snapshot(entry) => (GateCode::ChangesRequested, "asked for changes to"),
                _ => return None,
            };
            let remedy = format!(
                "It stands until they run `proctor review withdraw {:.12} --reason TEXT`, or a person runs `proctor accept {} --overrule --reason TEXT`.",
                remark.request, self.latest_id()
            );
            let summary = shortened(&review.summary, 300);
            Some(GateReason::new(code, format!("{} {verb} {:.12}: {summary}", remark.by.name, remark.request), remedy))
        })
    }
}
