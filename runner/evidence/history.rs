//! The requests that bear on one change, with what was said about them, and which of that still stands.

use crate::model::{Record, Remark, RequestId, Review, ReviewVerdict, Said};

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

    /// The reviews that have not been withdrawn, overruled or replaced.
    pub fn standing_reviews(&self) -> impl Iterator<Item = (&Entry, &Remark, &Review)> {
        let reviews = self.remarks().filter_map(|(entry, remark)| Some((entry, remark, remark.review()?)));
        reviews.filter(|(entry, remark, review)| {
            let mut later = self.remarks().filter(|(_, later)| later.at > remark.at);
            !later.any(|(later_entry, later)| {
                let is_own = later.by.name == remark.by.name;
                let (reviewed, other) = (&entry.record.request, &later_entry.record.request);
                let has_same_bytes = other.snapshot.id == reviewed.snapshot.id;
                let has_same_task = reviewed
                    .judging
                    .task
                    .as_ref()
                    .zip(other.judging.task.as_ref())
                    .is_some_and(|(a, b)| a.name == b.name);
                match &later.said {
                    Said::Withdrawal { .. } => is_own && later.request == remark.request,
                    Said::Acceptance { overrules, .. } => {
                        *overrules && review.verdict != ReviewVerdict::Approve && (has_same_task || has_same_bytes)
                    }
                    // A rejection is never replaced in passing.
                    Said::Review { review: newer } => {
                        let covers_it = match &review.scope {
                            Some(scope) => scope.iter().all(|id| newer.covers(id)),
                            None => newer.scope.is_none(),
                        };
                        is_own
                            && has_same_bytes
                            && covers_it
                            && match review.verdict {
                                ReviewVerdict::Approve => later.request == remark.request,
                                ReviewVerdict::RequestChanges => true,
                                ReviewVerdict::Reject => false,
                            }
                    }
                    _ => false,
                }
            })
        })
    }
}
