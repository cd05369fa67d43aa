//! The other commands' answers, for people.

use super::console::{Style, Tone, field, joined};
use super::summary::snapshot_notes;
use crate::formats::patch_line;
use crate::model::plain::plain_line;
use crate::model::{Size, Snapshot, text};
use crate::service::{Diff, Fetched, ImageList};

pub fn capture(snapshot: &Snapshot, style: Style) -> String {
    let (contents, left_out) = snapshot_notes(snapshot, style);
    let next = field(
        "next",
        format!(
            "proctor request create --snapshot {:.12} 'COMMAND'",
            snapshot.id
        ),
        style,
    );
    joined(
        [field(
            "snapshot",
            format!("{} ({contents})", snapshot.id),
            style,
        )]
        .into_iter()
        .chain(left_out)
        .chain([next]),
    )
}

pub fn diff(diff: &Diff, style: Style) -> String {
    if diff.changes.is_empty() {
        return "Nothing has changed.\n".to_owned();
    }
    let mut lines = Vec::new();
    for file in &diff.changes {
        let mode = file
            .old_mode
            .as_ref()
            .zip(file.new_mode.as_ref())
            .filter(|(old, new)| old != new)
            .map(|(old, new)| format!(" (mode {old} to {new})"));
        let unshown = if file.patch.is_none() {
            " (binary or large)"
        } else {
            ""
        };
        let change = style.paint(format!("{:9}", file.change), Tone::Warning);
        lines.push(format!(
            "{change} {}{}{unshown}",
            plain_line(&file.path),
            mode.unwrap_or_default()
        ));
        for line in file
            .patch
            .iter()
            .flat_map(|patch| patch.split_terminator('\n'))
        {
            let line = patch_line(line);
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

pub fn fetched(fetched: &Fetched, style: Style) -> String {
    if fetched.files.is_empty() {
        return "The request kept no artifacts. Declare what a check writes with --output.\n"
            .to_owned();
    }
    joined([field(
        "wrote",
        plain_line(format!(
            "{} ({})",
            fetched.folder,
            text::some_of(&fetched.files)
        )),
        style,
    )])
}

pub fn images(list: &ImageList, style: Style) -> String {
    if list.images.is_empty() {
        return style.placed("There are no images yet. Add one with `proctor image import`.\n");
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
