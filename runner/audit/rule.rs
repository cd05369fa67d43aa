//! The rule of an audit: a commit is gated if the gate had opened for its change, and was still open, when it was merged.
//!
//! A commit's date is anyone's claim, and only to the second. So the order of events is taken first from the tip that
//! each answer names, and from dates only where nothing better is known.

use std::collections::HashMap;

use jiff::Timestamp;

use super::evidence::{Entered, Evidence, Opening, Run};
use super::facts::{Line, Merge};
use super::landing::Landing;
use crate::model::{ReviewVerdict, Said, named_enum};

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

#[derive(Clone, Copy)]
pub struct Gated<'a> {
    pub opening: Opening<'a>,
    pub landing: Landing<'a>,
    pub timing: Timing,
    /// Unless it was a fast-forward, which leaves no date.
    pub merged_at: Option<Timestamp>,
}

/// Why an opening does not count. The first that any opening has is the one to report.
#[derive(Clone, Copy)]
pub enum Flaw<'a> {
    /// By a closing, or by an objection.
    Closed(&'a Entered),
    Late,
    /// It had already let this commit in.
    Spent(usize),
    NotTheServers,
    OtherChecks,
    UnseenSubmodule,
    OtherBase,
}

impl Flaw<'_> {
    fn rank(&self) -> u8 {
        match self {
            Self::Closed(_) => 0,
            Self::Late => 1,
            Self::Spent(_) => 2,
            Self::NotTheServers => 3,
            Self::OtherChecks => 4,
            Self::UnseenSubmodule => 5,
            Self::OtherBase => 6,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Finding<'a> {
    Gated(Gated<'a>),
    Flawed(Opening<'a>, Flaw<'a>),
    /// No gate opened. The latest run on its files or its change, if there is any.
    Ungated(Option<&'a Run>),
}

/// One for each commit of the line.
pub fn weigh<'a>(line: &'a Line, evidence: &'a Evidence) -> Vec<Finding<'a>> {
    let rule = Rule::new(line, evidence);
    let mut merges: HashMap<usize, Vec<&Merge>> = HashMap::new();
    for merge in &line.facts.merges {
        merges.entry(merge.last).or_default().push(merge);
    }
    let mut findings = Vec::new();
    let mut spent = HashMap::new();
    for (last, contents) in line.facts.contents.iter().enumerate() {
        let own_merges = merges.get(&last).into_iter().flatten();
        let changes = own_merges
            .clone()
            .map(|merge| merge.snapshot)
            .chain(contents.merged);
        let runs = contents
            .snapshots()
            .chain(changes)
            .flat_map(|snapshot| evidence.runs_on(snapshot));
        findings.push(Finding::Ungated(runs.max_by_key(|run| run.index)));
        let exact = contents
            .snapshots()
            .flat_map(|snapshot| evidence.openings_on(snapshot));
        let exact = exact.map(|opening| (opening, Landing::exact(line, &opening, last)));
        let merged = own_merges.flat_map(|merge| {
            let openings = evidence.openings_on(merge.snapshot);
            openings.map(|opening| (opening, Landing::merged(&opening, merge)))
        });
        for (opening, landing) in exact.chain(merged) {
            let index = opening.entered.index;
            let weighed = match (spent.get(&index), landing) {
                (Some(&place), _) if place != last => Err(Flaw::Spent(place)),
                (_, Some(landing)) => rule.weigh(opening, landing),
                (_, None) if rule.timing(&opening, &Landing::alone(last)).is_none() => {
                    Err(Flaw::Late)
                }
                (_, None) => Err(Flaw::OtherBase),
            };
            match weighed {
                Ok(gated) => {
                    // Or a change that was reverted could be pushed again on its old evidence.
                    if !rule.goes_on(&gated) {
                        spent.insert(index, last);
                    }
                    cover(&mut findings, gated);
                }
                Err(flaw) => {
                    let first = landing.map_or(last, |landing| landing.first);
                    findings[first..]
                        .iter_mut()
                        .for_each(|finding| note(finding, opening, flaw));
                }
            }
        }
    }
    findings
}

fn cover<'a>(findings: &mut [Finding<'a>], gated: Gated<'a>) {
    for (place, finding) in findings.iter_mut().enumerate().skip(gated.landing.first) {
        let worth = |one: &Gated| {
            (
                one.landing.last == place,
                std::cmp::Reverse(one.timing),
                one.landing.earlier_base.is_none(),
                one.opening.entered.index,
            )
        };
        if !matches!(finding, Finding::Gated(known) if worth(known) > worth(&gated)) {
            *finding = Finding::Gated(gated);
        }
    }
}

fn note<'a>(finding: &mut Finding<'a>, opening: Opening<'a>, flaw: Flaw<'a>) {
    match finding {
        Finding::Gated(_) => {}
        Finding::Flawed(_, known) if known.rank() <= flaw.rank() => {}
        Finding::Flawed(..) | Finding::Ungated(_) => *finding = Finding::Flawed(opening, flaw),
    }
}

