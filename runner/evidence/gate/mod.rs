//! The one rule for evidence: a pure function of gathered facts. The gate, `receipt verify` and the web page all
//! call `weigh`. It trusts nothing that the author of the change chose.

mod attempts;
mod case;
mod challenges;
mod checks;
mod judgements;
mod people;
#[cfg(test)]
mod properties;
mod reason;

use std::collections::BTreeSet;

use crate::model::text;

pub use case::{GateCase, GateEvidence, GateRules, Required};
pub use reason::{GateCode, GateReason};

pub struct Weighed {
    pub evidence: Vec<GateEvidence>,
    /// The gate is open if there is none.
    pub reasons: Vec<GateReason>,
    /// Those whose waiver or sign-off counts for this snapshot.
    pub accepted_by: BTreeSet<String>,
}

pub fn weigh(mut case: GateCase) -> Weighed {
    case.bases.extend(case.bases_before_the_merge());
    case.drop_void_remarks();

    let mut evidence = Vec::new();
    let mut reasons = Vec::new();
    if case.required.checks.is_empty() {
        reasons.push(GateReason::new(
            GateCode::NoRequiredChecks,
            "The base requires no check.",
            "Commit a proctor.toml with at least one check to the trusted branch. `proctor init` starts one.",
        ));
    }
    for check in &case.required.checks {
        let found = case.evidence_for(check);
        let against = case.unsuccessful_start(check, "required check", found.is_ok());
        match found {
            Ok(found) => evidence.push(found),
            Err(reason) => reasons.push(reason),
        }
        reasons.extend(against);
    }
    // No waiver lifts this: it would be given for a snapshot, and that is the same wherever the submodule points.
    if !case.unseen_submodules.is_empty() {
        reasons.push(GateReason::new(
            GateCode::SubmoduleUnseen,
            format!(
                "The change adds or moves a submodule that is not checked out, so no check has seen it: {}.",
                text::some_of(&case.unseen_submodules)
            ),
            format!("Run `git submodule update --init --recursive`, and then `{}`.", case.rerun),
        ));
    }
    reasons.extend(case.reasons_of_judgements());
    reasons.extend(case.unwaived_protected_change());
    reasons.extend(case.unmet_criteria());
    reasons.extend(case.open_challenge());
    reasons.extend(case.objections());
    reasons.extend(case.missing_review());
    reasons.extend(case.too_few_people().or_else(|| case.missing_sign_off()));
    let accepted_by = case
        .acceptances()
        .map(|(_, remark)| remark.by.name.clone())
        .collect();
    Weighed {
        evidence,
        reasons,
        accepted_by,
    }
}
