//! What reviews, sign-offs and waivers count for. Each covers only what its request showed.

use super::{GateCase, GateCode, GateReason};
use crate::evidence::Run;
use crate::model::{
    Digest, Identity, ProtectedChange, ProtectedKind, Remark, ReviewVerdict, Said, text,
};

pub(super) fn id_or_placeholder(run: Option<&Run>) -> String {
    run.map_or("ID".to_owned(), |run| format!("{:.12}", run.id))
}

impl GateCase {
    /// A merged change is its own base, and keeps those on which a gate opened for it, unless a caller chose them.
    pub(super) fn bases_before_the_merge(&self) -> Vec<Digest> {
        if !self.bases.contains(&self.snapshot) {
            return Vec::new();
        }
        let openings = self
            .runs()
            .flat_map(|run| run.remarks.iter().map(move |remark| (run, remark)));
        let bases = openings.filter_map(|(run, remark)| {
            let Said::GateOpened {
                base,
                base_given: false,
                policy,
                trusted_ref,
                ..
            } = &remark.said
            else {
                return None;
            };
            let trusted_ref = if *policy == run.policy.digest {
                &run.policy.trusted_ref
            } else {
                trusted_ref
            };
            // A server has only a client's word for a base. That binds nobody else, and an author's binds nobody.
            let is_believed = remark.by.unauthenticated
                || self.asker.as_ref() == Some(&remark.by.name)
                    && self.runs().all(|run| !run.is_requested_by(&remark.by));
            (is_believed && *trusted_ref == self.rules.gate.trusted_ref).then_some(*base)
        });
        bases.collect()
    }

    /// The author could have made the request under a laxer policy or on a decoy base, or had another make it.
    pub(super) fn drop_void_remarks(&mut self) {
        let authors: Vec<_> = self.runs().flat_map(|run| run.authors.clone()).collect();
        let first = self.history.on(self.snapshot).next().cloned();
        let mut runs = std::mem::take(&mut self.history.0);
        for run in runs.iter_mut().filter(|run| !run.remarks.is_empty()) {
            let saw_another_change =
                run.base.is_some() && !self.bases.is_empty() && !self.is_on_base(run);
            let saw_too_little = !self.shows_the_change(run);
            let mut remarks = std::mem::take(&mut run.remarks);
            remarks.retain(|remark| {
                let is_own = run.is_requested_by(&remark.by)
                    || run.is_written_by(&remark.by)
                    || authors.iter().any(|name| remark.by.is_known_as(name))
                    || first
                        .as_ref()
                        .is_some_and(|first| first.is_requested_by(&remark.by));
                let may_accept_own = self.rules.allows_self_approval && remark.by.unauthenticated;
                match &remark.said {
                    Said::Review { review } if review.verdict == ReviewVerdict::Approve => {
                        !is_own && !saw_too_little
                    }
                    Said::Acceptance { .. } => (may_accept_own || !is_own) && !saw_another_change,
                    _ => true,
                }
            });
            run.remarks = remarks;
        }
        self.history.0 = runs;
    }

    fn suspicious(&self) -> impl Iterator<Item = &ProtectedChange> {
        self.protected.iter().filter(|change| change.suspicious)
    }

    /// A request with no base shows no diff, which will do only while the change leaves its own evidence alone.
    fn shows_the_change(&self, run: &Run) -> bool {
        self.is_on_base(run)
            || (run.base.is_none() || self.bases.is_empty()) && self.suspicious().next().is_none()
    }

    fn shows_protected(&self, run: &Run, change: &ProtectedChange) -> bool {
        run.base
            .as_ref()
            .filter(|_| self.is_on_base(run))
            .is_some_and(|base| {
                let is_cut = base.protected_omitted > 0
                    && base.protected.iter().all(|shown| shown.suspicious);
                is_cut
                    || base
                        .protected
                        .iter()
                        .any(|shown| shown.suspicious && shown.path == change.path)
            })
    }

    pub(super) fn acceptances(&self) -> impl Iterator<Item = (&Run, &Remark)> {
        let remarks = self
            .history
            .remarks()
            .filter(|(run, _)| run.snapshot == self.snapshot);
        remarks.filter(|(_, remark)| matches!(remark.said, Said::Acceptance { .. }))
    }

