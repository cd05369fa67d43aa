//! An Ed25519 public key, as SPKI PEM.

use std::path::Path;

use anyhow::Context as _;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePublicKey as _, EncodePublicKey as _};
use ed25519_dalek::{Signature, VerifyingKey};

use crate::model::{Digest, Error, InputCode, Result, Size};
use crate::text_file;

const MAX_KEY_FILE_SIZE: Size = Size(1 << 20);

#[derive(Clone, PartialEq, Eq)]
pub struct PublicKey(pub(super) VerifyingKey);

impl PublicKey {
    /// Every key in every file.
    pub fn read_all(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Self>> {
        let read = |file: &Path| {
            let keys = read_text(file).and_then(|text| match Self::parse_all(&text) {
                Some(keys) => Ok(keys),
                None if text.contains("PRIVATE KEY") => {
                    Err("holds a private key, and not a public one".to_owned())
                }
                None => Err("does not hold Ed25519 public keys in PEM".to_owned()),
            });
            keys.map_err(|problem| {
                Error::invalid(
                    InputCode::Key,
                    format!("The key file {} {problem}.", file.display()),
                    "Give the output of `proctor key show`, from the runner that signed.",
                )
            })
        };
        let keys: Result<Vec<_>> = files.into_iter().map(|file| read(file.as_ref())).collect();
        Ok(keys?.concat())
    }

    /// Takes what `key show` printed, with `--json` or without.
    pub fn parse_all(text: &str) -> Option<Vec<Self>> {
        let blocks = pem_blocks(&text.replace("\\n", "\n"), "PUBLIC KEY")
            .filter(|blocks| !blocks.is_empty())?;
        blocks
            .iter()
            .map(|pem| VerifyingKey::from_public_key_pem(pem).ok().map(Self))
            .collect()
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub fn pem(&self) -> Result<String> {
        Ok(self
            .0
            .to_public_key_pem(LineEnding::LF)
            .context("encoding the public key")?)
    }

    /// The SHA-256 of the key's SPKI encoding.
    pub fn id(&self) -> Result<Digest> {
        Ok(Digest::of(
            self.0
                .to_public_key_der()
                .context("encoding the public key")?
                .as_bytes(),
        ))
    }

    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature)
            .is_ok_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }
}

pub fn read_text(file: &Path) -> Result<String, String> {
    let bytes = text_file::read_bounded(file, MAX_KEY_FILE_SIZE)
        .map_err(|cause| format!("cannot be read: {cause}"))?;
    text_file::decode(&bytes).map_err(|_| "is not text, as a key in PEM is".to_owned())
}

/// Each block with this label, tidied of what editors, shells and mail add.
pub fn pem_blocks(text: &str, label: &str) -> Option<Vec<String>> {
    let begin = format!("-----BEGIN {label}-----");
    let end = format!("-----END {label}-----");
    let blocks = text.split(&begin).skip(1).map(|rest| {
        let body: Vec<_> = rest
            .split_once(&end)?
            .0
            .split_whitespace()
            .flat_map(str::chars)
            .collect();
        let lines: Vec<String> = body.chunks(64).map(|line| line.iter().collect()).collect();
        Some(format!("{begin}\n{}\n{end}\n", lines.join("\n")))
    });
    blocks.collect()
}
