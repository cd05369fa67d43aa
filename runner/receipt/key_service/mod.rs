//! Keys that proctor can sign with and cannot read: in a PKCS #11 token, or in Vault's transit engine.

mod driver;
mod login;
mod pkcs11;
mod pkcs11_uri;
mod settings;
mod signers;
mod vault;
mod watchdog;

pub use driver::KeyVersion;
pub use settings::{KeyServiceSettings, SIGNING_KEY, is_key_address};
pub use signers::KeyService;
