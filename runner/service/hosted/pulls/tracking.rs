//! Bringing one pull request up to date: from the forge to a request, and from the gate to the forge.

use jiff::Timestamp;

use super::answer::{answer, could_not_run};
use super::asking::{ask, withdraw};
use super::desk::Chore;
use super::link::Link;
use super::publishing::{publish_comment, publish_status};
use super::recording::record_closing;
use super::tracker::{Tracker, for_members};
use crate::machine::locked;
use crate::model::{CommitStatus, DeclineCode, Error, GateState, Pull, PullCommit, Result};
use crate::store::Transaction;

/// A forge may name a commit a moment before its git has it, so a failure is shown only once it has come this often.
const PATIENCE: u32 = 4;
const MAX_COMMITS: usize = 50;

pub fn bring_up_to_date(tracker: &Tracker, number: u64) -> Result<()> {
    let link = tracker.link;
    let stored = tracker
        .store()?
        .read(|transaction| transaction.pull(link.name(), number))?;
    let Some(mut pull) = look(tracker, stored.clone(), number)? else {
        return Ok(());
    };
    note_live_commits(link, &mut pull);
    let is_again = locked(&link.notes).again.remove(&number);
    let mut fault = None;
    // The latest first, so that one which was replaced sees what its successor needs.
    for at in (0..pull.commits.len()).rev() {
        let commit = &mut pull.commits[at].clone();
        let before = commit.status.clone();
        if let Err(error) = weigh(tracker, &pull, commit, is_again) {
            let failures = locked(&link.notes).failures.get(&Some(number)).copied();
            let may_pass = matches!(
                error,
                Error::Declined { .. } | Error::Fault(_) | Error::Interrupted
            );
            let is_forge_down = matches!(
                error,
                Error::Declined {
                    code: DeclineCode::ServerUnavailable,
                    ..
                }
            );
            if is_forge_down && commit.is_live && commit.request.is_some() {
                // Its checks did run, and an opening must name the branch as it is now.
                if commit.status.state != GateState::Open || failures >= Some(PATIENCE) {
                    let why = for_members(tracker.host, &error).message;
                    commit.status = CommitStatus::new(
                        GateState::Running,
                        format!("It waits for the forge: {why}"),
                    );
                }
            } else if error.is_about_signer() && commit.is_live {
                commit.status =
                    CommitStatus::new(GateState::Running, "It waits for the server's signer.");
            } else if !may_pass || !commit.is_live || failures >= Some(PATIENCE) {
                // Nothing tries a replaced commit again, so it must not stay green or pending.
                commit.status = could_not_run(for_members(tracker.host, &error));
            }
            fault = fault.or((may_pass && commit.is_live).then_some(error));
        }
        // Nothing weighs it from now on, and it may be rejected and then reopened.
        if commit.status.state == GateState::Open && !pull.facts.is_open && !pull.facts.is_merged {
            commit.status =
                CommitStatus::new(GateState::NeedsPerson, "The pull request is closed.");
        }
        if commit.status != before {
            note_new_status(tracker, commit);
        }
        pull.commits[at] = commit.clone();
    }
    if Some(&pull) != stored.as_ref() {
        pull.updated_at = Timestamp::now();
        tracker.save(&pull, true)?;
    }

    let mut is_at_rest = !pull.facts.is_open;
    for commit in pull.commits.iter().rev() {
        is_at_rest &=
            publish_status(tracker, &pull, commit)? && commit.status.state != GateState::Running;
    }
    // After the statuses, so that a signer that is down keeps none of them green.
    for commit in pull.commits.iter().filter(|_| !pull.facts.is_merged) {
        if commit.status.state != GateState::Open {
            fault = fault.or(record_closing(tracker, &pull, commit).err());
        }
    }
    is_at_rest &= fault.is_none();
    if is_at_rest && pull.facts.is_merged && !pull.facts.is_fork {
        let forget =
            |transaction: &Transaction| transaction.forget_pushers(link.name(), &pull.facts.branch);
        tracker.store()?.write(forget)?;
    }
    if publish_comment(tracker, &mut pull)? || is_at_rest {
        tracker.save(&pull, !is_at_rest)?;
    }
    fault.map_or(Ok(()), Err)
}

/// `None` for one that has never been open against the trusted branch.
fn look(tracker: &Tracker, stored: Option<Pull>, number: u64) -> Result<Option<Pull>> {
    let link = tracker.link;
    if !locked(&link.notes).stale.remove(&number) && stored.is_some() {
        return Ok(stored);
    }
    let facts = link.forge.pull(number, &link.registration.branch);
    let facts = facts.inspect_err(|_| _ = locked(&link.notes).stale.insert(number))?;
    Ok(match (stored, facts) {
        (Some(pull), Some(facts)) => Some(Pull { facts, ..pull }),
        (Some(mut deleted), None) => {
            deleted.facts.is_open = false;
            Some(deleted)
        }
        (None, facts) => facts.filter(|facts| facts.is_open).map(|facts| Pull {
            repository: link.name().to_owned(),
            number,
            facts,
            commits: Vec::new(),
            comment: None,
            updated_at: Timestamp::now(),
        }),
    })
}

fn note_live_commits(link: &Link, pull: &mut Pull) {
    let queue = locked(&link.notes).queue.clone();
    let queued = queue
        .into_iter()
        .filter(|entry| entry.number == pull.number);
    let queued = queued.map(|entry| PullCommit::new(entry.commit.clone(), Some(entry)));
    let live = [PullCommit::new(pull.facts.head.clone(), None)]
        .into_iter()
        .chain(queued);
    pull.commits
        .iter_mut()
        .for_each(|commit| commit.is_live = false);
    for new in live.filter(|_| pull.facts.is_open) {
        match pull
            .commits
            .iter_mut()
            .find(|known| known.commit == new.commit)
        {
            Some(known) => known.is_live = true,
            None => pull.commits.push(new),
        }
    }
    let mut surplus = pull.commits.len().saturating_sub(MAX_COMMITS);
    pull.commits.retain(|commit| {
        let goes = surplus > 0 && !commit.is_live;
        surplus -= usize::from(goes);
        !goes
    });
}

fn weigh(tracker: &Tracker, pull: &Pull, commit: &mut PullCommit, is_again: bool) -> Result<()> {
    if commit.is_live {
        // A person asks again for the head, and not for its entry in a queue.
        let is_again = is_again && commit.queued.is_none();
        ask(tracker, pull, commit, is_again)?;
    } else if commit.status.state == GateState::Running {
        withdraw(tracker, pull, commit)?;
    } else if commit.status.state != GateState::Open
        || !pull.facts.is_open
        || commit.queued.is_some()
    {
        // Only a green commit is weighed after it is replaced, since a force push could bring it back.
        return Ok(());
    }
    commit.status = answer(tracker, pull, commit)?;
    Ok(())
}

fn note_new_status(tracker: &Tracker, commit: &PullCommit) {
    let Tracker { host, link, .. } = tracker;
    if commit.status.state == GateState::Open || !commit.status.reasons.is_empty() {
        let reasons = commit.status.reasons.iter();
        host.measures
            .count_gate(reasons.map(|reason| reason.code.as_str()));
    }
    // Each entry of a queue waits for the one ahead.
    let queue = locked(&link.notes).queue.clone();
    for entry in queue.iter().filter(|_| commit.queued.is_some()) {
        host.desk.ask(&link.id, Chore::Pull(entry.number));
    }
}
