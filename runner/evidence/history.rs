//! The requests that bear on one change, and which of the reviews on them still stand.

use serde::{Deserialize, Serialize};

use super::{GateCode, Run};
use crate::model::plain::shortened;
use crate::model::{Digest, PullRef, Remark, RequestId, Review, ReviewVerdict, Said};

/// Oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History(pub Vec<Run>);

/// A rejection, or a request for changes, that stands against a snapshot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Objection {
    /// `rejected` or `changes_requested`.
    pub code: GateCode,
    pub reviewer: String,
    /// The request that was reviewed.
    pub request: RequestId,
    pub summary: String,
}

impl std::fmt::Display for Objection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = if self.code == GateCode::Rejected {
            "rejected"
        } else {
            "asked for changes to"
        };
        write!(
            f,
            "{} {verb} {:.12}: {}",
            self.reviewer, self.request, self.summary
        )
    }
}

impl History {
    pub fn run(&self, id: RequestId) -> Option<&Run> {
        self.0.iter().find(|run| run.id == id)
    }

    pub fn on(&self, snapshot: Digest) -> impl DoubleEndedIterator<Item = &Run> {
        self.0.iter().filter(move |run| run.snapshot == snapshot)
    }

    /// The run with nothing but the objections that stand on it, as if they had been made to this snapshot.
    pub fn objections_of(&self, run: &Run, snapshot: Digest) -> Run {
        let standing = self.standing_reviews().filter(|(own, _, review)| {
            own.id == run.id && review.verdict != ReviewVerdict::Approve
        });
        Run {
            snapshot,
            remarks: standing.map(|(_, remark, _)| remark.clone()).collect(),
            checks: Vec::new(),
            results: Vec::new(),
            criteria: Vec::new(),
            authors: Vec::new(),
            ..run.clone()
        }
    }

    /// What members ran on the snapshot is no evidence here, since they chose its base and its dependencies. Nor
    /// does an approval count that was given to the same files as another diff.
    pub fn for_pull(&self, snapshot: Digest, pull: &PullRef) -> Self {
        let narrowed = |run: &Run| match &run.pull {
            _ if run.snapshot != snapshot => run.clone(),
            None => self.objections_of(run, snapshot),
            Some(other) if other.diff != pull.diff => Run {
                remarks: self.objections_of(run, snapshot).remarks,
                ..run.clone()
            },
            Some(_) => run.clone(),
        };
        Self(self.0.iter().map(narrowed).collect())
    }

    pub fn remarks(&self) -> impl Iterator<Item = (&Run, &Remark)> {
        self.0
            .iter()
            .flat_map(|run| run.remarks.iter().map(move |remark| (run, remark)))
    }

    /// The reviews that have not been withdrawn, overruled or replaced.
    pub fn standing_reviews(&self) -> impl Iterator<Item = (&Run, &Remark, &Review)> {
        let reviews = self
            .remarks()
            .filter_map(|(run, remark)| Some((run, remark, remark.review()?)));
        reviews.filter(|&review| !self.remarks().any(|later| sets_aside(later, review)))
    }

    /// A rejection binds the whole change. So does a request for changes to a pull request; any other binds the
    /// reviewed bytes.
    pub fn objections(&self, snapshot: Digest) -> Vec<Objection> {
        let is_same_change = |run: &Run| {
            run.is_carried
                || self
                    .on(snapshot)
                    .any(|own| own.shares_task_with(run) || own.shares_pull_with(run))
        };
        let objections = self.standing_reviews().filter_map(|(run, remark, review)| {
            let code = match review.verdict {
                ReviewVerdict::Reject if run.snapshot == snapshot || is_same_change(run) => {
                    GateCode::Rejected
                }
                ReviewVerdict::RequestChanges
                    if run.snapshot == snapshot || run.pull.is_some() && is_same_change(run) =>
                {
                    GateCode::ChangesRequested
                }
                ReviewVerdict::Reject | ReviewVerdict::RequestChanges | ReviewVerdict::Approve => {
                    return None;
                }
            };
            let summary = shortened(&review.summary, 300);
            Some(Objection {
                code,
                reviewer: remark.by.name.clone(),
                request: run.id,
                summary,
            })
        });
        objections.collect()
    }
}

fn sets_aside(
    (later_run, later): (&Run, &Remark),
    (run, remark, review): (&Run, &Remark, &Review),
) -> bool {
    let is_on_it = later_run.snapshot == run.snapshot
        || run.shares_pull_with(later_run)
        || run.pull.is_some() && run.is_carried;
    let is_own = later.by.speaks_for(&remark.by);
    match &later.said {
        _ if later.at <= remark.at => false,
        Said::Withdrawal { .. } => is_own && later.request == remark.request,
        Said::Acceptance { overrules, .. } => {
            let is_same_change = is_on_it || run.shares_task_with(later_run) || run.is_carried;
            // An author could overrule through someone else's request on the same files.
            let is_author = !later.by.unauthenticated
                && (run.is_written_by(&later.by) || run.is_requested_by(&later.by));
            *overrules && !is_author && review.verdict != ReviewVerdict::Approve && is_same_change
        }
        Said::Review { review: newer } => {
            let covers_it = match &review.scope {
                Some(scope) => scope.iter().all(|id| newer.covers(id)),
                None => newer.scope.is_none(),
            };
            let can_be_replaced = match review.verdict {
                ReviewVerdict::Approve => later.request == remark.request,
                ReviewVerdict::RequestChanges => true,
                // A rejection is never replaced in passing.
                ReviewVerdict::Reject => false,
            };
            is_own && is_on_it && covers_it && can_be_replaced
        }
        Said::Expectation { .. }
        | Said::Extension { .. }
        | Said::Challenge { .. }
        | Said::Judgement { .. }
        | Said::GateOpened { .. }
        | Said::GateClosed { .. } => false,
    }
}
