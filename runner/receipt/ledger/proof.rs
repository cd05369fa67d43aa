//! Proofs about the ledger, as they are handed to someone who does not have it.

use serde::{Deserialize, Serialize};

use super::entry::{AdminSubject, Entry};
use super::merkle;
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
    /// The entry with which the ledger gave up the name that it had at the earlier size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed: Option<Included>,
    /// Why it lacks a witness's cosignature.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwitnessed: Vec<String>,
}

impl Consistency {
    /// Whether the ledger with this size and root says that it once had that name.
    pub fn shows_renaming(&self, previous: &str, tree: (u64, Digest)) -> bool {
        self.renamed.as_ref().is_some_and(|proof| {
            let Ok(Entry::Change(change)) = serde_json::from_str(&proof.entry) else {
                return false;
            };
            change.subject == AdminSubject::Ledger
                && change.details["previous"] == previous
                && merkle::is_included(proof.entry.as_bytes(), proof.index, &proof.hashes, tree)
        })
    }
}
