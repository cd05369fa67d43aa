//! The answers for auditors and operators, as text.

use crate::cli::console::{Page, Tone};
use crate::cli::summary::of_report;
use crate::model::plain::plain_line;
use crate::model::{Command, FindingCode, Outcome, Size, text};
use crate::service::Rotated;
use crate::service::audit::{
    Amount, Exported, LedgerAudit, Problems, Pruned, Replay, Revoked, Status, StoreAudit,
    Verification,
};
use crate::service::hosted::Renamed;

pub fn exported(exported: &Exported, page: &mut Page) {
    let folder = plain_line(&exported.folder);
    page.field(
        "wrote",
        format!("{folder} ({})", text::count(exported.files.len(), "file")),
    );
    if !exported.unavailable.is_empty() {
        page.field(
            "left out",
            text::some_of(&exported.unavailable) + " (pruned or damaged)",
        );
    }
    page.plain_fields("warning", &exported.unwitnessed);
    let quoted = Command::Argv(vec![folder]);
    let verify = format!(
        "proctor key show --all > /tmp/proctor.pem && proctor receipt verify {quoted} --key /tmp/proctor.pem"
    );
    page.field("next", verify);
}

pub fn verification(verification: &Verification, page: &mut Page) {
    for (name, answer) in verification.answers() {
        let tone = match answer.status {
            Status::Ok => Tone::Good,
            Status::Failed => Tone::Bad,
            Status::NotChecked => Tone::Faint,
        };
        let status = page.paint(format!("{:11}", answer.status), tone);
        page.field(name, format!("{status} {}", plain_line(&answer.detail)));
    }
    for mismatch in &verification.mismatches {
        page.field(
            "differs",
            format!("{:11} {}", mismatch.cause, plain_line(&mismatch.path)),
        );
    }
    page.line("");
    for check in &verification.checks {
        let mut line = format!("{:9} {}  {}", check.outcome, check.index, check.command);
        if !check.cwd.is_root() {
            line += &format!("  (in {})", check.cwd);
        }
        if check.expected_exit != 0 {
            line += &format!("  (expected exit {})", check.expected_exit);
        }
        if check.earlier_attempts != 0 {
            let attempts = text::count(check.earlier_attempts, "earlier attempt");
            line += &format!(
                "  ({attempts}, {} unsuccessful)",
                check.earlier_unsuccessful
            );
        }
        page.line(plain_line(line));
    }
    if verification.reasons.is_empty() {
        page.plain_fields("objection", &verification.objections);
    }
    for reason in &verification.reasons {
        page.field(
            "against",
            format!("{}: {}", reason.code, plain_line(&reason.message)),
        );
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
    let (words, tone) = match (verification.verified, verification.passing) {
        (true, true) => ("pass, verified".to_owned(), Tone::Good),
        (true, false) => (format!("{verdict}, verified{against}"), Tone::Bad),
        (false, _) => (
            format!("not verified (the receipt claims: {verdict})"),
            Tone::Bad,
        ),
    };
    page.field("verdict", page.paint(words, tone));
}

pub fn rotated(rotated: &Rotated, page: &mut Page) {
    page.field("key", format!("{:.12} signs from now on", rotated.id));
    page.field(
        "retired",
        format!("{:.12} still verifies what it signed", rotated.retired),
    );
    page.field(
        "next",
        "give auditors the output of `proctor key show --all`",
    );
}

pub fn revoked(revoked: &Revoked, page: &mut Page) {
    for ledger in &revoked.ledgers {
        let team = ledger.team.as_ref().map(|team| format!(" (team {team})"));
        let line = format!(
            "{:.12} from index {} of {}{}",
            revoked.id,
            ledger.from,
            ledger.origin,
            team.unwrap_or_default()
        );
        page.field("revoked", plain_line(line));
    }
    if let Some(id) = revoked.replaced_by {
        page.field("key", format!("{id:.12} signs from now on"));
    }
    page.field(
        "next",
        "give auditors and witnesses the output of `proctor key show --all`, and export their bundles again",
    );
}

pub fn renamed(renamed: &Renamed, page: &mut Page) {
    page.field("ledger", &renamed.origin);
    page.field("was", plain_line(&renamed.previous));
    page.field(
        "next",
        "tell auditors why, and have each witness follow the new name",
    );
}

/// Each problem, and a last line that says whether there was any.
fn conclusion(problems: &Problems, [good, bad]: [&str; 2], page: &mut Page) {
    page.plain_fields("problem", &problems.problems);
    if problems.problems_omitted > 0 {
        page.field(
            "problem",
            format!("And {} more.", problems.problems_omitted),
        );
    }
    let (words, tone) = if problems.problems.is_empty() {
        (good, Tone::Good)
    } else {
        (bad, Tone::Bad)
    };
    page.field("result", page.paint(words, tone));
}

pub fn ledger(audit: &LedgerAudit, page: &mut Page) {
    let origin = plain_line(&audit.origin);
    page.field(
        "ledger",
        format!("{origin}, size {}, root {:.12}", audit.size, audit.root),
    );
    if let Some(entries) = &audit.entries {
        let counts = [
            (entries.starts, "start"),
            (entries.receipts, "receipt"),
            (entries.remarks, "remark"),
        ];
        let changes = (entries.changes > 0).then_some((entries.changes, "administrative change"));
        let counts = counts.into_iter().chain(changes);
        let counts = Vec::from_iter(counts.map(|(count, kind)| text::count(count, kind)));
        page.field("entries", counts.join(", "));
        for start in &entries.without_receipt {
            let by = plain_line(&start.executor);
            let what = format!(
                "{:.12} check {}, by {by} at {:.0}, has no receipt",
                start.request, start.check, start.at
            );
            page.field("started", page.paint(what, Tone::Warning));
        }
    }
    page.plain_fields("cosigned", &audit.cosignatures);
    let intact = match audit.since {
        Some(size) => &format!("intact, and it extends the checkpoint of size {size}"),
        None => {
            "intact; only --since, with a checkpoint that you kept, can show that it was not rewritten"
        }
    };
    conclusion(&audit.problems, [intact, "not verified"], page);
}

pub fn store(audit: &StoreAudit, page: &mut Page) {
    let requests = text::count(audit.requests, "request");
    let objects = text::count(audit.objects, "object");
    page.field(
        "checked",
        format!(
            "{requests}, {objects}, and a ledger of size {}",
            audit.ledger_entries
        ),
    );
    conclusion(&audit.problems, ["sound", "damaged"], page);
}

pub fn replay(replay: &Replay, page: &mut Page) {
    of_report(&replay.result, page);
    page.line("");
    if !replay.signer_trusted {
        page.field(
            "signer",
            page.paint("not checked; give --key to require one", Tone::Warning),
        );
    }
    page.plain_fields("differs", &replay.differences);
    let ending = |outcome: Outcome, lowered_by: &[FindingCode]| match lowered_by {
        [] => outcome.to_string(),
        _ => format!("{outcome} with {}", text::some_of(lowered_by)),
    };
    for check in replay.checks.iter().filter(|check| !check.is_same()) {
        let was = ending(check.was, &check.was_lowered_by);
        let now = ending(check.now, &check.now_lowered_by);
        page.field(
            "outcome",
            format!("check {}: was {was}, now {now}", check.index),
        );
    }
    let words = if replay.reproduced {
        page.paint("reproduced", Tone::Good)
    } else {
        page.paint("not reproduced", Tone::Bad)
    };
    let place = if replay.differences.is_empty() {
        "the same"
    } else {
        "a different"
    };
    page.field(
        "replay",
        format!(
            "{words}: the outcomes of {:.12}, in {place} environment",
            replay.original
        ),
    );
}

pub fn pruned(pruned: &Pruned, page: &mut Page) {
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
    for (lead, noun, &Amount { count, bytes }) in amounts {
        if count > 0 {
            page.field(
                verb,
                format!("{lead}{} ({})", text::count(count, noun), Size(bytes)),
            );
        } else if bytes > 0 {
            page.field(verb, format!("what no {noun} uses ({})", Size(bytes)));
        }
    }
    if pruned.expired_requests > 0 {
        page.field(
            "expired",
            text::count(pruned.expired_requests, "request") + ", never run",
        );
    }
    if pruned.deferred {
        page.field(
            "deferred",
            "snapshots and artifacts, because a capture or a setup step is at work",
        );
    }
    if page.text.is_empty() {
        page.line("There is nothing to prune.");
    }
}
