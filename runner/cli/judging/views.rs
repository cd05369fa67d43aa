//! The judgement of a change, as text.

use crate::cli::console::{Style, Tone, field, joined};
use crate::model::plain::plain_line;
use crate::model::{Notice, text};
use crate::service::Challenged;
use crate::service::judging::Gate;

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
    let commit = |commit: &Option<String>| {
        commit
            .as_ref()
            .map(|commit| format!(", commit {commit:.12}"))
            .unwrap_or_default()
    };
    lines.push(String::new());
    lines.push(field(
        "gate",
        if gate.open {
            style.paint("open", Tone::Good)
        } else {
            style.paint("closed", Tone::Bad)
        },
        style,
    ));
    lines.push(field(
        "snapshot",
        format!("{:.12}{}", gate.snapshot, commit(&gate.commit)),
        style,
    ));
    lines.extend(gate.base.iter().map(|base| {
        field(
            "base",
            format!(
                "{:.12}{}{}",
                base.id,
                commit(&base.commit),
                if base.given { ", given by --base" } else { "" }
            ),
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
            Notice::NotMeasured | Notice::BrokenBuild | Notice::NotTried => Tone::Warning,
            Notice::Test => Tone::Faint,
        };
        let check = file
            .check
            .map(|check| format!(", check {check}"))
            .unwrap_or_default();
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
        count(Notice::NotMeasured) + count(Notice::BrokenBuild) + count(Notice::NotTried),
        count(Notice::Noticed),
    ) {
        (0, 0, 0) => "The change has nothing but tests to take back.".to_owned(),
        (0, 0, _) => "A check noticed each part of the change.".to_owned(),
        (0, untried, _) => format!("No test had a say on {}.", text::count(untried, "file")),
        (unnoticed, ..) => format!(
            "No check notices when {} is taken back. Test that part, or leave it out.",
            if unnoticed == 1 {
                "that file"
            } else {
                "one of those files"
            }
        ),
    };
    joined(rows.chain([String::new(), closing]))
}
