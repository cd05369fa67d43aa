//! The commands' behaviour where no backend has a part in it.

mod bad_input;
mod detection;
mod output;
mod policies;
mod reference;
mod requests;
mod snapshot_ids;

use crate::Suite;
use crate::support::Target;

pub const SUITES: &[Suite] = &[
    (Target::ANY, snapshot_ids::TESTS),
    (Target::ANY, requests::TESTS),
    (Target::ANY, policies::TESTS),
    (Target::ANY, detection::TESTS),
    (Target::ANY, output::TESTS),
    (Target::ANY, bad_input::TESTS),
    (Target::ANY, reference::TESTS),
];
