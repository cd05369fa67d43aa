//! The answers for auditors and operators, as text.

use crate::cli::console::{Style, Tone, field, joined};
use crate::cli::summary::of_report;
use crate::model::plain::plain_line;
use crate::model::{Command, FindingCode, Outcome, Size, text};
use crate::service::Rotated;
use crate::service::audit::{
    Amount, Exported, LedgerAudit, Problems, Pruned, Replay, Status, StoreAudit, Verification,
};

pub fn exported(exported: &Exported, style: Style) -> String {
    let folder = plain_line(&exported.folder);
    let quoted = Command::Argv(vec![folder.clone()]);
    let verify = format!(
        "proctor key show --all > /tmp/proctor.pem && proctor receipt verify {quoted} --key /tmp/proctor.pem"
    );
    let unavailable = format!(
        "{} (pruned or damaged)",
        text::some_of(&exported.unavailable)
    );
    let lines = [
        Some(field(
            "wrote",
            format!("{folder} ({})", text::count(exported.files.len(), "file")),
            style,
        )),
        (!exported.unavailable.is_empty()).then(|| field("left out", unavailable, style)),
        Some(field("next", verify, style)),
    ];
    joined(lines.into_iter().flatten())
}

pub fn verification(verification: &Verification, style: Style) -> String {
    let mut lines = Vec::new();
    for (name, answer) in verification.answers() {
        let tone = match answer.status {
            Status::Ok => Tone::Good,
            Status::Failed => Tone::Bad,
            Status::NotChecked => Tone::Faint,
        };
        lines.push(field(
            name,
            format!(
                "{} {}",
                style.paint(format!("{:11}", answer.status), tone),
                plain_line(&answer.detail)
            ),
            style,
        ));
    }
    for mismatch in &verification.mismatches {
        lines.push(field(
            "differs",
            format!("{:11} {}", mismatch.cause, plain_line(&mismatch.path)),
            style,
        ));
    }
    lines.push(String::new());
    for check in &verification.checks {
        let folder = if check.cwd.is_root() {
            String::new()
        } else {
            format!("  (in {})", check.cwd)
        };
        let expected = if check.expected_exit == 0 {
            String::new()
        } else {
            format!("  (expected exit {})", check.expected_exit)
        };
        let attempts = match (check.earlier_attempts, check.earlier_unsuccessful) {
            (0, _) => String::new(),
            (count, unsuccessful) => {
                format!(
                    "  ({}, {unsuccessful} unsuccessful)",
                    text::count(count, "earlier attempt")
                )
            }
        };
        lines.push(plain_line(format!(
            "{:9} {}  {}{folder}{expected}{attempts}",
            check.outcome, check.index, check.command
        )));
    }
    if verification.reasons.is_empty() {
        lines.extend(
            verification
                .objections
                .iter()
                .map(|objection| field("objection", plain_line(objection), style)),
        );
    }
    for reason in &verification.reasons {
        lines.push(field(
            "against",
            format!("{}: {}", reason.code, plain_line(&reason.message)),
            style,
        ));
    }
    let against = text::some_of(
        verification
            .objections
            .iter()
            .map(|objection| objection.code)
            .chain(verification.reasons.iter().map(|reason| reason.code))
            .collect::<std::collections::BTreeSet<_>>(),
    );
    let against = if against.is_empty() {
        against
    } else {
        format!(", but {against}")
    };
    let verdict = plain_line(verification.verdict.as_deref().unwrap_or("none"));
    lines.push(match (verification.verified, verification.passing) {
        (true, true) => field("verdict", style.paint("pass, verified", Tone::Good), style),
        (true, false) => field(
            "verdict",
            style.paint(format!("{verdict}, verified{against}"), Tone::Bad),
            style,
        ),
        (false, _) => field(
            "verdict",
            style.paint(
                format!("not verified (the receipt claims: {verdict})"),
                Tone::Bad,
            ),
            style,
        ),
    });
    joined(lines)
}

pub fn rotated(rotated: &Rotated, style: Style) -> String {
    joined([
        field(
            "key",
            format!("{:.12} signs from now on", rotated.id),
            style,
        ),
        field(
            "retired",
            format!("{:.12} still verifies what it signed", rotated.retired),
            style,
        ),
        field(
            "next",
            "give auditors the output of `proctor key show --all`",
            style,
        ),
    ])
}

/// Each problem, and a last line that says whether there was any.
fn conclusion(problems: &Problems, [good, bad]: [&str; 2], style: Style) -> Vec<String> {
    let omitted =
        (problems.problems_omitted > 0).then(|| format!("And {} more.", problems.problems_omitted));
    let lines = problems
        .problems
        .iter()
        .map(plain_line)
        .chain(omitted)
        .map(|line| field("problem", line, style));
    let verdict = if problems.problems.is_empty() {
        style.paint(good, Tone::Good)
    } else {
        style.paint(bad, Tone::Bad)
    };
    lines.chain([field("result", verdict, style)]).collect()
}

