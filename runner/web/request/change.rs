//! The change against its base.

use maud::{Markup, html};

use crate::formats::patch_line;
use crate::model::{Action, IdPrefix, text};
use crate::service::{Api as _, Report};
use crate::web::layout::{badge, code};
use crate::web::visit::Visit;

const FILES_SHOWN: usize = 100;
const LINES_SHOWN: usize = 500;

pub fn section(visit: &Visit, id: &IdPrefix, report: &Report) -> Markup {
    let Some(base) = &report.base else {
        return html! {};
    };
    html! {
        h2 { "Change" }
        p.faint { (text::count(base.files_changed, "file")) " against " (code(format!("{:.12}", base.commit.clone().unwrap_or_else(|| base.id.to_string())))) "." }
        @match visit.caller.on(Action::Read, id, |service, id| service.diff(id, false)) {
            Err(error) => p.card.note.faint { (error.problem().message) },
            Ok(diff) => {
                @for file in diff.changes.iter().take(FILES_SHOWN) {
                    details.card open[diff.changes.len() <= 10] {
                        summary {
                            span.what { (code(&file.path)) }
                            @if base.protected.iter().any(|change| change.suspicious && change.path == file.path) { (badge("protected")) }
                            span.faint.who { (file.change) }
                        }
                        @match &file.patch { Some(patch) => (lines(patch)), None => p.faint { "Binary or large." } }
                    }
                }
                @if diff.changes.len() > FILES_SHOWN { p.faint { code { "proctor diff" } " shows the rest." } }
            },
        }
    }
}

fn lines(patch: &str) -> Markup {
    let tone = |line: &str| match line.chars().next() {
        Some('+') => "added",
        Some('-') => "deleted",
        Some('@') => "faint",
        _ => "",
    };
    html! { pre.diff tabindex="0" {
        @for line in patch.split_terminator('\n').take(LINES_SHOWN) { span class=(tone(line)) { (patch_line(line)) "\n" } }
        @if patch.lines().count() > LINES_SHOWN { span.faint { "proctor diff shows the rest." } }
    } }
}
