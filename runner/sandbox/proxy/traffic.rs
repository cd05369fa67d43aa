//! What a proxy has seen, and what that says about a step that failed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::access::Refusal;
use crate::model::Address;

#[derive(Clone, Default)]
pub struct Traffic {
    pub reached: BTreeSet<Address>,
    pub refused: BTreeMap<Address, Refusal>,
    /// Why the last try to connect failed.
    pub unreachable: BTreeMap<Address, String>,
    /// The last status for each path that was asked for in plain HTTP, unless it was a success.
    pub statuses: BTreeMap<(Address, String), u16>,
    /// The longest wait for an answer that never came.
    pub unanswered: BTreeMap<Address, Duration>,
}

impl Traffic {
    /// A host that was down or overloaded to the last, and what it did.
    pub fn outages(&self) -> impl Iterator<Item = (&Address, String)> {
        let down = self.unreachable.iter();
        let down = down.map(|(host, cause)| (host, format!("could not be reached: {cause}")));
        let overloaded = self.answers(|status| status == 429 || status >= 500);
        down.chain(overloaded.map(|(host, status)| (host, format!("answered {status}"))))
    }

    pub fn answers(&self, wanted: fn(u16) -> bool) -> impl Iterator<Item = (&Address, u16)> {
        let all = self.statuses.iter();
        all.filter(move |(_, status)| wanted(**status))
            .map(|((host, _), status)| (host, *status))
    }
}
