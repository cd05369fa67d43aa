//! Checking that all in a store is as it was written.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;

use jiff::Timestamp;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;

use super::ledger::{LedgerQuery, verify_ledger};
use super::problems::Problems;
use crate::image::Images;
use crate::model::{Digest, Error, Remark, RequestId, Result};
use crate::receipt::{Claims, Opened, PREDICATE_TYPE, REMARK_TYPE, bundle};
use crate::sandbox::lower_layers;
use crate::service::hosted::{Gap, ServerStore};
use crate::service::steps::Service;
use crate::store::{Store, Transaction, files_in};

const PAGE: u32 = 500;

#[derive(Default, Serialize)]
pub struct StoreAudit {
    schema: &'static str,
    pub sound: bool,
    pub requests: u64,
    pub ledger_entries: u64,
    pub objects: usize,
    #[serde(flatten)]
    pub problems: Problems,
}

/// It reports, and mends nothing. A server's store is checked with all of its teams'.
pub fn check_store(service: &Service) -> Result<StoreAudit> {
    let mut audit = check_one_store(service)?;
    if service.context.team.is_some() {
        return Ok(audit);
    }
    for team in ServerStore(service).stored_teams() {
        let teams = check_one_store(&service.for_team(&team))?;
        audit.requests += teams.requests;
        audit.ledger_entries += teams.ledger_entries;
        audit.objects += teams.objects;
        audit.problems.problems_omitted += teams.problems.problems_omitted;
        teams
            .problems
            .problems
            .iter()
            .for_each(|problem| audit.problems.add(format!("Team {team}: {problem}")));
    }
    match ServerStore(service).gaps() {
        Ok(gaps) => {
            for gap in gaps.iter().filter(|gap| !matches!(gap, Gap::OnlyATeam(_))) {
                audit
                    .problems
                    .add(format!("The server is not whole: {gap}."));
            }
        }
        Err(fault) if audit.problems.problems.is_empty() => return Err(fault),
        // A damaged database has been named.
        Err(_) => {}
    }
    Ok(StoreAudit {
        sound: audit.problems.problems.is_empty(),
        ..audit
    })
}

fn check_one_store(service: &Service) -> Result<StoreAudit> {
    let mut audit = StoreAudit {
        schema: "proctor.store/1",
        ..StoreAudit::default()
    };
    match service
        .store()
        .and_then(|store| store.read(|transaction| transaction.database_faults()))
    {
        Ok(faults) if faults.is_empty() => {}
        Err(unfit @ Error::Invalid { .. }) => return Err(unfit),
        faults => {
            let faults = faults.unwrap_or_else(|fault| vec![fault.to_string()]);
            faults.iter().for_each(|fault| {
                audit
                    .problems
                    .add(format!("The database is damaged: {fault}."))
            });
            return Ok(audit);
        }
    }
    // What stops recovery is named below.
    let _ = service.recover();
    let store = service.store()?;
    let ledger = verify_ledger(service, &LedgerQuery::default())?;
    audit.ledger_entries = ledger.size;
    audit.problems = ledger.problems;

    let mut position = 0;
    while let page @ [.., (last, _)] =
        &store.read(|transaction| transaction.requests_after(position, PAGE))?[..]
    {
        service.context.stop_if_interrupted()?;
        for (_, id) in page {
            let found = store.read(|transaction| request_fault(store, transaction, *id));
            if let Some(fault) =
                found.unwrap_or_else(|cause| Some(format!("cannot be read ({cause})")))
            {
                audit.problems.add(format!("The request {id:.12} {fault}."));
            }
        }
        position = *last;
        audit.requests += page.len() as u64;
    }
    for file in files_in(&store.artifacts()) {
        if file
            .name()
            .parse()
            .is_ok_and(|digest| is_damaged(&file.path, digest))
        {
            audit
                .problems
                .add(format!("The artifact {} is damaged.", file.path.display()));
        }
    }
    audit.objects = check_objects(store, &mut audit.problems)?;
    Ok(StoreAudit {
        sound: audit.problems.problems.is_empty(),
        ..audit
    })
}

/// A file that has gone was pruned, which is no damage.
fn is_damaged(file: &Path, digest: Digest) -> bool {
    File::open(file)
        .and_then(bundle::digest_of)
        .map_or_else(|_| file.exists(), |found| found != digest)
}

/// The ledger's audit has vouched for the receipts, so here they vouch for the rest.
fn request_fault(
    store: &Store,
    transaction: &Transaction,
    id: RequestId,
) -> Result<Option<String>> {
    let record = transaction.record(id)?;
    let envelope = transaction.envelope(id)?;
    let opened = envelope
        .as_ref()
        .and_then(|envelope| Opened::<Claims>::parse(envelope, PREDICATE_TYPE).ok());
    let needs_none = !record.is_finished() || transaction.signer(id)?.is_some();
    let agrees = opened.map_or(needs_none, |opened| opened.agrees_with(&record));
    if !agrees || record.receipt != envelope.map(Digest::of) {
        return Ok(Some("does not say what its receipt does".to_owned()));
    }
    if Digest::of(transaction.subject(record.request.snapshot.id)?) != record.request.snapshot.id {
        return Ok(Some("has a damaged copy of its snapshot's root".to_owned()));
    }
    let signed = transaction.remark_envelopes(id)?.into_iter();
    let signed = signed.map(|bytes| {
        Opened::<Remark>::parse(&bytes, REMARK_TYPE)
            .ok()
            .map(|opened| opened.predicate)
    });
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
    let objects = &store.objects;
    let _pin = objects.pin()?;
    let ids: Vec<_> = objects.ids().collect();
    for id in ids
        .par_iter()
        .filter(|&&id| !objects.is_sound(id))
        .collect::<Vec<_>>()
    {
        problems.add(format!("The object {id} is damaged."));
    }
    let mut trees: Vec<_> = Images::new(&store.home)
        .list()
        .iter()
        .map(|image| ("image", image.tree))
        .collect();
    store.read(|transaction| {
        transaction.read_captures(Timestamp::MIN, |snapshot, _| {
            trees.push(("snapshot", snapshot.id))
        })
    })?;
    let mut reached = HashSet::new();
    for (kind, tree) in trees {
        if let Some(lost) = objects
            .reach(tree, &mut reached)?
            .into_iter()
            .find(|&id| !objects.holds(id))
        {
            problems.add(format!(
                "The {kind} {tree:.12} has lost its object {lost:.12}."
            ));
        }
    }
    // Only sound objects can say what a lower layer should hold.
    if problems.problems.is_empty() {
        for (layer, file) in lower_layers::damaged(&store.home, objects)? {
            problems.add(format!(
                "The cached copy of {file} is damaged. Delete {}, which is rebuilt.",
                layer.display()
            ));
        }
    }
    Ok(ids.len())
}
