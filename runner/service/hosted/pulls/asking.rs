//! Making the request for a commit. Its base, its diff and its authors all come from the server's own copy.

use super::tracker::Tracker;
use crate::evidence::diff_digest;
use crate::forge::TRUSTED_REF;
use crate::machine::locked;
use crate::model::{
    BackendKind, CommitStatus, DeclineCode, Digest, Error, GateState, InputCode, Origin, Outcome,
    Pull, PullCommit, PullRef, RepoPath, Repository, Result, Selection, State,
};
use crate::policy::{PROJECT_FILE, RunSpec};
use crate::service::Api as _;
use crate::service::capturing::Staged;
use crate::service::hosted::caller::{Caller, Submission};
use crate::service::judging::{GateQuery, GateTerms};
use crate::snapshot::{self, Files};

/// Unless the commit has a request already, on the base and under the policy that hold now.
pub fn ask(tracker: &Tracker, pull: &Pull, commit: &mut PullCommit, is_again: bool) -> Result<()> {
    let link = tracker.link;
    let store = tracker.store()?;
    if !link.mirror.has(&commit.commit) {
        fetch(tracker, pull, commit)?;
    }
    let (fork, required) = fork_of(tracker, &commit.commit)?;
    let base = base_of(tracker, commit, fork)?;
    // It has been merged, and the forge has yet to say so.
    if base == commit.commit && commit.request.is_some() {
        return Ok(());
    }
    let trusted = required.trusted.map(|tip| tip.project.into_bytes());
    let policy = tracker.policy.admitted();
    let keys = BackendKind::ALL.iter().map(|&backend| policy.key(backend));
    let terms = Digest::of_json(&(
        Vec::from_iter(keys),
        tracker.policy.settings.judging.terms(),
        &trusted,
    ));
    let record = commit.request.and_then(|id| store.record(id).ok());
    let is_again = is_again
        && record
            .as_ref()
            .is_none_or(|record| record.state() == State::Settled);
    let is_whole = record.is_some_and(|record| {
        record
            .request
            .trees()
            .into_iter()
            .all(|id| store.objects.holds(id))
    });
    let is_revoked = |id| store.read(|transaction| transaction.has_revoked_receipt(id));
    let is_whole = is_whole && !commit.request.map_or(Ok(false), is_revoked)?;
    if is_whole && !is_again && (commit.base.as_ref(), commit.terms) == (Some(&base), Some(terms)) {
        return Ok(());
    }
    // What held for another base or policy must not stand while this fails.
    if commit.request.take().is_some() {
        commit.status = CommitStatus::new(GateState::Running, "The checks are running.");
    }
    let caller = &tracker.requester_of(pull)?;
    let old = capture(tracker, caller, &base)?.capture;
    let new = capture(tracker, caller, &commit.commit)?.capture;
    let submodules = snapshot::moved_submodules(&old, &new);
    let [base_id, snapshot] = [old.snapshot.id, new.snapshot.id];
    let [old, new] = [base_id, snapshot].map(|id| Files::Stored(&store.objects, id));
    // The checks that the gate will require. Or no change to them could ever have its evidence.
    let file = RepoPath::root().join(PROJECT_FILE.as_bytes());
    let of_base = old.read(
        &file,
        tracker.policy.settings.limits.config,
        InputCode::Config,
    )?;
    let url = &link.registration.url;
    let spec = RunSpec {
        base: Some(base_id.to_string()),
        names_tests: true,
        repository: Some(Repository::new(Some(url), url)),
        authors: people(tracker, pull, commit, &base)?,
        pull: Some(PullRef {
            repository: pull.repository.clone(),
            number: pull.number,
            diff: Digest::of_json(&(diff_digest(old, new)?, &submodules)),
            submodules,
        }),
        trusted_project: trusted.or(of_base),
        is_held: pull.facts.is_fork && !link.registration.run_forks && commit.queued.is_none(),
        ..RunSpec::default()
    };
    // After a crash just here, the same question finds the same request, and nothing runs twice.
    let submit = |again| {
        let submission = Submission {
            snapshot: snapshot.to_string(),
            again,
            spec: spec.clone(),
            ..Submission::default()
        };
        caller.submit(submission, None)
    };
    let mut report = submit(is_again)?;
    // A new commit of the same files is how an author asks again for what could not run.
    let could_not_run = |other: &PullCommit| {
        other.commit != commit.commit
            && other.request == report.id
            && other.status.state == GateState::CouldNotRun
    };
    if report.reused && pull.commits.iter().any(could_not_run) {
        report = submit(true)?;
    }
    if let (None, Some(refusal)) = (report.id, report.blocker) {
        return Err(refusal.into());
    }
    commit.request = report.id;
    commit.base = Some(base);
    commit.terms = Some(terms);
    Ok(())
}

