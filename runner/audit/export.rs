//! Writing an export. The evidence is read back as a verifier would, so nothing is signed on the store's word alone.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write as _};

use anyhow::Context as _;
use serde_json::json;

use super::commit::Commit;
use super::evidence::{Evidence, Signed};
use super::facts::Line;
use super::folder::{self, Heading, Manifest, OutFolder};
use super::git::Objects;
use super::table::{Summary, tabulate};
use super::{attestation, csv, report};
use crate::model::{Error, InputCode, Result};
use crate::receipt::ledger::Checkpoint;
use crate::receipt::{self, STATEMENT_TYPE, Signer, Trust, bundle};

pub struct Export<'a> {
    folder: OutFolder,
    checkpoint: &'a Checkpoint,
    trust: &'a Trust,
    evidence: Evidence,
    evidence_file: BufWriter<File>,
}

impl<'a> Export<'a> {
    pub fn new(
        mut folder: OutFolder,
        checkpoint: &'a Checkpoint,
        trust: &'a Trust,
    ) -> Result<Self> {
        Ok(Self {
            evidence_file: folder.create(folder::EVIDENCE)?,
            folder,
            checkpoint,
            trust,
            evidence: Evidence::default(),
        })
    }

    /// In the ledger's order.
    pub fn add(&mut self, signed: &Signed) -> Result<()> {
        self.evidence.add(signed, self.checkpoint, self.trust).map_err(|problem| {
            Error::invalid(
                InputCode::Bundle,
                format!("The ledger's entry {} {problem}.", signed.index),
                "See what is wrong with `proctor store check`, and restore the store from a backup.",
            )
        })?;
        let line = serde_json::to_string(signed).context("writing evidence")?;
        writeln!(self.evidence_file, "{line}")
            .map_err(|cause| self.folder.unwritable(folder::EVIDENCE, &cause))
    }

    pub fn finish(
        self,
        line: &Line,
        objects: &Objects,
        heading: Heading,
        signer: &dyn Signer,
    ) -> Result<Summary> {
        let Self {
            mut folder,
            checkpoint,
            evidence,
            mut evidence_file,
            ..
        } = self;
        evidence_file
            .flush()
            .map_err(|cause| folder.unwritable(folder::EVIDENCE, &cause))?;
        let rows = tabulate(line, &evidence);
        let revoked = evidence.count_void();
        drop(evidence);

        folder.write(folder::COMMITS, |out| {
            line.commits.iter().try_for_each(|commit| {
                let bytes = objects
                    .needed(commit.id)
                    .map_err(|cause| std::io::Error::other(cause.to_string()))?;
                Commit::write(commit.id, &bytes, out)
            })
        })?;
        folder.write(folder::FACTS, |out| {
            Ok(serde_json::to_writer(out, &line.facts)?)
        })?;
        folder.write(folder::CHECKPOINT, |out| {
            out.write_all(checkpoint.note.as_bytes())
        })?;
        folder.write(folder::TABLE, |out| csv::write(&rows, out))?;
        let page = report::Page {
            heading: &heading,
            checkpoint,
            key: signer.public().id()?,
            watch: line.facts.watch.as_ref(),
            revoked,
            rows: &rows,
        };
        folder.write(folder::REPORT, |out| {
            out.write_all(page.render().as_bytes())
        })?;
        for row in &rows {
            objects.stop_if_interrupted()?;
            if let Some(statement) = attestation::statement(row, &heading, &checkpoint.origin) {
                let envelope = receipt::seal(&statement, signer)?;
                folder.write(&folder::attestation_name(&row.commit), |out| {
                    out.write_all(&envelope)
                })?;
            }
        }

        let mut files = BTreeMap::new();
        for name in &folder.written {
            let digest = File::open(folder.path().join(name)).and_then(bundle::digest_of);
            files.insert(name.clone(), digest.context("hashing an export")?);
        }
        let last = line.facts.contents.last().map(|contents| contents.snapshot);
        let statement = json!({
            "_type": STATEMENT_TYPE,
            "subject": [{ "name": "snapshot", "digest": { "sha256": last, "gitTree": last } }],
            "predicateType": folder::MANIFEST_TYPE,
            "predicate": Manifest { heading, files },
        });
        let envelope = receipt::seal(&statement, signer)?;
        folder.write(folder::MANIFEST, |out| out.write_all(&envelope))?;
        folder.finish();
        Ok(Summary {
            unwitnessed: checkpoint.unwitnessed.clone(),
            ..Summary::of(&rows)
        })
    }
}
