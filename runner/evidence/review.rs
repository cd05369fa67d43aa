//! What a review must hold to be taken.

use super::criteria::is_proof;
use crate::model::{Error, InputCode, Outcome, Record, Result, Review, ReviewVerdict, State, text};

fn refusal(message: impl Into<String>, remedy: &str) -> Result<()> {
    Err(Error::invalid(InputCode::Review, message, remedy))
}

pub fn check_review(review: &Review, record: &Record) -> Result<()> {
    check_form(review, record)?;
    for criterion in &record.request.judging.criteria {
        let claims_it = review.of(&criterion.id).is_some_and(|judged| judged.passed);
        let mut checks = record
            .checks()
            .filter(|(number, ..)| criterion.checks.contains(number));
        if let Some((number, _, result)) =
            checks.find(|(_, check, result)| claims_it && !is_proof(check, result))
        {
            let why = if result.outcome == Outcome::Succeeded {
                "succeeded without showing what it must".to_owned()
            } else {
                format!("is {}", result.outcome)
            };
            return refusal(
                format!(
                    "The review passes the criterion `{}`, and its check {number} {why}.",
                    criterion.id
                ),
                "Only a run by proctor can show that a check passes. Run it, or mark the criterion as not passed.",
            );
        }
    }
    if review.verdict == ReviewVerdict::Approve {
        check_approval(review, record)
    } else {
        Ok(())
    }
}

fn check_form(review: &Review, record: &Record) -> Result<()> {
    let known = || {
        record
            .request
            .judging
            .criteria
            .iter()
            .map(|criterion| criterion.id.as_str())
    };
    let mut named = review
        .scope
        .iter()
        .flatten()
        .chain(review.criteria.iter().map(|judged| &judged.id));
    if let Some(id) = named.find(|id| !known().any(|known| known == *id)) {
        let remedy = match text::some_of(known()) {
            ids if ids.is_empty() => {
                "The request has no criteria, so leave the list empty.".to_owned()
            }
            ids => format!("Choose from: {ids}."),
        };
        return refusal(format!("The request has no criterion `{id}`."), &remedy);
    }
    if review.scope.as_ref().is_some_and(Vec::is_empty) {
        return refusal(
            "The review's scope is empty.",
            "Name some criteria, or leave out `scope` to judge them all.",
        );
    }
    for id in known() {
        let times = review
            .criteria
            .iter()
            .filter(|judged| judged.id == id)
            .count();
        let (message, remedy) = match (review.covers(id), times) {
            (true, 1) | (false, 0) => continue,
            (true, 0) => (
                format!("The review skips the criterion `{id}`."),
                "Judge it, or narrow the review with `scope`.",
            ),
            (true, _) => (
                format!("The review judges the criterion `{id}` more than once."),
                "Keep one entry.",
            ),
            (false, _) => (
                format!("The criterion `{id}` is outside the review's scope."),
                "Add it to `scope`, or remove its entry.",
            ),
        };
        return refusal(message, remedy);
    }
    let evidence = review
        .criteria
        .iter()
        .map(|judged| (&judged.evidence, format!("evidence for `{}`", judged.id)));
    let findings = review
        .blocking_findings
        .iter()
        .map(|finding| (&finding.summary, "summary of a blocking finding".to_owned()));
    if let Some((_, field)) = evidence
        .chain(findings)
        .chain([(&review.summary, "summary".to_owned())])
        .find(|(text, _)| text.trim().is_empty())
    {
        return refusal(
            format!("The review's {field} is empty."),
            "Say what you saw.",
        );
    }
    if let Some(judged) = review
        .criteria
        .iter()
        .find(|judged| judged.passed && judged.invalid)
    {
        return refusal(
            format!(
                "The criterion `{}` is marked as both passed and invalid.",
                judged.id
            ),
            "Choose one.",
        );
    }
    match review.checks_relied_on.iter().find(|&&number| {
        record
            .result(number)
            .is_none_or(|result| !result.outcome.is_settled())
    }) {
        Some(number) => refusal(
            format!("The review relies on check {number}, which does not exist or has not run."),
            "List only the numbers of checks that have an outcome.",
        ),
        None => Ok(()),
    }
}

fn check_approval(review: &Review, record: &Record) -> Result<()> {
    const OTHERWISE: &str = "Give the verdict `request-changes` or `reject` instead.";
    if record.state() != State::Settled {
        return refusal(
            format!(
                "The request is {}, and only a settled one can be approved.",
                record.state()
            ),
            "Run its checks first.",
        );
    }
    if let Some(judged) = review.criteria.iter().find(|judged| !judged.passed) {
        return refusal(
            format!(
                "The review approves, and does not pass the criterion `{}`.",
                judged.id
            ),
            OTHERWISE,
        );
    }
    if !review.blocking_findings.is_empty() {
        return refusal("The review approves, and has blocking findings.", OTHERWISE);
    }
    if review.checks_relied_on.is_empty() {
        return refusal(
            "The review approves, and relies on no check.",
            "List them in `checks_relied_on`. The author's own account does not stand in for a run.",
        );
    }
    // A review of the whole change answers for every check.
    let matters =
        |number: &usize| review.scope.is_none() || review.checks_relied_on.contains(number);
    match record
        .checks()
        .find(|(number, _, result)| matters(number) && !result.is_passing())
    {
        Some((number, _, result)) if result.outcome == Outcome::Succeeded => refusal(
            format!("The review approves, and a finding lowers check {number}."),
            OTHERWISE,
        ),
        Some((number, _, result)) => refusal(
            format!(
                "The review approves, and check {number} is {}.",
                result.outcome
            ),
            OTHERWISE,
        ),
        None => Ok(()),
    }
}
