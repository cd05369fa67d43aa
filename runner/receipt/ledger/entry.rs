//! What the ledger records. A leaf is an entry's compact JSON, exactly as it was stored.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Digest, RequestId};

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Entry {
    Start(Start),
    /// `envelope` is the SHA-256 of the signed file.
    Receipt {
        request: RequestId,
        envelope: Digest,
        at: Timestamp,
    },
    Remark {
        request: RequestId,
        envelope: Digest,
        at: Timestamp,
    },
}

/// The intent to run a check.
#[derive(Serialize, Deserialize)]
pub struct Start {
    pub request: RequestId,
    pub check: usize,
    pub snapshot: Digest,
    /// Equal for every start of one command in one folder of one snapshot.
    pub attempt_key: Digest,
    pub executor: String,
    pub at: Timestamp,
}

impl Entry {
    pub fn request(&self) -> RequestId {
        match self {
            Self::Start(Start { request, .. })
            | Self::Receipt { request, .. }
            | Self::Remark { request, .. } => *request,
        }
    }
}
