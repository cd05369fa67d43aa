//! Whether a bundle's starts, receipt and remarks are in the ledger that its checkpoint signs.

use serde::de::IgnoredAny;

use super::Folder;
use super::answer::{Answer, failed, not_checked, ok};
use crate::model::{Digest, text};
use crate::receipt::bundle::{self, CHECKPOINT, PROOF};
use crate::receipt::ledger::{Checkpoint, Entry, Proofs, merkle};
use crate::receipt::{Claims, Opened, REMARK_TYPE, Trust, Witnessed};

/// Where a receipt was proved to be.
pub struct Place {
    pub origin: String,
    pub index: u64,
}

pub struct InLedger {
    pub inclusion: Answer,
    pub remarks: Answer,
    pub place: Option<Place>,
    /// The numbers of the remarks that a revoked key signed too late.
    pub revoked_remarks: Vec<usize>,
}

pub fn check(folder: Folder, opened: &Opened<Claims>, receipt: Digest, trust: &Trust) -> InLedger {
    let (checkpoint, entries) = match proven_entries(folder, trust) {
        Ok(proven) => proven,
        Err(problem) => {
            return InLedger {
                inclusion: failed(problem),
                remarks: not_checked("The ledger's entries could not be read."),
                place: None,
                revoked_remarks: Vec::new(),
            };
        }
    };
    let Checkpoint { origin, size, .. } = checkpoint;
    let index = find_receipt(&entries, &opened.predicate, receipt);
    let inclusion = index.clone().map(|index| {
        ok(format!(
            "It is at index {index} in the ledger {origin}, of size {size}."
        ))
    });
    let mut revoked_remarks = Vec::new();
    let remarks = check_remarks(folder, &origin, &entries, trust, &mut revoked_remarks);
    InLedger {
        inclusion: inclusion.into(),
        remarks: remarks.into(),
        place: index.ok().map(|index| Place { origin, index }),
        revoked_remarks,
    }
}

pub fn check_witnesses(folder: Option<Folder>, trust: &Trust) -> Result<Answer, String> {
    let folder = folder.ok_or("A receipt alone has no checkpoint. Give the bundle's folder.")?;
    let Witnessed {
        checkpoint,
        cosignatures,
    } = trust
        .open_checkpoint(&note_in(folder)?)
        .map_err(|problem| format!("{CHECKPOINT} {problem}."))?;
    let origin = checkpoint.origin;
    Ok(ok(match cosignatures[..] {
        [] => format!("The ledger is {origin}. Give --witness to require a cosignature."),
        _ => format!(
            "The ledger {origin} is cosigned by {}.",
            text::some_of(cosignatures)
        ),
    }))
}

fn note_in(folder: Folder) -> Result<String, String> {
    Ok(String::from_utf8_lossy(&folder.read(CHECKPOINT)?).into_owned())
}

fn proven_entries(
    folder: Folder,
    trust: &Trust,
) -> Result<(Checkpoint, Vec<(u64, Entry)>), String> {
    let checkpoint = trust.open_unwitnessed(&note_in(folder)?);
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

/// Its index, if each of its checks' starts comes before it.
fn find_receipt(entries: &[(u64, Entry)], claims: &Claims, receipt: Digest) -> Result<u64, String> {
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
    Ok(*index)
}

/// A revoked remark does not fail the bundle, or a thief could void any earlier receipt by remarking on it.
fn check_remarks(
    folder: Folder,
    origin: &str,
    entries: &[(u64, Entry)],
    trust: &Trust,
    revoked: &mut Vec<usize>,
) -> Result<Answer, String> {
    let mut count = 0;
    for (index, entry) in entries {
        let Entry::Remark { envelope, .. } = entry else {
            continue;
        };
        count += 1;
        let name = bundle::remark_name(count);
        let opened =
            Opened::<IgnoredAny>::authentic(&folder.read(&name)?, REMARK_TYPE, trust.keys())
                .map_err(|problem| format!("{name} {problem}."))?;
        folder.check_file(&name, *envelope)?;
        if !trust.revocations().is_empty() && trust.check(&opened, origin, Some(*index)).is_err() {
            revoked.push(count);
        }
    }
    if !revoked.is_empty() {
        let names = text::some_of(revoked.iter().copied().map(bundle::remark_name));
        return Ok(not_checked(format!(
            "A revoked key signed {names}, of which only what speaks against the change counts."
        )));
    }
    Ok(ok(format!(
        "{}, signed and in the ledger.",
        text::count(count, "remark")
    )))
}
