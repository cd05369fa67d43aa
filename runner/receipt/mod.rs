//! Receipts: in-toto statements in DSSE envelopes, signed with Ed25519.

mod bundle;
mod claims;
mod envelope;
mod key;
mod statement;
mod verification;

pub use bundle::Bundle;
pub use key::{PublicKey, SigningKey};
pub use statement::Statement;
pub use verification::{Expectations, Status, Verification, verify};

use crate::model::{Record, Request, Result};

/// The bytes of `receipt.json` for a settled request.
pub fn issue(record: &Record, key: &SigningKey) -> Result<Vec<u8>> {
    envelope::seal(&Statement::of(record)?, key)
}

/// The envelope of something that was said about a request.
pub fn issue_remark(request: &Request, remark: &impl serde::Serialize, key: &SigningKey) -> Result<Vec<u8>> {
    envelope::seal(&Statement::about(request, statement::REMARK_TYPE, remark), key)
}
