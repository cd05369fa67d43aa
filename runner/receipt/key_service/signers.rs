//! A process's one connection to its key service, and a signer for each version of the key.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;

use super::driver::{Driver, KeyVersion, outage};
use super::settings::KeyServiceSettings;
use super::watchdog::Watchdog;
use crate::machine::locked;
use crate::model::{DeclineCode, Error, Result};
use crate::receipt::{PublicKey, RevokedKeys, Signer};

/// How long a rotation may go unnoticed.
const MAX_KEY_AGE: Duration = Duration::from_secs(30);

pub struct KeyService {
    pub name: String,
    connection: Arc<Connection>,
    signers: OnceCell<Box<Listed>>,
}

struct Connection {
    driver: Arc<dyn Driver>,
    watchdog: Watchdog,
    latest: Mutex<Option<(KeyVersion, Instant)>>,
}

/// A list that only grows, so that a signer stays borrowed while the key is rotated.
struct Listed {
    version: KeyVersion,
    signer: Arc<dyn Signer>,
    next: OnceCell<Box<Listed>>,
}

struct ServiceKey {
    version: KeyVersion,
    connection: Arc<Connection>,
}

impl KeyService {
    /// Calls nothing yet.
    pub fn new(settings: &KeyServiceSettings) -> Result<Self> {
        Ok(Self::with_driver(
            settings.name(),
            settings.driver()?,
            settings.timeout,
        ))
    }

    fn with_driver(name: String, driver: Arc<dyn Driver>, timeout: Duration) -> Self {
        let connection = Connection {
            driver,
            watchdog: Watchdog::new(timeout),
            latest: Mutex::default(),
        };
        Self {
            name,
            connection: Arc::new(connection),
            signers: OnceCell::new(),
        }
    }

    /// The latest version, if the service named it a moment ago and nothing has failed since.
    pub fn recent(&self) -> Option<KeyVersion> {
        let (version, asked) = locked(&self.connection.latest).clone()?;
        (asked.elapsed() < MAX_KEY_AGE).then_some(version)
    }

    pub fn ask_for_latest(&self) -> Result<KeyVersion> {
        let driver = self.connection.driver.clone();
        let version = self.connection.watchdog.run(move || driver.latest())?;
        *locked(&self.connection.latest) = Some((version.clone(), Instant::now()));
        Ok(version)
    }

    pub fn signer(&self, version: &KeyVersion, revoked: &RevokedKeys) -> Result<&dyn Signer> {
        let new = || -> Result<_> {
            let key = ServiceKey {
                version: version.clone(),
                connection: self.connection.clone(),
            };
            Ok(Box::new(Listed {
                version: version.clone(),
                signer: revoked.guard(Arc::new(key))?,
                next: OnceCell::new(),
            }))
        };
        let mut listed = self.signers.get_or_try_init(new)?;
        while listed.version != *version {
            listed = listed.next.get_or_try_init(new)?;
        }
        Ok(&*listed.signer)
    }
}

impl Signer for ServiceKey {
    fn public(&self) -> PublicKey {
        self.version.public.clone()
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        let driver = self.connection.driver.clone();
        let version = self.version.clone();
        let message = message.to_vec();
        let signed = self.connection.watchdog.run(move || {
            let signature = driver.sign(&version, &message)?;
            // A receipt never changes, so one with a bad signature would stay bad.
            if !version.public.has_signed(&message, &signature) {
                return Err(outage(
                    "the key service gave a signature that its public key does not verify",
                    "If the key was just replaced, try again. Otherwise check that its two halves belong together.",
                ));
            }
            Ok(signature)
        });
        signed.map_err(|fault| {
            // The version may have been retired.
            *locked(&self.connection.latest) = None;
            match fault {
                // It is not the input of whoever asked that is wrong.
                Error::Invalid {
                    message, remedy, ..
                } => Error::declined(DeclineCode::SignerUnavailable, message, remedy),
                other => other,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::receipt::{Keyring, SigningKey};

    /// Names one key, and signs with another.
    struct Mismatched([SigningKey; 2]);

    impl Driver for Mismatched {
        fn latest(&self) -> Result<KeyVersion> {
            Ok(KeyVersion {
                public: self.0[0].public(),
                number: 1,
            })
        }

        fn sign(&self, _: &KeyVersion, message: &[u8]) -> Result<Vec<u8>> {
            self.0[1].sign(message)
        }
    }

    #[test]
    fn a_signature_by_another_key_is_not_used_and_the_key_is_asked_for_again() {
        let keys = [(); 2].map(|()| {
            Keyring(tempfile::tempdir().unwrap().path())
                .current()
                .unwrap()
        });
        let service = KeyService::with_driver(
            String::new(),
            Arc::new(Mismatched(keys)),
            Duration::from_secs(60),
        );
        let version = service.ask_for_latest().unwrap();
        assert!(service.recent().is_some());
        let revoked = RevokedKeys::of(&Keyring("/nowhere".as_ref()));
        let fault = service
            .signer(&version, &revoked)
            .unwrap()
            .sign(b"text")
            .unwrap_err();
        assert!(fault.is_about_signer() && fault.to_string().contains("does not verify"));
        assert!(service.recent().is_none());
    }
}