struct Rule<'a> {
    line: &'a Line,
    evidence: &'a Evidence,
    /// For each commit, the index of the first opening whose tip had it.
    seen_merged: Vec<u64>,
}

impl<'a> Rule<'a> {
    fn new(line: &'a Line, evidence: &'a Evidence) -> Self {
        let mut rule = Self {
            line,
            evidence,
            seen_merged: Vec::new(),
        };
        let mut seen = vec![u64::MAX; line.commits.len()];
        let openings = evidence
            .runs()
            .iter()
            .flat_map(|run| evidence.openings_of(run));
        for opening in
            openings.filter(|opening| line.facts.watch.is_none() || rule.is_the_servers(opening))
        {
            if let Some(place) = rule.latest_in(opening.tip()) {
                seen[place] = seen[place].min(opening.entered.index);
            }
        }
        for place in (1..seen.len()).rev() {
            seen[place - 1] = seen[place - 1].min(seen[place]);
        }
        rule.seen_merged = seen;
        rule
    }

    /// The latest commit of the line that a tip has.
    fn latest_in(&self, tip: Option<&String>) -> Option<usize> {
        self.line
            .place_named(tip?)
            .or_else(|| self.line.facts.forks.get(tip?).copied())
    }

    /// A tip on another branch says nothing of what this one lacked.
    fn lacks(&self, tip: Option<&String>, landing: &Landing) -> bool {
        tip.and_then(|tip| self.line.place_named(tip))
            .is_some_and(|place| place < landing.first)
    }

    fn has(&self, tip: Option<&String>, landing: &Landing) -> bool {
        self.latest_in(tip)
            .is_some_and(|place| place >= landing.first)
    }

    fn is_the_servers(&self, opening: &Opening) -> bool {
        let watch = self.line.facts.watch.as_ref();
        watch.is_some_and(|watch| opening.branch() == Some(&watch.branch))
    }

    fn is_dated_after(&self, entered: &Entered, place: usize) -> bool {
        entered.remark.at.as_second() > self.line.commits[place].date.as_second()
    }

    /// Whether the commit was there when the gate was asked. If not, its date is that of the merge.
    fn is_fast_forward(&self, opening: &Opening, landing: &Landing) -> bool {
        let last = &self.line.commits[landing.last];
        // The first release's records name a commit only if the checks ran on one.
        let is_unrecorded = opening.occasion.is_none() && opening.commit().is_none();
        last.is_named(opening.commit()) || is_unrecorded && !last.is_merge() && !opening.base_given
    }

    /// `None` unless something shows that the opening came first.
    fn timing(&self, opening: &Opening, landing: &Landing) -> Option<Timing> {
        let entered = opening.entered;
        if self.has(opening.tip(), landing) {
            return None;
        } else if self.is_the_servers(opening) && self.lacks(opening.tip(), landing) {
            return Some(Timing::Forge);
        } else if self.seen_merged[landing.first] < entered.index {
            return None;
        }
        let was_unmerged = match opening.occasion {
            Some(_) => self.lacks(opening.tip(), landing),
            None if opening.base == opening.run.snapshot => return None,
            // The base was the merge base with the trusted ref, so that ref lacked the change.
            None => !opening.base_given,
        };
        let is_fast_forward = self.is_fast_forward(opening, landing);
        if was_unmerged {
            // A clone that has not fetched does not know of a merge on the forge.
            (is_fast_forward || !self.is_dated_after(entered, landing.last))
                .then_some(Timing::Clone)
        } else {
            (!is_fast_forward && !self.is_dated_after(entered, landing.first))
                .then_some(Timing::Dates)
        }
    }

