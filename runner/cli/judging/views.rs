//! The judgement of a change, as text.

use crate::cli::console::{Style, Tone, plain_line, shortened};
use crate::cli::summary::field;
use crate::cli::views::joined;
use crate::formats;
use crate::model::{Notice, text};
use crate::service::Report;
use crate::service::judging::{Challenged, CriterionStatus, FindingStatus, Gate};

pub fn gate(gate: &Gate, style: Style) -> String {
    let mut lines = Vec::new();
    for evidence in &gate.evidence {
        lines.push(format!(
            "{} {}  (request {:.12})",
            style.paint("passed   ", Tone::Good),
            plain_line(&evidence.check),
            evidence.request
        ));
    }
    for reason in &gate.reasons {
        lines.push(format!(
            "{} {}\n  {}\n  Remedy: {}",
            style.paint("closed   ", Tone::Bad),
            reason.code,
            plain_line(&reason.message),
            plain_line(&reason.remedy)
        ));
    }
    let commit =
        |commit: &Option<String>| commit.as_ref().map(|commit| format!(", commit {commit:.12}")).unwrap_or_default();
    lines.push(String::new());
    lines.push(field(
        "gate",
        if gate.open { style.paint("open", Tone::Good) } else { style.paint("closed", Tone::Bad) },
        style,
    ));
    lines.push(field("snapshot", format!("{:.12}{}", gate.snapshot, commit(&gate.commit)), style));
    lines.extend(gate.base.iter().map(|base| {
        field(
            "base",
            format!("{:.12}{}{}", base.id, commit(&base.commit), if base.given { ", given by --base" } else { "" }),
            style,
        )
    }));
    lines.push(field("policy", plain_line(&gate.policy), style));
    joined(lines)
}

pub fn challenge(challenged: &Challenged, style: Style) -> String {
    let files = &challenged.challenge.files;
    let rows = files.iter().map(|file| {
        let tone = match file.result {
            Notice::Noticed => Tone::Good,
            Notice::Unnoticed => Tone::Bad,
            Notice::NotMeasured | Notice::NotTried => Tone::Warning,
            Notice::Test => Tone::Faint,
        };
        let check = file.check.map(|check| format!(", check {check}")).unwrap_or_default();
        format!(
            "{} {}  ({}{check})",
            style.paint(format!("{:12}", file.result), tone),
            plain_line(&file.path),
            file.change
        )
    });
    let count = |result| challenged.challenge.paths(result).count();
    let closing = match (
        count(Notice::Unnoticed),
        count(Notice::NotMeasured) + count(Notice::NotTried),
        count(Notice::Noticed),
    ) {
        (0, 0, 0) => "The change has nothing but tests to take back.".to_owned(),
        (0, 0, _) => "A check noticed each part of the change.".to_owned(),
        (0, untried, _) => format!("{} could not be tried.", text::count(untried, "file")),
        (unnoticed, ..) => format!(
            "No check notices when {} is taken back. Test that part, or leave it out.",
            if unnoticed == 1 { "that file" } else { "one of those files" }
        ),
    };
    joined(rows.chain([String::new(), closing]))
}

/// The criteria, the reviewers' findings and the remarks, for the summary of a result.
pub fn account_lines(report: &Report, style: Style) -> Vec<String> {
    let (account, mut lines) = (&report.account, Vec::new());
    let line = |text: &str| shortened(&plain_line(text), 300);
    for row in &account.criteria {
        let tone = match row.status {
            CriterionStatus::Verified => Tone::Good,
            CriterionStatus::Unverified => Tone::Warning,
            CriterionStatus::Failed | CriterionStatus::Invalid => Tone::Bad,
        };
        lines.push(format!(
            "{} {}: {}",
            style.paint(format!("{:10}", row.status), tone),
            line(&row.id),
            line(&row.text)
        ));
        lines.extend(row.evidence.iter().map(|evidence| format!("    {}", style.paint(line(evidence), Tone::Faint))));
    }
    for matched in &account.review_findings {
        let tone = if matched.status == FindingStatus::Resolved { Tone::Good } else { Tone::Warning };
        let confirmed = match text::some_of(&matched.confirmed_by) {
            names if names.is_empty() => "this run does not confirm it".to_owned(),
            names => format!("confirmed by {}", line(&names)),
        };
        lines.push(format!(
            "{} {}'s finding: {} ({confirmed})",
            style.paint(format!("{:10}", matched.status), tone),
            line(&matched.reviewer),
            line(&matched.finding.summary)
        ));
    }
    if !account.review_findings.is_empty() && !account.new_failures.is_empty() {
        lines.push(format!("No finding mentions {}.", line(&text::some_of(&account.new_failures))));
    }
    lines.extend(account.remarks.iter().map(|remark| line(&formats::remark(remark))));
    lines
}
