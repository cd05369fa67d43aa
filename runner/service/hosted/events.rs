//! Each member's own stream of events. One holds a verdict and references, and nothing that a check printed.

use serde::Serialize;

use super::caller::Caller;
use crate::model::{Digest, RequestId, Result, Verdict};
use crate::store::EventKind;

const PAGE: u32 = 200;

#[derive(Serialize)]
pub struct Event {
    /// Resume after this.
    pub id: i64,
    pub kind: EventKind,
    pub request: RequestId,
    pub verdict: Option<Verdict>,
    pub receipt: Option<Digest>,
}

impl Caller {
    /// Oldest first.
    pub fn events(&self, after: i64) -> Result<Vec<Event>> {
        self.service.store()?.read(|transaction| {
            let events = transaction
                .events(&self.member.name, after, PAGE)?
                .into_iter()
                .map(|(id, kind, request)| {
                    let settled = (kind == EventKind::Settled)
                        .then(|| transaction.record(request))
                        .transpose()?;
                    Ok(Event {
                        id,
                        kind,
                        request,
                        verdict: settled.as_ref().and_then(|record| record.verdict()),
                        receipt: settled.and_then(|record| record.receipt),
                    })
                });
            events.collect()
        })
    }
}