    /// Completes a sentence. `shown_in` is a request that shows what is to be accepted.
    pub(super) fn how_to_accept(&self, shown_in: Option<&Run>) -> String {
        match shown_in
            .filter(|run| run.base.is_none() || self.bases.is_empty() || self.is_on_base(run))
        {
            Some(run) => format!(
                "have a person look at it and run `proctor accept {:.12} --reason TEXT`.",
                run.id
            ),
            None => format!(
                "run `{}`, and have a person look at that request and run `proctor accept ID --reason TEXT`.",
                self.rerun
            ),
        }
    }

    pub(super) fn unwaived_protected_change(&self) -> Option<GateReason> {
        let is_waived = |change: &ProtectedChange| {
            self.acceptances()
                .any(|(run, _)| self.shows_protected(run, change))
        };
        let unwaived: Vec<_> = self
            .suspicious()
            .filter(|change| !is_waived(change) && !self.is_cleared(&change.path))
            .collect();
        if unwaived.is_empty() {
            return None;
        }
        let shown_in = self.runs().find(|run| {
            unwaived
                .iter()
                .all(|change| self.shows_protected(run, change))
        });
        let is_of_tests = |change: &&ProtectedChange| {
            matches!(change.kind, ProtectedKind::Test | ProtectedKind::Runner)
        };
        let remedy = format!("Undo that, or {}", self.how_to_accept(shown_in));
        let remedy = match !self.is_judged() && unwaived.iter().any(is_of_tests) {
            true => format!(
                "{remedy} Edits that `{}` finds harmless need no waiver.",
                self.rejudge
            ),
            false => remedy,
        };
        Some(GateReason::new(
            GateCode::ProtectedPathChanged,
            format!(
                "The change alters its own evidence: {}.",
                text::some_of(&unwaived)
            ),
            remedy,
        ))
    }

    pub(super) fn objections(&self) -> impl Iterator<Item = GateReason> {
        self.history.objections(self.snapshot).into_iter().map(|objection| {
            let remedy = format!(
                "It stands until they run `proctor review withdraw {:.12} --reason TEXT`, or a person runs `proctor accept {} --overrule --reason TEXT`.",
                objection.request,
                id_or_placeholder(self.runs().find(|run| run.base.is_none() || self.is_on_base(run)))
            );
            GateReason::new(objection.code, objection.to_string(), remedy)
        })
    }

    pub(super) fn missing_review(&self) -> Option<GateReason> {
        let mut reviews = self
            .history
            .standing_reviews()
            .filter(|(run, ..)| run.snapshot == self.snapshot);
        if !self.rules.gate.review
            || reviews.any(|(.., review)| review.verdict == ReviewVerdict::Approve)
        {
            return None;
        }
        let remedy = match self.runs().find(|run| self.shows_the_change(run)) {
            Some(run) => format!(
                "Have someone else run `proctor review submit {:.12} FILE`.",
                run.id
            ),
            None => format!(
                "Run `{}`, and have someone else run `proctor review submit ID FILE` for it.",
                self.rerun
            ),
        };
        let message = "The policy asks for an approving review, and this change has none.";
        Some(GateReason::new(GateCode::ReviewRequired, message, remedy))
    }

    pub(super) fn too_few_people(&self) -> Option<GateReason> {
        let reviews = self.history.standing_reviews().filter(|(run, _, review)| {
            run.snapshot == self.snapshot && review.verdict == ReviewVerdict::Approve
        });
        let acceptances = self
            .acceptances()
            .filter(|(run, _)| self.shows_the_change(run));
        let mut people: Vec<&Identity> = Vec::new();
        for (_, remark) in acceptances.chain(reviews.map(|(run, remark, _)| (run, remark))) {
            if !people.iter().any(|known| known.is(&remark.by)) {
                people.push(&remark.by);
            }
        }
        let wanted = self.rules.gate.people;
        (people.len() < wanted).then(|| {
            let shown_in = self.runs().find(|run| self.shows_the_change(run));
            GateReason::new(
                GateCode::SignOffRequired,
                format!("The policy asks for {wanted} people to approve or sign off, and this change has {}.", people.len()),
                format!("To get another, {}", self.how_to_accept(shown_in)),
            )
        })
    }

    pub(super) fn missing_sign_off(&self) -> Option<GateReason> {
        if !self.rules.gate.sign_off
            || self
                .acceptances()
                .any(|(run, _)| self.shows_the_change(run))
        {
            return None;
        }
        Some(GateReason::new(
            GateCode::SignOffRequired,
            "The policy asks for a person's sign-off, and this change has none.",
            format!(
                "To get one, {}",
                self.how_to_accept(self.runs().find(|run| self.shows_the_change(run)))
            ),
        ))
    }
}
