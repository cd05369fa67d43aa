//! A private key in a PEM file: Ed25519 in PKCS #8, or ECDSA P-256 in PKCS #8 or SEC 1.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context as _;
use ed25519_dalek::Signer as _;
use ed25519_dalek::pkcs8::KeypairBytes;
use pkcs8::{EncodePrivateKey as _, LineEnding, PrivateKeyInfoRef, SecretDocument};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use sec1::EcPrivateKey;

use super::Signer;
use super::public_key::{PublicKey, pem_blocks, read_text};
use crate::machine;
use crate::model::{Error, InputCode, Result};

#[derive(Clone)]
pub struct SigningKey {
    secret: Secret,
    public: PublicKey,
}

#[derive(Clone)]
enum Secret {
    Ed25519(Arc<ed25519_dalek::SigningKey>),
    P256(Arc<EcdsaKeyPair>),
}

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
            Self::parse(&text).ok_or_else(|| {
                "is not an unencrypted Ed25519 or ECDSA P-256 private key in PEM".to_owned()
            })
        });
        key.map_err(|problem| {
            Error::invalid(
                InputCode::Key,
                format!("The signing key {} {problem}.", file.display()),
                remedy,
            )
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let block = |label| {
            let (_, document) = SecretDocument::from_pem(pem_blocks(text, label)?.first()?).ok()?;
            Some(document)
        };
        let Some(document) = block("PRIVATE KEY") else {
            return Self::p256(block("EC PRIVATE KEY")?.as_bytes());
        };
        let info: PrivateKeyInfoRef = document.decode_msg().ok()?;
        if info.algorithm.oid != ed25519_dalek::pkcs8::ALGORITHM_OID {
            return Self::p256(info.private_key.as_bytes());
        }
        let key = ed25519_dalek::SigningKey::try_from(info).ok()?;
        Some(Self {
            public: PublicKey::Ed25519(key.verifying_key()),
            secret: Secret::Ed25519(Arc::new(key)),
        })
    }

    /// ring checks that the two halves belong together, which refuses a key on any other curve.
    fn p256(sec1: &[u8]) -> Option<Self> {
        let key = EcPrivateKey::try_from(sec1).ok()?;
        let point = key.public_key?;
        let pair = EcdsaKeyPair::from_private_key_and_public_key(
            &ECDSA_P256_SHA256_ASN1_SIGNING,
            key.private_key,
            point,
            &SystemRandom::new(),
        );
        Some(Self {
            secret: Secret::P256(Arc::new(pair.ok()?)),
            public: PublicKey::p256(point)?,
        })
    }
}

impl Signer for SigningKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        match &self.secret {
            Secret::Ed25519(key) => Ok(key.sign(message).to_bytes().to_vec()),
            Secret::P256(pair) => {
                let signature = pair.sign(&SystemRandom::new(), message).ok();
                let signature = signature.context("drawing a nonce for a signature")?;
                Ok(signature.as_ref().to_vec())
            }
        }
    }

    fn public(&self) -> PublicKey {
        self.public.clone()
    }
}