/// For a commit that was replaced. What has started runs to its end, since a cancelled start would count against it.
pub fn withdraw(tracker: &Tracker, pull: &Pull, commit: &mut PullCommit) -> Result<()> {
    let Some(id) = commit.request else {
        return Ok(());
    };
    let store = tracker.store()?;
    let record = store.record(id)?;
    // A new message on the same tree shares the request.
    let is_shared = pull
        .commits
        .iter()
        .any(|other| other.is_live && other.request == Some(id));
    if record
        .results
        .iter()
        .all(|result| result.outcome == Outcome::NotRun)
        && !is_shared
    {
        tracker.requester_of(pull)?.service.cancel(&id.into())?;
        commit.request = None;
    }
    Ok(())
}

fn fetch(tracker: &Tracker, pull: &Pull, commit: &PullCommit) -> Result<()> {
    let link = tracker.link;
    let (reference, name) = match &commit.queued {
        Some(entry) => (entry.reference.clone(), format!("queued/{}", pull.number)),
        None => (
            link.forge.head_ref(pull.number),
            format!("heads/{}", pull.number),
        ),
    };
    link.fetch(Some((&reference, &name)))?;
    if link.mirror.has(&commit.commit) {
        return Ok(());
    }
    locked(&link.notes).stale.insert(pull.number);
    Err(Error::declined(
        DeclineCode::ServerUnavailable,
        format!("The forge's {reference} does not hold the commit that its API names."),
        "If it lasts, push the branch again.",
    ))
}

/// The merge base with the trusted branch, and what that branch requires now.
pub fn fork_of(tracker: &Tracker, commit: &str) -> Result<(String, GateTerms)> {
    let branch = &tracker.link.registration.branch;
    let mut policy = tracker.policy.clone();
    policy.settings.gate.trusted_ref = Some(TRUSTED_REF.to_owned());
    let query = GateQuery {
        revision: Some(commit.to_owned()),
        base: None,
    };
    let Ok((base, mut terms)) = query.resolve(&tracker.link.mirror.location()?, &policy)? else {
        let message = format!("The commit has no merge base with {branch}, or has several.");
        return Err(Error::invalid(
            InputCode::Revision,
            message,
            format!("Rebase it onto {branch}."),
        ));
    };
    terms
        .trusted
        .iter_mut()
        .for_each(|tip| tip.name.clone_from(branch));
    Ok((base, terms))
}

/// An entry of a queue is judged against the one ahead, so that its diff is that of its pull request.
fn base_of(tracker: &Tracker, commit: &PullCommit, mut base: String) -> Result<String> {
    let location = tracker.link.mirror.location()?;
    let queue = locked(&tracker.link.notes).queue.clone();
    for other in queue
        .into_iter()
        .filter(|other| commit.queued.is_some() && other.commit != commit.commit)
    {
        if snapshot::is_ancestor(&location, &base, &other.commit)
            && snapshot::is_ancestor(&location, &other.commit, &commit.commit)
        {
            base = other.commit;
        }
    }
    Ok(base)
}

/// As if the requester had uploaded it, so that no path of the server's is in the receipt.
fn capture(tracker: &Tracker, caller: &Caller, commit: &str) -> Result<Staged> {
    let service = &caller.service;
    let terms = service.policies().strict_terms(tracker.policy.clone())?;
    let mut staged = service
        .capturer(&terms)
        .stage_base(&tracker.link.mirror.location()?, commit)?;
    staged.capture.snapshot.origin = Origin::Upload {
        by: caller.member.name.clone(),
        selection: Selection {
            allowed: terms.policy.settings.credentials.allow_paths.clone(),
            include: Vec::new(),
        },
    };
    staged.keep(service.store()?, true)?;
    Ok(staged)
}

/// A queue's commit is made in the name of whoever queued it, who wrote none of it.
fn people(tracker: &Tracker, pull: &Pull, commit: &PullCommit, base: &str) -> Result<Vec<String>> {
    let link = tracker.link;
    let mut names = vec![pull.facts.opener.clone()];
    if commit.queued.is_none() {
        names.extend(snapshot::authors(
            &link.mirror.location()?,
            &commit.commit,
            Some(base),
        )?);
        names.extend(link.forge.contributors(pull.number)?);
    }
    names.retain(|name| !name.is_empty());
    tracker.store()?.write(|transaction| {
        if !pull.facts.is_fork {
            names.extend(transaction.pushers(&pull.repository, &pull.facts.branch)?);
        }
        transaction.add_pull_people(&pull.repository, pull.number, &names)?;
        transaction.pull_people(&pull.repository, pull.number)
    })
}
