//! An envelope as a Sigstore bundle, version 0.3, with a key that the verifier brings and no transparency log.

use anyhow::Context as _;
use serde_json::json;

use super::envelope::Envelope;
use crate::model::Result;

const MEDIA_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";

/// Wraps what `envelope::seal` wrote. Nothing is signed anew.
pub fn sigstore_bundle(envelope: &[u8]) -> Result<Vec<u8>> {
    let envelope: Envelope = serde_json::from_slice(envelope).context("reading an envelope")?;
    let signature = envelope.signatures.first();
    let signature = signature.context("reading an envelope that has no signature")?;
    let bundle = json!({
        "mediaType": MEDIA_TYPE,
        "verificationMaterial": { "publicKey": { "hint": signature.keyid } },
        "dsseEnvelope": {
            "payloadType": envelope.payload_type,
            "payload": envelope.payload,
            // cosign passes over a signature whose `keyid` is not in its own form.
            "signatures": [{ "sig": signature.sig }],
        },
    });
    Ok(format!("{bundle}\n").into_bytes())
}
