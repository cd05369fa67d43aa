//! Test runners: their counts, their ends, and what they show about a change.

mod challenges;
mod counts;
mod demonstration;
mod finishing;
mod selection;

use crate::Suite;
use crate::support::{Ran, Target, World};

pub const SUITES: &[Suite] = &[
    (&[Target::Host], challenges::TESTS),
    (Target::ANY, counts::TESTS),
    (&[Target::Host], demonstration::TESTS),
    (&[Target::Host], finishing::TESTS),
    (&[Target::Tools("go")], finishing::WITH_GO),
    (Target::ANY, selection::TESTS),
];

const CARGO_PACKAGE: &str = "[package]\nname = 'shop'\nversion = '0.1.0'\nedition = '2021'\n";

/// Puts what a real runner printed or wrote in the tree, as `to`.
fn copy_recording(world: &World, name: &str, to: &str) {
    let path = format!(
        "{}/tests/fixtures/runners/recorded/{name}",
        env!("CARGO_MANIFEST_DIR")
    );
    world.write(to, std::fs::read(path).unwrap());
}

#[track_caller]
fn is_inconclusive(ran: Ran, finding: &str) -> Ran {
    ran.outcomes(&["succeeded"])
        .has("/verdict", "inconclusive")
        .finds(finding)
        .exits(7)
}

#[track_caller]
fn counts(ran: Ran, [passed, failed, skipped]: [u64; 3]) -> Ran {
    ran.has("/checks/0/tests/passed", passed)
        .has("/checks/0/tests/failed", failed)
        .has("/checks/0/tests/skipped", skipped)
}
