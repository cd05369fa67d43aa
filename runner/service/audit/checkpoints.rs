//! Signing the ledger's state, and proving that one state extends another. Nothing is signed until someone asks.

use std::path::Path;

use super::auditor::Auditor;
use crate::model::{Digest, Error, InputCode, Result};
use crate::receipt::Signer;
use crate::receipt::ledger::{Checkpoint, Consistency, merkle};
use crate::store::Transaction;

/// `None` unless the ledger, whose size and root are `now`, begins with the `old` one.
fn prove_growth(
    transaction: &Transaction,
    old: (u64, Digest),
    now: (u64, Digest),
) -> Result<Option<Vec<Digest>>> {
    let proof = merkle::prove_consistency(old.0.min(now.0), now.0, &|height, last| {
        transaction.subtree(height, last)
    })?;
    Ok(merkle::is_consistent(old, now, &proof).then_some(proof))
}

fn rewritten(what: &str) -> Error {
    Error::invalid(
        InputCode::Checkpoint,
        format!("The ledger does not extend {what}: entries were removed, altered or reordered."),
        "See what is wrong with `proctor ledger verify`, and restore the store from a backup.",
    )
}

impl Auditor<'_> {
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.checkpoint_by(self.keys.signer()?)
    }

    /// A log must never sign two checkpoints that contradict each other, so the state is kept before it is signed.
    pub(super) fn checkpoint_by(&self, signer: &dyn Signer) -> Result<Checkpoint> {
        let (origin, size, root) = self.store.write(|transaction| {
            let (origin, signed) = transaction.ledger_head()?;
            let size = transaction.ledger_size()?;
            let root = merkle::root(0..size, &|height, last| transaction.subtree(height, last))?;
            prove_growth(transaction, signed, (size, root))?
                .ok_or_else(|| rewritten("its own last checkpoint"))?;
            transaction.move_ledger_head((size, root))?;
            Ok((origin, size, root))
        })?;
        Checkpoint::sign(&origin, size, root, signer)
    }

    /// A new checkpoint, with the proof that it extends the one in the file.
    pub fn prove_since(&self, file: &Path) -> Result<Consistency> {
        let now = self.checkpoint()?;
        let old = Checkpoint::read(
            &self.keys.context.folder.join(file),
            &self.keys.keyring().public_keys()?,
        )?;
        if old.origin != now.origin {
            let message = format!(
                "The checkpoint is of the ledger {}, and this store's is {}.",
                old.origin, now.origin
            );
            return Err(Error::invalid(
                InputCode::Checkpoint,
                message,
                "Use the store that it came from. For a server's team, add --team NAME.",
            ));
        }
        let proof = self
            .store
            .read(|transaction| prove_growth(transaction, old.tree(), now.tree()))?;
        let hashes =
            proof.ok_or_else(|| rewritten(&format!("the checkpoint {}", file.display())))?;
        Ok(Consistency {
            old_size: old.size,
            hashes,
            checkpoint: now.note,
        })
    }
}
