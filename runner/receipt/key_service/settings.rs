//! Which key service the variables name. Reading them calls nothing.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::driver::{Driver, misconfigured};
use super::login::Login;
use super::pkcs11::Token;
use super::pkcs11_uri::Pkcs11Uri;
use super::vault::{Vault, VaultSettings};
use crate::model::Result;

pub const SIGNING_KEY: &str = "PROCTOR_SIGNING_KEY";
const TIMEOUT: &str = "PROCTOR_SIGNING_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT_SECONDS: u64 = 600;

pub struct KeyServiceSettings {
    place: Place,
    pub(super) timeout: Duration,
}

enum Place {
    Token(Pkcs11Uri),
    Vault(VaultSettings),
}

/// A mistyped address counts too, because an error about a file would quote it, with its PIN.
pub fn is_key_address(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    ["pkcs11:", "hashivault:", "://", "pin-value"]
        .iter()
        .any(|mark| value.contains(mark))
}

fn timeout_in(variables: &BTreeMap<String, OsString>) -> Result<Duration> {
    let Some(value) = variables.get(TIMEOUT).filter(|value| !value.is_empty()) else {
        return Ok(DEFAULT_TIMEOUT);
    };
    let seconds = value.to_string_lossy().trim().parse().ok();
    let seconds = seconds.filter(|seconds| (1..=MAX_TIMEOUT_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs).ok_or_else(|| {
        misconfigured(
            format!("{TIMEOUT} is not a number of seconds from 1 to {MAX_TIMEOUT_SECONDS}"),
            "Correct it, or unset it.",
        )
    })
}

impl KeyServiceSettings {
    /// `None` where the key is a file.
    pub fn read(
        variables: &BTreeMap<String, OsString>,
        home: impl FnOnce() -> Option<PathBuf>,
    ) -> Result<Option<Self>> {
        let value = variables
            .get(SIGNING_KEY)
            .map(|value| value.to_string_lossy());
        let Some(address) = value.filter(|value| is_key_address(value)) else {
            return Ok(None);
        };
        let (scheme, rest) = address.trim().split_once(':').unwrap_or_default();
        let place = match (&*scheme.to_ascii_lowercase(), rest.strip_prefix("//")) {
            ("pkcs11", _) => Place::Token(Pkcs11Uri::parse(rest)?),
            ("hashivault", Some(key)) => {
                Place::Vault(VaultSettings::read(key, variables, home().as_deref())?)
            }
            _ => {
                return Err(misconfigured(
                    format!("{SIGNING_KEY} is an address of a kind that proctor does not know"),
                    "Set it to a `pkcs11:` URI, to `hashivault://NAME`, or to the path of a file.",
                ));
            }
        };
        Ok(Some(Self {
            place,
            timeout: timeout_in(variables)?,
        }))
    }

    /// The address, with nothing secret in it.
    pub fn name(&self) -> String {
        match &self.place {
            Place::Token(uri) => uri.name.clone(),
            Place::Vault(vault) => format!("hashivault://{}", vault.key),
        }
    }

    fn login(&self) -> Option<&Login> {
        match &self.place {
            Place::Token(uri) => uri.pin.as_ref(),
            Place::Vault(vault) => vault.token.as_ref(),
        }
    }

    pub fn login_file(&self) -> Option<&Path> {
        self.login()?.file()
    }

    /// The PIN or the token, as it is now.
    pub fn secret(&self) -> Option<String> {
        self.login()?.read().ok()
    }

    pub(super) fn driver(&self) -> Result<Arc<dyn Driver>> {
        Ok(match &self.place {
            Place::Token(uri) => Arc::new(Token::new(uri.clone())),
            Place::Vault(vault) => Arc::new(Vault::new(vault.clone(), self.timeout)?),
        })
    }
}
