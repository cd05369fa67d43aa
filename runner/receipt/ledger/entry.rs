//! What the ledger records. A leaf is an entry's compact JSON, exactly as it was stored.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Digest, Identity, RequestId, named_enum};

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
    Change(AdminChange),
}

named_enum! {
    AdminSubject {
        Token = "token",
        Policy = "policy",
        /// The rules by which people sign in and CI jobs get tokens.
        Access = "access",
        Repository = "repository",
        /// A signing key.
        Key = "key",
        Hold = "hold",
        /// The ledger's own name.
        Ledger = "ledger",
    }
}

/// A change to who may do what in a team, or to the rules that it is under.
#[derive(Serialize, Deserialize)]
pub struct AdminChange {
    pub subject: AdminSubject,
    /// In the past tense, such as `revoked`.
    pub verb: String,
    /// Which token, policy or repository.
    pub name: String,
    /// `None` where nobody is known, as for an edited file.
    pub by: Option<Identity>,
    pub details: serde_json::Value,
    pub at: Timestamp,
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
    pub fn request(&self) -> Option<RequestId> {
        match self {
            Self::Start(Start { request, .. })
            | Self::Receipt { request, .. }
            | Self::Remark { request, .. } => Some(*request),
            Self::Change(_) => None,
        }
    }
}
