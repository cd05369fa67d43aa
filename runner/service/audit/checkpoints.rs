//! Signing the ledger's state, and proving that one state extends another. Nothing is signed until someone asks.

use std::path::Path;

use crate::model::{Digest, Error, InputCode, Result};
use crate::receipt::SigningKey;
use crate::receipt::ledger::{Checkpoint, Consistency, merkle};
use crate::service::Service;
use crate::store::Transaction;

/// `None` unless the ledger, whose size and root are `now`, begins with the `old` one.
fn prove_growth(transaction: &Transaction, old: (u64, Digest), now: (u64, Digest)) -> Result<Option<Vec<Digest>>> {
    let proof = merkle::prove_consistency(old.0.min(now.0), now.0, &|height, last| transaction.subtree(height, last))?;
    Ok(merkle::is_consistent(old, now, &proof).then_some(proof))
}

fn rewritten(what: &str) -> Error {
    Error::invalid(
        InputCode::Checkpoint,
        format!("The ledger does not extend {what}: entries were removed, altered or reordered."),
        "See what is wrong with `proctor ledger verify`, and restore the store from a backup.",
    )
}

/// A log must never sign two checkpoints that contradict each other, so the latest one is kept.
pub(super) fn sign_checkpoint(transaction: &Transaction, key: &SigningKey) -> Result<Checkpoint> {
    let ((origin, signed), size) = (transaction.ledger_head()?, transaction.ledger_size()?);
    let root = merkle::root(0..size, &|height, last| transaction.subtree(height, last))?;
    prove_growth(transaction, signed, (size, root))?.ok_or_else(|| rewritten("its own last checkpoint"))?;
    transaction.move_ledger_head((size, root))?;
    Checkpoint::sign(&origin, size, root, key)
}

impl Service {
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let key = self.key()?;
        self.store()?.write(|transaction| sign_checkpoint(transaction, key))
    }

    /// A new checkpoint, with the proof that it extends the one in the file.
    pub fn prove_since(&self, file: &Path) -> Result<Consistency> {
        let now = self.checkpoint()?;
        let old = Checkpoint::read(&self.surroundings.folder.join(file), &self.keyring().public_keys()?)?;
        let proof = self.store()?.read(|transaction| prove_growth(transaction, old.tree(), now.tree()))?;
        let hashes = proof.filter(|_| old.origin == now.origin);
        let hashes = hashes.ok_or_else(|| rewritten(&format!("the checkpoint {}", file.display())))?;
        Ok(Consistency { old_size: old.size, hashes, checkpoint: now.note })
    }
}
