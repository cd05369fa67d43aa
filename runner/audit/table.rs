//! The table of an audit: one row for each commit of the range.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::evidence::{Evidence, Opening, Run};
use super::facts::Line;
use super::order::Timing;
use super::rule::{Finding, Flaw, Gated, weigh};
use crate::model::plain::shortened;
use crate::model::{Digest, Outcome, Said, Verdict, exit_status, named_enum, text};

const MAX_REASON_CHARS: usize = 2000;

named_enum! {
    Answer {
        Open = "open",
        /// Its evidence came after it.
        Late = "late",
        /// Its checks did not pass, or the gate had closed again.
        Closed = "closed",
        /// No gate opened for its change.
        Missing = "missing",
    }
}

named_enum! {
    /// What the checks ran on.
    Tested {
        Files = "these_files",
        /// The same change, on an earlier base.
        Change = "same_change",
        /// A later commit of the same change.
        Series = "later_commit",
    }
}

pub struct Row {
    pub commit: String,
    pub gate: Answer,
    pub why: String,
    pub date: Timestamp,
    pub subject: String,
    pub authors: BTreeSet<String>,
    pub committer: String,
    pub pull: Option<String>,
    /// These two are set for a gated commit.
    pub tested: Option<Tested>,
    pub timing: Option<Timing>,
    pub opened: Option<Opened>,
    pub checks: Vec<String>,
    pub reviewers: Vec<String>,
    pub waivers: Vec<String>,
    pub failed_attempts: Vec<String>,
    pub requests: Vec<String>,
}

pub struct Opened {
    pub at: Timestamp,
    pub index: u64,
    pub by: String,
    pub policy: Digest,
    /// Where the run had the gate's own policy.
    pub policy_name: Option<String>,
    /// The digests of the receipts and the openings.
    pub evidence: Vec<Digest>,
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub first: String,
    pub last: String,
    pub commits: usize,
    pub gated: usize,
    /// Of the gated ones, those that a person accepted.
    pub waived: usize,
    pub exceptions: Vec<Exception>,
    /// At export, why each witness that did not cosign did not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwitnessed: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Exception {
    pub commit: String,
    pub gate: Answer,
    pub subject: String,
    pub why: String,
}

impl Summary {
    pub(super) fn of(rows: &[Row]) -> Self {
        let id = |row: Option<&Row>| row.map(|row| row.commit.clone()).unwrap_or_default();
        let exceptions = rows
            .iter()
            .filter(|row| !row.is_gated())
            .map(|row| Exception {
                commit: row.commit.clone(),
                gate: row.gate,
                subject: row.subject.clone(),
                why: row.why.clone(),
            });
        Self {
            first: id(rows.first()),
            last: id(rows.last()),
            commits: rows.len(),
            gated: rows.iter().filter(|row| row.is_gated()).count(),
            waived: rows.iter().filter(|row| row.is_waived()).count(),
            exceptions: exceptions.collect(),
            unwitnessed: Vec::new(),
        }
    }

    pub fn exit_status(&self) -> u8 {
        if self.exceptions.is_empty() {
            exit_status::PASS
        } else {
            exit_status::FAILED
        }
    }
}

/// Oldest first.
pub fn tabulate(line: &Line, evidence: &Evidence) -> Vec<Row> {
    let findings = weigh(line, evidence)
        .into_iter()
        .enumerate()
        .skip(line.facts.first);
    findings
        .map(|(place, finding)| Row::new(line, evidence, place, finding))
        .collect()
}

impl Row {
    pub fn is_gated(&self) -> bool {
        self.gate == Answer::Open
    }

    pub fn is_waived(&self) -> bool {
        self.is_gated() && !self.waivers.is_empty()
    }

    fn new(line: &Line, evidence: &Evidence, place: usize, finding: Finding) -> Self {
        let commit = &line.commits[place];
        let (gate, why) = answer(line, evidence, place, finding);
        let mut row = Self {
            commit: commit.id.to_string(),
            gate,
            why,
            date: commit.date,
            subject: commit.subject.clone(),
            authors: line.facts.contents[place].merged_authors.clone(),
            committer: commit.committer.clone(),
            pull: None,
            tested: None,
            timing: None,
            opened: None,
            checks: Vec::new(),
            reviewers: Vec::new(),
            waivers: Vec::new(),
            failed_attempts: Vec::new(),
            requests: Vec::new(),
        };
        row.authors.insert(commit.author.clone());
        match finding {
            Finding::Gated(gated) => {
                row.tested = Some(tested(line, &gated, place));
                row.timing = Some(gated.timing);
                row.add_opening(evidence, &gated.opening, gated.merged_at);
            }
            Finding::Flawed(opening, _) => row.add_opening(evidence, &opening, None),
            Finding::Ungated(Some(run)) => {
                row.add_run(run);
                row.add_attempts(evidence, run, u64::MAX, None);
            }
            Finding::Ungated(None) => {}
        }
        row
    }

