//! Signing the ledger's state, and proving that one state extends another.

use std::path::Path;

use super::auditor::Auditor;
use super::cosigning::StoredLog;
use crate::model::{Digest, Error, InputCode, Result};
use crate::receipt::Signer;
use crate::receipt::ledger::{Checkpoint, Consistency, Cosignature, merkle};
use crate::store::Transaction;
use crate::witness::{Failure, IfAway, Witness};

/// While the ledger grows, another caller may reach a witness first with a later checkpoint.
const MAX_ROUNDS: u32 = 4;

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
    /// Of the whole ledger, with the cosignatures of the store's witnesses. That may take some seconds, so no run or
    /// gate calls it. `unwitnessed` says which are missing.
    pub fn witnessed_checkpoint(&self) -> Result<Checkpoint> {
        self.checkpoint_by(self.keys.signer()?, IfAway::UseKept)
    }

    /// For showing that the ledger has not been rolled back, which a kept cosignature cannot.
    pub(super) fn freshly_witnessed_checkpoint(&self) -> Result<Checkpoint> {
        self.checkpoint_by(self.keys.signer()?, IfAway::GoWithout)
    }

    /// Witnesses need not know the signer's key.
    pub(super) fn checkpoint_by(&self, signer: &dyn Signer, if_away: IfAway) -> Result<Checkpoint> {
        let mut unwitnessed = Vec::new();
        let mut witnesses = Witness::all_in(&self.keys.context.keys).unwrap_or_else(|fault| {
            unwitnessed.push(match self.actor.is_member() {
                true => {
                    "The server cannot read its list of witnesses. Tell its operator.".to_owned()
                }
                false => fault.to_string(),
            });
            Vec::new()
        });
        witnesses.retain(|witness| witness.follows(self.keys.context.team.as_ref()));
        let (mut checkpoint, answers) = match witnesses[..] {
            [] => (self.sign_head(signer)?, Vec::new()),
            _ => self.ask_witnesses(&witnesses, if_away)?,
        };
        if !witnesses.is_empty() && signer.public() != self.keys.signer()?.public() {
            let (size, root) = checkpoint.tree();
            checkpoint = Checkpoint::sign(&checkpoint.origin, size, root, signer)?;
        }
        for (witness, answer) in witnesses.iter().zip(answers) {
            match answer {
                Ok(cosignature) => checkpoint.note += &cosignature.line,
                Err(failure) => {
                    unwitnessed.push(format!("The witness {} {failure}.", witness.key.name))
                }
            }
        }
        Ok(Checkpoint {
            unwitnessed,
            ..checkpoint
        })
    }

    /// A checkpoint by the current key, and each witness's answer to it.
    pub(in crate::service) fn ask_witnesses(
        &self,
        witnesses: &[Witness],
        if_away: IfAway,
    ) -> Result<(Checkpoint, Vec<Result<Cosignature, Failure>>)> {
        let log = StoredLog {
            store: self.store,
            keyring: self.keys.keyring(),
        };
        let mut rounds = 0;
        loop {
            let checkpoint = self.sign_head(self.keys.signer()?)?;
            let answers = log.ask(witnesses, &checkpoint, if_away);
            let is_overtaken = |answer| matches!(answer, &Err(Failure::Overtaken));
            rounds += 1;
            if rounds == MAX_ROUNDS || !answers.iter().any(is_overtaken) {
                return Ok((checkpoint, answers));
            }
        }
    }

    /// A log must never sign two checkpoints that contradict each other, so the state is kept before it is signed.
    fn sign_head(&self, signer: &dyn Signer) -> Result<Checkpoint> {
        let (origin, size, root) = self.store.write(|transaction| {
            let (origin, signed) = transaction.ledger_head()?;
            let size = transaction.ledger_size()?;
            let root = transaction.ledger_root(size)?;
            prove_growth(transaction, signed, (size, root))?
                .ok_or_else(|| rewritten("its own last checkpoint"))?;
            transaction.move_ledger_head((size, root))?;
            Ok((origin, size, root))
        })?;
        Checkpoint::sign(&origin, size, root, signer)
    }

    /// A new checkpoint, with the proof that it extends the one in the file.
    pub fn prove_since(&self, file: &Path) -> Result<Consistency> {
        let now = self.freshly_witnessed_checkpoint()?;
        let old = Checkpoint::read(
            &self.keys.context.folder.join(file),
            &self.keys.keyring().public_keys()?,
        )?;
        let renamed = self.store.read(|transaction| {
            let mut names = transaction.earlier_names()?.into_iter();
            let found = names.find(|(index, name)| *name == old.origin && *index < now.size);
            found
                .map(|(index, _)| transaction.prove_entry(index, now.size))
                .transpose()
        })?;
        if old.origin != now.origin && renamed.is_none() {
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
            renamed,
            unwitnessed: now.unwitnessed,
        })
    }
}
