//! The rule of an audit: a commit is gated if the gate had opened for its change, and was still open, when it was merged.

use std::collections::HashMap;

use jiff::Timestamp;

use super::evidence::{Entered, Evidence, Opening, Run};
use super::facts::{Line, Merge};
use super::landing::Landing;
use super::order::{Order, Timing};
use crate::model::{Outcome, ReviewVerdict, Said};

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
    /// A check failed before the merge, on the gated files or on the merged ones.
    Failed(&'a Run),
    Revoked,
    Late,
    /// Only its date says that it came before the opening.
    DatedEarlier,
    /// It is dated before the opening, and is not on the branch whose tip that names.
    OffTheTrustedRef,
    /// It had already let this commit in.
    Spent(usize),
    NotTheServers,
    NotOnItsBranch,
    OtherChecks,
    UnseenSubmodule,
    OtherBase,
}

impl Flaw<'_> {
    fn rank(&self) -> u8 {
        match self {
            Self::Failed(_) | Self::Closed(_) | Self::Revoked => 0,
            Self::Late | Self::DatedEarlier | Self::OffTheTrustedRef => 1,
            Self::Spent(_) => 2,
            Self::NotTheServers | Self::NotOnItsBranch => 3,
            Self::OtherChecks | Self::UnseenSubmodule => 4,
            Self::OtherBase => 5,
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
    let rule = Rule {
        line,
        evidence,
        order: Order::new(line, evidence),
    };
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
                (_, None) if rule.order.timing(&opening, &Landing::alone(last)).is_none() => {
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
    order: Order<'a>,
}

impl<'a> Rule<'a> {
    fn weigh(&self, opening: Opening<'a>, landing: Landing<'a>) -> Result<Gated<'a>, Flaw<'a>> {
        let Self { line, order, .. } = self;
        let timing = order
            .timing(&opening, &landing)
            .ok_or_else(|| self.why_untimely(&opening, &landing))?;
        let watch = line.facts.watch.as_ref();
        let is_watched = watch.is_some_and(|watch| {
            landing.first <= watch.through
                && watch
                    .periods
                    .iter()
                    .any(|period| period.contains(&opening.entered.index))
        });
        if opening.commit().is_some() && opening.commit() == opening.tip() {
            // It was asked about the branch as it stood, and about no change.
            Err(Flaw::OtherBase)
        } else if is_watched && !order.is_the_servers(&opening) {
            Err(Flaw::NotTheServers)
        } else if order.is_the_servers(&opening)
            && watch.is_some_and(|watch| landing.last > watch.through)
        {
            Err(Flaw::NotOnItsBranch)
        } else if self.evidence.undermines(&opening) {
            Err(Flaw::Revoked)
        } else if !landing.had_the_branchs_checks(line, &opening) {
            Err(Flaw::OtherChecks)
        } else if landing.moves_unseen_submodule(line, &opening) {
            Err(Flaw::UnseenSubmodule)
        } else if let Some(run) = self.failure(&opening, &landing) {
            Err(Flaw::Failed(run))
        } else if let Some(closing) = self.closing(&opening, &landing, timing) {
            Err(Flaw::Closed(closing))
        } else {
            Ok(Gated {
                opening,
                landing,
                timing,
                merged_at: order.merged_at(&opening, &landing),
            })
        }
    }

    fn why_untimely(&self, opening: &Opening, landing: &Landing) -> Flaw<'a> {
        if self
            .order
            .timing(opening, &Landing::alone(landing.last))
            .is_some()
        {
            Flaw::OtherBase
        } else if self.order.has(opening.tip(), landing) {
            Flaw::Late
        } else if self.order.reached_the_trusted_ref(opening, landing) {
            Flaw::DatedEarlier
        } else {
            Flaw::OffTheTrustedRef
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
            self.order
                .is_after(entered.index, entered.remark.at, opening, landing)
        };
        let own = self.evidence.remarks_on(opening.run);
        let closing = own.iter().find(|entered| match &entered.remark.said {
            Said::GateClosed { openings, tip, .. }
                if openings.contains(&opening.entered.remark.at) =>
            {
                !self.order.has(tip.as_ref(), landing)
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

    /// A failure that the gate had not weighed, and that nobody accepted. It too counts unless the merge is shown to be earlier.
    fn failure(&self, opening: &Opening<'a>, landing: &Landing) -> Option<&'a Run> {
        let gated = opening.run;
        let is_fast_forward = self.order.merged_at(opening, landing).is_none();
        let last = &self.line.commits[landing.last];
        let merged = self.line.facts.contents[landing.last]
            .snapshots()
            .filter(|&snapshot| snapshot != gated.snapshot);
        let own = self
            .evidence
            .runs_on(gated.snapshot)
            .filter(|run| run.index > opening.entered.index);
        let mut runs = own.chain(merged.flat_map(|snapshot| self.evidence.runs_on(snapshot)));
        runs.find(|run| {
            let receipt = &run.receipt;
            let mut failed = receipt
                .checks
                .iter()
                .filter(|check| check.outcome == Outcome::Failed.name());
            let is_accepted = |entered: &Entered| {
                entered.index > run.index && matches!(entered.remark.said, Said::Acceptance { .. })
            };
            failed.any(|check| {
                gated
                    .receipt
                    .checks
                    .iter()
                    .any(|required| required.is_same(check))
            }) && (gated.receipt.pull.is_none() || receipt.pull.is_some())
                && (is_fast_forward || !last.is_named(receipt.snapshot.commit.as_ref()))
                && !self
                    .order
                    .is_after(run.index, receipt.settled_at, opening, landing)
                && !self
                    .evidence
                    .runs_on(run.snapshot)
                    .flat_map(|run| self.evidence.remarks_on(run))
                    .any(is_accepted)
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
