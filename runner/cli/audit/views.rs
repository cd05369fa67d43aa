//! The answers for auditors and operators, as text.

use crate::cli::console::{Style, Tone, plain_line, shortened};
use crate::cli::summary::field;
use crate::cli::views::joined;
use crate::model::text;
use crate::service::audit::{Exported, Listing, Status, Verification};

pub fn listing(listing: &Listing, style: Style) -> String {
    if listing.requests.is_empty() {
        return "There are no requests yet. Make one with `proctor run`.\n".to_owned();
    }
    let heading = style
        .paint(format!("{:12}  {:20}  {:17}  {:12}  checks", "request", "created", "result", "snapshot"), Tone::Faint);
    let rows = listing.requests.iter().map(|request| {
        let result = request.verdict.map_or(request.state.name(), |verdict| verdict.name());
        let result = style.paint(format!("{result:17}"), Tone::of_verdict(request.verdict));
        let commands = request.checks.iter().map(|check| plain_line(&check.command)).collect::<Vec<_>>().join(", ");
        format!(
            "{:.12}  {:.0}  {result}  {:.12}  {}",
            request.id,
            request.created_at,
            request.snapshot,
            shortened(&commands, 60)
        )
    });
    joined([heading].into_iter().chain(rows))
}

pub fn exported(exported: &Exported, style: Style) -> String {
    let folder = plain_line(&exported.folder);
    let quoted = crate::model::Command::Argv(vec![folder.clone()]);
    joined([
        field("wrote", format!("{folder} ({})", text::some_of(&exported.files)), style),
        field(
            "next",
            format!("proctor key show > /tmp/proctor.pem && proctor receipt verify {quoted} --key /tmp/proctor.pem"),
            style,
        ),
    ])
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
            format!("{} {}", style.paint(format!("{:11}", answer.status), tone), plain_line(&answer.detail)),
            style,
        ));
    }
    lines.push(String::new());
    for check in &verification.checks {
        let folder = if check.cwd.is_root() { String::new() } else { format!("  (in {})", check.cwd) };
        let expected =
            if check.expected_exit == 0 { String::new() } else { format!("  (expected exit {})", check.expected_exit) };
        lines.push(plain_line(format!("{:9} {}  {}{folder}{expected}", check.outcome, check.index, check.command)));
    }
    let verdict = plain_line(verification.verdict.as_deref().unwrap_or("none"));
    lines.push(match (verification.verified, verification.passing) {
        (true, true) => field("verdict", style.paint("pass, verified", Tone::Good), style),
        (true, false) => field("verdict", style.paint(format!("{verdict}, verified"), Tone::Bad), style),
        (false, _) => {
            field("verdict", style.paint(format!("not verified (the receipt claims: {verdict})"), Tone::Bad), style)
        }
    });
    joined(lines)
}
