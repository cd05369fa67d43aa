//! The words for the parts of a result that every format shows.

use std::collections::BTreeSet;

use crate::model::plain::plain_line;
use crate::model::{Notice, Remark, Said, State, Verdict, text};
use crate::service::judging::Objection;
use crate::service::{CheckReport, Report};

/// `1 failed, 2 succeeded`.
pub fn tally(report: &Report) -> String {
    let mut outcomes: Vec<_> = report.checks.iter().map(|check| check.outcome).collect();
    outcomes.sort();
    outcomes
        .chunk_by(|a, b| a == b)
        .map(|same| format!("{} {}", same.len(), same[0]))
        .collect::<Vec<_>>()
        .join(", ")
}

/// The verdict, or the state until there is one.
pub fn verdict_or_state(verdict: Option<Verdict>, state: State) -> &'static str {
    verdict.map_or(state.name(), Verdict::name)
}

/// The verdict or the state, and beside it the kinds of objection that stand: `pass, rejected`.
pub fn standing(verdict: Option<Verdict>, state: State, objections: &[Objection]) -> String {
    let codes: BTreeSet<_> = objections
        .iter()
        .map(|objection| objection.code.name())
        .collect();
    [verdict_or_state(verdict, state)]
        .into_iter()
        .chain(codes)
        .collect::<Vec<_>>()
        .join(", ")
}

/// A line of a diff, which keeps its tabs.
pub fn patch_line(line: &str) -> String {
    line.split('\t')
        .map(plain_line)
        .collect::<Vec<_>>()
        .join("\t")
}

pub fn label(check: &CheckReport) -> &str {
    check.name.as_deref().unwrap_or(&check.command)
}

pub fn duration(ms: u64) -> String {
    if ms < 1000 {
        format!("{ms} ms")
    } else {
        format!("{}.{} s", ms / 1000, ms % 1000 / 100)
    }
}

/// One sentence, which may hold anyone's text.
pub fn remark(remark: &Remark) -> String {
    let what = match &remark.said {
        Said::Review { review } => {
            let scope = review
                .scope
                .as_ref()
                .map(|scope| format!(" on {}", text::some_of(scope)))
                .unwrap_or_default();
            format!("reviewed it, {}{scope}: {}", review.verdict, review.summary)
        }
        Said::Expectation { text } => format!("expected: {text}"),
        Said::Withdrawal { reason } => format!("withdrew their review: {reason}"),
        Said::Acceptance {
            reason,
            overrules,
            tests,
        } => {
            let overruled = if *overrules {
                ", and overruled the reviews"
            } else {
                ""
            };
            let waived = (!tests.is_empty()).then(|| format!(", waiving {}", text::some_of(tests)));
            format!(
                "accepted it{}{overruled}: {reason}",
                waived.unwrap_or_default()
            )
        }
        Said::Judgement { judgement } => match judgement.concerns.len() {
            0 => "judged it, and found no test lost or weakened".to_owned(),
            count => format!("judged it, with {}", text::count(count, "concern")),
        },
        Said::Extension { attempts, .. } => {
            format!("allowed the task {}", text::count(attempts, "more attempt"))
        }
        Said::Challenge { challenge } => match text::some_of(challenge.paths(Notice::Unnoticed)) {
            paths if paths.is_empty() => "challenged it, and found nothing unnoticed".to_owned(),
            paths => format!("challenged it, and no check noticed {paths}"),
        },
        Said::GateClosed { reason, .. } => format!("found the gate closed again: {reason}"),
        Said::GateOpened {
            base, base_given, ..
        } => {
            format!(
                "opened a gate with it, on the {}base {base:.12}",
                if *base_given { "given " } else { "" }
            )
        }
    };
    format!("{} {what}", remark.by)
}
