//! The files of an export, and the signed manifest of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Digest, Error, Identity, InputCode, Result};

pub const TABLE: &str = "commits.csv";
pub const REPORT: &str = "report.html";
pub const COMMITS: &str = "commits.git";
pub const FACTS: &str = "facts.json";
pub const EVIDENCE: &str = "evidence.jsonl";
pub const CHECKPOINT: &str = "checkpoint";
pub const MANIFEST: &str = "manifest.json";
pub const ATTESTATIONS: &str = "attestations";
pub const MANIFEST_TYPE: &str = "urn:proctor:audit:v1";

pub fn attestation_name(commit: &str) -> String {
    format!("{ATTESTATIONS}/{commit}.intoto.jsonl")
}

/// What file managers and spreadsheets leave in a folder that they have opened.
pub fn is_litter(name: &str) -> bool {
    [".DS_Store", ".directory", "Thumbs.db", "desktop.ini"].contains(&name)
        || ["._", ".~lock.", "~$"]
            .iter()
            .any(|start| name.starts_with(start))
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Heading {
    /// The range or the dates, in the exporter's words.
    pub asked: String,
    pub repository: Option<String>,
    pub exported_by: Identity,
    pub exported_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    #[serde(flatten)]
    pub heading: Heading,
    pub files: BTreeMap<String, Digest>,
}

/// A folder that held nothing. What was written is taken out again unless it is finished.
pub struct OutFolder {
    path: PathBuf,
    pub(super) written: Vec<String>,
    is_finished: bool,
}

impl OutFolder {
    pub fn new(path: &Path) -> Result<Self> {
        let folder = Self {
            path: path.to_owned(),
            written: Vec::new(),
            is_finished: false,
        };
        let is_shown = |entry: &fs::DirEntry| !is_litter(&entry.file_name().to_string_lossy());
        match fs::read_dir(path).map(|entries| entries.flatten().find(is_shown)) {
            Ok(Some(entry)) => {
                Err(folder.unfit(&format!("already holds {}", entry.file_name().display())))
            }
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(folder.unfit(&format!("cannot be used: {cause}")))
            }
            _ => Ok(folder),
        }
    }

    fn unfit(&self, problem: &str) -> Error {
        Error::invalid(
            InputCode::Path,
            format!("The folder {} {problem}.", self.path.display()),
            "Give --out a new or empty folder, on a disk that has room.",
        )
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether an export could have a file of this name.
    pub fn is_file_name(name: &str) -> bool {
        let commit = name
            .strip_prefix(ATTESTATIONS)
            .and_then(|rest| rest.strip_prefix('/')?.split('.').next());
        [
            TABLE, REPORT, COMMITS, FACTS, EVIDENCE, CHECKPOINT, MANIFEST,
        ]
        .contains(&name)
            || commit.is_some_and(|id| {
                id.bytes().all(|digit| digit.is_ascii_hexdigit()) && attestation_name(id) == name
            })
    }

    pub fn create(&mut self, name: &str) -> Result<BufWriter<File>> {
        let path = self.path.join(name);
        let file = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| File::create_new(&path));
        let file = file.map_err(|cause| self.unwritable(name, &cause))?;
        self.written.push(name.to_owned());
        Ok(BufWriter::new(file))
    }

    pub fn unwritable(&self, name: &str, cause: &io::Error) -> Error {
        self.unfit(&format!("cannot be given {name}: {cause}"))
    }

    pub fn write(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let mut file = self.create(name)?;
        fill(&mut file)
            .and_then(|()| file.flush())
            .map_err(|cause| self.unwritable(name, &cause))
    }

    pub fn finish(mut self) {
        self.is_finished = true;
    }
}

impl Drop for OutFolder {
    fn drop(&mut self) {
        if !self.is_finished && !self.written.is_empty() {
            self.written
                .iter()
                .for_each(|name| _ = fs::remove_file(self.path.join(name)));
            let _ = fs::remove_dir(self.path.join(ATTESTATIONS));
        }
    }
}
