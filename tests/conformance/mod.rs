//! One suite for every backend. Restrictions are tested from inside real sandboxes.

mod capturing;
mod credentials;
mod engine_faults;
mod engines;
mod isolation;
mod lifecycle;
mod limits;
mod native;
mod running;
mod workspace;

use crate::Suite;
use crate::support::Target;

pub const SUITES: &[Suite] = &[
    (Target::OWN_ENGINES, engine_faults::TESTS),
    (Target::ALL, running::TESTS),
    (Target::ALL, workspace::TESTS),
    (Target::ALL, isolation::TESTS),
    (Target::ALL, limits::TESTS),
    (Target::ALL, lifecycle::TESTS),
    (Target::ALL, capturing::TESTS),
    (Target::ALL, credentials::TESTS),
    (Target::NATIVE, native::TESTS),
    (Target::ENGINES, engines::TESTS),
];
