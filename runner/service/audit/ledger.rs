//! Verifying the whole ledger. It trusts no stored hash, and reads one entry at a time.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use serde::Serialize;
use serde::de::IgnoredAny;

use crate::model::{Digest, Error, InputCode, RequestId, Result, Size, exit_status, text};
use crate::receipt::ledger::merkle::{self, Frontier};
use crate::receipt::ledger::{Checkpoint, Consistency, Entry, Start};
use crate::receipt::{Claims, Opened, PREDICATE_TYPE, PublicKey, REMARK_TYPE};
use crate::service::Service;
use crate::store::{LedgerRow, Transaction};
use crate::text_file;

const MOST_PROBLEMS: usize = 50;
const LARGEST_PROOF: Size = Size(1 << 20);

pub struct LedgerQuery {
    /// A checkpoint that the auditor kept.
    pub since: Option<PathBuf>,
    /// What `ledger prove` printed, which then stands in for the store.
    pub proof: Option<PathBuf>,
    pub keys: Vec<PathBuf>,
}

#[derive(Default, Serialize)]
pub struct Problems {
    pub problems: Vec<String>,
    pub problems_omitted: u64,
}

impl Problems {
    pub(super) fn add(&mut self, problem: String) {
        if self.problems.len() < MOST_PROBLEMS { self.problems.push(problem) } else { self.problems_omitted += 1 }
    }

    pub fn exit_status(&self) -> u8 {
        if self.problems.is_empty() { exit_status::PASS } else { exit_status::UNVERIFIED }
    }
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

#[derive(Default, Serialize)]
pub struct Entries {
    pub starts: u64,
    pub receipts: u64,
    pub remarks: u64,
    pub without_receipt: Vec<Start>,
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
        Self { schema: "proctor.ledger/1", verified, origin, size: tree.0, root: tree.1, since, entries, problems }
    }
}

impl Service {
    pub fn verify_ledger(&self, query: &LedgerQuery) -> Result<LedgerAudit> {
        let (folder, keys) = (&self.surroundings.folder, self.trusted_keys(&query.keys)?);
        let since = query.since.as_ref().map(|file| Checkpoint::read(&folder.join(file), &keys)).transpose()?;
        match (&query.proof, &since) {
            (Some(proof), Some(since)) => verify_proof(&folder.join(proof), since, &keys),
            _ => self.store()?.read(|transaction| self.audit_ledger(transaction, since.as_ref(), &keys)),
        }
    }

    fn audit_ledger(
        &self,
        transaction: &Transaction,
        since: Option<&Checkpoint>,
        keys: &[PublicKey],
    ) -> Result<LedgerAudit> {
        let (origin, head) = transaction.ledger_head()?;
        let (entries, problems, open, confirmed) = Default::default();
        let mut reader = Reader { transaction, keys, entries, problems, open, confirmed };
        if let Some(other) = since.map(|since| &since.origin).filter(|other| **other != origin) {
            reader.problems.add(format!("The given checkpoint is of another ledger, {other}."));
        }
        let signed = since.map(|since| ("the given checkpoint", since.tree()));
        let signed: Vec<_> = signed.into_iter().chain([("the store's last checkpoint", head)]).collect();

        let (mut tree, mut is_intact) = (Frontier::default(), true);
        transaction.read_ledger(|row| {
            if self.surroundings.interrupted.load(Ordering::Relaxed) {
                return Err(Error::Interrupted);
            }
            let (index, hashes) = (tree.size, tree.push(&row.entry)?);
            let fits = row.index == index.cast_signed() && hashes.iter().flat_map(|hash| &hash.0).eq(&row.hashes);
            // Every later row would only repeat it.
            if !fits && std::mem::take(&mut is_intact) {
                reader.problems.add(format!("Entry {index} was removed, altered or moved."));
            }
            for (name, (size, root)) in signed.iter().filter(|(_, (size, _))| *size == tree.size) {
                if tree.root()? != *root {
                    reader.problems.add(format!("The first {size} entries are not those that {name} signs."));
                }
            }
            reader.read(&row)
        })?;
        for (name, (size, _)) in signed.iter().filter(|(_, (size, _))| *size > tree.size) {
            reader.problems.add(format!("The ledger has {} entries, and {name} signs {size}.", tree.size));
        }
        let (entries, problems) = reader.finish()?;
        Ok(LedgerAudit::new(origin, (tree.size, tree.root()?), since.map(|since| since.size), Some(entries), problems))
    }
}

/// Holds the entries against the receipts and remarks that they name.
struct Reader<'a> {
    transaction: &'a Transaction<'a>,
    keys: &'a [PublicKey],
    entries: Entries,
    problems: Problems,
    /// The starts that have no receipt yet, each with the attempts that were confirmed before it.
    open: BTreeMap<RequestId, Vec<(Start, u32)>>,
    /// How many starts receipts have confirmed, by attempt key.
    confirmed: HashMap<Digest, u32>,
}

