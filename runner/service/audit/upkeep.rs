//! Backing a store up, and checking that all in it is as it was written.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;

use anyhow::Context as _;
use jiff::Timestamp;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;

use super::{LedgerQuery, Problems};
use crate::image::Images;
use crate::model::{Digest, Error, HostPath, InputCode, Remark, RequestId, Result};
use crate::receipt::{Claims, Opened, PREDICATE_TYPE, REMARK_TYPE, bundle};
use crate::sandbox::bases;
use crate::service::Service;
use crate::store::{Store, Transaction, files_in};

const PAGE: u32 = 500;

#[derive(Serialize)]
pub struct BackedUp {
    pub folder: HostPath,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct StoreAudit {
    schema: &'static str,
    pub sound: bool,
    pub requests: u64,
    pub ledger_entries: u64,
    pub objects: usize,
    #[serde(flatten)]
    pub problems: Problems,
}

impl Service {
    /// The copy is a store in its own right, and gets its name only once it is whole.
    pub fn back_up(&self, out: &Path) -> Result<BackedUp> {
        let (store, folder) = (self.store()?, self.surroundings.folder.join(out));
        let invalid = |problem: &dyn std::fmt::Display| {
            let message = format!("The backup cannot be written to {}: {problem}.", folder.display());
            Error::invalid(InputCode::Path, message, "Give --out a new or empty folder, outside the store.")
        };
        if folder
            .ancestors()
            .find_map(|above| above.canonicalize().ok())
            .is_some_and(|real| real.starts_with(&store.home))
        {
            return Err(invalid(&"it lies in the store"));
        }
        if fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(invalid(&"it is not empty"));
        }
        let real = fs::create_dir_all(&folder).and_then(|()| folder.canonicalize()).map_err(|cause| invalid(&cause))?;
        let parent = real.parent().unwrap_or(&real);
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let staged = tempfile::Builder::new().prefix(".proctor-backup-").permissions(private).tempdir_in(parent);
        let (staged, keyring) = (staged.map_err(|cause| invalid(&cause))?, self.keyring());
        let bytes = store.back_up(staged.path(), &[&keyring.current_file(), &keyring.history()])?;
        fs::rename(staged.path(), &real).map_err(|cause| invalid(&cause))?;
        File::open(parent).and_then(|parent| parent.sync_all()).context("syncing the backup")?;
        Ok(BackedUp { folder: real.into(), bytes })
    }

    /// It reports, and mends nothing.
    pub fn check_store(&self) -> Result<StoreAudit> {
        let problems = Problems::default();
        let mut audit = StoreAudit {
            schema: "proctor.store/1",
            sound: false,
            requests: 0,
            ledger_entries: 0,
            objects: 0,
            problems,
        };
        match self.store().and_then(|store| store.read(|transaction| transaction.database_faults())) {
            Ok(faults) if faults.is_empty() => {}
            Err(unfit @ Error::Invalid { .. }) => return Err(unfit),
            faults => {
                let faults = faults.unwrap_or_else(|fault| vec![fault.to_string()]);
                faults.iter().for_each(|fault| audit.problems.add(format!("The database is damaged: {fault}.")));
                return Ok(audit);
            }
        }
        let store = self.store()?;
        let ledger = self.verify_ledger(&LedgerQuery { since: None, proof: None, keys: Vec::new() })?;
        (audit.ledger_entries, audit.problems) = (ledger.size, ledger.problems);

        let mut position = 0;
        while let page @ [.., (last, _)] = &store.read(|transaction| transaction.requests_after(position, PAGE))?[..] {
            if self.is_interrupted() {
                return Err(Error::Interrupted);
            }
            for (_, id) in page {
                let found = store.read(|transaction| request_fault(store, transaction, *id));
                if let Some(fault) = found.unwrap_or_else(|cause| Some(format!("cannot be read ({cause})"))) {
                    audit.problems.add(format!("The request {id:.12} {fault}."));
                }
            }
            (position, audit.requests) = (*last, audit.requests + page.len() as u64);
        }
        for file in files_in(&store.artifacts()) {
            if file.name().parse().is_ok_and(|digest| is_damaged(&file.path, digest)) {
                audit.problems.add(format!("The artifact {} is damaged.", file.path.display()));
            }
        }
        audit.objects = check_objects(store, &mut audit.problems)?;
        Ok(StoreAudit { sound: audit.problems.problems.is_empty(), ..audit })
    }
}

/// A file that has gone was pruned, which is no damage.
fn is_damaged(file: &Path, digest: Digest) -> bool {
    File::open(file).and_then(bundle::digest_of).map_or_else(|_| file.exists(), |found| found != digest)
}

/// The ledger's audit has vouched for the receipts, so here they vouch for the rest.
fn request_fault(store: &Store, transaction: &Transaction, id: RequestId) -> Result<Option<String>> {
    let (record, envelope) = (transaction.record(id)?, transaction.envelope(id)?);
    let opened = envelope.as_ref().and_then(|envelope| Opened::<Claims>::parse(envelope, PREDICATE_TYPE).ok());
    let agrees = opened.map_or(record.verdict().is_none(), |opened| opened.agrees_with(&record));
    if !agrees || record.receipt != envelope.map(Digest::of) {
        return Ok(Some("does not say what its receipt does".to_owned()));
    }
    if Digest::of(transaction.subject(record.request.snapshot.id)?) != record.request.snapshot.id {
        return Ok(Some("has a damaged copy of its snapshot's root".to_owned()));
    }
    let signed = transaction.remark_envelopes(id)?.into_iter();
    let signed = signed.map(|bytes| Opened::<Remark>::parse(&bytes, REMARK_TYPE).ok().map(|opened| opened.predicate));
    if json!(signed.collect::<Vec<_>>()) != json!(transaction.remarks(id)?) {
        return Ok(Some("has a remark that is not the signed one".to_owned()));
    }
    Ok(record.checks().find_map(|(number, _, result)| {
        let log = store.log(id, number);
        is_damaged(log.path(), result.output.as_ref()?.sha256)
            .then(|| format!("has a damaged log, {}", log.path().display()))
    }))
}

/// Returns how many there are.
fn check_objects(store: &Store, problems: &mut Problems) -> Result<usize> {
    let (objects, _pin) = (&store.objects, store.objects.pin()?);
    let ids: Vec<_> = objects.ids().collect();
    for id in ids.par_iter().filter(|&&id| !objects.is_sound(id)).collect::<Vec<_>>() {
        problems.add(format!("The object {id} is damaged."));
    }
    let mut trees: Vec<_> = Images::new(&store.home).list().iter().map(|image| ("image", image.tree)).collect();
    store.read(|transaction| {
        transaction.read_captures(Timestamp::MIN, |snapshot, _| trees.push(("snapshot", snapshot.id)))
    })?;
    let mut reached = HashSet::new();
    for (kind, tree) in trees {
        if let Some(lost) = objects.reach(tree, &mut reached)?.into_iter().find(|&id| !objects.holds(id)) {
            problems.add(format!("The {kind} {tree:.12} has lost its object {lost:.12}."));
        }
    }
    // Only sound objects can say what a base should hold.
    if problems.problems.is_empty() {
        for (base, file) in bases::damaged(&store.home, objects)? {
            problems.add(format!("The cached copy of {file} is damaged. Delete {}, which is rebuilt.", base.display()));
        }
    }
    Ok(ids.len())
}
