//! What the forge is to show for a commit. "Could not run" is neither a failed test nor a success.

use std::time::Duration;

use super::asking::fork_of;
use super::backlog::Urgency;
use super::recording::record_opening;
use super::tracker::Tracker;
use crate::evidence::GateCode;
use crate::machine::locked;
use crate::model::{
    CommitStatus, GateState, Outcome, Problem, Pull, PullCommit, Record, Result, State, Verdict,
    text,
};
use crate::service::judging::{Gate, GatedChange};
use crate::snapshot::Files;

/// How long after a judgement, made or not, no other is started.
pub const JUDGEMENT_PAUSE: Duration = Duration::from_secs(600);
/// Nothing is known to be wrong with a change that has only these against it.
const FOR_A_PERSON: [GateCode; 3] = [
    GateCode::ProtectedPathChanged,
    GateCode::ReviewRequired,
    GateCode::SignOffRequired,
];

const NOT_RUN: [GateCode; 3] = [
    GateCode::NoRequiredChecks,
    GateCode::NoEvidence,
    GateCode::JudgementRequired,
];

pub fn could_not_run(problem: Problem) -> CommitStatus {
    CommitStatus {
        state: GateState::CouldNotRun,
        description: format!("Could not run: {}", problem.message),
        reasons: vec![problem],
    }
}

pub fn answer(tracker: &Tracker, pull: &Pull, commit: &PullCommit) -> Result<CommitStatus> {
    let desk = &tracker.host.desk;
    let Some(id) = commit.request else {
        return Ok(CommitStatus::new(
            GateState::CouldNotRun,
            "Not run: it was replaced or closed first.",
        ));
    };
    // Before the record is read, or its end could go unheard.
    locked(&desk.awaited).insert(id, (tracker.link.id.clone(), pull.number));
    let record = tracker.store()?.record(id)?;
    match record.state() {
        State::Settled => _ = locked(&desk.awaited).remove(&id),
        State::AwaitingApproval => {
            return Ok(CommitStatus::new(
                GateState::NeedsPerson,
                "The checks wait for an approval to run.",
            ));
        }
        _ => {
            return Ok(CommitStatus::new(
                GateState::Running,
                "The checks are running.",
            ));
        }
    }
    if let Some(problem) = why_unfinished(&record) {
        return Ok(could_not_run(problem));
    }
    let has_passed = record.verdict() == Some(Verdict::Pass);
    // Before the gate is asked, or a judgement that came in between would count without its concerns.
    let remarks = tracker
        .store()?
        .read(|transaction| transaction.remarks(id))?;
    let lacks_judgement = !remarks.iter().any(|remark| remark.judgement().is_some());
    let gate = gate_on(tracker, pull, commit, &record)?;
    let is_stale = gate
        .reasons
        .iter()
        .any(|reason| reason.code == GateCode::JudgementRequired);
    if has_passed && (lacks_judgement || is_stale) {
        let tried = locked(&desk.judged).get(&id).cloned();
        if tried
            .as_ref()
            .is_none_or(|(at, _)| at.elapsed() > JUDGEMENT_PAUSE)
        {
            let asker = (tracker.link.id.clone(), pull.number);
            desk.judgements
                .add(&id, asker, Urgency::Awaited, Duration::ZERO);
        }
        match tried {
            Some((_, Some(problem))) => return Ok(could_not_run(problem)),
            Some((_, None)) if !lacks_judgement => {}
            _ => {
                return Ok(CommitStatus::new(
                    GateState::Running,
                    "The checks are running.",
                ));
            }
        }
    }
    if !gate.open || !has_passed {
        return Ok(closed(&record, &gate));
    }
    if is_behind_unproven_entry(tracker, commit)? {
        return Ok(CommitStatus::new(
            GateState::Running,
            "It waits for the entry ahead in the queue.",
        ));
    }
    let checks = text::count(gate.evidence.len(), "check");
    if commit.is_live {
        record_opening(tracker, pull, commit, gate)?;
    }
    Ok(CommitStatus::new(
        GateState::Open,
        format!("The gate is open: {checks} passed."),
    ))
}