impl Reader<'_> {
    fn read(&mut self, row: &LedgerRow) -> Result<()> {
        let index = row.index;
        let entry: Entry = match serde_json::from_slice(&row.entry) {
            Ok(entry) => entry,
            Err(cause) => {
                self.problems.add(format!("Entry {index} cannot be read: {cause}."));
                return Ok(());
            }
        };
        let request = entry.request();
        if row.request != Some(request.to_string()) {
            self.problems.add(format!("Entry {index} has lost its request, {request:.12}."));
        }
        let (kind, checked) = match entry {
            Entry::Start(start) => {
                self.entries.starts += 1;
                let earlier = self.confirmed.get(&start.attempt_key).copied().unwrap_or(0);
                self.open.entry(request).or_default().push((start, earlier));
                return Ok(());
            }
            Entry::Receipt { envelope, .. } => {
                self.entries.receipts += 1;
                let stored = with_digest(self.transaction.envelope(request)?, envelope);
                ("receipt", self.check_receipt(request, stored))
            }
            Entry::Remark { envelope, .. } => {
                self.entries.remarks += 1;
                let stored = with_digest(self.transaction.remark_envelopes(request)?, envelope);
                let opened = stored.and_then(|bytes| Opened::<IgnoredAny>::authentic(&bytes, REMARK_TYPE, self.keys));
                ("remark", opened.map(drop))
            }
        };
        if let Err(problem) = checked {
            self.problems.add(format!("The {kind} of entry {index}, for the request {request:.12}, {problem}."));
        }
        Ok(())
    }

    fn check_receipt(&mut self, request: RequestId, stored: Result<Vec<u8>, String>) -> Result<(), String> {
        let starts = self.open.remove(&request).unwrap_or_default();
        let claims = Opened::<Claims>::authentic(&stored?, PREDICATE_TYPE, self.keys)?.predicate;
        if claims.request != request {
            return Err("is another request's".to_owned());
        }
        for check in claims.started() {
            let start = starts.iter().find(|(start, _)| start.check == check.index);
            let (start, earlier) = start.ok_or_else(|| format!("follows no start of check {}", check.index))?;
            *self.confirmed.entry(start.attempt_key).or_default() += 1;
            if check.earlier_attempts.count < u64::from(*earlier) {
                let counted = text::count(check.earlier_attempts.count, "earlier attempt");
                return Err(format!("counts {counted} of check {}, and the ledger has {earlier}", check.index));
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<(Entries, Problems)> {
        let (receipts, remarks) = self.transaction.count_envelopes()?;
        for (kind, stored, entered) in
            [("receipt", receipts, self.entries.receipts), ("remark", remarks, self.entries.remarks)]
        {
            if stored != entered {
                self.problems.add(format!("The store holds {}, and the ledger {entered}.", text::count(stored, kind)));
            }
        }
        self.entries.without_receipt = self.open.into_values().flatten().map(|(start, _)| start).collect();
        self.entries.without_receipt.sort_by_key(|start| start.at);
        Ok((self.entries, self.problems))
    }
}

fn with_digest(envelopes: impl IntoIterator<Item = Vec<u8>>, digest: Digest) -> Result<Vec<u8>, String> {
    envelopes.into_iter().find(|bytes| Digest::of(bytes) == digest).ok_or_else(|| "was removed or altered".to_owned())
}

fn verify_proof(file: &Path, since: &Checkpoint, keys: &[PublicKey]) -> Result<LedgerAudit> {
    let read = || {
        let bytes = text_file::read_bounded(file, LARGEST_PROOF).map_err(|cause| format!("cannot be read: {cause}"))?;
        let text = text_file::decode(&bytes).map_err(|_| "is not text")?;
        let proof: Consistency = serde_json::from_str(&text).map_err(|cause| format!("cannot be read: {cause}"))?;
        let now =
            Checkpoint::open(&proof.checkpoint, keys).map_err(|problem| format!("has a checkpoint that {problem}"))?;
        Ok((proof, now))
    };
    let (proof, now) = read().map_err(|problem: String| {
        let message = format!("The proof {} {problem}.", file.display());
        Error::invalid(InputCode::Checkpoint, message, "Give what `proctor ledger prove --since` printed.")
    })?;
    let mut problems = Problems::default();
    if proof.old_size != since.size {
        problems.add(format!(
            "The proof starts from {} entries, and the given checkpoint signs {}.",
            proof.old_size, since.size
        ));
    } else if now.origin != since.origin || !merkle::is_consistent(since.tree(), now.tree(), &proof.hashes) {
        problems.add(format!("The proof {} does not lead from the given checkpoint to its own.", file.display()));
    }
    Ok(LedgerAudit::new(now.origin.clone(), now.tree(), Some(since.size), None, problems))
}
