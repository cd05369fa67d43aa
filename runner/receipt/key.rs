//! Ed25519 keys, as PKCS #8 and SPKI PEM.

use std::io::Write as _;
use std::path::Path;

use anyhow::Context as _;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{
    DecodePrivateKey as _, DecodePublicKey as _, EncodePrivateKey as _, EncodePublicKey as _, KeypairBytes,
};
use ed25519_dalek::{Signature, Signer as _, VerifyingKey};

use crate::machine;
use crate::model::{Digest, Error, InputCode, Result, Size};

const LARGEST_KEY_FILE: Size = Size(1 << 20);

pub struct SigningKey(ed25519_dalek::SigningKey);

#[derive(Clone, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

impl SigningKey {
    pub fn load_or_create(file: &Path) -> Result<Self> {
        if !file.exists() {
            create(file).with_context(|| format!("creating the signing key {}", file.display()))?;
        }
        let blocks = pem_blocks(file, "PRIVATE KEY");
        let key = blocks.and_then(|blocks| ed25519_dalek::SigningKey::from_pkcs8_pem(blocks.first()?).ok());
        key.map(Self).ok_or_else(|| {
            Error::invalid(
                InputCode::Key,
                format!("The signing key {} cannot be read as an Ed25519 private key in PEM.", file.display()),
                "Restore it from a backup, or move it away to have a new one made.",
            )
        })
    }

    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }
}

/// When two processes race, the first key stays and both use it.
fn create(file: &Path) -> anyhow::Result<()> {
    let secret_key = machine::random().map_err(|fault| anyhow::anyhow!("{fault}"))?;
    // OpenSSL cannot read the later form, which carries the public key too.
    let pem = KeypairBytes { secret_key, public_key: None }.to_pkcs8_pem(LineEnding::LF)?;
    let folder = file.parent().unwrap_or(Path::new("."));
    let mut staged = tempfile::NamedTempFile::new_in(folder)?;
    staged.write_all(pem.as_bytes())?;
    staged.as_file().sync_all()?;
    match staged.persist_noclobber(file) {
        Err(fault) if fault.error.kind() != std::io::ErrorKind::AlreadyExists => Err(fault.error.into()),
        _ => Ok(std::fs::File::open(folder)?.sync_all()?),
    }
}

impl PublicKey {
    /// Every key in a file.
    pub fn read_all(file: &Path) -> Result<Vec<Self>> {
        let blocks = pem_blocks(file, "PUBLIC KEY").filter(|blocks| !blocks.is_empty());
        let keys = blocks.and_then(|blocks| {
            blocks.iter().map(|pem| VerifyingKey::from_public_key_pem(pem).ok().map(Self)).collect()
        });
        keys.ok_or_else(|| {
            let problem = if file.exists() { "does not hold Ed25519 public keys in PEM" } else { "does not exist" };
            Error::invalid(
                InputCode::Key,
                format!("The key file {} {problem}.", file.display()),
                "Give the output of `proctor key show`, from the runner that signed the receipt.",
            )
        })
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

/// Each block with this label, tidied of what editors, shells and mail add.
fn pem_blocks(file: &Path, label: &str) -> Option<Vec<String>> {
    let text = crate::text_file::decode(&crate::text_file::read_bounded(file, LARGEST_KEY_FILE).ok()?).ok()?;
    let (begin, end) = (format!("-----BEGIN {label}-----"), format!("-----END {label}-----"));
    let blocks = text.split(&begin).skip(1).map(|rest| {
        let body: Vec<_> = rest.split_once(&end)?.0.split_whitespace().flat_map(str::chars).collect();
        let lines: Vec<String> = body.chunks(64).map(|line| line.iter().collect()).collect();
        Some(format!("{begin}\n{}\n{end}\n", lines.join("\n")))
    });
    blocks.collect()
}
