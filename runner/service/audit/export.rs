//! Gathering all that an auditor needs of one request.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::Seek as _;
use std::path::Path;

use anyhow::Context as _;
use serde::Serialize;

use super::auditor::Auditor;
use super::source_tar::write_source;
use crate::evidence::{History, Run};
use crate::machine;
use crate::model::{
    Blocker, Digest, Error, HostPath, IdPrefix, InputCode, Record, RepoPath, RequestId, Result,
};
use crate::receipt::ledger::Proofs;
use crate::receipt::{Bundle, Claims, Opened, PREDICATE_TYPE, PublicKey, Signer, bundle};
use crate::service::executing::held_out_log;
use crate::service::judging::{history_around, refuse_unless_expected};
use crate::snapshot::Objects;
use crate::store::Store;
use crate::witness::IfAway;

#[derive(Serialize)]
pub struct Exported {
    pub request: RequestId,
    pub receipt: Digest,
    pub folder: HostPath,
    pub files: Vec<RepoPath>,
    pub unavailable: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unwitnessed: Vec<String>,
}

impl Exported {
    pub fn write(bundle: Bundle, folder: &Path) -> Result<Self> {
        bundle.write(folder)?;
        Ok(Self {
            request: bundle.request,
            receipt: bundle.receipt,
            folder: folder.into(),
            files: bundle.names(),
            unavailable: bundle.unavailable,
            unwitnessed: bundle.unwitnessed,
        })
    }
}

impl Auditor<'_> {
    /// The id of the key that signed the request's receipt, if that is authentic and agrees with the store.
    pub fn receipt_signer(&self, id: &IdPrefix) -> Result<Option<Digest>> {
        let record = self.store.find(id)?;
        let keys = self.keys.keyring().public_keys()?;
        let envelope = self
            .store
            .read(|transaction| transaction.envelope(record.request.id))?
            .unwrap_or_default();
        open_receipt(&envelope, &record, &keys)
            .map(|(signer, _)| signer.id())
            .transpose()
    }

    /// The bundle as a tar, in a nameless file.
    pub fn bundle_archive(&self, id: &IdPrefix) -> Result<File> {
        let bundle = self.bundle(id, false)?;
        let scratch = self.store.runners.own()?.scratch()?;
        let pack = |file: File| {
            let mut tar = tar::Builder::new(file);
            tar.append_dir_all(format!("receipt-{:.12}", bundle.request), &scratch)?;
            let mut file = tar.into_inner()?;
            file.rewind().map(|()| file)
        };
        let packed = bundle.write(&scratch).and_then(|()| {
            Ok(tempfile::tempfile_in(&self.store.home)
                .and_then(pack)
                .context("packing a bundle")?)
        });
        let _ = machine::remove_tree(&scratch);
        packed
    }

    /// The request in its place among those that could speak against it: the others on its bytes or at its change
    /// that went wrong or that anyone remarked on.
    fn history_to_export(&self, record: &Record) -> Result<History> {
        let History(runs) = history_around(self.store, record)?;
        let snapshot = record.request.snapshot.id;
        let first = runs
            .iter()
            .find(|run| run.snapshot == snapshot)
            .map(|run| run.id);
        // The receipt cannot say how these ended.
        let was_running = |run: &Run| {
            let mut earlier = record
                .results
                .iter()
                .flat_map(|result| &result.earlier_attempts.listed);
            earlier.any(|attempt| attempt.request == run.id && !attempt.outcome.is_settled())
        };
        let bears_on_it = |run: &Run| {
            let went_wrong = run
                .checks()
                .any(|(_, check, result)| !result.is_passing() || check.expected_exit != 0);
            [Some(record.request.id), first].contains(&Some(run.id))
                || !run.remarks.is_empty()
                || was_running(run)
                || run.snapshot == snapshot && (went_wrong || run.task.is_some())
        };
        Ok(History(
            runs.into_iter()
                .filter(bears_on_it)
                .map(Run::for_export)
                .collect(),
        ))
    }

    pub fn bundle(&self, id: &IdPrefix, with_source: bool) -> Result<Bundle> {
        let store = self.store;
        let record = store.find(id)?;
        let current = self.keys.signer()?;
        refuse_unless_expected(store, self.actor, &record)?;
        let id = record.request.id;
        let snapshot = record.request.snapshot.id;
        let envelope = store
            .read(|transaction| transaction.envelope(id))?
            .filter(|_| record.receipt.is_some());
        let envelope = envelope.ok_or_else(|| {
            Error::invalid(
                InputCode::NotFound,
                format!(
                    "The request {id:.12} is {}, and has no receipt until it is settled.",
                    record.state()
                ),
                format!("Finish it with `proctor request run {id:.12}`, or cancel it."),
            )
        })?;
        // What is signed from here on restates the receipt, so the database's word for it is not enough.
        let keys = self.keys.keyring().public_keys()?;
        let (signer, claims) = open_receipt(&envelope, &record, &keys).ok_or_else(|| {
            Error::invalid(
                InputCode::Bundle,
                format!("The request {id:.12} or its receipt was altered in the store, or its public key was removed."),
                "See what is wrong with `proctor store check`, and restore the store from a backup.",
            )
        })?;
        // With the receipt's own key, whoever trusted that one can still verify the whole bundle.
        let own_key = self.keys.keyring().private_half(signer);
        let key = own_key.as_ref().map_or(current, |key| key as &dyn Signer);

        let mut bundle = Bundle::new(id, envelope)?;
        let (checkpoint, entries, remarks) = loop {
            let remarks = store.read(|transaction| transaction.remark_envelopes(id))?;
            let checkpoint = self.checkpoint_by(key, IfAway::UseKept)?;
            let (entries, now) = store.read(|transaction| {
                Ok((
                    transaction.prove_entries(id, checkpoint.size)?,
                    transaction.remark_envelopes(id)?,
                ))
            })?;
            // The proof must name just the remarks that are enclosed, and one may have come while the signer worked.
            if now == remarks {
                break (checkpoint, entries, remarks);
            }
        };
        bundle.add(
            bundle::PROOF,
            serde_json::to_string_pretty(&Proofs { entries }).context("writing a proof")? + "\n",
        );
        bundle.add(bundle::CHECKPOINT, checkpoint.note);
        bundle.unwitnessed = checkpoint.unwitnessed;
        bundle.add(
            bundle::SUBJECT,
            store.read(|transaction| transaction.subject(snapshot))?,
        );
        for (number, envelope) in (1..).zip(remarks) {
            bundle.add(&bundle::remark_name(number), envelope);
        }
        bundle.add(bundle::POLICY, record.request.policy.settings.to_string());
        bundle.add(
            bundle::HISTORY,
            serde_json::to_vec(&self.history_to_export(&record)?).context("writing a history")?,
        );
        add_logs(&mut bundle, store, &record);

        let _pin = store.objects.pin()?;
        let is_stored = store.objects.holds(snapshot);
        match is_stored
            .then(|| trees_beneath(&store.objects, snapshot).ok())
            .flatten()
        {
            Some(trees) => bundle.add(bundle::TREES, trees),
            None if with_source => {
                let remedy = "Leave out --with-source, or first capture the same bytes again.";
                return Err(Blocker::snapshot_pruned(snapshot, remedy).into());
            }
            None => bundle.unavailable.push(bundle::TREES.to_owned()),
        }
        if with_source {
            let file = tempfile::tempfile_in(&store.home).context("making room for the source")?;
            write_source(&store.objects, snapshot, &file)?;
            bundle.add_file(bundle::SOURCE, file);
        }
        bundle.seal(
            &record.request,
            &claims,
            keys.iter().map(PublicKey::pem).collect::<Result<_>>()?,
            key,
        )?;
        Ok(bundle)
    }
}

