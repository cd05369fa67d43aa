//! Signing what the forge is told, with the trusted branch as it is at that moment.

use super::tracker::Tracker;
use crate::forge::TRUSTED_REF;
use crate::model::{Pull, PullCommit, Remark, Result, Said};
use crate::service::judging::{Answers, Gate};
use crate::snapshot;

pub fn record_opening(
    tracker: &Tracker,
    pull: &Pull,
    commit: &PullCommit,
    mut gate: Gate,
) -> Result<()> {
    let link = tracker.link;
    let caller = tracker.requester_of(pull)?;
    let answers = Answers(caller.service.remarks()?);
    let base = commit.base.as_deref().unwrap_or_default();
    gate.occasion.position = snapshot::position(
        &link.mirror.location()?,
        &commit.commit,
        base,
        Some(TRUSTED_REF),
    );
    gate.occasion.commit = Some(commit.commit.clone());
    gate.occasion.branch = Some(link.registration.branch_name());
    if !answers.has_opening(&gate, &tracker.policy)? {
        // It may have been merged while the checks ran, with no webhook heard yet.
        link.fetch(None)?;
        gate.occasion.position.tip = link.mirror.tip();
    }
    answers.record_opening(&gate, &tracker.policy)
}

/// For a commit whose status is not green, in case it once was.
pub fn record_closing(tracker: &Tracker, pull: &Pull, commit: &PullCommit) -> Result<()> {
    let link = tracker.link;
    let requests = tracker
        .store()?
        .read(|transaction| transaction.requests_of_pull(link.name(), pull.number))?;
    // The forge merges the head, so while that is not green no earlier push is either.
    let is_head = commit.is_live && commit.queued.is_none();
    let is_ended = |id: &String| {
        *id == commit.commit
            || is_head
                && !pull
                    .commits
                    .iter()
                    .any(|other| other.is_live && other.commit == *id)
    };
    let is_for_it = |remark: &Remark| {
        matches!(&remark.said, Said::GateOpened { occasion: Some(occasion), .. }
            if occasion.branch.is_some() && occasion.commit.as_ref().is_some_and(is_ended))
    };
    // While the forge is down, nothing is merged either.
    let tip = || {
        let _ = link.fetch(None);
        link.mirror.tip()
    };
    let status = &commit.status;
    let reason = match status.reasons.first() {
        _ if !pull.facts.is_open => "pull_closed",
        Some(first) => &first.code,
        None => status.state.name(),
    };
    Answers(tracker.requester_of(pull)?.service.remarks()?).record_closing(
        requests.into_iter().map(|(_, id)| id),
        &is_for_it,
        reason,
        &tip,
    )
}
