//! A team's queue, its members' events, and idempotency keys.

use rusqlite::params;

use super::{POSITION, Transaction, parsed};
use crate::model::{Digest, RequestId, Result, named_enum};

#[derive(Clone)]
pub struct Queued {
    pub request: RequestId,
    pub only: Option<usize>,
    pub executor: String,
}

named_enum! {
    EventKind {
        /// A request of the recipient's has its verdict.
        Settled = "settled",
        /// A request was addressed to the recipient.
        Addressed = "addressed",
    }
}

impl Queued {
    fn number(&self) -> u32 {
        u32::try_from(self.only.unwrap_or(0)).unwrap_or(u32::MAX)
    }
}

impl Transaction<'_> {
    /// Returns false if it was queued already.
    pub fn enqueue(&self, queued: &Queued) -> Result<bool> {
        let insert = format!("INSERT OR IGNORE INTO queue VALUES ({POSITION}, ?2, ?3)");
        let values = params![queued.request.to_string(), queued.number(), queued.executor];
        Ok(self.0.prepare_cached(&insert)?.execute(values)? > 0)
    }

    pub fn dequeue(&self, queued: &Queued) -> Result<()> {
        self.execute(
            &format!("DELETE FROM queue WHERE request = {POSITION} AND number = ?2"),
            params![queued.request.to_string(), queued.number()],
        )
    }

    /// Oldest first.
    pub fn queued(&self) -> Result<Vec<Queued>> {
        let query = "SELECT id, number, executor FROM queue JOIN requests ON position = queue.request ORDER BY position, number";
        self.rows(query, [], |row| {
            Ok(Queued {
                request: parsed(row, 0)?,
                only: Some(row.get::<_, u32>(1)? as usize).filter(|&number| number > 0),
                executor: row.get(2)?,
            })
        })
    }

    /// Whether any request was admitted under a policy file whose path has this ending.
    pub fn has_used_policy_file(&self, ending: &str) -> Result<bool> {
        let any = "SELECT EXISTS (SELECT 1 FROM requests WHERE substr(request ->> '$.policy.file', -length(?1)) = ?1)";
        self.value(any, [ending])
    }

    pub fn add_event(&self, recipient: &str, kind: EventKind, request: RequestId) -> Result<()> {
        let insert =
            format!("INSERT INTO events (request, recipient, kind) VALUES ({POSITION}, ?2, ?3)");
        self.execute(
            &insert,
            params![request.to_string(), recipient, kind.name()],
        )
    }

    pub fn events(
        &self,
        recipient: &str,
        after: i64,
        most: u32,
    ) -> Result<Vec<(i64, EventKind, RequestId)>> {
        self.rows(
            "SELECT events.position, kind, id FROM events JOIN requests ON requests.position = events.request
             WHERE recipient = ? AND events.position > ? ORDER BY events.position LIMIT ?",
        params![recipient, after, most], |row| Ok((row.get(0)?, parsed(row, 1)?, parsed(row, 2)?)))
    }

    /// The request that the key gave, and the reuse key of what was asked.
    pub fn find_by_idempotency_key(
        &self,
        requester: &str,
        key: &str,
    ) -> Result<Option<(RequestId, Digest)>> {
        let query = "SELECT request, reuse_key FROM idempotency WHERE requester = ? AND key = ?";
        let read = |row: &rusqlite::Row| Ok((parsed(row, 0)?, Digest(row.get(1)?)));
        Ok(self.rows(query, [requester, key], read)?.pop())
    }

    pub fn add_idempotency_key(
        &self,
        requester: &str,
        key: &str,
        reuse_key: Digest,
        id: RequestId,
    ) -> Result<()> {
        self.execute(
            "INSERT OR IGNORE INTO idempotency VALUES (?, ?, ?, ?)",
            params![requester, key, reuse_key.0, id.to_string()],
        )
    }
}
