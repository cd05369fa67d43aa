//! The short, fixed block for agents. Its lines always come in this order, each with its label.

use super::{label, tally, verdict_or_state};
use crate::model::plain::{plain_line, shortened};
use crate::model::{Effect, Outcome, TestCounts, text};
use crate::service::Report;

const MAX_LINE_CHARS: usize = 600;

pub fn block(report: &Report) -> String {
    let account = &report.account;
    let counts: Vec<_> = report
        .checks
        .iter()
        .filter_map(|check| check.tests.as_ref())
        .collect();
    let sum = |field: fn(&TestCounts) -> u64| {
        counts
            .iter()
            .map(|tests| field(tests))
            .fold(0, u64::saturating_add)
    };
    let tests = match counts.len() {
        0 => "not reported".to_owned(),
        _ => format!(
            "{} passed, {} failed, {} skipped",
            sum(|tests| tests.passed),
            sum(|tests| tests.failed),
            sum(|tests| tests.skipped)
        ),
    };
    let unfinished = report
        .checks
        .iter()
        .filter(|check| check.outcome != Outcome::Succeeded);
    let unfinished = text::some_of(unfinished.map(|check| {
        format!(
            "{} {} `{}`",
            check.index,
            check.outcome,
            shortened(label(check), 60)
        )
    }));
    let blocker = report.blocker.as_ref().or_else(|| {
        report
            .checks
            .iter()
            .find_map(|check| check.blocker.as_ref())
    });
    let lowering = report
        .findings
        .iter()
        .filter(|finding| finding.effect == Effect::Lowers)
        .map(|finding| finding.code);
    let warnings = report
        .findings
        .iter()
        .filter(|finding| finding.effect == Effect::Warns)
        .map(|finding| finding.code.name());
    let matched = account.review_findings.iter().map(|matched| {
        let confirmed = if matched.confirmed_by.is_empty() {
            "not confirmed"
        } else {
            "confirmed"
        };
        format!(
            "{} ({}, {confirmed})",
            shortened(&matched.finding.summary, 80),
            matched.status
        )
    });
    let on_base = report
        .checks
        .iter()
        .filter_map(|check| Some(format!("check {} {}", check.index, check.base.as_ref()?)));
    let evidence = [
        report.id.map(|id| format!("request {id}")),
        report
            .receipt
            .map(|receipt| format!("receipt {receipt:.12}")),
        report
            .snapshot
            .as_ref()
            .map(|snapshot| format!("snapshot {:.12} ({})", snapshot.id, report.applicability)),
        report.reused.then(|| "reused".to_owned()),
    ];
    let lines = [
        (
            "verdict",
            verdict_or_state(report.verdict, report.state).to_owned(),
        ),
        (
            "checks",
            if unfinished.is_empty() {
                tally(report)
            } else {
                format!("{} ({unfinished})", tally(report))
            },
        ),
        ("tests", tests),
        (
            "blocker",
            blocker
                .map(|blocker| format!("{}: {} {}", blocker.code, blocker.message, blocker.remedy))
                .unwrap_or_default(),
        ),
        ("lowered by", text::some_of(lowering)),
        (
            "warnings",
            text::some_of(
                account
                    .objections
                    .iter()
                    .map(|objection| objection.code.name())
                    .chain(warnings),
            ),
        ),
        ("on the base", text::some_of(on_base)),
        ("criteria", text::some_of(sorted_criteria(report))),
        ("findings matched", text::some_of(matched)),
        ("new failures", text::some_of(&account.new_failures)),
        (
            "evidence",
            evidence
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(", "),
        ),
        (
            "attempt",
            account
                .task
                .as_ref()
                .map_or(format!("{} of unlimited", report.attempt), |task| {
                    format!("{} of {}", task.attempt, task.budget)
                }),
        ),
    ];
    let line = |(name, value): (&str, String)| {
        format!(
            "{name}: {}\n",
            if value.is_empty() {
                "none".to_owned()
            } else {
                shortened(&plain_line(value), MAX_LINE_CHARS)
            }
        )
    };
    lines.into_iter().map(line).collect()
}

/// Those that need attention come first, since only a few are shown.
fn sorted_criteria(report: &Report) -> Vec<String> {
    let mut rows: Vec<_> = report.account.criteria.iter().collect();
    rows.sort_by_key(|row| row.status);
    rows.into_iter()
        .map(|row| format!("{} {}", row.id, row.status))
        .collect()
}
