//! Receipts: in-toto statements in signed DSSE envelopes, and the ledger that lists them.

pub mod bundle;
mod claims;
mod envelope;
mod key;
mod key_service;
mod keyring;
pub mod ledger;
mod predicate;
mod public_key;
mod revocation;
mod revoked_keys;
mod run;
#[cfg(test)]
mod schema;
mod signer;
mod sigstore;
mod statement;
mod test_result;
mod trust;
mod verification;

use anyhow::Context as _;
pub use bundle::Bundle;
pub use claims::Claims;
pub use envelope::{Opened, seal};
pub use key::SigningKey;
pub use key_service::{KeyService, KeyServiceSettings, KeyVersion, SIGNING_KEY, is_key_address};
pub use keyring::Keyring;
pub use public_key::PublicKey;
pub use revocation::{Prefix, Revocation};
pub use revoked_keys::{RevokedKeys, revoked_signer};
pub use signer::{Signer, TRIAL_MESSAGE};
pub use sigstore::sigstore_bundle;
use statement::Statement;
pub use statement::{PREDICATE_TYPE, REMARK_TYPE, STATEMENT_TYPE};
pub use trust::{Trust, Witnessed};
pub use verification::{Expectations, Folder, Held, Status, Verification, verify};

use crate::model::{Record, Request, Result};

/// The bytes of `receipt.json` for a settled request.
pub fn issue(record: &Record, signer: &dyn Signer) -> Result<Vec<u8>> {
    // As a `Value`, every object has its keys in order, which is the form that the digests in it cover.
    let predicate =
        serde_json::to_value(predicate::Predicate::of(record)?).context("writing a receipt")?;
    envelope::seal(
        &Statement::about(&record.request, PREDICATE_TYPE, predicate),
        signer,
    )
}

/// The envelope of something that was said about a request.
pub fn issue_remark(
    request: &Request,
    remark: &impl serde::Serialize,
    signer: &dyn Signer,
) -> Result<Vec<u8>> {
    envelope::seal(&Statement::about(request, REMARK_TYPE, remark), signer)
}
