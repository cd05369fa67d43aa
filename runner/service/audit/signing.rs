//! The key that signs, and those that did.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Digest, Error, InputCode, Request, Result};
use crate::receipt::ledger::Entry;
use crate::receipt::{self, Keyring, PublicKey, Signer as _, SigningKey};
use crate::service::{Service, get_or_try};
use crate::store::Transaction;

const OPERATORS_KEY: &str = "PROCTOR_SIGNING_KEY";
const HOW_TO_SUPPLY: &str =
    "Set PROCTOR_SIGNING_KEY to the path of a file made as with `openssl genpkey -algorithm ed25519`.";

#[derive(Serialize, Deserialize)]
pub struct KeyReport {
    /// Of the key that signs now.
    pub id: Digest,
    /// That key, followed by the earlier ones if they were asked for.
    pub pem: String,
}

#[derive(Serialize)]
pub struct Rotated {
    pub id: Digest,
    pub pem: String,
    pub retired: Digest,
}

impl Service {
    pub(super) fn keyring(&self) -> Keyring<'_> {
        Keyring(&self.surroundings.keys)
    }

    pub(super) fn operators_key(&self) -> Result<Option<PathBuf>> {
        let value = self.surroundings.variables.get(OPERATORS_KEY).filter(|value| !value.is_empty());
        if value.is_some_and(|value| value.to_string_lossy().contains("-----")) {
            let message = format!("{OPERATORS_KEY} holds a key, and must name a file.");
            return Err(Error::invalid(InputCode::Key, message, HOW_TO_SUPPLY));
        }
        Ok(value.map(PathBuf::from))
    }

    pub(in crate::service) fn key(&self) -> Result<&SigningKey> {
        get_or_try(&self.key, || {
            self.store()?;
            let supplied = self.operators_key()?;
            let key =
                supplied.map_or_else(|| self.keyring().current(), |file| SigningKey::read(&file, HOW_TO_SUPPLY))?;
            self.keyring().remember(&key.public()).map(|()| key)
        })
    }

    /// Those in the files, or with no file every key that has signed here.
    pub(super) fn trusted_keys(&self, files: &[PathBuf]) -> Result<Vec<PublicKey>> {
        match files {
            [] => self.keyring().public_keys(),
            _ => PublicKey::read_all(files.iter().map(|file| self.surroundings.folder.join(file))),
        }
    }

    pub fn public_key(&self, with_earlier: bool) -> Result<KeyReport> {
        let current = self.key()?.public();
        let earlier = if with_earlier { self.keyring().public_keys()? } else { Vec::new() };
        let keys = [&current].into_iter().chain(earlier.iter().filter(|key| **key != current));
        Ok(KeyReport { id: current.id()?, pem: keys.map(PublicKey::pem).collect::<Result<_>>()? })
    }

    pub fn rotate_key(&self) -> Result<Rotated> {
        if self.operators_key()?.is_some() {
            return Err(Error::invalid(
                InputCode::Key,
                format!("The signing key comes from {OPERATORS_KEY}, so proctor cannot replace it."),
                "Point the variable at a new key. The store remembers the public half of the old one.",
            ));
        }
        self.store()?;
        let (retired, current) = self.keyring().rotate()?;
        Ok(Rotated { id: current.id()?, pem: current.pem()?, retired: retired.id()? })
    }

    /// Signs what someone said about a request, such as a review, and puts it in the ledger. Returns the
    /// envelope, for the caller to store in the same transaction.
    pub(in crate::service) fn attest(
        &self,
        transaction: &Transaction,
        request: &Request,
        remark: &impl Serialize,
    ) -> Result<Vec<u8>> {
        let envelope = receipt::issue_remark(request, remark, self.key()?)?;
        transaction.append(&Entry::Remark {
            request: request.id,
            envelope: Digest::of(&envelope),
            at: Timestamp::now(),
        })?;
        Ok(envelope)
    }
}
