//! Verifying the whole ledger. It trusts no stored hash, and reads one entry at a time.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::auditor::Auditor;
use super::entries::{Entries, Reader};
use super::problems::Problems;
use crate::model::{Digest, Error, InputCode, Result, Size};
use crate::receipt::ledger::merkle::{self, Frontier};
use crate::receipt::ledger::{Checkpoint, Consistency, Cosignature, WitnessRule};
use crate::receipt::{PublicKey, Trust};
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
    pub witnesses: WitnessRule,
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
    /// Of the required witnesses, on a checkpoint of the ledger as it is now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cosignatures: Vec<Cosignature>,
    #[serde(flatten)]
    pub problems: Problems,
}

impl LedgerAudit {
    fn new(
        origin: String,
        tree: (u64, Digest),
        since: Option<u64>,
        entries: Option<Entries>,
        cosignatures: Vec<Cosignature>,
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
            cosignatures,
            problems,
        }
    }
}

pub fn verify_ledger(service: &Service, query: &LedgerQuery) -> Result<LedgerAudit> {
    let folder = &service.context.folder;
    let mut trust = service.keys().trust(&query.keys, &query.witnesses)?;
    let since = query
        .since
        .as_ref()
        .map(|file| read_kept(&folder.join(file), &trust))
        .transpose()?;
    if let (Some(proof), Some(since)) = (&query.proof, &since) {
        return verify_proof(&folder.join(proof), since, &trust);
    }
    let store = service.store()?;
    // An auditor's key file may be older than a revocation.
    for revocation in store.read(|transaction| transaction.revocations())? {
        trust.revoke(revocation);
    }
    let now = (query.witnesses.needs_cosignatures())
        .then(|| Auditor::of(service)?.freshly_witnessed_checkpoint())
        .transpose()?;
    let kept = Kept {
        since: since.as_ref(),
        now: now.as_ref(),
    };
    store.read(|transaction| audit_ledger(&service.context, transaction, kept, &trust))
}

/// The auditor vouches for having kept it, and the ledger is held against it. So its key may have been revoked since.
fn read_kept(file: &Path, trust: &Trust) -> Result<Checkpoint> {
    let kept = Checkpoint::read(file, trust.keys())?;
    let signed_in_time = |key: &PublicKey| {
        trust.accepts(key, &kept.origin, Some(kept.size.saturating_sub(1)))
            && Checkpoint::open(&kept.note, std::slice::from_ref(key)).is_ok()
    };
    if trust.keys().iter().any(signed_in_time) {
        return Ok(kept);
    }
    Err(Error::invalid(
        InputCode::Checkpoint,
        format!(
            "The checkpoint {} is signed by a revoked key, past the point of its revocation.",
            file.display()
        ),
        "Give one from before that point, or one by a later key.",
    ))
}

/// The checkpoints that a store's ledger is held against.
#[derive(Clone, Copy)]
struct Kept<'a> {
    since: Option<&'a Checkpoint>,
    /// What the witnesses were just asked to cosign.
    now: Option<&'a Checkpoint>,
}

fn cosignatures_on(
    note: &str,
    unwitnessed: &[String],
    trust: &Trust,
    problems: &mut Problems,
) -> Vec<Cosignature> {
    match trust.open_checkpoint(note) {
        Ok(witnessed) => witnessed.cosignatures,
        Err(problem) => {
            problems.add(format!("The new checkpoint {problem}."));
            unwitnessed.iter().for_each(|why| problems.add(why.clone()));
            Vec::new()
        }
    }
}

fn audit_ledger(
    context: &Context,
    transaction: &Transaction,
    Kept { since, now }: Kept,
    trust: &Trust,
) -> Result<LedgerAudit> {
    let (origin, head) = transaction.ledger_head()?;
    let mut reader = Reader::new(transaction, trust, &origin);
    if !trust.witnesses().allows_ledger(&origin) {
        reader.problems.add(format!(
            "The ledger is {origin}, which --ledger does not name."
        ));
    }
    let cosignatures =
        now.map(|now| cosignatures_on(&now.note, &now.unwitnessed, trust, &mut reader.problems));
    let names = transaction.ledger_names()?;
    if let Some(other) = since
        .map(|since| &since.origin)
        .filter(|other| !names.contains(other))
    {
        reader.problems.add(format!(
            "The given checkpoint is of another ledger, {other}."
        ));
    }
    let mut signed = Vec::from_iter(since.map(|since| ("the given checkpoint", since.tree())));
    signed.push(("the store's last checkpoint", head));
    signed.extend(now.map(|now| ("the new checkpoint", now.tree())));
    let revocations = trust.revocations().iter();
    let prefixes = revocations.filter_map(|revocation| revocation.prefix_of(&origin));
    signed.extend(prefixes.map(|prefix| ("a key's revocation", (prefix.size, prefix.root))));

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
        cosignatures.unwrap_or_default(),
        problems,
    ))
}

fn verify_proof(file: &Path, since: &Checkpoint, trust: &Trust) -> Result<LedgerAudit> {
    let read = || {
        let bytes = text_file::read_bounded(file, MAX_PROOF)
            .map_err(|cause| format!("cannot be read: {cause}"))?;
        let text = text_file::decode(&bytes).map_err(|_| "is not text")?;
        let proof: Consistency =
            serde_json::from_str(&text).map_err(|cause| format!("cannot be read: {cause}"))?;
        let now = trust
            .open_unwitnessed(&proof.checkpoint)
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
    let cosignatures = cosignatures_on(&proof.checkpoint, &proof.unwitnessed, trust, &mut problems);
    if proof.old_size != since.size {
        problems.add(format!(
            "The proof starts from {} entries, and the given checkpoint signs {}.",
            proof.old_size, since.size
        ));
    } else if now.origin != since.origin && !proof.shows_renaming(&since.origin, now.tree()) {
        problems.add(format!(
            "The proof is of the ledger {}, and the given checkpoint of {}.",
            now.origin, since.origin
        ));
    } else if !merkle::is_consistent(since.tree(), now.tree(), &proof.hashes) {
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
        cosignatures,
        problems,
    ))
}
