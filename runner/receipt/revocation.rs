//! That a key counts only for the start of each ledger, and the PEM block in which auditors are told so.

use anyhow::Context as _;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::public_key::{PublicKey, pem_blocks};
use crate::model::{Digest, Result};

/// The key is inside the block, so a tool that knows nothing of revocations does not find it and trust it.
const LABEL: &str = "PROCTOR REVOKED KEY";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Revocation {
    #[serde(with = "as_pem")]
    pub key: PublicKey,
    pub reason: String,
    pub at: Timestamp,
    /// The key counts for nothing in a ledger that is not here.
    pub still_valid: Vec<Prefix>,
}

/// The first `size` entries of a ledger, under one of its names.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Prefix {
    /// The ledger's first name, which neither a rename nor a restore changes.
    pub ledger: String,
    pub origin: String,
    pub size: u64,
    pub root: Digest,
}

impl Revocation {
    pub fn prefix_of(&self, origin: &str) -> Option<&Prefix> {
        let mut prefixes = self.still_valid.iter();
        prefixes.find(|prefix| prefix.origin == origin)
    }

    /// The first index at which the key does not count.
    pub fn point_in(&self, origin: &str) -> u64 {
        self.prefix_of(origin).map_or(0, |prefix| prefix.size)
    }

    /// Adds a name, or moves its point back. A point never moves on.
    pub fn limit_to(&mut self, prefix: Prefix) {
        let mut prefixes = self.still_valid.iter_mut();
        match prefixes.find(|known| known.origin == prefix.origin) {
            Some(known) if prefix.size < known.size => *known = prefix,
            Some(_) => {}
            None => self.still_valid.push(prefix),
        }
    }

    /// Moves a ledger's point back under each of its names, including those that a restore made it forget. Returns
    /// whether any moved.
    pub fn move_back(&mut self, to: &Prefix) -> bool {
        let mut has_moved = false;
        for known in &mut self.still_valid {
            if known.ledger == to.ledger && to.size < known.size {
                known.size = to.size;
                known.root = to.root;
                has_moved = true;
            }
        }
        has_moved
    }

    /// Without what it says of other teams' ledgers. The ledger's other names stay.
    pub fn only_for(mut self, origin: &str) -> Self {
        let own = self.prefix_of(origin).map(|prefix| prefix.ledger.clone());
        self.still_valid
            .retain(|prefix| Some(&prefix.ledger) == own.as_ref());
        self
    }

    pub fn pem(&self) -> Result<String> {
        let json = serde_json::to_vec(self).context("writing a revocation")?;
        let lines = json.chunks(48).map(|chunk| STANDARD.encode(chunk) + "\n");
        let lines = String::from_iter(lines);
        Ok(format!(
            "-----BEGIN {LABEL}-----\n{lines}-----END {LABEL}-----\n"
        ))
    }

    /// Those in a key file. `None` if one is damaged.
    pub fn parse_all(text: &str) -> Option<Vec<Self>> {
        let blocks = pem_blocks(&text.replace("\\n", "\n"), LABEL)?;
        // A block that has lost its first line would otherwise go unseen.
        if text.matches(LABEL).count() != 2 * blocks.len() {
            return None;
        }
        let parse = |block: &String| {
            let body = String::from_iter(block.lines().filter(|line| !line.starts_with('-')));
            serde_json::from_slice(&STANDARD.decode(body).ok()?).ok()
        };
        blocks.iter().map(parse).collect()
    }
}

mod as_pem {
    use serde::{Deserialize as _, Deserializer, Serializer, de, ser};

    use super::PublicKey;

    pub fn serialize<S: Serializer>(key: &PublicKey, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&key.pem().map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PublicKey, D::Error> {
        PublicKey::parse_all(&String::deserialize(from)?)
            .and_then(|mut keys| keys.pop())
            .ok_or_else(|| de::Error::custom("expected a public key in PEM"))
    }
}
