//! An Ed25519 or ECDSA P-256 public key, as SPKI PEM.

use std::path::Path;

use anyhow::Context as _;
use ed25519_dalek::{Signature, VerifyingKey};
use pkcs8::der::asn1::BitStringRef;
use pkcs8::{
    AlgorithmIdentifierRef, Document, EncodePublicKey as _, LineEnding, ObjectIdentifier,
    SubjectPublicKeyInfoRef,
};
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};

use crate::model::{Digest, Error, InputCode, Result, Size};
use crate::text_file;

const MAX_KEY_FILE_SIZE: Size = Size(1 << 20);
const EC_PUBLIC_KEY: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");
pub(super) const P256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7");
const UNCOMPRESSED: u8 = 4;

#[derive(Clone, PartialEq, Eq)]
pub enum PublicKey {
    Ed25519(VerifyingKey),
    /// An uncompressed point. It signs a message's SHA-256, and its signatures are in DER.
    P256([u8; 65]),
}

impl PublicKey {
    /// Every key in every file.
    pub fn read_all(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Self>> {
        let read = |file: &Path| {
            let keys = read_text(file).and_then(|text| match Self::parse_all(&text) {
                Some(keys) => Ok(keys),
                None if text.contains("PRIVATE KEY") => {
                    Err("holds a private key, and not a public one".to_owned())
                }
                None => Err("does not hold Ed25519 or ECDSA P-256 public keys in PEM".to_owned()),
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
        blocks.iter().map(|pem| Self::parse(pem)).collect()
    }

    fn parse(pem: &str) -> Option<Self> {
        let (_, document) = Document::from_pem(pem).ok()?;
        let info: SubjectPublicKeyInfoRef = document.decode_msg().ok()?;
        if info.algorithm.assert_oids(EC_PUBLIC_KEY, P256).is_ok() {
            Self::p256(info.subject_public_key.as_bytes()?)
        } else {
            VerifyingKey::try_from(info).ok().map(Self::Ed25519)
        }
    }

    pub(super) fn ed25519(point: &[u8]) -> Option<Self> {
        VerifyingKey::try_from(point).ok().map(Self::Ed25519)
    }

    /// Whether the point is on the curve is checked with each signature.
    pub(super) fn p256(point: &[u8]) -> Option<Self> {
        let point: [u8; 65] = point.try_into().ok()?;
        (point[0] == UNCOMPRESSED).then_some(Self::P256(point))
    }

    pub fn algorithm(&self) -> &'static str {
        match self {
            Self::Ed25519(_) => "ed25519",
            Self::P256(_) => "ecdsa-p256",
        }
    }

    pub(super) fn spki(&self) -> Result<Document> {
        let encode = || -> pkcs8::spki::Result<Document> {
            match self {
                Self::Ed25519(key) => key.to_public_key_der(),
                Self::P256(point) => Document::try_from(SubjectPublicKeyInfoRef {
                    algorithm: AlgorithmIdentifierRef {
                        oid: EC_PUBLIC_KEY,
                        parameters: Some((&P256).into()),
                    },
                    subject_public_key: BitStringRef::from_bytes(point)?,
                }),
            }
        };
        Ok(encode().context("encoding the public key")?)
    }

    pub fn pem(&self) -> Result<String> {
        let pem = self.spki()?.to_pem("PUBLIC KEY", LineEnding::LF);
        Ok(pem.context("encoding the public key")?)
    }

    /// The SHA-256 of the key's SPKI encoding.
    pub fn id(&self) -> Result<Digest> {
        Ok(Digest::of(self.spki()?.as_bytes()))
    }

    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        match self {
            Self::Ed25519(key) => Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify_strict(message, &signature).is_ok()),
            Self::P256(point) => UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, point)
                .verify(message, signature)
                .is_ok(),
        }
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
