//! What `receipt export` writes: named files, and a signed manifest of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek as _};
use std::path::Path;

use anyhow::Context as _;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::test_result::{TEST_RESULT_TYPE, TestResult};
use super::{Claims, Signer, Statement, envelope, sigstore_bundle};
use crate::model::{Digest, Error, Hasher, InputCode, RepoPath, Request, RequestId, Result};

pub const RECEIPT: &str = "receipt.json";
pub const SUBJECT: &str = "subject";
pub const TREES: &str = "trees";
pub const POLICY: &str = "policy.json";
pub const HISTORY: &str = "history.json";
pub const PROOF: &str = "proof.json";
pub const CHECKPOINT: &str = "checkpoint";
pub const SOURCE: &str = "source.tar.gz";
pub const MANIFEST: &str = "manifest.json";
const SIGSTORE: &str = "receipt.sigstore.json";
const TEST_RESULT: &str = "test-result.json";
pub const MANIFEST_TYPE: &str = "urn:proctor:bundle:v1";

pub fn log_name(check: usize) -> String {
    format!("logs/{check}.log")
}

/// Remarks are numbered from 1, oldest first.
pub fn remark_name(number: usize) -> String {
    format!("remarks/{number}.json")
}

/// The files in a folder that a reader would take for part of its bundle, beside those that every bundle has.
pub(super) fn evidence_in(folder: &Path) -> impl Iterator<Item = String> {
    let inside = |name: &'static str| {
        let entries = fs::read_dir(folder.join(name))
            .into_iter()
            .flatten()
            .flatten();
        entries.map(move |entry| format!("{name}/{}", entry.file_name().display()))
    };
    let optional = [SOURCE, HISTORY, SIGSTORE]
        .into_iter()
        .filter(|name| folder.join(name).symlink_metadata().is_ok());
    // File managers leave hidden files about.
    inside("logs")
        .chain(inside("remarks"))
        .chain(optional.map(str::to_owned))
        .filter(|name| !name.contains("/."))
}

pub fn digest_of(source: impl Read) -> io::Result<Digest> {
    Hasher::default().finish_reading(source)
}

/// Without it, nobody could tell a log that was pruned, or a review that was never made, from one that was removed.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub files: BTreeMap<RepoPath, Digest>,
    /// The public keys that signed anything in the bundle, as PEM. They show damage, and vouch for nothing.
    pub signers: String,
}

/// In JSON, each file's bytes are in base64.
#[derive(Serialize, Deserialize)]
pub struct Bundle {
    pub request: RequestId,
    pub receipt: Digest,
    /// What the store no longer has, or has only in a damaged form.
    pub unavailable: Vec<String>,
    /// Why the checkpoint lacks a witness's cosignature.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwitnessed: Vec<String>,
    files: BTreeMap<RepoPath, Content>,
}

enum Content {
    Bytes(Vec<u8>),
    /// For what may not fit in memory.
    File(File),
}

impl Content {
    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        match self {
            Self::Bytes(bytes) => Ok(Box::new(bytes.as_slice())),
            Self::File(file) => (&*file).rewind().map(|()| Box::new(file) as _),
        }
    }
}

impl Serialize for Content {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        self.open()
            .and_then(|mut source| source.read_to_end(&mut bytes))
            .map_err(serde::ser::Error::custom)?;
        to.serialize_str(&STANDARD.encode(bytes))
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        STANDARD
            .decode(String::deserialize(from)?)
            .map(Self::Bytes)
            .map_err(serde::de::Error::custom)
    }
}

fn path_of(name: &str) -> RepoPath {
    RepoPath::root().join(name.as_bytes())
}

impl Bundle {
    pub fn new(request: RequestId, envelope: Vec<u8>) -> Result<Self> {
        let mut bundle = Self {
            request,
            receipt: Digest::of(&envelope),
            unavailable: Vec::new(),
            unwitnessed: Vec::new(),
            files: BTreeMap::new(),
        };
        bundle.add(SIGSTORE, sigstore_bundle(&envelope)?);
        bundle.add(RECEIPT, envelope);
        Ok(bundle)
    }

    pub fn add(&mut self, name: &str, bytes: impl Into<Vec<u8>>) {
        self.files
            .insert(path_of(name), Content::Bytes(bytes.into()));
    }

    pub fn add_file(&mut self, name: &str, file: File) {
        self.files.insert(path_of(name), Content::File(file));
    }

    pub fn names(&self) -> Vec<RepoPath> {
        self.files.keys().cloned().collect()
    }

    /// Adds the two statements that are signed at export. `claims` must be known to be authentic.
    pub fn seal(
        &mut self,
        request: &Request,
        claims: &Claims,
        signers: String,
        signer: &dyn Signer,
    ) -> Result<()> {
        let result = TestResult::of(
            claims,
            &[(RECEIPT, self.receipt), (POLICY, claims.policy.digest)],
        );
        self.add(
            TEST_RESULT,
            envelope::seal(&Statement::about(request, TEST_RESULT_TYPE, result), signer)?,
        );
        let files = self
            .files
            .iter()
            .map(|(name, content)| Ok((name.clone(), digest_of(content.open()?)?)));
        let manifest = Manifest {
            files: files
                .collect::<io::Result<_>>()
                .context("hashing a bundle")?,
            signers,
        };
        self.add(
            MANIFEST,
            envelope::seal(&Statement::about(request, MANIFEST_TYPE, manifest), signer)?,
        );
        Ok(())
    }

    /// The folder may hold other files, or an earlier bundle of the same receipt, which this one replaces.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let invalid = |problem: String| {
            let message = format!("The folder {} {problem}.", folder.display());
            Error::invalid(
                InputCode::Path,
                message,
                "Give --out a new or empty folder.",
            )
        };
        let digest_at = |file: &Path| {
            file.is_file()
                .then(|| File::open(file).and_then(digest_of).ok())
                .flatten()
        };
        let is_refreshed = digest_at(&folder.join(RECEIPT)) == Some(self.receipt);
        let mut files: Vec<_> = self.files.iter().collect();
        // The receipt comes last, so that a folder which has one is whole.
        files.sort_by_key(|(name, _)| name.as_bytes() == RECEIPT.as_bytes());
        for (name, content) in files.iter().rev().filter(|_| !is_refreshed) {
            let target = folder.join(name.as_path());
            if target.symlink_metadata().is_ok()
                && digest_at(&target) != content.open().and_then(digest_of).ok()
            {
                return Err(invalid(format!("already holds another {name}")));
            }
        }
        if let Some(name) =
            evidence_in(folder).find(|name| !self.files.contains_key(&path_of(name)))
        {
            return Err(invalid(format!("holds {name}, which this bundle lacks")));
        }
        for (name, content) in files {
            let target = folder.join(name.as_path());
            let write = || {
                target.parent().map_or(Ok(()), fs::create_dir_all)?;
                // A link must not be written through.
                let _ = fs::remove_file(&target);
                io::copy(&mut content.open()?, &mut File::create_new(&target)?)
            };
            write().map_err(|cause| invalid(format!("cannot be given {name}: {cause}")))?;
        }
        Ok(())
    }
}
