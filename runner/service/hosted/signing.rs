//! Signing the receipts that were left waiting while the signer was down.

use std::time::Duration;

use super::host::{Host, contained};
use crate::model::Result;

const PAUSE: Duration = Duration::from_secs(1);
const TICKS: u32 = 10;

impl Host {
    /// Returns once the server is draining.
    pub(super) fn sign_what_waits(&self) {
        let mut logged = None;
        loop {
            // Stopping must not take a whole pause.
            for _ in 0..TICKS {
                if self.is_draining() {
                    return;
                }
                std::thread::sleep(PAUSE / TICKS);
            }
            let fault = contained(|| self.sign_for_each_team()).err();
            let fault = fault.map(|fault| self.redact(&fault.to_string()));
            match &fault {
                same if *same == logged => {}
                Some(fault) => tracing::error!(fault, "receipts wait for the signer"),
                None => tracing::info!("no receipt waits for the signer any longer"),
            }
            logged = fault;
        }
    }

    fn sign_for_each_team(&self) -> Result<()> {
        let mut last_fault = None;
        for team in self.open_teams().into_values() {
            // The team's own would go on with a key file that has since been rotated.
            let service = team.acting_for(team.actor.clone());
            let requests = service.requests()?;
            for id in requests.left_unsigned()? {
                match requests.update(id, |_| {}) {
                    Ok(record) => self.announce(id, record.verdict()),
                    // One receipt that the signer refuses, as for its size, must not hold up the others.
                    Err(fault) if !self.is_draining() && service.keys().try_signing().is_ok() => {
                        last_fault = Some(fault);
                    }
                    Err(fault) => return Err(fault),
                }
            }
        }
        last_fault.map_or(Ok(()), Err)
    }
}
