//! A signer that waits out its key service's outage, for a result that is nowhere stored until it is signed.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::context::Context;
use crate::machine::locked;
use crate::model::Result;
use crate::receipt::{
    KeyService, KeyVersion, Keyring, PublicKey, RevokedKeys, Signer, TRIAL_MESSAGE,
};

const PAUSE: Duration = Duration::from_millis(500);

pub(super) struct PatientSigner {
    context: Arc<Context>,
    service: Arc<KeyService>,
    version: Mutex<KeyVersion>,
}

impl PatientSigner {
    pub fn new(context: Arc<Context>, service: Arc<KeyService>, version: KeyVersion) -> Self {
        Self {
            context,
            service,
            version: Mutex::new(version),
        }
    }

    fn sign_once(&self, message: &[u8]) -> Result<Vec<u8>> {
        let revoked = RevokedKeys::of(&Keyring(&self.context.keys));
        let version = locked(&self.version).clone();
        self.service.signer(&version, &revoked)?.sign(message)
    }

    /// Waiting for a version that is revoked or retired would never end.
    fn follow_rotation(&self) -> Result<()> {
        if let Ok(latest) = self.service.ask_for_latest() {
            Keyring(&self.context.keys).remember_version(&self.service.name, &latest)?;
            *locked(&self.version) = latest;
        }
        Ok(())
    }
}

impl Signer for PatientSigner {
    fn public(&self) -> PublicKey {
        locked(&self.version).public.clone()
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        match self.sign_once(message) {
            Err(fault) if fault.is_about_signer() => {
                tracing::warn!(%fault, "a result waits for the signer")
            }
            signed => return signed,
        }
        // Waiting for this very message would never end either, if the service refuses it for its size.
        while self.sign_once(TRIAL_MESSAGE).is_err() {
            self.context.stop_if_interrupted()?;
            std::thread::sleep(PAUSE);
            self.follow_rotation()?;
        }
        self.sign_once(message)
    }
}
