//! `report.html`: one file that loads nothing, with the exceptions first.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::facts::Watch;
use super::folder::Heading;
use super::order::Timing;
use super::table::Row;
use crate::model::plain::plain_line;
use crate::model::{Digest, text};
use crate::receipt::ledger::Checkpoint;

pub struct Page<'a> {
    pub heading: &'a Heading,
    pub checkpoint: &'a Checkpoint,
    pub key: Digest,
    pub watch: Option<&'a Watch>,
    /// How many receipts and remarks a revoked key signed.
    pub revoked: usize,
    pub rows: &'a [Row],
}

impl Page<'_> {
    pub fn render(&self) -> String {
        let Self { heading, rows, .. } = self;
        let exceptions = Vec::from_iter(rows.iter().filter(|row| !row.is_gated()));
        let waived = Vec::from_iter(rows.iter().filter(|row| row.is_waived()));
        let plain = Vec::from_iter(rows.iter().filter(|row| row.is_gated() && !row.is_waived()));
        let title = format!("Audit of {}", plain_line(&heading.asked));
        let commits = text::count(rows.len(), "commit");
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (title) }
                    style { (PreEscaped(include_str!("report.css"))) }
                }
                body {
                    h1 { (title) }
                    @if exceptions.is_empty() {
                        p.verdict.good { "Every commit was gated before it was merged: " (commits) "." }
                    } @else {
                        p.verdict { "Not gated before the merge: " (exceptions.len()) " of " (commits) "." }
                    }
                    (self.about())
                    (section("exceptions", "Exceptions", &exceptions))
                    (section("waived", "Gated, with a waiver or a sign-off", &waived))
                    (section("gated", "Gated, with no waiver", &plain))
                    h2 { "How far to rely on this page" }
                    p {
                        "This page proves nothing by itself. Run " code { "proctor audit verify FOLDER --key KEY" }
                        " on the folder that it came in, with a key that you got another way. Names and dates in commits are their "
                        "makers' own claims. Times are in UTC."
                    }
                }
            }
        };
        page.into_string()
    }

    fn about(&self) -> Markup {
        let Self {
            heading,
            checkpoint,
            rows,
            ..
        } = self;
        html! {
            dl {
                @if let Some(url) = &heading.repository {
                    dt { "Repository" } dd { (plain_line(url)) }
                }
                @if let Some(watch) = self.watch {
                    dt { "Required check on" } dd { (plain_line(&watch.branch)) }
                }
                @if let Some((first, last)) = rows.first().zip(rows.last()) {
                    dt { "Commits" }
                    dd { code { (format!("{:.12}", first.commit)) } " to " code { (format!("{:.12}", last.commit)) } ", on the first-parent line" }
                }
                dt { "Exported" } dd { (format!("{:.0}", heading.exported_at)) " by " (plain_line(&heading.exported_by.name)) }
                dt { "Ledger" } dd { code { (checkpoint.origin) } ", of size " (checkpoint.size) }
                dt { "Signed by" } dd { code { (self.key) } }
                @if self.revoked > 0 {
                    dt { "Void" } dd { (text::count(self.revoked, "record")) " that a revoked key signed" }
                }
            }
        }
    }
}

fn section(id: &str, title: &str, rows: &[&Row]) -> Markup {
    html! {
        section id=(id) {
            h2 { (title) " (" (rows.len()) ")" }
            @if rows.is_empty() {
                p.faint { "None." }
            } @else {
                table {
                    thead { tr { th { "Commit" } th { "Gate" } th { "Change" } th { "Evidence" } th { "Reviews, waivers and attempts" } } }
                    tbody { @for row in rows { (table_row(row)) } }
                }
            }
        }
    }
}

fn lines<'a>(label: &str, items: impl IntoIterator<Item = &'a String>) -> Markup {
    html! {
        @for item in items {
            div { span.faint { (label) " " } (plain_line(item)) }
        }
    }
}

fn table_row(row: &Row) -> Markup {
    let timing = row.timing.map(|timing| match timing {
        Timing::Forge => "the server saw it unmerged",
        Timing::Clone => "the asker's clone showed it unmerged",
        Timing::Dates => "the commit is dated later",
    });
    html! {
        tr {
            td { code title=(row.commit) { (format!("{:.12}", row.commit)) } div.faint { (row.date.strftime("%F %R")) } }
            td class=(row.gate) { (row.gate) }
            td {
                div { (plain_line(&row.subject)) }
                (lines("Pull request", &row.pull))
                (lines("By", [&Vec::from_iter(row.authors.iter().map(String::as_str)).join(", ")]))
            }
            td {
                div { (plain_line(&row.why)) }
                (lines("Check", &row.checks))
                @if let Some(opened) = &row.opened {
                    div.faint {
                        "Opened " (opened.at.strftime("%F %T")) " for " (plain_line(&opened.by)) ", entry " (opened.index) ", policy "
                        @if let Some(name) = &opened.policy_name { (plain_line(name)) " " }
                        (format!("{:.12}", opened.policy))
                        @if let Some(timing) = timing { "; " (timing) } "."
                    }
                }
            }
            td {
                (lines("Accepted", &row.waivers))
                (lines("Review", &row.reviewers))
                (lines("Failed", &row.failed_attempts))
            }
        }
    }
}
