//! Finding, showing and listing requests.

use jiff::Timestamp;
use serde::Serialize;

use super::{Report, Service};
use crate::model::{
    Digest, Error, IdPrefix, Identity, InputCode, Outcome, Record, RequestId, Result, State, Verdict, text,
};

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
    pub(super) fn find(&self, id: &IdPrefix) -> Result<Record> {
        self.store()?.read(|transaction| transaction.record(transaction.find_request(id)?))
    }

    pub fn show(&self, id: &IdPrefix) -> Result<Report> {
        let record = self.find(id)?;
        self.report(&record, self.applicability(&record.request.snapshot))
    }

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

pub(super) fn check_number(record: &Record, number: usize) -> Result<()> {
    let count = record.results.len();
    record.result(number).map(drop).ok_or_else(|| {
        let message = format!("There is no check {number}: the request has {}.", text::count(count, "check"));
        Error::invalid(InputCode::Usage, message, format!("Give --check a number from 1 to {count}."))
    })
}
