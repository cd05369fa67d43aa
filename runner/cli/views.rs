//! The other commands' answers, for people.

use super::console::{Page, Tone};
use super::summary::snapshot_fields;
use crate::formats::patch_line;
use crate::model::plain::plain_line;
use crate::model::{Size, Snapshot, text};
use crate::service::{Diff, Explanation, Fetched, ImageList};

pub fn capture(snapshot: &Snapshot, page: &mut Page) {
    let id = snapshot.id;
    snapshot_fields(snapshot, id, "", page);
    page.field(
        "next",
        format!("proctor request create --snapshot {id:.12} 'COMMAND'"),
    );
}

pub fn diff(diff: &Diff, page: &mut Page) {
    if diff.changes.is_empty() {
        page.line("Nothing has changed.");
    }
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
        let change = page.paint(format!("{:9}", file.change), Tone::Warning);
        page.line(format!(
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
            page.line(match line.chars().next() {
                Some('+') => page.paint(line, Tone::Good),
                Some('-') => page.paint(line, Tone::Bad),
                Some('@') => page.paint(line, Tone::Faint),
                _ => line,
            });
        }
    }
}

pub fn fetched(fetched: &Fetched, page: &mut Page) {
    if fetched.files.is_empty() {
        return page
            .line("The request kept no artifacts. Declare what a check writes with --output.");
    }
    let files = text::some_of(&fetched.files);
    page.field("wrote", plain_line(format!("{} ({files})", fetched.folder)));
}

pub fn images(list: &ImageList, page: &mut Page) {
    if list.images.is_empty() {
        page.line(
            page.style
                .placed("There are no images yet. Add one with `proctor image import`."),
        );
    }
    for stored in &list.images {
        let size = Size(stored.bytes).to_string();
        let name = plain_line(&stored.image.reference);
        page.line(format!("{:.19}  {size:>10}  {name}", stored.image.digest));
    }
}

pub fn explanation(explanation: &Explanation, page: &mut Page) {
    for difference in &explanation.differences {
        let check = difference.check.map(|number| format!(" in check {number}"));
        let kind = page.paint(difference.kind.name().replace('_', " "), Tone::Warning);
        page.line(format!(
            "{kind}{}: {}",
            check.unwrap_or_default(),
            plain_line(&difference.message)
        ));
        if !difference.remedy.is_empty() {
            page.line(format!("  {}", plain_line(&difference.remedy)));
        }
    }
    if explanation.differences.is_empty() {
        page.line("Nothing in the output points at the sandbox. A check also has another user, an empty home folder and UTC.");
        page.line("`proctor shell` opens a terminal in it.");
    }
}
