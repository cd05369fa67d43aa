//! Sending snapshots and requests to the server.

use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use super::Remote;
use super::transport::Sent;
use crate::machine;
use crate::model::{DeclineCode, Digest, Error, Result, Snapshot};
use crate::service::hosted::Submission;
use crate::service::sending::Sender;
use crate::service::{Ask, Change, Report, Source};

impl Remote {
    pub(super) fn upload(&self, sender: &Sender, snapshot: &Snapshot, is_base: bool) -> Result<Snapshot> {
        #[derive(Deserialize)]
        struct Lacked {
            missing: Vec<Digest>,
        }
        let lacking = |ids: &[Digest]| Ok(self.post::<Lacked>("objects/missing", json!({ "ids": ids }))?.missing);
        let send = |in_doubt| {
            Ok(self
                .call(
                    sender,
                    "snapshots",
                    &json!({ "base": is_base }),
                    &Sent::Upload(&sender.upload_of(snapshot, &lacking, in_doubt)?),
                )?
                .0)
        };
        match send(false) {
            Err(Error::Declined { code: DeclineCode::MissingObjects, .. }) => send(true),
            sent => sent,
        }
    }

    /// The id by which the server knows a base.
    pub(super) fn upload_base(&self, sender: &Sender, given: &str) -> Result<String> {
        sender
            .capture_base(given)?
            .map_or_else(|| Ok(given.to_owned()), |base| Ok(self.upload(sender, &base, true)?.id.to_string()))
    }

    /// Captures and uploads the source, unless the submission names a snapshot. With no key, one is made up, so
    /// that the call can be repeated if the connection breaks.
    pub(super) fn submit(&self, source: Option<&Source>, submission: Submission, key: Option<&str>) -> Result<Report> {
        let asked = submission.ask.clone();
        let sender = self.sender(source.map(Change::of_source).unwrap_or_default().on(asked.base.as_deref()))?;
        let submit = || {
            let mut submission = Submission { ask: sender.outgoing(&asked)?, cwd: sender.here().clone(), ..submission };
            if let Some(source) = source {
                submission.snapshot = self
                    .upload(&sender, &sender.capture(source, &std::mem::take(&mut submission.ask.include))?, false)?
                    .id
                    .to_string();
            }
            submission.ask.base = asked.base.as_ref().map(|base| self.upload_base(&sender, base)).transpose()?;
            // A header cannot hold every text.
            let key = key.map_or_else(|| machine::random::<32>().map(Digest), |key| Ok(Digest::of(key)))?;
            self.send_for_result(&sender, "requests", &Sent::Json(&json!(submission), Some(&key.to_string())))
        };
        sender.as_result(&asked, submit())
    }
}

pub fn submission(policy: Option<&Path>, ask: &Ask) -> Submission {
    Submission { ask: ask.clone(), policy: policy.map(|policy| policy.display().to_string()), ..Submission::default() }
}
