//! A store's ledger, as its witnesses are shown it.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::machine;
use crate::model::{Digest, Result};
use crate::receipt::Keyring;
use crate::receipt::ledger::{Checkpoint, Cosignature, body_of, merkle};
use crate::store::Store;
use crate::witness::{Failure, IfAway, Log, Witness};

/// How long a witness gets, over all the calls that one checkpoint takes.
const WITNESS_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct StoredLog<'a> {
    pub store: &'a Store,
    pub keyring: Keyring<'a>,
}

impl StoredLog<'_> {
    /// Asks them all at once, and gives their answers in order.
    pub fn ask(
        &self,
        witnesses: &[Witness],
        checkpoint: &Checkpoint,
        if_away: IfAway,
    ) -> Vec<Result<Cosignature, Failure>> {
        let deadline = Instant::now() + WITNESS_TIMEOUT;
        std::thread::scope(|scope| {
            let calls = witnesses.iter().map(|witness| {
                scope.spawn(move || witness.cosign(checkpoint, self, if_away, deadline))
            });
            let calls = Vec::from_iter(calls);
            calls.into_iter().map(machine::joined).collect()
        })
    }
}

impl Log for StoredLog<'_> {
    fn home(&self) -> &Path {
        &self.store.home
    }

    fn size(&self) -> Result<u64> {
        self.store.read(|transaction| transaction.ledger_size())
    }

    fn prove(&self, old_size: u64, size: u64) -> Result<Vec<Digest>> {
        self.store.read(|transaction| {
            merkle::prove_consistency(old_size, size, &|height, last| {
                transaction.subtree(height, last)
            })
        })
    }

    fn earlier_signatures(&self, checkpoint: &Checkpoint) -> Result<String> {
        let mut lines = String::new();
        for key in self.keyring.public_keys()? {
            let is_earlier =
                Checkpoint::open(&checkpoint.note, std::slice::from_ref(&key)).is_err();
            if is_earlier && let Some(signer) = self.keyring.private_half(&key) {
                let note = Checkpoint::sign(
                    &checkpoint.origin,
                    checkpoint.size,
                    checkpoint.root,
                    &signer,
                )?
                .note;
                lines += note[body_of(&note).len()..].trim_start();
            }
        }
        Ok(lines)
    }
}
