//! Listing requests.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{Digest, Identity, Outcome, RequestId, Result, State, Verdict};
use crate::service::Service;

#[derive(Serialize)]
pub struct Listing {
    schema: &'static str,
    /// Latest first.
    pub requests: Vec<Listed>,
}

#[derive(Serialize)]
pub struct Listed {
    pub id: RequestId,
    pub created_at: Timestamp,
    pub requester: Identity,
    pub state: State,
    pub verdict: Option<Verdict>,
    pub snapshot: Digest,
    pub commit: Option<String>,
    pub receipt: Option<Digest>,
    pub checks: Vec<ListedCheck>,
}

#[derive(Serialize)]
pub struct ListedCheck {
    pub command: String,
    pub outcome: Outcome,
}

impl Service {
    pub fn list(&self, most: u32) -> Result<Listing> {
        let records = self.store()?.read(|transaction| transaction.latest_requests(most))?;
        let requests = records.into_iter().map(|record| Listed {
            state: record.state(),
            verdict: record.verdict(),
            checks: record
                .checks()
                .map(|(_, check, result)| ListedCheck { command: check.command.to_string(), outcome: result.outcome })
                .collect(),
            id: record.request.id,
            created_at: record.request.created_at,
            requester: record.request.requester,
            snapshot: record.request.snapshot.id,
            commit: record.request.snapshot.commit,
            receipt: record.receipt,
        });
        Ok(Listing { schema: "proctor.list/1", requests: requests.collect() })
    }
}
