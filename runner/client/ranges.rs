//! Asking a server about a range of commits.

use std::io::{self, Read, Write as _};

use anyhow::Context as _;
use serde_json::{Value, json};

use super::transport::{Answer, Failure, Sent};
use super::{LONG_TIMEOUT, Remote};
use crate::model::{DeclineCode, Error, Result};
use crate::service::Change;
use crate::service::ranges::{OutFolder, RangeQuery, RangeQuestion, RangeSource, SUMMARY, Summary};

impl Remote {
    /// The commits themselves go along only if the server has no copy of them. `fields` are added to the question.
    pub(super) fn send_range<T>(
        &self,
        path: &str,
        query: &RangeQuery,
        mut fields: Value,
        read: impl Fn(Answer) -> Result<T, Failure>,
    ) -> Result<T> {
        let trusted = self.standing()?.policy.settings["gate"]["trusted_ref"].as_str();
        let clone = RangeSource::in_clone(&self.local, query)?;
        let question = clone.as_ref().map_or_else(
            || RangeQuestion {
                query: query.clone(),
                ..RangeQuestion::default()
            },
            |clone| clone.question(query, trusted),
        );
        if let (Value::Object(fields), Value::Object(more)) = (&mut fields, json!(question)) {
            fields.extend(more);
        }
        self.sender(Change::default())?
            .refuse_credentials_in(&fields)?;
        let mut file = tempfile::tempfile().context("making room for a question")?;
        writeln!(file, "{fields}").context("writing a question")?;

        let path = format!("teams/{}/{path}", self.standing()?.member.team);
        let send = || {
            self.with_retries(true, || {
                read(self.transport.send(
                    &path,
                    &Value::Null,
                    &Sent::Upload(&file),
                    LONG_TIMEOUT,
                )?)
            })
        };
        match (send(), clone) {
            (
                Err(Error::Declined {
                    code: DeclineCode::MissingObjects,
                    ..
                }),
                Some(clone),
            ) => clone.enclose(&question, &file).and_then(|()| send()),
            (answered, _) => answered,
        }
    }

    pub(super) fn download_export(
        &self,
        query: &RangeQuery,
        mut folder: OutFolder,
    ) -> Result<Summary> {
        let archive =
            self.send_range("audits", query, json!({}), |answer| match answer.status {
                200 => Ok(answer.body),
                _ => self
                    .transport
                    .read::<Value>(answer)
                    .map(|_| Box::new(io::empty()) as _),
            })?;
        let summary = unpack(archive, &mut folder)?;
        folder.finish();
        Ok(summary)
    }
}

fn unpack(archive: impl Read, folder: &mut OutFolder) -> Result<Summary> {
    let broken = |cause: &dyn std::fmt::Display| {
        Error::declined(
            DeclineCode::ServerUnavailable,
            format!("The server's export is not whole: {cause}."),
            "Export it again.",
        )
    };
    let mut summary: Option<Summary> = None;
    let mut archive = tar::Archive::new(archive);
    for entry in archive.entries().map_err(|cause| broken(&cause))? {
        let mut entry = entry.map_err(|cause| broken(&cause))?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if name == SUMMARY {
            summary = Some(
                serde_json::from_reader(io::BufReader::new(entry))
                    .map_err(|cause| broken(&cause))?,
            );
        } else if OutFolder::is_file_name(&name) {
            folder.write(&name, |out| io::copy(&mut entry, out).map(drop))?;
        }
    }
    summary.ok_or_else(|| broken(&"it has no summary"))
}
