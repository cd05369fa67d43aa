//! Exporting a range with its evidence.

use std::fs::File;
use std::io::Seek as _;

use anyhow::Context as _;
use jiff::Timestamp;

use super::gather::gather;
use super::source::{Fetch, RangeSource};
use crate::audit::{Export, Heading, OutFolder, Signed, Summary};
use crate::machine;
use crate::model::{Digest, Result};
use crate::receipt::ledger::{Entry, WitnessRule, merkle};
use crate::service::audit::Auditor;
use crate::service::steps::Service;
use crate::store::Transaction;

/// The first file of an archive, and no part of the export.
pub const SUMMARY: &str = "summary.json";

pub fn export(
    service: &Service,
    source: RangeSource,
    folder: OutFolder,
    fetch: Fetch,
) -> Result<Summary> {
    let store = service.store()?;
    let signer = service.keys().signer()?;
    let checkpoint = Auditor::of(service)?.witnessed_checkpoint()?;
    let gathered = gather(store, &source, fetch)?;
    let trust = service.keys().trust(&[], &WitnessRule::default())?;

    // Each read is short, since a server's other calls wait for it.
    let mut indexes = Vec::new();
    for &id in &gathered.requests {
        indexes.extend(store.read(|transaction| transaction.signed_indexes(id, checkpoint.size))?);
    }
    indexes.sort_unstable();
    let mut export = Export::new(folder, &checkpoint, &trust)?;
    for index in indexes {
        service.context.stop_if_interrupted()?;
        export.add(&store.read(|transaction| signed_at(transaction, index, checkpoint.size))?)?;
    }
    let heading = Heading {
        asked: source.asked,
        repository: gathered.url,
        exported_by: service.actor.identity.clone(),
        exported_at: Timestamp::now(),
    };
    export.finish(&gathered.line, &source.objects, heading, signer)
}

/// An envelope that the store has lost comes back empty, and is then refused like an altered one.
fn signed_at(transaction: &Transaction, index: u64, size: u64) -> Result<Signed> {
    let entry = transaction.ledger_entry(index)?;
    let envelope = match serde_json::from_str(&entry) {
        Ok(Entry::Receipt { request, .. }) => transaction.envelope(request)?,
        Ok(Entry::Remark {
            request, envelope, ..
        }) => transaction
            .remark_envelopes(request)?
            .into_iter()
            .find(|bytes| Digest::of(bytes) == envelope),
        _ => None,
    };
    Ok(Signed {
        index,
        entry,
        hashes: merkle::prove_inclusion(index, size, &|height, last| {
            transaction.subtree(height, last)
        })?,
        envelope: String::from_utf8(envelope.unwrap_or_default()).unwrap_or_default(),
    })
}

/// The same as a tar, in a nameless file.
pub fn export_archive(service: &Service, source: RangeSource, fetch: Fetch) -> Result<File> {
    let store = service.store()?;
    let scratch = store.runners.own()?.scratch()?;
    let pack = |summary: &Summary| {
        let mut tar =
            tar::Builder::new(std::io::BufWriter::new(tempfile::tempfile_in(&store.home)?));
        tar.mode(tar::HeaderMode::Deterministic);
        let summary = serde_json::to_vec(summary)?;
        let mut header = tar::Header::new_gnu();
        header.set_size(summary.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, SUMMARY, summary.as_slice())?;
        tar.append_dir_all("", &scratch)?;
        let mut file = tar.into_inner()?.into_inner()?;
        file.rewind().map(|()| file)
    };
    let packed = OutFolder::new(&scratch)
        .and_then(|folder| export(service, source, folder, fetch))
        .and_then(|summary| Ok(pack(&summary).context("packing an export")?));
    let _ = machine::remove_tree(&scratch);
    packed
}
