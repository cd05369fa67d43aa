//! `proctor ledger changes`.

use serde_json::Value;

use crate::cli::console::{Console, Page, Tone};
use crate::model::plain::plain_line;
use crate::model::{Digest, Result};
use crate::service::Api;
use crate::service::audit::{AdminSubject, ChangeQuery, Changes, ListedChange};

/// Every page of them.
pub fn list(
    api: &dyn Api,
    subject: Option<AdminSubject>,
    after: Option<u32>,
    console: Console,
) -> Result<()> {
    let page_after = |after| {
        api.changes(&ChangeQuery {
            subject,
            after,
            limit: None,
        })
    };
    let mut all = page_after(after)?;
    while all.next.is_some() {
        let page = page_after(all.next)?;
        all.changes.extend(page.changes);
        all.next = page.next;
    }
    console.print(&all, view);
    Ok(())
}

fn view(all: &Changes, page: &mut Page) {
    if all.changes.is_empty() {
        page.line("The ledger has no such changes.");
    }
    for ListedChange { index, change } in &all.changes {
        let by = change.by.as_ref().map(|by| {
            let place = if by.unauthenticated {
                " on the server's machine"
            } else {
                ""
            };
            format!(" by {by}{place}")
        });
        page.line(plain_line(format!(
            "{index:>5}  {:.0}  {} {} {}{}",
            change.at,
            change.subject,
            change.name,
            change.verb,
            by.unwrap_or_default()
        )));
        let details = change.details.as_object().into_iter().flatten();
        for (name, value) in details {
            let values = value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            for value in values.iter().filter(|value| !value.is_null()) {
                let line = plain_line(format!("       {name}: {}", brief(value)));
                page.line(page.paint(line, Tone::Faint));
            }
        }
    }
}

fn brief(value: &Value) -> String {
    let Some(text) = value.as_str() else {
        return value.to_string();
    };
    match (text.parse::<Digest>(), text.parse::<jiff::Timestamp>()) {
        (Ok(digest), _) => format!("{digest:.12}"),
        (_, Ok(time)) => format!("{time:.0}"),
        _ => text.to_owned(),
    }
}
