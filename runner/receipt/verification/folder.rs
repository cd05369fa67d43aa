//! A bundle's files, against the digests that were signed. Every error is a sentence that names a file.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::answer::{Answer, not_checked, ok};
use crate::model::{Digest, Size, text};
use crate::receipt::bundle::{self, MANIFEST, MANIFEST_TYPE, Manifest};
use crate::receipt::{Claims, Opened, PublicKey, Trust};
use crate::text_file;

const MAX_FILE_SIZE: Size = Size(256 << 20);

pub fn read(file: &Path) -> io::Result<Vec<u8>> {
    text_file::read_bounded(file, MAX_FILE_SIZE)
}

#[derive(Clone, Copy)]
pub struct Folder<'a>(pub &'a Path);

impl Folder<'_> {
    pub fn has(self, name: &str) -> bool {
        self.0.join(name).symlink_metadata().is_ok()
    }

    /// Only a plain file is opened, because a pipe or a device would never end.
    fn with_file<T>(
        self,
        name: &str,
        work: impl FnOnce(PathBuf) -> io::Result<T>,
    ) -> Result<T, String> {
        match self.0.join(name) {
            file if file.is_file() => {
                work(file).map_err(|cause| format!("{name} cannot be read: {cause}."))
            }
            _ if self.has(name) => Err(format!("{name} is not a file.")),
            _ => Err(format!("{name} is missing from {}.", self.0.display())),
        }
    }

    pub fn read(self, name: &str) -> Result<Vec<u8>, String> {
        self.with_file(name, |file| read(&file))
    }

    /// The keys that the bundle says have signed it. Anyone can write them.
    pub fn claimed_signers(self) -> Result<Vec<PublicKey>, String> {
        let manifest = Opened::<Manifest>::parse(&self.read(MANIFEST)?, MANIFEST_TYPE);
        let manifest = manifest
            .map_err(|problem| format!("{MANIFEST} {problem}."))?
            .predicate;
        PublicKey::parse_all(&manifest.signers)
            .ok_or_else(|| format!("{MANIFEST} names no signer."))
    }

    pub(super) fn check_file(self, name: &str, digest: Digest) -> Result<Answer, String> {
        if self.with_file(name, |file| bundle::digest_of(File::open(file)?))? == digest {
            Ok(ok(format!("{name} has the signed digest.")))
        } else {
            Err(format!("{name} does not have the signed digest."))
        }
    }

    pub(super) fn check_logs(self, claims: &Claims) -> Result<Answer, String> {
        let mut matched = 0;
        let mut absent = Vec::new();
        for check in &claims.checks {
            let name = bundle::log_name(check.index);
            match &check.output {
                Some(output) if self.has(&name) => {
                    matched += self.check_file(&name, output.sha256).map(|_| 1)?
                }
                Some(output) if output.bytes > 0 => absent.push(name),
                // What a lost check printed has no digest in the receipt, and only the manifest covers it.
                _ => {}
            }
        }
        Ok(match absent.as_slice() {
            [] => ok(format!("{}, as signed.", text::count(matched, "log"))),
            _ => not_checked(format!(
                "The bundle does not hold {}.",
                text::some_of(absent)
            )),
        })
    }

    pub(super) fn check_contents(self, receipt: Digest, trust: &Trust) -> Result<Answer, String> {
        let keys = trust.keys();
        let bytes = self.read(MANIFEST)?;
        let manifest = Opened::<Manifest>::authentic(&bytes, MANIFEST_TYPE, keys);
        let manifest = manifest.map_err(|problem| format!("{MANIFEST} {problem}."))?;
        trust
            .check(&manifest, "", None)
            .map_err(|problem| format!("{MANIFEST} {problem}."))?;
        // No other file holds the manifest's digest, so even its unsigned hint is checked.
        let signer = manifest
            .signer(keys)
            .and_then(|key| key.id().ok())
            .map(|id| id.to_string());
        if !manifest.claimed_signers().eq(signer.as_deref()) {
            return Err(format!(
                "{MANIFEST} names another key than the one that signed it."
            ));
        }
        let files: Vec<_> = manifest
            .predicate
            .files
            .iter()
            .map(|(name, digest)| (name.to_string(), *digest))
            .collect();
        files
            .iter()
            .try_for_each(|(name, digest)| self.check_file(name, *digest).map(drop))?;
        if !files.contains(&(bundle::RECEIPT.to_owned(), receipt)) {
            return Err(format!("{MANIFEST} belongs to another receipt."));
        }
        match bundle::evidence_in(self.0)
            .find(|name| files.iter().all(|(listed, _)| listed != name))
        {
            Some(name) => Err(format!("{name} is not part of the bundle that was signed.")),
            None => Ok(ok(format!(
                "All {} of {MANIFEST} are as exported.",
                text::count(files.len(), "file")
            ))),
        }
    }
}
