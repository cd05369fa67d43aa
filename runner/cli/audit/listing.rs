//! `list`, as a table, as JSON Lines and as CSV.

use std::io::{self, Write as _};

use anyhow::Context as _;

use super::args::{ListFormat, ListOptions};
use crate::cli::console::{Console, Page, Tone, safe_json};
use crate::formats::standing;
use crate::model::plain::{plain_line, shortened, spreadsheet_cell as cell};
use crate::model::{Error, InputCode, Result};
use crate::service::{ListQuery, Listed, Listing};

const DEFAULT_LIMIT: u32 = 50;
/// An export asks for this many at a time, so that its memory does not grow with the history.
const PAGE: u32 = 500;
const COLUMNS: &str = "request,created_at,requester,state,verdict,snapshot,commit,policy,receipt,check,name,command,\
    purpose,cwd,outcome,exit_code,duration_ms,attempt\r\n";

/// `fetch` gives one page.
pub fn list(
    options: &ListOptions,
    console: Console,
    fetch: &dyn Fn(&ListQuery) -> Result<Listing>,
) -> Result<()> {
    let mut query = ListQuery {
        filter: options.filter(),
        before: options.before.clone(),
        limit: options.limit.unwrap_or(DEFAULT_LIMIT),
    };
    if options.format == ListFormat::Text {
        console.print(&fetch(&query)?, table);
        return Ok(());
    }
    if console.json {
        return Err(Error::invalid(
            InputCode::Usage,
            "--json and --format each choose the output.",
            "Give only one.",
        ));
    }
    let is_csv = options.format == ListFormat::Csv;
    let mut left = options.limit.unwrap_or(u32::MAX);
    let mut heading = is_csv.then_some(COLUMNS);
    loop {
        query.limit = left.min(PAGE);
        let page = fetch(&query)?;
        let rows = if is_csv {
            csv_rows(&page.requests)
        } else {
            json_lines(&page.requests)
        };
        let text = [
            heading.take().unwrap_or_default().as_bytes(),
            &rows.context("writing the list")?,
        ]
        .concat();
        left -= query.limit;
        query.before = page.next.map(|next| next.to_string());
        let mut stdout = io::stdout().lock();
        match stdout.write_all(&text).and_then(|()| stdout.flush()) {
            // An export that a full disk cut short must not pass for whole.
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                let message = format!("The list cannot be written: {cause}.");
                return Err(Error::invalid(
                    InputCode::Path,
                    message,
                    "Send it to a file that has room.",
                ));
            }
            Ok(()) if left > 0 && query.before.is_some() => {}
            _ => return Ok(()),
        }
    }
}

fn table(listing: &Listing, page: &mut Page) {
    if listing.requests.is_empty() {
        return page.line("There are no such requests. Make one with `proctor run`.");
    }
    let heading = format!(
        "{:12}  {:20}  {:12}  {:17}  {:12}  checks",
        "request", "created", "by", "result", "snapshot"
    );
    page.line(page.paint(heading, Tone::Faint));
    for request in &listing.requests {
        let result = standing(request.verdict, request.state, &request.objections);
        let tone = if request.objections.is_empty() {
            Tone::of_verdict(request.verdict)
        } else {
            Tone::Bad
        };
        let result = page.paint(format!("{result:17}"), tone);
        let commands = request
            .checks
            .iter()
            .map(|check| plain_line(&check.command))
            .collect::<Vec<_>>()
            .join(", ");
        page.line(format!(
            "{:.12}  {:.0}  {:12}  {result}  {:.12}  {}",
            request.id,
            request.created_at,
            shortened(&plain_line(&request.requester.name), 12),
            request.snapshot,
            shortened(&commands, 60)
        ));
    }
    listing
        .next
        .inspect(|next| page.field("more", format!("add --before {next:.12}")));
}

fn json_lines(requests: &[Listed]) -> anyhow::Result<Vec<u8>> {
    let lines = requests
        .iter()
        .map(|request| serde_json::to_string(request).map(|json| safe_json(&json)));
    Ok(lines.collect::<Result<String, _>>()?.into_bytes())
}

fn csv_rows(requests: &[Listed]) -> anyhow::Result<Vec<u8>> {
    // Quotes keep a spreadsheet that splits at semicolons from starting a cell inside a command.
    let mut builder = csv::WriterBuilder::new();
    builder
        .has_headers(false)
        .quote_style(csv::QuoteStyle::NonNumeric)
        .terminator(csv::Terminator::CRLF);
    let mut rows = builder.from_writer(Vec::new());
    for (request, check) in requests
        .iter()
        .flat_map(|request| request.checks.iter().map(move |check| (request, check)))
    {
        let policy = cell(&request.policy);
        rows.serialize((
            (
                request.id,
                request.created_at,
                cell(&request.requester.name),
                request.state,
                request.verdict,
            ),
            (request.snapshot, &request.commit, policy, request.receipt),
            (
                check.index,
                check.name.as_ref().map(cell),
                cell(&check.command),
                check.purpose.as_ref().map(cell),
                cell(&check.cwd),
            ),
            (
                check.outcome,
                check.exit_code,
                check.duration_ms,
                check.attempt,
            ),
        ))?;
    }
    Ok(rows.into_inner()?)
}
