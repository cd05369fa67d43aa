//! Ed25519 keys, as PKCS #8 and SPKI PEM.

use std::path::Path;

use anyhow::Context as _;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{
    DecodePrivateKey as _, DecodePublicKey as _, EncodePrivateKey as _, EncodePublicKey as _, KeypairBytes,
};
use ed25519_dalek::{Signature, Signer as _, VerifyingKey};

use super::Signer;
use crate::model::{Digest, Error, InputCode, Result, Size};
use crate::{machine, text_file};

const MAX_KEY_FILE: Size = Size(1 << 20);

#[derive(Clone)]
pub struct SigningKey(ed25519_dalek::SigningKey);

#[derive(Clone, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

impl SigningKey {
    pub fn generate_pem() -> Result<String> {
        // OpenSSL cannot read the later form, which carries the public key too.
        let pair = KeypairBytes { secret_key: machine::random()?, public_key: None };
        Ok(pair.to_pkcs8_pem(LineEnding::LF).context("encoding a new key")?.to_string())
    }

    pub fn read(file: &Path, remedy: &str) -> Result<Self> {
        let key = read_text(file).and_then(|text| {
            let blocks = pem_blocks(&text, "PRIVATE KEY");
            let key = blocks.and_then(|blocks| ed25519_dalek::SigningKey::from_pkcs8_pem(blocks.first()?).ok());
            key.ok_or_else(|| "is not an unencrypted Ed25519 private key in PEM".to_owned())
        });
        key.map(Self).map_err(|problem| {
            Error::invalid(InputCode::Key, format!("The signing key {} {problem}.", file.display()), remedy)
        })
    }
}

impl Signer for SigningKey {
    fn sign(&self, message: &[u8]) -> Result<[u8; 64]> {
        Ok(self.0.sign(message).to_bytes())
    }

    fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }
}

impl PublicKey {
    /// Every key in every file.
    pub fn read_all(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Self>> {
        let read = |file: &Path| {
            let keys = read_text(file).and_then(|text| match Self::parse_all(&text) {
                Some(keys) => Ok(keys),
                None if text.contains("PRIVATE KEY") => Err("holds a private key, and not a public one".to_owned()),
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
        Ok(files.into_iter().map(|file| read(file.as_ref())).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Takes what `key show` printed, with `--json` or without.
    pub fn parse_all(text: &str) -> Option<Vec<Self>> {
        let blocks = pem_blocks(&text.replace("\\n", "\n"), "PUBLIC KEY").filter(|blocks| !blocks.is_empty())?;
        blocks.iter().map(|pem| VerifyingKey::from_public_key_pem(pem).ok().map(Self)).collect()
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub fn pem(&self) -> Result<String> {
        Ok(self.0.to_public_key_pem(LineEnding::LF).context("encoding the public key")?)
    }

    /// The SHA-256 of the key's SPKI encoding.
    pub fn id(&self) -> Result<Digest> {
        Ok(Digest::of(self.0.to_public_key_der().context("encoding the public key")?.as_bytes()))
    }

    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature).is_ok_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }
}

fn read_text(file: &Path) -> Result<String, String> {
    let bytes = text_file::read_bounded(file, MAX_KEY_FILE).map_err(|cause| format!("cannot be read: {cause}"))?;
    text_file::decode(&bytes).map_err(|_| "is not text, as a key in PEM is".to_owned())
}

/// Each block with this label, tidied of what editors, shells and mail add.
fn pem_blocks(text: &str, label: &str) -> Option<Vec<String>> {
    let (begin, end) = (format!("-----BEGIN {label}-----"), format!("-----END {label}-----"));
    let blocks = text.split(&begin).skip(1).map(|rest| {
        let body: Vec<_> = rest.split_once(&end)?.0.split_whitespace().flat_map(str::chars).collect();
        let lines: Vec<String> = body.chunks(64).map(|line| line.iter().collect()).collect();
        Some(format!("{begin}\n{}\n{end}\n", lines.join("\n")))
    });
    blocks.collect()
}
