//! DSSE, the envelope that carries a statement and its signature.

use anyhow::Context as _;
use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::statement::{STATEMENT_TYPE, Statement};
use super::{PublicKey, Signer};
use crate::model::{Digest, Result};
use crate::text_file;

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Envelope {
    pub payload_type: String,
    pub payload: String,
    #[serde(default)]
    pub signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Signature {
    /// A hint. It is not signed, so it decides nothing.
    #[serde(default)]
    pub keyid: String,
    pub sig: String,
}

/// A statement about one snapshot. It means nothing until its `signer` has been found.
pub struct Opened<P> {
    pub snapshot: Digest,
    pub predicate: P,
    payload: Vec<u8>,
    signatures: Vec<Signature>,
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    [
        format!(
            "DSSEv1 {} {PAYLOAD_TYPE} {} ",
            PAYLOAD_TYPE.len(),
            payload.len()
        )
        .as_bytes(),
        payload,
    ]
    .concat()
}

pub fn seal(statement: &impl Serialize, signer: &dyn Signer) -> Result<Vec<u8>> {
    let payload = serde_json::to_vec(statement).context("writing a statement")?;
    let sig = STANDARD.encode(signer.sign(&signed_bytes(&payload))?);
    let signature = Signature {
        keyid: signer.public().id()?.to_string(),
        sig,
    };
    let envelope = Envelope {
        payload_type: PAYLOAD_TYPE.to_owned(),
        payload: STANDARD.encode(payload),
        signatures: vec![signature],
    };
    let mut bytes = serde_json::to_vec(&envelope).context("writing an envelope")?;
    bytes.push(b'\n');
    Ok(bytes)
}

fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD
        .decode(text)
        .or_else(|_| URL_SAFE.decode(text))
        .ok()
}

impl<P: DeserializeOwned> Opened<P> {
    /// The error completes the sentence "receipt.json …".
    pub fn parse(bytes: &[u8], predicate_type: &str) -> Result<Self, String> {
        let text = text_file::decode(bytes).map_err(|_| "is not text")?;
        let envelope: Envelope = serde_json::from_str(&text)
            .map_err(|cause| format!("is not a DSSE envelope: {cause}"))?;
        if envelope.payload_type != PAYLOAD_TYPE {
            return Err(format!("does not have the payload type {PAYLOAD_TYPE}"));
        }
        let payload = decode(&envelope.payload).ok_or("has a payload that is not base64")?;
        let is_not = format!("is not a statement of the type {predicate_type}");
        let statement: Statement<P> =
            serde_json::from_slice(&payload).map_err(|cause| format!("{is_not}: {cause}"))?;
        match statement.subject.as_slice() {
            [subject]
                if statement.kind == STATEMENT_TYPE
                    && statement.predicate_type == predicate_type =>
            {
                Ok(Self {
                    snapshot: subject.digest.sha256,
                    predicate: statement.predicate,
                    payload,
                    signatures: envelope.signatures,
                })
            }
            _ => Err(format!("{is_not} about one snapshot")),
        }
    }

    /// The same, for a statement that one of the keys must have signed.
    pub fn authentic(
        bytes: &[u8],
        predicate_type: &str,
        keys: &[PublicKey],
    ) -> Result<Self, String> {
        let opened = Self::parse(bytes, predicate_type)?;
        opened
            .signer(keys)
            .ok_or("was altered, or signed by a key that is not trusted")?;
        Ok(opened)
    }

    pub fn claimed_signers(&self) -> impl Iterator<Item = &str> {
        self.signatures
            .iter()
            .map(|signature| signature.keyid.as_str())
    }

    pub fn signer<'a>(&self, keys: &'a [PublicKey]) -> Option<&'a PublicKey> {
        let message = signed_bytes(&self.payload);
        let signatures: Vec<_> = self
            .signatures
            .iter()
            .take(16)
            .filter_map(|signature| decode(&signature.sig))
            .collect();
        keys.iter().find(|key| {
            signatures
                .iter()
                .any(|signature| key.has_signed(&message, signature))
        })
    }
}
