//! Waiting for a request that runs on the server, and showing it as a local run would be shown.

use std::collections::BTreeMap;

use serde_json::json;

use super::Remote;
use crate::formats::label;
use crate::model::{Error, Result, Stream, exit_status};
use crate::service::{Api as _, Event, LogQuery, Observer, Report};

impl Remote {
    /// Ctrl-C cancels a request that this command `started`, and leaves another's running.
    pub(super) fn follow(
        &self,
        mut report: Report,
        only: Option<usize>,
        started: bool,
        observer: &dyn Observer,
    ) -> Result<Report> {
        let Some(id) = report
            .id
            .filter(|_| report.exit_status != exit_status::REFUSED)
        else {
            return Ok(self.with_applicability(report));
        };
        let reused = report.reused;
        let has_news = !report.is_at_rest(only);
        let mut offsets = BTreeMap::new();
        loop {
            for check in report
                .checks
                .iter()
                .filter(|check| has_news && observer.shows_output() && check.started_at.is_some())
            {
                let offset = offsets.entry(check.index).or_insert(0);
                let query = LogQuery {
                    check: Some(check.index),
                    offset: Some(*offset),
                    limit: Some(1 << 20),
                    ..LogQuery::default()
                };
                // A specialist may read no log.
                if let Ok(page) = self.log_page(&id.into(), &query) {
                    *offset = page.next;
                    observer.observe(Event::Output {
                        number: check.index,
                        stream: Stream::Stdout,
                        bytes: &page.into_bytes(),
                    });
                }
            }
            observer.observe(Event::Changed(
                report
                    .checks
                    .iter()
                    .map(|check| (label(check).to_owned(), check.outcome))
                    .collect(),
            ));
            if report.is_at_rest(only) {
                break;
            } else if self.local.context.is_interrupted() {
                report = if started && only.is_none() {
                    self.cancel(&id.into())?
                } else {
                    report
                };
                break;
            }
            report = self
                .get(
                    &format!("requests/{id}"),
                    json!({ "wait": 1, "check": only }),
                )
                .map_err(|error| match error {
                    Error::Declined { code, message, .. } => Error::declined(
                        code,
                        message,
                        format!("The request goes on. See it later with `proctor show {id:.12}`."),
                    ),
                    other => other,
                })?;
        }
        Ok(self
            .with_applicability(Report { reused, ..report })
            .with_status(only))
    }
}
