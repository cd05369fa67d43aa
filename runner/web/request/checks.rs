//! One check, with its output.

use maud::{Markup, html};

use crate::formats;
use crate::model::plain::{plain_line, plain_text};
use crate::model::{Action, BlockerCode, Finding, IdPrefix, Outcome, Size, text};
use crate::service::{Api as _, CheckReport, LogQuery, Report};
use crate::web::layout::{badge, code};
use crate::web::visit::Visit;

const LINES_SHOWN: usize = 200;
const BYTES_SHOWN: usize = 128 << 10;

pub fn finding(finding: &Finding) -> Markup {
    html! { (badge(finding.effect.name())) " " (code(finding.code)) " " (plain_line(&finding.message)) }
}

pub fn section(
    visit: &Visit,
    id: &IdPrefix,
    report: &Report,
    check: &CheckReport,
    is_live: bool,
) -> Markup {
    let details = [
        check.purpose.clone(),
        (!check.cwd.is_root()).then(|| format!("in {}", check.cwd)),
        check
            .exit_code
            .filter(|&code| code != 0)
            .map(|code| format!("exit {code}")),
        check.tests.as_ref().map(ToString::to_string),
        check.duration_ms.map(formats::duration),
        (check.attempt > 1).then(|| format!("attempt {}", check.attempt)),
    ];
    let findings: Vec<_> = report
        .findings
        .iter()
        .filter(|finding| finding.check == Some(check.index))
        .collect();
    let is_paged_to = visit.given("check") == Some(&check.index.to_string());
    let is_open = check.outcome != Outcome::Succeeded
        || report.checks.len() == 1
        || !findings.is_empty()
        || visit.given("q").is_some()
        || is_paged_to;
    html! {
        details.card.check id={ "check-" (check.index) } open[is_open] data-live[is_live] {
            summary {
                (badge(check.outcome.name()))
                span.what { @if let Some(name) = &check.name { (plain_line(name)) " " } (code(&check.command)) }
                span.faint.who { (plain_line(details.into_iter().flatten().collect::<Vec<_>>().join(" · "))) }
            }
            @if let Some(blocker) = &check.blocker { p { (code(blocker.code)) " " (plain_line(&blocker.message)) " " span.faint { (plain_line(&blocker.remedy)) } } }
            @if let Some(reason) = &check.reason { p { (plain_line(reason)) } }
            @if let Some(base) = &check.base { p { "On the base: " (plain_line(base)) "." } }
            @for found in findings { p { (finding(found)) } }
            @for failure in check.tests.iter().flat_map(|tests| &tests.failures).take(20) {
                p { (code(&failure.name)) " " span.faint { (plain_line(failure.message.as_deref().and_then(|message| message.lines().next()).unwrap_or_default())) } }
            }
            (output(visit, id, check, is_paged_to))
            @if !check.writes.is_empty() {
                details id={ "writes-" (check.index) } {
                    summary { (text::count(check.writes.len() + check.writes_omitted, "write")) }
                    @for write in &check.writes { (write.change) " " (code(&write.path)) @if write.declared { span.faint { " declared" } } br; }
                }
            }
        }
    }
}

fn output(visit: &Visit, id: &IdPrefix, check: &CheckReport, is_paged_to: bool) -> Markup {
    let setup = check
        .blocker
        .as_ref()
        .is_some_and(|blocker| blocker.code == BlockerCode::SetupFailed);
    let search = visit.given("q");
    let offset = visit
        .given("offset")
        .filter(|_| is_paged_to)
        .and_then(|offset| offset.parse().ok());
    let query = LogQuery {
        check: Some(check.index),
        setup,
        grep: search.map(|words| format!("(?i){}", regex::escape(words))),
        offset,
        tail: Some(LINES_SHOWN),
        limit: Some(BYTES_SHOWN),
        ..LogQuery::default()
    };
    let page = match visit
        .caller
        .on(Action::Read, id, |service, id| service.log_page(id, &query))
    {
        Ok(page) => page,
        Err(error) => return html! { p.faint { (error.problem().message) } },
    };
    html! {
        @if page.total > 0 {
            pre.log id={ "log-" (check.index) } tabindex="0" aria-label={ "Output of check " (check.index) } { (plain_text(&page.text)) }
        } @else if check.has_run() {
            p.faint { @if search.is_some() { "No line matches." } @else { "No output." } }
        }
        @if page.offset > 0 || page.next < page.total {
            form.pages method="get" action={ "#check-" (check.index) } {
                input type="hidden" name="check" value=(check.index);
                @if let Some(search) = search { input type="hidden" name="q" value=(search); }
                button name="offset" value=(page.offset.saturating_sub(BYTES_SHOWN)) disabled[page.offset == 0] { "Earlier" }
                button name="offset" value=(page.next) disabled[page.next == page.total] { "Later" }
                span.faint { (Size((page.next - page.offset) as u64)) " of " (Size(page.total as u64)) }
            }
        }
    }
}
