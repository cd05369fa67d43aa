//! Remarks on requests, and the lookups that judging a change needs.

use super::Transaction;
use crate::model::{RequestId, Result};

impl Transaction<'_> {
    /// The signed remarks on a request, oldest first.
    pub fn remark_envelopes(&self, id: RequestId) -> Result<Vec<Vec<u8>>> {
        let mut rows = self.0.prepare(
            "SELECT envelope FROM remarks WHERE request = (SELECT position FROM requests WHERE id = ?) ORDER BY position",
        )?;
        Ok(rows.query_map([id.to_string()], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}
