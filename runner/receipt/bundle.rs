//! The folder that `receipt export` writes.

use std::fs;
use std::path::{Path, PathBuf};

use crate::model::{Error, InputCode, Result};

pub const RECEIPT: &str = "receipt.json";
pub const SUBJECT: &str = "subject";

pub fn log_name(check: usize) -> String {
    format!("logs/{check}.log")
}

/// Files by their names in the bundle.
pub struct Bundle(Vec<(String, Source)>);

enum Source {
    Bytes(Vec<u8>),
    File(PathBuf),
}

impl Bundle {
    pub fn new(envelope: Vec<u8>, subject: Vec<u8>) -> Self {
        Self(vec![(SUBJECT.to_owned(), Source::Bytes(subject)), (RECEIPT.to_owned(), Source::Bytes(envelope))])
    }

    pub fn add_log(&mut self, check: usize, file: &Path) {
        self.0.push((log_name(check), Source::File(file.to_owned())));
    }

    /// Returns the names written. The folder may hold other files, but not another receipt.
    pub fn write(&self, folder: &Path) -> Result<Vec<String>> {
        let invalid = |problem: String| {
            Error::invalid(
                InputCode::Path,
                format!("The folder {} {problem}.", folder.display()),
                "Give --out a new or empty folder.",
            )
        };
        let contents = |source: &Source| match source {
            Source::Bytes(bytes) => Ok(bytes.clone()),
            Source::File(file) => fs::read(file),
        };
        for (name, source) in &self.0 {
            let target = folder.join(name);
            if target.symlink_metadata().is_ok()
                && (!target.is_file() || fs::read(&target).ok() != contents(source).ok())
            {
                return Err(invalid(format!("already holds another {name}")));
            }
        }
        // The receipt comes last, so that a folder which has one is whole.
        let (receipt, others): (Vec<_>, Vec<_>) = self.0.iter().partition(|(name, _)| name == RECEIPT);
        for (name, source) in others.into_iter().chain(receipt) {
            let target = folder.join(name);
            let written =
                target.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&target, contents(source)?));
            written.map_err(|cause| invalid(format!("cannot be given {name}: {cause}")))?;
        }
        Ok(self.0.iter().map(|(name, _)| name.clone()).collect())
    }
}
