//! The registries that a survey names while the step that needs them is already running.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex, PoisonError};

use super::Access;
use crate::machine::locked;
use crate::model::{Address, HostPattern};

pub struct Learnt {
    /// Whether they count as named by this machine, and so may be on a private network.
    are_trusted: bool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    addresses: BTreeSet<Address>,
    is_complete: bool,
}

impl Learnt {
    pub fn new(are_trusted: bool) -> Self {
        Self {
            are_trusted,
            state: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    /// Only the machine's settings and the policy open a literal address.
    pub fn add(&self, addresses: impl IntoIterator<Item = Address>) {
        let names = addresses
            .into_iter()
            .filter(|address| !address.is_literal());
        let mut state = locked(&self.state);
        if !state.is_complete {
            state.addresses.extend(names);
        }
        self.changed.notify_all();
    }

    pub fn complete(&self) {
        locked(&self.state).is_complete = true;
        self.changed.notify_all();
    }

    /// Returns once the address has been learnt, or nothing more will be.
    pub(super) fn wait_for(&self, asked: &Address) {
        let is_open = |state: &mut State| !state.is_complete && !state.addresses.contains(asked);
        drop(
            self.changed
                .wait_while(locked(&self.state), is_open)
                .unwrap_or_else(PoisonError::into_inner),
        );
    }

    pub(super) fn add_to(&self, access: &mut Access) {
        let allowed = if self.are_trusted {
            &mut access.named
        } else {
            &mut access.public
        };
        let addresses = &locked(&self.state).addresses;
        allowed.extend(addresses.iter().cloned().map(HostPattern::from));
    }
}
