//! What each kind of key service must do, and the two ways in which it fails.

use std::fmt::Display;

use crate::model::{DeclineCode, Error, InputCode, Result};
use crate::receipt::PublicKey;

#[derive(Clone, PartialEq, Eq)]
pub struct KeyVersion {
    pub public: PublicKey,
    /// 0 where the service has no versions.
    pub number: u64,
}

/// Either call may block for ever. No error holds a PIN, a token, a host or a path, since a team's members see it.
pub trait Driver: Send + Sync {
    fn latest(&self) -> Result<KeyVersion>;

    /// A signature in the form that `PublicKey::has_signed` takes. The caller checks it.
    fn sign(&self, key: &KeyVersion, message: &[u8]) -> Result<Vec<u8>>;
}

/// It may pass with no change to proctor's settings.
pub fn outage(cause: impl Display, remedy: &str) -> Error {
    Error::declined(
        DeclineCode::SignerUnavailable,
        format!("Nothing can be signed: {cause}."),
        remedy,
    )
}

pub fn misconfigured(cause: impl Display, remedy: &str) -> Error {
    Error::invalid(
        InputCode::Key,
        format!("The signing key cannot be used: {cause}."),
        remedy,
    )
}
