//! What tools say. The verdict comes first, and anything long is paged.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::json;

use crate::formats;
use crate::model::plain::{plain_line, plain_text, shortened};
use crate::model::{Error, Outcome, State};
use crate::service::{LogPage, Report};

/// In bytes.
pub const PAGE: usize = 12_000;
const TAIL_LINES: usize = 15;
const TAILS_SHOWN: usize = 3;

fn text(text: String) -> CallToolResult {
    CallToolResult::success(vec![ContentBlock::text(text)])
}

pub fn error(error: &Error) -> CallToolResult {
    let problem = error.problem();
    let mut reply = CallToolResult::error(vec![ContentBlock::text(format!(
        "error: {}\n{}\nRemedy: {}",
        problem.code, problem.message, problem.remedy
    ))]);
    reply.structured_content = Some(json!({ "error": problem }));
    reply
}

/// The margin keeps a check's lines from passing for proctor's own.
fn quoted<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines
        .map(|line| format!("| {}\n", shortened(line, 300)))
        .collect()
}

/// `to_wait` is the tool that waits for more.
pub fn result(report: &Report, to_wait: &str) -> CallToolResult {
    let mut said = formats::block(report);
    let troubled = report
        .checks
        .iter()
        .filter(|check| check.outcome.is_unsuccessful() && !check.output.tail.is_empty());
    for check in troubled.take(TAILS_SHOWN) {
        let tail = plain_text(check.output.tail.trim_end());
        said += &format!(
            "\nThe end of check {}:\n{}",
            check.index,
            quoted(
                tail.lines()
                    .skip(tail.lines().count().saturating_sub(TAIL_LINES))
            )
        );
    }
    for objection in report.account.objections.iter().take(5) {
        said += &format!("\nobjection: {}", shortened(&plain_line(objection), 300));
    }
    for finding in report
        .findings
        .iter()
        .take(5)
        .filter(|finding| !finding.message.is_empty())
    {
        said += &format!(
            "\n{}: {}",
            finding.code,
            shortened(&plain_line(&finding.message), 300)
        );
    }
    if report.state == State::Running || report.state == State::Pending {
        let unrun = report
            .checks
            .iter()
            .any(|check| check.outcome == Outcome::NotRun);
        said += &format!(
            "\nThere is no verdict yet{}. Call {to_wait} to go on.",
            if unrun {
                ", and some checks have not started"
            } else {
                ""
            }
        );
    }
    with_document(text(said), report)
}

/// The result document, without the bulk that no agent acts on.
fn with_document(mut reply: CallToolResult, report: &Report) -> CallToolResult {
    let mut document = json!(report);
    if let Some(environment) = document["environment"].as_object_mut() {
        environment.retain(|field, _| !["host", "variables", "setup"].contains(&field.as_str()));
    }
    for check in document["checks"].as_array_mut().into_iter().flatten() {
        check["writes"]
            .as_array_mut()
            .into_iter()
            .for_each(|writes| writes.truncate(20));
        let tail = check["output"]["tail"].as_str().unwrap_or_default();
        check["output"]["tail"] =
            tail[tail.ceil_char_boundary(tail.len().saturating_sub(1000))..].into();
    }
    reply.structured_content = Some(document);
    reply
}

pub fn request(report: &Report) -> CallToolResult {
    let mut said = formats::block(report) + "\n";
    for check in &report.checks {
        let purpose = check
            .purpose
            .as_ref()
            .map(|purpose| format!(" ({})", plain_line(purpose)))
            .unwrap_or_default();
        said += &format!(
            "check {}, {}: {}{purpose}\n",
            check.index,
            check.outcome,
            plain_line(&check.command)
        );
    }
    for row in &report.account.criteria {
        said += &format!(
            "criterion {}, {}, checks {:?}: {}\n",
            plain_line(&row.id),
            row.status,
            row.checks,
            plain_line(&row.text)
        );
    }
    said.extend(report.account.spec.iter().map(|spec| {
        format!(
            "\nThe specification:\n{}",
            shortened(&plain_text(spec), 4 * PAGE)
        )
    }));
    with_document(text(said), report)
}

pub fn log(page: &LogPage) -> CallToolResult {
    let more = match (page.next < page.total, page.is_complete) {
        (true, _) => format!("; the next page is at offset {}", page.next),
        (false, false) => "; it is still growing".to_owned(),
        (false, true) => String::new(),
    };
    let mut reply = text(format!(
        "Bytes {} to {} of {}{more}.\n{}",
        page.offset,
        page.next,
        page.total,
        plain_text(&page.text)
    ));
    reply.structured_content = Some(
        json!({ "text": page.text, "offset": page.offset, "next": page.next, "total": page.total, "is_complete": page.is_complete }),
    );
    reply
}

pub fn page(heading: &str, whole: &str, offset: usize) -> CallToolResult {
    let start = whole.floor_char_boundary(offset);
    let end = whole.floor_char_boundary(offset.saturating_add(PAGE));
    let more = if end < whole.len() {
        format!("; the next page is at offset {end}")
    } else {
        String::new()
    };
    text(format!(
        "{}. Bytes {start} to {end} of {}{more}.\n{}",
        plain_line(heading),
        whole.len(),
        &whole[start..end]
    ))
}
