//! Digests and ids.

use std::str::FromStr;
use std::{fmt, io};

use sha2::Digest as _;

use super::{Error, InputCode, Result, serde_as_text};

macro_rules! hex_id {
    ($(#[$meta:meta])* $name:ident, $length:literal) => {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $length]);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&hex::encode(self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let mut bytes = [0; $length];
                hex::decode_to_slice(text, &mut bytes)
                    .map_err(|_| format!("expected {} hex digits", $length * 2))?;
                Ok(Self(bytes))
            }
        }

        serde_as_text!($name);
    };
}

hex_id!(
    /// A SHA-256 digest. Format it with `{:.12}` for the short form.
    #[derive(Default)]
    Digest, 32
);
hex_id!(RequestId, 16);
hex_id!(
    /// One proctor process that holds scratch space or runs checks.
    RunnerId, 8
);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }

    /// The digest of a value's compact JSON, with the keys of each object in order.
    pub fn of_json(value: &impl serde::Serialize) -> Self {
        Self::of(serde_json::json!(value).to_string())
    }
}

#[derive(Clone, Default)]
pub struct Hasher(sha2::Sha256);

impl Hasher {
    pub fn with_prefix(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha2::Sha256::new_with_prefix(bytes))
    }

    pub fn update(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.update(bytes);
    }

    /// Hashes the rest of `source` too.
    pub fn finish_reading(mut self, mut source: impl io::Read) -> io::Result<Digest> {
        let mut chunk = vec![0; 64 * 1024];
        loop {
            match source.read(&mut chunk) {
                Ok(0) => return Ok(self.finish()),
                Ok(count) => self.update(&chunk[..count]),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
    }

    pub fn finish(self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

/// The start of an id, as a user typed it.
#[derive(Clone, Debug)]
pub struct IdPrefix(String);

impl IdPrefix {
    pub fn parse(text: &str) -> Result<Self> {
        let digits = text.trim();
        if digits.is_empty() || digits.len() > 64 || !digits.bytes().all(|b| b.is_ascii_hexdigit())
        {
            return Err(Error::invalid(
                InputCode::Id,
                format!("`{text}` is not an id."),
                "Give an id's hex digits, or enough of the first ones to be unique. `proctor list` shows them.",
            ));
        }
        Ok(Self(digits.to_ascii_lowercase()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<RequestId> for IdPrefix {
    fn from(id: RequestId) -> Self {
        Self(id.to_string())
    }
}

impl From<Digest> for IdPrefix {
    fn from(id: Digest) -> Self {
        Self(id.to_string())
    }
}
