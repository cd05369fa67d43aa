//! Which came first: something in the ledger, or a merge.
//!
//! A commit's date is anyone's claim, and only to the second. So the order is taken first from the tip that each
//! answer names, and from dates only where nothing better is known.

use jiff::Timestamp;

use super::evidence::{Evidence, Opening};
use super::facts::Line;
use super::landing::Landing;
use crate::model::named_enum;

named_enum! {
    /// Whose word it is that the gate opened before the merge.
    Timing {
        /// The server had just fetched the branch.
        Forge = "forge",
        /// The asker's clone did not have the change on the trusted branch.
        Clone = "clone",
        /// The commit is dated later.
        Dates = "dates",
    }
}

pub struct Order<'a> {
    line: &'a Line,
    /// For each commit, the index of the first opening whose tip had it.
    seen_merged: Vec<u64>,
}

impl<'a> Order<'a> {
    pub fn new(line: &'a Line, evidence: &Evidence) -> Self {
        let mut order = Self {
            line,
            seen_merged: Vec::new(),
        };
        let mut seen = vec![u64::MAX; line.commits.len()];
        let openings = evidence
            .runs()
            .iter()
            .flat_map(|run| evidence.openings_of(run));
        for opening in
            openings.filter(|opening| line.facts.watch.is_none() || order.is_the_servers(opening))
        {
            if let Some(place) = order.latest_in(opening.tip()) {
                seen[place] = seen[place].min(opening.entered.index);
            }
        }
        for place in (1..seen.len()).rev() {
            seen[place - 1] = seen[place - 1].min(seen[place]);
        }
        order.seen_merged = seen;
        order
    }

    /// The latest commit of the line that a tip has.
    fn latest_in(&self, tip: Option<&String>) -> Option<usize> {
        self.line
            .place_named(tip?)
            .or_else(|| self.line.facts.forks.get(tip?).copied())
    }

    pub fn has(&self, tip: Option<&String>, landing: &Landing) -> bool {
        self.latest_in(tip)
            .is_some_and(|place| place >= landing.first)
    }

    /// A tip off the line says nothing of what the line lacked.
    fn lacks(&self, tip: Option<&String>, landing: &Landing) -> bool {
        tip.and_then(|tip| self.line.place_named(tip))
            .is_some_and(|place| place < landing.first)
    }

    /// If not, as on a release branch, that ref would have lacked the change at any time.
    pub fn reached_the_trusted_ref(&self, opening: &Opening, landing: &Landing) -> bool {
        let trunk = self
            .line
            .facts
            .trunks
            .get(opening.trusted_ref.unwrap_or_default());
        trunk.is_some_and(|&place| landing.last <= place)
    }

    pub fn is_the_servers(&self, opening: &Opening) -> bool {
        let watch = self.line.facts.watch.as_ref();
        watch.is_some_and(|watch| opening.branch() == Some(&watch.branch))
    }

    fn is_dated_before(&self, place: usize, time: Timestamp) -> bool {
        self.line.commits[place].date.as_second() < time.as_second()
    }

    /// Whether the commit was there when the gate was asked. If not, its date is that of the merge.
    fn was_there(&self, opening: &Opening, place: usize) -> bool {
        let commit = &self.line.commits[place];
        // The first release's records name a commit only if the checks ran on one.
        let is_unrecorded = opening.occasion.is_none() && opening.commit().is_none();
        opening.had(commit) || is_unrecorded && !commit.is_merge() && !opening.base_given
    }

    /// `None` for a fast-forward, which leaves no date.
    pub fn merged_at(&self, opening: &Opening, landing: &Landing) -> Option<Timestamp> {
        (!self.was_there(opening, landing.last)).then(|| self.line.commits[landing.last].date)
    }

    /// Whether anything shows that the ledger's entry came after the merge.
    pub fn is_after(
        &self,
        index: u64,
        at: Timestamp,
        opening: &Opening,
        landing: &Landing,
    ) -> bool {
        self.seen_merged[landing.first] < index
            || !self.was_there(opening, landing.last) && self.is_dated_before(landing.last, at)
    }

    /// `None` unless something shows that the opening came first.
    pub fn timing(&self, opening: &Opening, landing: &Landing) -> Option<Timing> {
        let at = opening.entered.remark.at;
        if self.has(opening.tip(), landing) {
            return None;
        } else if self.is_the_servers(opening) && self.lacks(opening.tip(), landing) {
            return Some(Timing::Forge);
        } else if self.seen_merged[landing.first] < opening.entered.index {
            return None;
        }
        let was_unmerged = match opening.occasion {
            Some(_) => self.lacks(opening.tip(), landing),
            None if opening.base == opening.run.snapshot => return None,
            // The base was the merge base with the trusted ref, so that ref lacked the change.
            None => !opening.base_given,
        };
        let mut places = landing.first..=landing.last;
        if !was_unmerged || !self.reached_the_trusted_ref(opening, landing) {
            let is_later = |place: usize| {
                !self.was_there(opening, place) && self.line.commits[place].date > at
            };
            return places.all(is_later).then_some(Timing::Dates);
        }
        // git dates a commit before it runs the hooks, one of which may ask the gate.
        let committing = opening
            .occasion
            .and_then(|occasion| occasion.position.committing);
        let is_being_made = committing == Some(self.line.commits[landing.last].authored)
            && opening.commit().is_none()
            && landing.earlier_base.is_none();
        // A clone that has not fetched does not know of a merge on the forge.
        let is_in_time = |place| {
            self.was_there(opening, place)
                || !self.is_dated_before(place, at)
                || is_being_made && place == landing.last
        };
        (self.was_there(opening, landing.last) || places.all(is_in_time)).then_some(Timing::Clone)
    }
}