/// Unless a check failed, which says more.
fn why_unfinished(record: &Record) -> Option<Problem> {
    let is_unfinished = |outcome| {
        !matches!(
            outcome,
            Outcome::Succeeded | Outcome::Failed | Outcome::Skipped
        )
    };
    let mut checks = record.checks().filter(|_| !record.has(Outcome::Failed));
    let (_, check, result) = checks.find(|(.., result)| is_unfinished(result.outcome))?;
    Some(match &result.blocker {
        Some(blocker) => Problem {
            code: blocker.code.to_string(),
            message: blocker.message.clone(),
            remedy: blocker.remedy.clone(),
        },
        None => Problem {
            code: result.outcome.to_string(),
            message: format!("The check `{}` ended as {}.", check.label(), result.outcome),
            remedy: "Push a fix, or run it again from its page.".to_owned(),
        },
    })
}

fn gate_on(tracker: &Tracker, pull: &Pull, commit: &PullCommit, record: &Record) -> Result<Gate> {
    let service = &tracker.requester_of(pull)?.service;
    let request = &record.request;
    let base = request
        .judging
        .base
        .as_ref()
        .map(|base| base.id.to_string());
    let terms = service.policies().strict_terms(tracker.policy.clone())?;
    service.gatekeeper(&tracker.policy)?.answer(&GatedChange {
        snapshot: &request.snapshot,
        files: Files::Stored(&service.store()?.objects, request.snapshot.id),
        base: &service
            .capturer(&terms)
            .find_base(&base.unwrap_or_default(), None)?,
        terms: &fork_of(tracker, &commit.commit)?.1,
        location: None,
        pull: request.judging.pull.as_ref(),
    })
}

fn closed(record: &Record, gate: &Gate) -> CommitStatus {
    let failed = record
        .checks()
        .filter(|(.., result)| result.outcome == Outcome::Failed);
    let failed = text::some_of(failed.map(|(_, check, _)| check.label()));
    // After a failure, the lack of evidence says nothing more.
    let reasons = gate
        .reasons
        .iter()
        .filter(|one| failed.is_empty() || one.code != GateCode::NoEvidence);
    let mut reasons = Vec::from_iter(reasons);
    // A start that was lost or timed out says nothing against the code.
    let mut earlier = record
        .results
        .iter()
        .flat_map(|result| &result.earlier_attempts.listed);
    let has_passed = record.verdict() == Some(Verdict::Pass);
    let never_failed = has_passed
        && earlier
            .all(|attempt| attempt.outcome != Outcome::Failed && attempt.lowered_by.is_empty());
    let is_for_a_person = |code| {
        FOR_A_PERSON.contains(&code) || code == GateCode::UnsuccessfulAttempt && never_failed
    };
    reasons.sort_by_key(|reason| is_for_a_person(reason.code));
    let (state, description) = match reasons.first() {
        _ if !failed.is_empty() => (GateState::Closed, format!("Failed: {failed}.")),
        Some(first) if has_passed && NOT_RUN.contains(&first.code) => (
            GateState::CouldNotRun,
            format!("Not run: {}", first.message),
        ),
        Some(first) if is_for_a_person(first.code) => (
            GateState::NeedsPerson,
            format!("Waits for a person: {}", first.message),
        ),
        Some(first) => (
            GateState::Closed,
            format!("{}: {}", first.code, first.message),
        ),
        None => (GateState::Closed, "The checks did not pass.".to_owned()),
    };
    let reasons = reasons.into_iter().map(|reason| Problem {
        code: reason.code.to_string(),
        message: reason.message.clone(),
        remedy: reason.remedy.clone(),
    });
    CommitStatus {
        state,
        description,
        reasons: reasons.collect(),
    }
}

/// Its base is then trusted only as far as that entry's own gate is open.
fn is_behind_unproven_entry(tracker: &Tracker, commit: &PullCommit) -> Result<bool> {
    let base = commit.base.clone().unwrap_or_default();
    if commit.queued.is_none() {
        return Ok(false);
    }
    if fork_of(tracker, &base)?.0 == base {
        return Ok(false);
    }
    let pulls = tracker
        .store()?
        .read(|transaction| transaction.pulls_naming(tracker.link.name(), &base))?;
    let mut commits = pulls.iter().flat_map(|pull| &pull.commits);
    Ok(!commits.any(|ahead| ahead.commit == base && ahead.status.state == GateState::Open))
}