/// `None` unless one of the keys signed it, and it says what the store does.
fn open_receipt<'a>(
    envelope: &[u8],
    record: &Record,
    keys: &'a [PublicKey],
) -> Option<(&'a PublicKey, Claims)> {
    let opened = Opened::<Claims>::parse(envelope, PREDICATE_TYPE)
        .ok()
        .filter(|opened| opened.agrees_with(record))?;
    Some((opened.signer(keys)?, opened.predicate))
}

fn add_logs(bundle: &mut Bundle, store: &Store, record: &Record) {
    let signed = |number| {
        record
            .result(number)?
            .output
            .as_ref()
            .filter(|kept| kept.bytes > kept.dropped_bytes)
    };
    let mut numbers = BTreeSet::from_iter(store.log_numbers(record.request.id));
    numbers.retain(|&number| number < held_out_log(0));
    numbers.extend((1..=record.results.len()).filter(|&number| signed(number).is_some()));
    for number in numbers {
        let is_sound = |file: &File| {
            let digest = bundle::digest_of(file).ok();
            let mut on_base = record
                .results
                .iter()
                .filter_map(|result| result.base.as_ref()?.output.as_ref());
            match signed(number) {
                Some(kept) => digest == Some(kept.sha256),
                // No receipt has the digest of what a setup step or a lost check printed.
                None => {
                    number <= record.results.len()
                        || on_base.any(|kept| digest == Some(kept.sha256))
                }
            }
        };
        match File::open(store.log(record.request.id, number).path())
            .ok()
            .filter(is_sound)
        {
            Some(file) => bundle.add_file(&bundle::log_name(number), file),
            None => bundle.unavailable.push(bundle::log_name(number)),
        }
    }
}

/// Each folder of a snapshot but its root, as git hashes it.
fn trees_beneath(objects: &Objects, snapshot: Digest) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut seen = HashSet::new();
    let mut to_visit = vec![snapshot];
    while let Some(id) = to_visit.pop() {
        for folder in objects
            .tree(id)?
            .entries()
            .filter_map(|(_, entry)| entry.folder())
            .filter(|id| seen.insert(*id))
        {
            bytes.extend(objects.tree_with_header(folder)?);
            to_visit.push(folder);
        }
    }
    Ok(bytes)
}
