//! The requests that bear on one change, with what was said about them, and which of that still stands.

use crate::model::{Digest, Record, Remark, RequestId, Review, ReviewVerdict, Said};

pub struct Entry {
    pub record: Record,
    /// Oldest first.
    pub remarks: Vec<Remark>,
}

/// Oldest first.
pub struct History(pub Vec<Entry>);

impl History {
    pub fn entry(&self, id: RequestId) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.record.request.id == id)
    }

    /// Forgets remarks, such as those that a requester made on their own work.
    pub fn disregard(&mut self, is_void: impl Fn(&Record, &Remark) -> bool) {
        for Entry { record, remarks } in &mut self.0 {
            remarks.retain(|remark| !is_void(record, remark));
        }
    }

    pub fn remarks(&self) -> impl Iterator<Item = (&Entry, &Remark)> {
        self.0.iter().flat_map(|entry| entry.remarks.iter().map(move |remark| (entry, remark)))
    }

    /// The bases that a snapshot's evidence may rest on. A merged change is its own base, and keeps those on which
    /// a gate opened for it, unless the caller chose them.
    pub fn bases_of(&self, snapshot: Digest, base: Digest, policy: Digest) -> Vec<Digest> {
        let before_the_merge = self.remarks().filter_map(|(entry, remark)| match remark.said {
            Said::GateOpened { base: earlier, base_given: false, policy: used }
                if snapshot == base && entry.record.request.snapshot.id == snapshot && used == policy =>
            {
                Some(earlier)
            }
            _ => None,
        });
        before_the_merge.chain([base]).collect()
    }

    /// The reviews that have not been withdrawn, overruled or replaced.
    pub fn standing_reviews(&self) -> impl Iterator<Item = (&Entry, &Remark, &Review)> {
        let reviews = self.remarks().filter_map(|(entry, remark)| Some((entry, remark, remark.review()?)));
        reviews.filter(|&review| !self.remarks().any(|later| sets_aside(later, review)))
    }
}

fn sets_aside((later_entry, later): (&Entry, &Remark), (entry, remark, review): (&Entry, &Remark, &Review)) -> bool {
    let (reviewed, other) = (&entry.record.request, &later_entry.record.request);
    let (is_own, has_same_bytes) = (later.by.name == remark.by.name, other.snapshot.id == reviewed.snapshot.id);
    match &later.said {
        _ if later.at <= remark.at => false,
        Said::Withdrawal { .. } => is_own && later.request == remark.request,
        Said::Acceptance { overrules, .. } => {
            let tasks = reviewed.judging.task.as_ref().zip(other.judging.task.as_ref());
            let has_same_task = tasks.is_some_and(|(a, b)| a.name == b.name);
            *overrules && review.verdict != ReviewVerdict::Approve && (has_same_task || has_same_bytes)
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
            is_own && has_same_bytes && covers_it && can_be_replaced
        }
        _ => false,
    }
}
