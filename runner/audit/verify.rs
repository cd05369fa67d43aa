//! Checking an export, with no store and no network.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead as _, BufReader};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::commit::Commit;
use super::evidence::{Evidence, Signed};
use super::facts::Line;
use super::folder::{self, Heading, Manifest};
use super::git::{Objects, check_facts};
use super::table::{Row, Summary, tabulate};
use super::{attestation, csv};
use crate::model::{Digest, Size, exit_status};
use crate::receipt::ledger::{Checkpoint, Cosignature};
use crate::receipt::{Opened, Trust, bundle};
use crate::text_file;

/// Enough for a million commits.
const MAX_MANIFEST: Size = Size(256 << 20);
const MAX_PROBLEMS: usize = 20;

#[derive(Default, Serialize)]
pub struct Verified {
    schema: &'static str,
    pub verified: bool,
    pub problems: Vec<String>,
    /// These are set only if it is verified.
    #[serde(flatten)]
    pub heading: Option<Heading>,
    pub ledger: Option<Ledger>,
    #[serde(flatten)]
    pub summary: Option<Summary>,
    /// What the export says of each commit's files was worked out again from a clone.
    pub source_checked: bool,
}

#[derive(Serialize)]
pub struct Ledger {
    pub origin: String,
    pub size: u64,
    pub cosignatures: Vec<Cosignature>,
}

impl Verified {
    pub fn exit_status(&self) -> u8 {
        self.summary
            .as_ref()
            .map_or(exit_status::UNVERIFIED, Summary::exit_status)
    }
}

pub fn verify(folder: &Path, trust: &Trust, source: Option<&Objects>) -> Verified {
    let mut reader = Reader {
        folder,
        trust,
        problems: Vec::new(),
    };
    let read = reader
        .read(source)
        .map_err(|problem| reader.problems.push(problem))
        .ok();
    let mut problems = reader.problems;
    problems.truncate(MAX_PROBLEMS);
    Verified {
        schema: "proctor.audit/1",
        ..read.filter(|_| problems.is_empty()).unwrap_or(Verified {
            problems,
            ..Verified::default()
        })
    }
}

/// An envelope exactly as proctor writes it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: String,
    signatures: [Signature; 1],
}

#[derive(Serialize, Deserialize)]
struct Signature {
    keyid: Digest,
    sig: String,
}

impl Envelope {
    /// A DSSE reader passes over white space, unknown fields and the key's id, and here no byte may change.
    fn parse(bytes: &[u8]) -> Option<(Vec<u8>, Digest)> {
        let envelope: Self = serde_json::from_slice(bytes).ok()?;
        let [signature] = &envelope.signatures;
        BASE64_STANDARD.decode(&signature.sig).ok()?;
        (bytes.strip_suffix(b"\n")? == serde_json::to_vec(&envelope).ok()?).then_some(())?;
        Some((
            BASE64_STANDARD.decode(&envelope.payload).ok()?,
            signature.keyid,
        ))
    }
}

struct Reader<'a> {
    folder: &'a Path,
    trust: &'a Trust,
    problems: Vec<String>,
}

fn about(name: &str) -> impl Fn(String) -> String {
    move |problem| format!("{name} {problem}.")
}

