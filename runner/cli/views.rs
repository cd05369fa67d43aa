//! The other commands' answers, for people.

use super::console::{Style, Tone, plain_line, shortened};
use super::summary::{field, snapshot_notes};
use crate::model::{Size, Snapshot, text};
use crate::service::{Diagnosis, Diff, Exported, Fetched, ImageList, Listing, Status, Verification};

fn joined(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| line + "\n").collect()
}

pub fn capture(snapshot: &Snapshot, style: Style) -> String {
    let (contents, left_out) = snapshot_notes(snapshot, style);
    let next = field("next", format!("proctor request create --snapshot {:.12} 'COMMAND'", snapshot.id), style);
    joined(
        [field("snapshot", format!("{} ({contents})", snapshot.id), style)].into_iter().chain(left_out).chain([next]),
    )
}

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

pub fn diff(diff: &Diff, style: Style) -> String {
    if diff.changes.is_empty() {
        return "Nothing has changed.\n".to_owned();
    }
    let mut lines = Vec::new();
    for file in &diff.changes {
        let mode = file
            .old_mode
            .zip(file.new_mode)
            .filter(|(old, new)| old != new)
            .map(|(old, new)| format!(" (mode {old} to {new})"));
        let unshown = if file.patch.is_none() { " (binary or large)" } else { "" };
        let change = style.paint(format!("{:9}", file.change), Tone::Warning);
        lines.push(format!("{change} {}{}{unshown}", plain_line(&file.path), mode.unwrap_or_default()));
        for line in file.patch.iter().flat_map(|patch| patch.split_terminator('\n')) {
            let line = line.split('\t').map(plain_line).collect::<Vec<_>>().join("\t");
            lines.push(match line.chars().next() {
                Some('+') => style.paint(line, Tone::Good),
                Some('-') => style.paint(line, Tone::Bad),
                Some('@') => style.paint(line, Tone::Faint),
                _ => line,
            });
        }
    }
    joined(lines)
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

pub fn fetched(fetched: &Fetched, style: Style) -> String {
    if fetched.files.is_empty() {
        return "The request kept no artifacts. Declare what a check writes with --output.\n".to_owned();
    }
    joined([field("wrote", plain_line(format!("{} ({})", fetched.folder, text::some_of(&fetched.files))), style)])
}

pub fn images(list: &ImageList, _: Style) -> String {
    if list.images.is_empty() {
        return "There are no images yet. Add one with `proctor image import`.\n".to_owned();
    }
    joined(list.images.iter().map(|stored| {
        format!(
            "{:.19}  {:>10}  {}",
            stored.image.digest,
            Size(stored.bytes).to_string(),
            plain_line(&stored.image.reference)
        )
    }))
}

pub fn diagnosis(diagnosis: &Diagnosis, style: Style) -> String {
    let mut lines = vec![field("store", plain_line(&diagnosis.store), style)];
    for health in &diagnosis.backends {
        let state = match &health.enforced {
            None => style.paint("cannot run checks", Tone::Bad),
            Some(enforced) => {
                let limits = [
                    ("memory", enforced.memory.is_some()),
                    ("processes", enforced.processes.is_some()),
                    ("CPU", enforced.cpus.is_some()),
                ];
                let limits: String =
                    limits.iter().filter(|limit| limit.1).map(|limit| format!(", {}", limit.0)).collect();
                format!("{}; it isolates checks, and limits time, output{limits}", style.paint("works", Tone::Good))
            }
        };
        lines.push(field(health.backend.name(), state, style));
        for problem in &health.problems {
            lines.extend([
                format!("  {}", plain_line(&problem.message)),
                format!("  Remedy: {}", plain_line(&problem.remedy)),
            ]);
        }
    }
    joined(lines)
}
