//! A witness's timestamped signature on a checkpoint: the Ed25519 form of c2sp.org/tlog-cosignature.

use std::fmt;
use std::str::FromStr;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use jiff::Timestamp;
use serde::Serialize;

use crate::model::serde_as_text;

const COSIGNATURE_V1: u8 = 4;

/// A witness's name and public key. As text, it is a verifier key.
#[derive(Clone, PartialEq, Eq)]
pub struct WitnessKey {
    pub name: String,
    key: VerifyingKey,
}

#[derive(Clone, Serialize)]
pub struct Cosignature {
    pub witness: String,
    /// By the witness's clock.
    pub at: Timestamp,
    /// As it stands in a note.
    #[serde(skip)]
    pub line: String,
}

/// The private half of a witness's key.
pub struct Cosigner {
    name: String,
    key: SigningKey,
}

/// The lines of a note that its signatures cover.
pub fn body_of(note: &str) -> &str {
    note.rfind("\n\n").map_or(note, |end| &note[..=end])
}

fn signed_message(body: &str, seconds: i64) -> Vec<u8> {
    format!("cosignature/v1\ntime {seconds}\n{body}").into_bytes()
}

impl WitnessKey {
    fn typed(&self) -> Vec<u8> {
        [&[COSIGNATURE_V1], &self.key.as_bytes()[..]].concat()
    }

    pub fn id(&self) -> u32 {
        signed_note::key_id(&self.name, &self.typed())
    }

    /// A cosignature does not cover the name, so one key under two names is one witness.
    pub fn is_same_witness(&self, other: &Self) -> bool {
        self.key == other.key
    }

    fn line(&self, seconds: i64, signature: &Signature) -> String {
        let bytes = [
            &self.id().to_be_bytes()[..],
            &seconds.to_be_bytes(),
            &signature.to_bytes(),
        ];
        format!("— {} {}\n", self.name, STANDARD.encode(bytes.concat()))
    }

    /// This witness's cosignature on `body`, if any of the lines is one. As in a checkpoint, only a line's last word
    /// is read, which survives a change of encoding.
    pub fn find(&self, body: &str, lines: &str) -> Option<Cosignature> {
        lines.lines().find_map(|line| {
            let bytes = STANDARD.decode(line.split_whitespace().last()?).ok()?;
            let stamped = bytes.strip_prefix(&self.id().to_be_bytes())?;
            let (seconds, signature) = stamped.split_first_chunk()?;
            let seconds = i64::from_be_bytes(*seconds);
            let at = Timestamp::from_second(seconds)
                .ok()
                .filter(|_| seconds > 0)?;
            let signature = Signature::from_slice(signature).ok()?;
            let message = signed_message(body, seconds);
            self.key.verify_strict(&message, &signature).ok()?;
            Some(Cosignature {
                witness: self.name.clone(),
                at,
                line: self.line(seconds, &signature),
            })
        })
    }
}

impl fmt::Display for Cosignature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.witness, self.at)
    }
}

impl fmt::Display for WitnessKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = STANDARD.encode(self.typed());
        write!(f, "{}+{:08x}+{key}", self.name, self.id())
    }
}

/// `signed_note` reads only the keys of plain signatures.
impl FromStr for WitnessKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = "a witness's verifier key is written as NAME+ID+KEY";
        let [name, id, key] = Vec::from_iter(text.trim().splitn(3, '+'))[..] else {
            return Err(malformed.to_owned());
        };
        let typed = STANDARD.decode(key).map_err(|_| malformed)?;
        let key = typed
            .strip_prefix(&[COSIGNATURE_V1])
            .ok_or("the key is not one for Ed25519 cosignatures (type 4)")?;
        let parsed = Self {
            name: name.to_owned(),
            key: VerifyingKey::try_from(key).map_err(|_| "the key is cut off or damaged")?,
        };
        if !signed_note::is_key_name_valid(name) || u32::from_str_radix(id, 16) != Ok(parsed.id()) {
            return Err("the id does not fit the name and the key".to_owned());
        }
        Ok(parsed)
    }
}

serde_as_text!(WitnessKey);

impl Cosigner {
    pub fn new(name: String, seed: &[u8; 32]) -> Self {
        Self {
            name,
            key: SigningKey::from_bytes(seed),
        }
    }

    pub fn public(&self) -> WitnessKey {
        WitnessKey {
            name: self.name.clone(),
            key: self.key.verifying_key(),
        }
    }

    /// A note's signature line. The same body and time give the same line.
    pub fn cosign(&self, body: &str, seconds: i64) -> String {
        let signature = self.key.sign(&signed_message(body, seconds));
        self.public().line(seconds, &signature)
    }
}
