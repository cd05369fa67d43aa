//! A signer that waits out its key service's outage, for a result that is nowhere stored until it is signed.

use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use crate::model::Result;
use crate::receipt::{
    KeyService, KeyVersion, Keyring, PublicKey, RevokedKeys, Signer, TRIAL_MESSAGE,
};

const PAUSE: Duration = Duration::from_millis(500);

pub(super) struct PatientSigner {
    pub context: Arc<Context>,
    pub service: Arc<KeyService>,
    pub version: KeyVersion,
}

impl PatientSigner {
    /// The message names this version, so waiting for a service that has retired it would never end.
    fn is_superseded(&self) -> bool {
        (self.service.ask_for_latest()).is_ok_and(|latest| latest != self.version)
    }
}

impl Signer for PatientSigner {
    fn public(&self) -> PublicKey {
        self.version.public.clone()
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        let revoked = RevokedKeys::of(&Keyring(&self.context.keys));
        let signer = self.service.signer(&self.version, &revoked)?;
        match signer.sign(message) {
            Err(fault) if fault.is_about_signer() => {
                tracing::warn!(%fault, "a result waits for the signer")
            }
            signed => return signed,
        }
        // Waiting for this very message would never end either, if the service refuses it for its size.
        while signer.sign(TRIAL_MESSAGE).is_err() && !self.is_superseded() {
            self.context.stop_if_interrupted()?;
            std::thread::sleep(PAUSE);
        }
        signer.sign(message)
    }
}