    /// A gate that took its checks from several requests signed an opening for each.
    fn add_opening(
        &mut self,
        evidence: &Evidence,
        opening: &Opening,
        merged_at: Option<Timestamp>,
    ) {
        let remark = &opening.entered.remark;
        let parts = evidence.openings_on(opening.run.snapshot).filter(|other| {
            other.entered.remark.said == remark.said && other.entered.remark.by == remark.by
        });
        let mut digests = Vec::new();
        for part in parts {
            if !digests.contains(&part.run.envelope) {
                digests.push(part.run.envelope);
                self.add_run(part.run);
            }
            digests.push(part.entered.envelope);
        }
        self.add_attempts(evidence, opening.run, opening.entered.index, merged_at);
        let policy = &opening.run.receipt.policy;
        self.opened = Some(Opened {
            at: remark.at,
            index: opening.entered.index,
            by: remark.by.name.clone(),
            policy: opening.policy,
            policy_name: (policy.digest == opening.policy).then(|| policy.name.clone()),
            evidence: digests,
        });
    }

    fn add_run(&mut self, run: &Run) {
        let receipt = &run.receipt;
        self.requests.push(receipt.request.to_string());
        self.checks.extend(
            receipt
                .checks
                .iter()
                .map(|check| format!("{}: {}", check.label(), check.outcome)),
        );
        self.pull = receipt
            .pull
            .as_ref()
            .map(|pull| format!("{}#{}", pull.repository, pull.number));
        // Any other request has only its client's word for them.
        for name in receipt.authors.iter().filter(|_| receipt.pull.is_some()) {
            let is_part = |known: &String| known.split(['<', '>']).any(|part| part.trim() == name);
            if !self.authors.iter().any(is_part) {
                self.authors.insert(name.clone());
            }
        }
    }

    /// `opened` is the index of the opening.
    fn add_attempts(
        &mut self,
        evidence: &Evidence,
        run: &Run,
        opened: u64,
        merged_at: Option<Timestamp>,
    ) {
        let when = |index: u64, at: Timestamp| match merged_at
            .map(|merged| at.as_second().cmp(&merged.as_second()))
        {
            _ if index < opened => "",
            Some(Ordering::Less) => "",
            Some(Ordering::Greater) => "after the merge, ",
            Some(Ordering::Equal) | None => "after the gate opened, ",
        };
        let diff = |run: &Run| run.receipt.pull.as_ref().map(|pull| pull.diff);
        for other in evidence.attempts_like(run) {
            if let Some(failure) = failure_of(other) {
                self.failed_attempts
                    .push(when(other.index, other.receipt.settled_at).to_owned() + &failure);
            }
            // An approval of an earlier push did not see what was merged.
            let is_same_change =
                other.snapshot == run.snapshot || diff(run).is_some() && diff(other) == diff(run);
            for entered in evidence.remarks_on(other) {
                let by =
                    when(entered.index, entered.remark.at).to_owned() + &entered.remark.by.name;
                match &entered.remark.said {
                    Said::Review { review } if is_same_change || entered.remark.is_objection() => {
                        self.reviewers.push(format!("{by}: {}", review.verdict));
                    }
                    Said::Withdrawal { .. } => self.reviewers.push(format!("{by}: withdrawn")),
                    Said::Acceptance {
                        reason,
                        overrules,
                        tests,
                    } if is_same_change || *overrules => {
                        let mut waiver = format!("{by}: {}", shortened(reason, MAX_REASON_CHARS));
                        waiver.extend(
                            (!tests.is_empty())
                                .then(|| format!(" (tests: {})", text::some_of(tests))),
                        );
                        waiver.extend(overrules.then_some(" (overrules the reviews)"));
                        self.waivers.push(waiver);
                    }
                    _ => {}
                }
            }
        }
        // Checks with declared inputs count starts on other files too, and those requests are not enclosed.
        let earlier = run
            .receipt
            .checks
            .iter()
            .map(|check| check.earlier_attempts.unsuccessful)
            .max();
        if let Some(count @ 1..) = earlier.filter(|_| self.failed_attempts.is_empty()) {
            self.failed_attempts
                .push(text::count(count, "earlier start"));
        }
    }
}

fn in_words(time: Timestamp) -> impl std::fmt::Display {
    time.strftime("%F %T UTC")
}

fn failure_of(run: &Run) -> Option<String> {
    let receipt = &run.receipt;
    let checks = receipt
        .checks
        .iter()
        .filter(|check| check.outcome != Outcome::Succeeded.name());
    let checks = text::some_of(checks.map(|check| format!("{} {}", check.label(), check.outcome)));
    let what = if checks.is_empty() {
        &receipt.verdict
    } else {
        &checks
    };
    (receipt.verdict != Verdict::Pass.name()).then(|| {
        format!(
            "{:.12} by {}: {what}",
            receipt.request, receipt.requester.name
        )
    })
}

