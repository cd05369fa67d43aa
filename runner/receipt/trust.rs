//! What a verifier trusts: keys, as far as they are not revoked, and witnesses.

use std::path::{Path, PathBuf};

use super::envelope::Opened;
use super::ledger::{Checkpoint, Cosignature, WitnessRule};
use super::public_key::{PublicKey, read_text};
use super::revocation::Revocation;
use crate::model::{Error, InputCode, Result};

#[derive(Clone, Default)]
pub struct Trust {
    keys: Vec<PublicKey>,
    /// One for each revoked key.
    revocations: Vec<Revocation>,
    witnesses: WitnessRule,
}

/// A checkpoint that a verifier may rely on.
pub struct Witnessed {
    pub checkpoint: Checkpoint,
    /// Those of the rule's witnesses. Nobody else's can be checked.
    pub cosignatures: Vec<Cosignature>,
}

impl Trust {
    pub fn new(keys: Vec<PublicKey>, witnesses: &WitnessRule) -> Self {
        Self {
            keys,
            revocations: Vec::new(),
            witnesses: witnesses.clone(),
        }
    }

    /// A revocation in any of the files holds against all of them.
    pub fn read(key_files: &[PathBuf], witnesses: &WitnessRule) -> Result<Self> {
        let mut trust = Self::new(PublicKey::read_all(key_files)?, witnesses);
        for file in key_files {
            for revocation in revocations_in(file)? {
                if !trust.keys.contains(&revocation.key) {
                    trust.keys.push(revocation.key.clone());
                }
                trust.revoke(revocation);
            }
        }
        Ok(trust)
    }

    /// Of two points in one ledger, the earlier holds.
    pub fn revoke(&mut self, revocation: Revocation) {
        let mut known = self.revocations.iter_mut();
        match known.find(|known| known.key == revocation.key) {
            Some(known) => {
                for prefix in revocation.still_valid {
                    known.limit_to(prefix);
                }
            }
            None => self.revocations.push(revocation),
        }
    }

    /// With the revoked ones, so ask `accepts` about whichever has signed.
    pub fn keys(&self) -> &[PublicKey] {
        &self.keys
    }

    pub fn unrevoked_keys(&self) -> Vec<PublicKey> {
        let keys = self.keys.iter().cloned();
        keys.filter(|key| self.revocation_of(key).is_none())
            .collect()
    }

    pub fn revocations(&self) -> &[Revocation] {
        &self.revocations
    }

    pub fn revocation_of(&self, key: &PublicKey) -> Option<&Revocation> {
        self.revocations.iter().find(|one| one.key == *key)
    }

    pub fn witnesses(&self) -> &WitnessRule {
        &self.witnesses
    }

    /// Whether the key's signature counts for the ledger's entry at `index`, or with `None` for something that is in no
    /// ledger. The index must have been proved against a checkpoint from `open_checkpoint`.
    pub fn accepts(&self, key: &PublicKey, origin: &str, index: Option<u64>) -> bool {
        let is_in_time = |revocation: &Revocation| {
            index.is_some_and(|index| index < revocation.point_in(origin))
        };
        self.keys.contains(key) && self.revocation_of(key).is_none_or(is_in_time)
    }

    /// The same, for whichever key signed a statement. The error completes the sentence "The statement …".
    pub fn check<P: serde::de::DeserializeOwned>(
        &self,
        opened: &Opened<P>,
        origin: &str,
        index: Option<u64>,
    ) -> Result<(), String> {
        let key = opened
            .signer(&self.keys)
            .ok_or("was altered, or signed by a key that is not trusted")?;
        if self.accepts(key, origin, index) {
            return Ok(());
        }
        let point = self.revocation_of(key).map(|one| one.point_in(origin));
        Err(match index.and(point) {
            Some(point) => format!("is signed by a key that is revoked from index {point} on"),
            None => "is signed by a revoked key".to_owned(),
        })
    }

    /// The error completes the sentence "The checkpoint …".
    pub fn open_checkpoint(&self, note: &str) -> Result<Witnessed, String> {
        let checkpoint = self.open_unwitnessed(note)?;
        let cosignatures = self.witnesses.check(&checkpoint, note)?;
        Ok(Witnessed {
            checkpoint,
            cosignatures,
        })
    }

    /// A thief could sign any short ledger, so a revoked key's checkpoint proves nothing, whatever its size.
    pub fn open_unwitnessed(&self, note: &str) -> Result<Checkpoint, String> {
        Checkpoint::open(note, &self.unrevoked_keys()).map_err(|problem| {
            match Checkpoint::open(note, &self.keys) {
                Ok(_) => {
                    "is signed by a revoked key, and proves nothing: export it again".to_owned()
                }
                Err(_) => problem,
            }
        })
    }
}

fn revocations_in(file: &Path) -> Result<Vec<Revocation>> {
    let text = read_text(file).ok();
    text.and_then(|text| Revocation::parse_all(&text))
        .ok_or_else(|| {
            Error::invalid(
                InputCode::Key,
                format!("The key file {} has a damaged revocation.", file.display()),
                "Get it again, from `proctor key show --all`.",
            )
        })
}