pub fn ledger(audit: &LedgerAudit, style: Style) -> String {
    let mut lines = vec![field(
        "ledger",
        plain_line(format!(
            "{}, size {}, root {:.12}",
            audit.origin, audit.size, audit.root
        )),
        style,
    )];
    if let Some(entries) = &audit.entries {
        let counts = [
            (entries.starts, "start"),
            (entries.receipts, "receipt"),
            (entries.remarks, "remark"),
        ];
        lines.push(field(
            "entries",
            counts
                .map(|(count, kind)| text::count(count, kind))
                .join(", "),
            style,
        ));
        lines.extend(entries.without_receipt.iter().map(|start| {
            let by = plain_line(&start.executor);
            let what = format!(
                "{:.12} check {}, by {by} at {:.0}, has no receipt",
                start.request, start.check, start.at
            );
            field("started", style.paint(what, Tone::Warning), style)
        }));
    }
    let intact = audit.since.map_or_else(
        || "intact; only --since, with a checkpoint that you kept, can show that it was not rewritten".to_owned(),
        |size| format!("intact, and it extends the checkpoint of size {size}"),
    );
    joined(lines.into_iter().chain(conclusion(
        &audit.problems,
        [&intact, "not verified"],
        style,
    )))
}

pub fn store(audit: &StoreAudit, style: Style) -> String {
    let requests = text::count(audit.requests, "request");
    let objects = text::count(audit.objects, "object");
    let checked = field(
        "checked",
        format!(
            "{requests}, {objects}, and a ledger of size {}",
            audit.ledger_entries
        ),
        style,
    );
    joined(
        [checked]
            .into_iter()
            .chain(conclusion(&audit.problems, ["sound", "damaged"], style)),
    )
}

pub fn replay(replay: &Replay, style: Style) -> String {
    let mut lines = vec![of_report(&replay.result, style)];
    if !replay.signer_trusted {
        lines.push(field(
            "signer",
            style.paint("not checked; give --key to require one", Tone::Warning),
            style,
        ));
    }
    lines.extend(
        replay
            .differences
            .iter()
            .map(|difference| field("differs", plain_line(difference), style)),
    );
    let ending = |outcome: Outcome, lowered_by: &[FindingCode]| match lowered_by {
        [] => outcome.to_string(),
        _ => format!("{outcome} with {}", text::some_of(lowered_by)),
    };
    for check in replay.checks.iter().filter(|check| !check.is_same()) {
        let was = ending(check.was, &check.was_lowered_by);
        let now = ending(check.now, &check.now_lowered_by);
        lines.push(field(
            "outcome",
            format!("check {}: was {was}, now {now}", check.index),
            style,
        ));
    }
    let (words, tone) = if replay.reproduced {
        ("reproduced", Tone::Good)
    } else {
        ("not reproduced", Tone::Bad)
    };
    let place = if replay.differences.is_empty() {
        "the same"
    } else {
        "a different"
    };
    let words = style.paint(words, tone);
    lines.push(field(
        "replay",
        format!(
            "{words}: the outcomes of {:.12}, in {place} environment",
            replay.original
        ),
        style,
    ));
    joined(lines)
}

pub fn pruned(pruned: &Pruned, style: Style) -> String {
    let verb = if pruned.dry_run {
        "would go"
    } else {
        "removed"
    };
    let amounts = [
        ("the output of ", "request", &pruned.logs),
        ("", "artifact", &pruned.artifacts),
        ("", "snapshot", &pruned.snapshots),
        ("", "cached layer", &pruned.cached_layers),
    ];
    let describe = |(lead, noun, Amount { count, bytes }): (&str, &str, &Amount)| {
        let what = if *count == 0 {
            format!("what no {noun} uses")
        } else {
            format!("{lead}{}", text::count(count, noun))
        };
        (count + bytes > 0).then(|| field(verb, format!("{what} ({})", Size(*bytes)), style))
    };
    let mut lines: Vec<_> = amounts.into_iter().filter_map(describe).collect();
    if pruned.expired_requests > 0 {
        lines.push(field(
            "expired",
            format!(
                "{}, never run",
                text::count(pruned.expired_requests, "request")
            ),
            style,
        ));
    }
    if pruned.deferred {
        lines.push(field(
            "deferred",
            "snapshots and artifacts, because a capture or a setup step is at work",
            style,
        ));
    }
    if lines.is_empty() {
        "There is nothing to prune.\n".to_owned()
    } else {
        joined(lines)
    }
}
