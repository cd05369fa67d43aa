//! A helper that is started before its check is known, so that it loads and makes its namespaces meanwhile.
//! It has no network and no terminal, and serves one check.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::blueprint::HostUser;
use super::process::Helper;

static SPARE: Mutex<Option<Helper>> = Mutex::new(None);

/// Dropping this ends the helper, if no check has taken it.
#[derive(Default)]
pub struct Spare(());

fn slot() -> MutexGuard<'static, Option<Helper>> {
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Spare {
    /// A helper that cannot be started is left for the check to report.
    pub fn start(&self) {
        let mut slot = slot();
        if slot.is_none() {
            *slot = HostUser::choose().and_then(|user| Helper::spawn(user, None, false)).ok();
        }
    }
}

pub(super) fn take() -> Option<Helper> {
    slot().take().and_then(Helper::if_alive)
}

impl Drop for Spare {
    fn drop(&mut self) {
        drop(take());
    }
}