impl Reader<'_> {
    /// A pipe in a file's place must not hold it up.
    fn open(&self, name: &str) -> Result<BufReader<File>, String> {
        let path = self.folder.join(name);
        if !path.is_file() {
            return Err("is missing".to_owned());
        }
        File::open(path)
            .map(BufReader::new)
            .map_err(|cause| format!("cannot be read: {cause}"))
    }

    fn bytes(&self, name: &str) -> Result<Vec<u8>, String> {
        self.open(name)?;
        text_file::read_bounded(&self.folder.join(name), MAX_MANIFEST)
            .map_err(|cause| format!("cannot be read: {cause}"))
    }

    fn read(&mut self, source: Option<&Objects>) -> Result<Verified, String> {
        let Manifest { heading, files } = self.manifest().map_err(about(folder::MANIFEST))?;
        self.check_files(&files);
        // An edited table is still worth comparing, to say which row it is.
        if self
            .problems
            .iter()
            .any(|problem| !problem.starts_with(folder::TABLE))
        {
            return Ok(Verified::default());
        }
        let witnessed = self
            .bytes(folder::CHECKPOINT)
            .and_then(|note| self.trust.open_checkpoint(&String::from_utf8_lossy(&note)));
        let witnessed = witnessed.map_err(about("The checkpoint"))?;
        let checkpoint = &witnessed.checkpoint;
        let line = self.line()?;
        source.map_or(Ok(()), |objects| check_facts(objects, &line))?;
        let rows = tabulate(&line, &self.evidence(checkpoint)?);
        self.open(folder::TABLE)
            .and_then(|table| csv::compare(&rows, table))
            .map_err(about(folder::TABLE))?;
        self.check_attestations(&rows, &heading, &checkpoint.origin, &files)?;
        Ok(Verified {
            verified: true,
            heading: Some(heading),
            summary: Some(Summary::of(&rows)),
            ledger: Some(Ledger {
                origin: checkpoint.origin.clone(),
                size: checkpoint.size,
                cosignatures: witnessed.cosignatures,
            }),
            source_checked: source.is_some(),
            ..Verified::default()
        })
    }

    fn manifest(&self) -> Result<Manifest, String> {
        let bytes = self.bytes(folder::MANIFEST)?;
        let opened = Opened::<Manifest>::parse(&bytes, folder::MANIFEST_TYPE)?;
        self.trust.check(&opened, "", None)?;
        let signer = opened
            .signer(self.trust.keys())
            .and_then(|key| key.id().ok());
        if Envelope::parse(&bytes).map(|(_, key)| key) != signer {
            return Err("is not as it was exported".to_owned());
        }
        Ok(opened.predicate)
    }

    fn check_files(&mut self, files: &BTreeMap<String, Digest>) {
        for (name, digest) in files {
            let found = self.open(name).and_then(|file| {
                bundle::digest_of(file).map_err(|cause| format!("cannot be read: {cause}"))
            });
            match found {
                Ok(found) if found == *digest => {}
                Ok(_) => self
                    .problems
                    .push(format!("{name} is not as it was exported.")),
                Err(problem) => self.problems.push(about(name)(problem)),
            }
        }
        for within in [String::new(), format!("{}/", folder::ATTESTATIONS)] {
            for entry in fs::read_dir(self.folder.join(&within))
                .into_iter()
                .flatten()
                .flatten()
            {
                let own = entry.file_name().display().to_string();
                let name = format!("{within}{own}");
                let is_expected = folder::is_litter(&own)
                    || name == folder::MANIFEST
                    || name == folder::ATTESTATIONS && entry.path().is_dir();
                if !is_expected && !files.contains_key(&name) {
                    self.problems
                        .push(format!("{name} was added to the export."));
                }
            }
        }
        for name in [
            folder::TABLE,
            folder::REPORT,
            folder::COMMITS,
            folder::FACTS,
            folder::EVIDENCE,
            folder::CHECKPOINT,
        ] {
            if !files.contains_key(name) {
                self.problems
                    .push(format!("{} does not list {name}.", folder::MANIFEST));
            }
        }
    }

    fn line(&self) -> Result<Line, String> {
        let commits = self
            .open(folder::COMMITS)
            .and_then(Commit::read_line)
            .map_err(about(folder::COMMITS))?;
        let facts = self.open(folder::FACTS).and_then(|file| {
            serde_json::from_reader(file).map_err(|cause| format!("cannot be read: {cause}"))
        });
        let line = Line::new(commits, facts.map_err(about(folder::FACTS))?);
        line.is_whole().then_some(line).ok_or_else(|| {
            format!(
                "{} is not about the commits of {}.",
                folder::FACTS,
                folder::COMMITS
            )
        })
    }

    fn evidence(&self, checkpoint: &Checkpoint) -> Result<Evidence, String> {
        let mut evidence = Evidence::default();
        let mut latest = None;
        for text in self
            .open(folder::EVIDENCE)
            .map_err(about(folder::EVIDENCE))?
            .lines()
        {
            let signed = text
                .ok()
                .and_then(|text| serde_json::from_str::<Signed>(&text).ok());
            let signed = signed.filter(|signed| latest.replace(signed.index) < Some(signed.index));
            let signed = signed.ok_or_else(|| {
                format!(
                    "{} has a line that is damaged or out of order.",
                    folder::EVIDENCE
                )
            })?;
            evidence
                .add(&signed, checkpoint, self.trust)
                .map_err(|problem| format!("The ledger's entry {} {problem}.", signed.index))?;
        }
        Ok(evidence)
    }

    /// The manifest vouches for their bytes, so what is left is whether they claim what the evidence shows.
    fn check_attestations(
        &self,
        rows: &[Row],
        heading: &Heading,
        origin: &str,
        files: &BTreeMap<String, Digest>,
    ) -> Result<(), String> {
        let mut count = 0;
        for row in rows {
            let Some(statement) = attestation::statement(row, heading, origin) else {
                continue;
            };
            let name = folder::attestation_name(&row.commit);
            let payload = Envelope::parse(&self.bytes(&name).map_err(about(&name))?)
                .unwrap_or_default()
                .0;
            if serde_json::from_slice::<Value>(&payload).ok() != Some(statement) {
                return Err(format!("{name} does not say what the evidence shows."));
            }
            count += 1;
        }
        match files
            .keys()
            .filter(|name| name.starts_with(folder::ATTESTATIONS))
            .count()
            == count
        {
            true => Ok(()),
            false => Err("A commit that was not gated has an attestation.".to_owned()),
        }
    }
}
