//! An Ed25519 private key, as PKCS #8 PEM.

use std::path::Path;

use anyhow::Context as _;
use ed25519_dalek::Signer as _;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey as _, EncodePrivateKey as _, KeypairBytes};

use super::Signer;
use super::public_key::{PublicKey, pem_blocks, read_text};
use crate::machine;
use crate::model::{Error, InputCode, Result};

#[derive(Clone)]
pub struct SigningKey(ed25519_dalek::SigningKey);

impl SigningKey {
    pub fn generate_pem() -> Result<String> {
        // OpenSSL cannot read the later form, which carries the public key too.
        let pair = KeypairBytes {
            secret_key: machine::random()?,
            public_key: None,
        };
        Ok(pair
            .to_pkcs8_pem(LineEnding::LF)
            .context("encoding a new key")?
            .to_string())
    }

    pub fn read(file: &Path, remedy: &str) -> Result<Self> {
        let key = read_text(file).and_then(|text| {
            let blocks = pem_blocks(&text, "PRIVATE KEY");
            let key = blocks
                .and_then(|blocks| ed25519_dalek::SigningKey::from_pkcs8_pem(blocks.first()?).ok());
            key.ok_or_else(|| "is not an unencrypted Ed25519 private key in PEM".to_owned())
        });
        key.map(Self).map_err(|problem| {
            Error::invalid(
                InputCode::Key,
                format!("The signing key {} {problem}.", file.display()),
                remedy,
            )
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
