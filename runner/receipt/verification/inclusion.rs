//! Whether a bundle's starts, receipt and remarks are in the ledger that its checkpoint signs.

use serde::de::IgnoredAny;

use super::Folder;
use super::answer::{Answer, failed, not_checked, ok};
use crate::model::{Digest, text};
use crate::receipt::bundle::{self, CHECKPOINT, PROOF};
use crate::receipt::ledger::{Checkpoint, Entry, Proofs, merkle};
use crate::receipt::{Claims, Opened, PublicKey, REMARK_TYPE};

/// Answers for the inclusion, and for the remarks.
pub fn check(
    folder: Folder,
    opened: &Opened<Claims>,
    receipt: Digest,
    keys: &[PublicKey],
) -> (Answer, Answer) {
    match proven_entries(folder, keys) {
        Ok((checkpoint, entries)) => (
            check_receipt(&checkpoint, &entries, &opened.predicate, receipt).into(),
            check_remarks(folder, &entries, keys).into(),
        ),
        Err(problem) => (
            failed(problem),
            not_checked("The ledger's entries could not be read."),
        ),
    }
}

fn proven_entries(
    folder: Folder,
    keys: &[PublicKey],
) -> Result<(Checkpoint, Vec<(u64, Entry)>), String> {
    let checkpoint = Checkpoint::open(&String::from_utf8_lossy(&folder.read(CHECKPOINT)?), keys);
    let checkpoint = checkpoint.map_err(|problem| format!("{CHECKPOINT} {problem}."))?;
    let proofs: Proofs = serde_json::from_slice(&folder.read(PROOF)?)
        .map_err(|cause| format!("{PROOF} is not a proof: {cause}."))?;
    let mut entries = Vec::new();
    for proof in proofs.entries {
        if !merkle::is_included(
            proof.entry.as_bytes(),
            proof.index,
            &proof.hashes,
            checkpoint.tree(),
        ) {
            return Err(format!(
                "{PROOF} does not lead from entry {} to the root in {CHECKPOINT}.",
                proof.index
            ));
        }
        // A later release may have more kinds of entry.
        entries.extend(
            serde_json::from_str(&proof.entry)
                .ok()
                .map(|entry| (proof.index, entry)),
        );
    }
    Ok((checkpoint, entries))
}

fn check_receipt(
    checkpoint: &Checkpoint,
    entries: &[(u64, Entry)],
    claims: &Claims,
    receipt: Digest,
) -> Result<Answer, String> {
    let is_receipt =
        |entry: &Entry| matches!(entry, Entry::Receipt { envelope, .. } if *envelope == receipt);
    let found = entries.iter().find(|(_, entry)| is_receipt(entry));
    let (index, _) = found.ok_or_else(|| {
        format!(
            "{PROOF} has no entry with the digest of {}.",
            bundle::RECEIPT
        )
    })?;
    for check in claims.started() {
        let is_start = |entry: &Entry| matches!(entry, Entry::Start(start) if (start.request, start.check) == (claims.request, check.index));
        if !entries
            .iter()
            .any(|(earlier, entry)| earlier < index && is_start(entry))
        {
            return Err(format!(
                "{PROOF} does not show the start of check {} before the receipt.",
                check.index
            ));
        }
    }
    Ok(ok(format!(
        "It is at index {index} in the ledger {}, of size {}.",
        checkpoint.origin, checkpoint.size
    )))
}

fn check_remarks(
    folder: Folder,
    entries: &[(u64, Entry)],
    keys: &[PublicKey],
) -> Result<Answer, String> {
    let mut count = 0;
    for (_, entry) in entries {
        let Entry::Remark { envelope, .. } = entry else {
            continue;
        };
        count += 1;
        let name = bundle::remark_name(count);
        Opened::<IgnoredAny>::authentic(&folder.read(&name)?, REMARK_TYPE, keys)
            .map_err(|problem| format!("{name} {problem}."))?;
        folder.check_file(&name, *envelope)?;
    }
    Ok(ok(format!(
        "{}, signed and in the ledger.",
        text::count(count, "remark")
    )))
}
