//! Proofs about the ledger, as they are handed to someone who does not have it.

use serde::{Deserialize, Serialize};

use crate::model::Digest;

/// Every entry about one request, in order.
#[derive(Serialize, Deserialize)]
pub struct Proofs {
    pub entries: Vec<Included>,
}

#[derive(Serialize, Deserialize)]
pub struct Included {
    pub index: u64,
    pub entry: String,
    /// From the leaf's sibling upwards.
    pub hashes: Vec<Digest>,
}

/// That a ledger has only grown since it had `old_size` entries.
#[derive(Serialize, Deserialize)]
pub struct Consistency {
    pub old_size: u64,
    pub hashes: Vec<Digest>,
    /// The signed note of the later size.
    pub checkpoint: String,
    /// Why it lacks a witness's cosignature.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwitnessed: Vec<String>,
}
