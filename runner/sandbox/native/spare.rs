//! A helper that is started before its check is known, so that it loads and makes its namespaces meanwhile.
//! It has no network and no terminal, and serves one check.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};

use super::process::Helper;
use super::protocol::HostUser;
use super::supervisor::AHEAD;

static SPARE: Mutex<Option<Receiver<Helper>>> = Mutex::new(None);

/// The promise of a helper, for which the next check waits.
pub struct Spare(Sender<Helper>);

/// Dropping this ends the helper, if no check has taken it.
pub struct Started(());

impl Spare {
    pub fn expect() -> Self {
        let (sender, receiver) = mpsc::channel();
        *SPARE.lock().unwrap_or_else(PoisonError::into_inner) = Some(receiver);
        Self(sender)
    }

    /// A helper that cannot be started is left for the check to report.
    pub fn start(self) -> Started {
        let _ =
            HostUser::choose().and_then(|user| Helper::spawn(user, None, &[AHEAD])).map(|helper| self.0.send(helper));
        Started(())
    }
}

pub(super) fn take() -> Option<Helper> {
    let promised = SPARE.lock().unwrap_or_else(PoisonError::into_inner).take();
    promised?.recv().ok()?.if_alive()
}

impl Drop for Started {
    fn drop(&mut self) {
        drop(take());
    }
}