    fn weigh(&self, opening: Opening<'a>, landing: Landing<'a>) -> Result<Gated<'a>, Flaw<'a>> {
        let line = self.line;
        let Some(timing) = self.timing(&opening, &landing) else {
            let is_in_time = self
                .timing(&opening, &Landing::alone(landing.last))
                .is_some();
            return Err(if is_in_time {
                Flaw::OtherBase
            } else {
                Flaw::Late
            });
        };
        let is_watched = line.facts.watch.as_ref().is_some_and(|watch| {
            landing.first <= watch.through && opening.entered.index > watch.since
        });
        if opening.commit().is_some() && opening.commit() == opening.tip() {
            // It was asked about the branch as it stood, and about no change.
            Err(Flaw::OtherBase)
        } else if is_watched && opening.branch().is_none() {
            Err(Flaw::NotTheServers)
        } else if timing != Timing::Forge && !landing.had_the_branchs_checks(line, &opening) {
            Err(Flaw::OtherChecks)
        } else if landing.moves_unseen_submodule(line, &opening) {
            Err(Flaw::UnseenSubmodule)
        } else if let Some(closing) = self.closing(&opening, &landing, timing) {
            Err(Flaw::Closed(closing))
        } else {
            let date = line.commits[landing.last].date;
            Ok(Gated {
                opening,
                landing,
                timing,
                merged_at: (!self.is_fast_forward(&opening, &landing)).then_some(date),
            })
        }
    }

    /// What closed the gate again. It counts unless something shows that the merge came first.
    fn closing(
        &self,
        opening: &Opening<'a>,
        landing: &Landing,
        timing: Timing,
    ) -> Option<&'a Entered> {
        let is_after_the_merge = |entered: &Entered| {
            self.seen_merged[landing.first] < entered.index
                || !self.is_fast_forward(opening, landing)
                    && self.is_dated_after(entered, landing.last)
        };
        let own = self.evidence.remarks_on(opening.run);
        let closing = own.iter().find(|entered| match &entered.remark.said {
            Said::GateClosed { openings, tip, .. }
                if openings.contains(&opening.entered.remark.at) =>
            {
                !self.has(tip.as_ref(), landing)
                    && (timing == Timing::Forge || !is_after_the_merge(entered))
            }
            _ => false,
        });
        // Nobody may have asked the gate since.
        let attempts = self.evidence.attempts_like(opening.run);
        let remarks = attempts
            .into_iter()
            .flat_map(|run| self.evidence.remarks_on(run));
        let since = Vec::from_iter(remarks.filter(|entered| {
            entered.index > opening.entered.index && !is_after_the_merge(entered)
        }));
        let stands = |objection: &Entered| !since.iter().any(|later| sets_aside(later, objection));
        closing.or_else(|| {
            since
                .iter()
                .copied()
                .find(|entered| entered.remark.is_objection() && stands(entered))
        })
    }

    /// Whether the next commit is the change's own, and alters nothing.
    fn goes_on(&self, gated: &Gated) -> bool {
        let Landing { first, last, .. } = gated.landing;
        let commits = &self.line.commits;
        let trees = gated.opening.trees();
        commits
            .get(last + 1)
            .is_some_and(|next| next.tree == commits[last].tree)
            && trees.len() > last + 1 - first
            && matches!(trees, [.., one, other] if one == other)
    }
}

fn sets_aside(later: &Entered, objection: &Entered) -> bool {
    let is_own = later.remark.by.speaks_for(&objection.remark.by);
    let is_rejection = objection
        .remark
        .review()
        .is_some_and(|review| review.verdict == ReviewVerdict::Reject);
    later.index > objection.index
        && match &later.remark.said {
            Said::Withdrawal { .. } => is_own && later.remark.request == objection.remark.request,
            Said::Review { .. } => is_own && !is_rejection,
            Said::Acceptance { overrules, .. } => *overrules,
            Said::Expectation { .. }
            | Said::Extension { .. }
            | Said::Challenge { .. }
            | Said::Judgement { .. }
            | Said::GateOpened { .. }
            | Said::GateClosed { .. } => false,
        }
}