fn tested(line: &Line, gated: &Gated, place: usize) -> Tested {
    match gated.landing {
        landing if line.commits[landing.last].tree != line.commits[place].tree => Tested::Series,
        landing if landing.earlier_base.is_none() => Tested::Files,
        _ => Tested::Change,
    }
}

fn answer(line: &Line, evidence: &Evidence, place: usize, finding: Finding) -> (Answer, String) {
    let short = |place: usize| line.commits[place].id.to_hex_with_len(12);
    let missing = |why: &str| (Answer::Missing, why.to_owned());
    match finding {
        Finding::Gated(gated) => {
            let why = match tested(line, &gated, place) {
                Tested::Files => "The gate opened for these files.".to_owned(),
                Tested::Change => format!(
                    "The gate opened for the same change on {:.12}. The merged files were not tested.",
                    gated.landing.earlier_base.map_or("", |base| &base.commit)
                ),
                Tested::Series => format!(
                    "It is part of the change that ends at {}, and was not tested by itself.",
                    short(gated.landing.last)
                ),
            };
            (Answer::Open, why)
        }
        Finding::Flawed(opening, flaw) => match flaw {
            Flaw::Closed(entered) => {
                let remark = &entered.remark;
                let cause = match &remark.said {
                    Said::GateClosed { reason, .. } => reason.clone(),
                    _ => format!("{} objected", remark.by.name),
                };
                (
                    Answer::Closed,
                    format!(
                        "The gate had opened, and closed again at {}: {cause}.",
                        in_words(remark.at)
                    ),
                )
            }
            Flaw::Failed(run) => (
                Answer::Closed,
                format!(
                    "The gate had opened, but a check failed in the request {:.12}, and nothing shows that the merge came first.",
                    run.receipt.request
                ),
            ),
            Flaw::Revoked => missing("The gate opened on evidence that a revoked key signed."),
            Flaw::OffTheTrustedRef => (
                Answer::Late,
                "It is dated no later than the gate's opening, and the trusted branch does not have it. It is not merged yet, or `gate.trusted_ref` should name this branch."
                    .to_owned(),
            ),
            Flaw::DatedEarlier => (
                Answer::Late,
                format!(
                    "The gate opened at {}, after the commit's date, and nothing shows that the merge came later.",
                    in_words(opening.entered.remark.at)
                ),
            ),
            Flaw::NotOnItsBranch => missing(
                "The gate opened for a pull request, whose branch does not have this commit.",
            ),
            Flaw::Late => (
                Answer::Late,
                format!(
                    "The gate opened only afterwards, at {}.",
                    in_words(opening.entered.remark.at)
                ),
            ),
            Flaw::Spent(earlier) => missing(&format!(
                "The gate opened for these files only when they were merged as {}.",
                short(earlier)
            )),
            Flaw::NotTheServers => missing(
                "A member's own gate opened for it, or another branch's. Here only the server's answer to a pull request for this branch counts.",
            ),
            Flaw::OtherChecks => {
                missing("The gate opened under another proctor.toml than the branch had.")
            }
            Flaw::UnseenSubmodule => {
                missing("It moves a submodule to a commit that the gate was not shown.")
            }
            Flaw::OtherBase => missing(
                "The gate opened for these files, but as another change: on another base, or with other commits.",
            ),
        },
        Finding::Ungated(None) if line.facts.contents[place].lacks_submodules => missing(
            "No check ran on these files without their submodules, which the exporter lacked. Export again after `git submodule update --init --recursive`.",
        ),
        Finding::Ungated(None) => {
            missing("No check ran on these files, and no gate opened for this change.")
        }
        Finding::Ungated(Some(run)) if !evidence.void_on(run).is_empty() => {
            missing("Its evidence was signed by a revoked key.")
        }
        Finding::Ungated(Some(run)) if run.receipt.verdict != Verdict::Pass.name() => (
            Answer::Closed,
            "Its checks did not pass, and no gate opened for it.".to_owned(),
        ),
        Finding::Ungated(Some(run)) => {
            let commit = &line.commits[place];
            let at = run.receipt.settled_at;
            let is_later = at.as_second() > commit.date.as_second()
                || commit.is_named(run.receipt.snapshot.commit.as_ref());
            let is_own = line.facts.contents[place].is(run.snapshot);
            match is_later && run.receipt.pull.is_none() {
                _ if !is_own && commit.is_merge() && evidence.openings_of(run).next().is_some() => {
                    missing(
                        "The gate opened for the branch that it merges, but it is not that change alone: it has other edits or branches, or resolves a conflict.",
                    )
                }
                true => (
                    Answer::Late,
                    format!(
                        "Its checks passed after it was committed, at {}, and no gate opened for it.",
                        in_words(at)
                    ),
                ),
                false => missing("Its checks passed, but no gate opened for it."),
            }
        }
    }
}
