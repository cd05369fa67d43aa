//! One row for each criterion, with the evidence that it has.

use serde::{Deserialize, Serialize};

use super::{History, Run};
use crate::model::{
    BaseResult, Check, CheckResult, Criterion, Digest, Effect, Outcome, ReviewVerdict, named_enum,
};

named_enum! {
    /// The first that applies gives a criterion its status.
    CriterionStatus {
        /// A reviewer holds that the criterion itself is wrong.
        Invalid = "invalid",
        Failed = "failed",
        Unverified = "unverified",
        Verified = "verified",
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CriterionRow {
    pub id: String,
    pub text: String,
    pub digest: Digest,
    pub checks: Vec<usize>,
    pub needs_reviewer: bool,
    pub status: CriterionStatus,
    /// One line for each check and each review.
    pub evidence: Vec<String>,
}

/// With `all_need_review`, checks alone verify nothing.
pub fn criterion_rows(run: &Run, history: &History, all_need_review: bool) -> Vec<CriterionRow> {
    let reviews: Vec<_> = history
        .standing_reviews()
        .filter(|(reviewed, ..)| reviewed.snapshot == run.snapshot)
        .collect();
    let row = |criterion: &Criterion| {
        let checks = run
            .checks()
            .filter(|(number, ..)| criterion.checks.contains(number));
        let mut evidence: Vec<_> = checks
            .map(|(number, check, result)| of_check(number, check, result))
            .collect();
        let mut is_approved = false;
        for (reviewed, remark, review) in &reviews {
            let is_the_same = reviewed
                .criteria
                .iter()
                .any(|stated| stated.digest == criterion.digest);
            let Some(judged) = review.of(&criterion.id).filter(|_| is_the_same) else {
                continue;
            };
            let (status, word) = match (judged.invalid, judged.passed) {
                (true, _) => (CriterionStatus::Invalid, "finds it invalid"),
                (false, false) => (CriterionStatus::Failed, "finds it unmet"),
                (false, true) => (CriterionStatus::Verified, "finds it met"),
            };
            is_approved |= review.verdict == ReviewVerdict::Approve;
            evidence.push((
                status,
                format!("{} {word}: {}", remark.by.name, judged.evidence),
            ));
        }
        if !is_approved && (all_need_review || criterion.needs_reviewer) {
            evidence.push((
                CriterionStatus::Unverified,
                "no reviewer has approved it".to_owned(),
            ));
        } else if !is_approved && criterion.checks.is_empty() {
            evidence.push((
                CriterionStatus::Unverified,
                "it has no check and no approving review".to_owned(),
            ));
        }
        CriterionRow {
            id: criterion.id.clone(),
            text: criterion.text.clone(),
            digest: criterion.digest,
            checks: criterion.checks.clone(),
            needs_reviewer: criterion.needs_reviewer,
            status: evidence
                .iter()
                .map(|(status, _)| *status)
                .min()
                .unwrap_or(CriterionStatus::Unverified),
            evidence: evidence.into_iter().map(|(_, line)| line).collect(),
        }
    };
    run.criteria.iter().map(row).collect()
}

/// Whether the check passed, and showed all that it was asked to.
pub(super) fn is_proof(check: &Check, result: &CheckResult) -> bool {
    let is_demonstrated = result
        .base
        .as_ref()
        .is_some_and(|base| base.result == BaseResult::Demonstrated);
    result.is_passing() && (is_demonstrated || !check.fails_on_base)
}

fn of_check(number: usize, check: &Check, result: &CheckResult) -> (CriterionStatus, String) {
    let status = match result.outcome {
        Outcome::Failed => CriterionStatus::Failed,
        _ if is_proof(check, result) => CriterionStatus::Verified,
        _ => CriterionStatus::Unverified,
    };
    let lowering = result
        .findings
        .iter()
        .filter(|finding| finding.effect == Effect::Lowers)
        .map(|finding| finding.code.to_string());
    let notes = result
        .tests
        .iter()
        .map(ToString::to_string)
        .chain(result.base.iter().map(ToString::to_string))
        .chain(lowering);
    (
        status,
        notes.fold(
            format!("check {number} {}", result.outcome),
            |line, note| format!("{line}; {note}"),
        ),
    )
}
