//! Verifying the whole ledger. It trusts no stored hash, and reads one entry at a time.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::entries::{Entries, Reader};
use super::problems::Problems;
use crate::model::{Digest, Error, InputCode, Result, Size};
use crate::receipt::PublicKey;
use crate::receipt::ledger::merkle::{self, Frontier};
use crate::receipt::ledger::{Checkpoint, Consistency};
use crate::service::context::Context;
use crate::service::steps::Service;
use crate::store::Transaction;
use crate::text_file;

const MAX_PROOF: Size = Size(1 << 20);

#[derive(Default)]
pub struct LedgerQuery {
    /// A checkpoint that the auditor kept.
    pub since: Option<PathBuf>,
    /// What `ledger prove` printed, which then stands in for the store.
    pub proof: Option<PathBuf>,
    pub keys: Vec<PathBuf>,
}

#[derive(Serialize)]
pub struct LedgerAudit {
    schema: &'static str,
    pub verified: bool,
    pub origin: String,
    pub size: u64,
    pub root: Digest,
    /// The size of the auditor's checkpoint.
    pub since: Option<u64>,
    /// Null when only a proof was read.
    pub entries: Option<Entries>,
    #[serde(flatten)]
    pub problems: Problems,
}

impl LedgerAudit {
    fn new(
        origin: String,
        tree: (u64, Digest),
        since: Option<u64>,
        entries: Option<Entries>,
        problems: Problems,
    ) -> Self {
        let verified = problems.problems.is_empty();
        Self {
            schema: "proctor.ledger/1",
            verified,
            origin,
            size: tree.0,
            root: tree.1,
            since,
            entries,
            problems,
        }
    }
}

pub fn verify_ledger(service: &Service, query: &LedgerQuery) -> Result<LedgerAudit> {
    let folder = &service.context.folder;
    let keys = service.keys().trusted(&query.keys)?;
    let since = query
        .since
        .as_ref()
        .map(|file| Checkpoint::read(&folder.join(file), &keys))
        .transpose()?;
    match (&query.proof, &since) {
        (Some(proof), Some(since)) => verify_proof(&folder.join(proof), since, &keys),
        _ => service
            .store()?
            .read(|transaction| audit_ledger(&service.context, transaction, since.as_ref(), &keys)),
    }
}

fn audit_ledger(
    context: &Context,
    transaction: &Transaction,
    since: Option<&Checkpoint>,
    keys: &[PublicKey],
) -> Result<LedgerAudit> {
    let (origin, head) = transaction.ledger_head()?;
    let mut reader = Reader::new(transaction, keys);
    if let Some(other) = since
        .map(|since| &since.origin)
        .filter(|other| **other != origin)
    {
        reader.problems.add(format!(
            "The given checkpoint is of another ledger, {other}."
        ));
    }
    let mut signed = Vec::from_iter(since.map(|since| ("the given checkpoint", since.tree())));
    signed.push(("the store's last checkpoint", head));

    let mut tree = Frontier::default();
    let mut is_intact = true;
    transaction.read_ledger(|row| {
        context.stop_if_interrupted()?;
        let index = tree.size;
        let hashes = tree.push(&row.entry)?;
        let fits = row.index == index.cast_signed()
            && hashes.iter().flat_map(|hash| &hash.0).eq(&row.hashes);
        // Every later row would only repeat it.
        if !fits && std::mem::take(&mut is_intact) {
            reader
                .problems
                .add(format!("Entry {index} was removed, altered or moved."));
        }
        for (name, (size, root)) in signed.iter().filter(|(_, (size, _))| *size == tree.size) {
            if tree.root()? != *root {
                reader.problems.add(format!(
                    "The first {size} entries are not those that {name} signs."
                ));
            }
        }
        reader.read(&row)
    })?;
    for (name, (size, _)) in signed.iter().filter(|(_, (size, _))| *size > tree.size) {
        reader.problems.add(format!(
            "The ledger has {} entries, and {name} signs {size}.",
            tree.size
        ));
    }
    let (entries, problems) = reader.finish()?;
    Ok(LedgerAudit::new(
        origin,
        (tree.size, tree.root()?),
        since.map(|since| since.size),
        Some(entries),
        problems,
    ))
}

fn verify_proof(file: &Path, since: &Checkpoint, keys: &[PublicKey]) -> Result<LedgerAudit> {
    let read = || {
        let bytes = text_file::read_bounded(file, MAX_PROOF)
            .map_err(|cause| format!("cannot be read: {cause}"))?;
        let text = text_file::decode(&bytes).map_err(|_| "is not text")?;
        let proof: Consistency =
            serde_json::from_str(&text).map_err(|cause| format!("cannot be read: {cause}"))?;
        let now = Checkpoint::open(&proof.checkpoint, keys)
            .map_err(|problem| format!("has a checkpoint that {problem}"))?;
        Ok((proof, now))
    };
    let (proof, now) = read().map_err(|problem: String| {
        let message = format!("The proof {} {problem}.", file.display());
        Error::invalid(
            InputCode::Checkpoint,
            message,
            "Give what `proctor ledger prove --since` printed, and every key of `proctor key show --all`.",
        )
    })?;
    let mut problems = Problems::default();
    if proof.old_size != since.size {
        problems.add(format!(
            "The proof starts from {} entries, and the given checkpoint signs {}.",
            proof.old_size, since.size
        ));
    } else if now.origin != since.origin
        || !merkle::is_consistent(since.tree(), now.tree(), &proof.hashes)
    {
        problems.add(format!(
            "The proof {} does not lead from the given checkpoint to its own.",
            file.display()
        ));
    }
    Ok(LedgerAudit::new(
        now.origin.clone(),
        now.tree(),
        Some(since.size),
        None,
        problems,
    ))
}
