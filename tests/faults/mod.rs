//! What holds when processes die, disks fill, clocks jump and checks run wild. `tests/soak` runs the long share.

mod clock;
mod crashes;
mod damage;
mod edges;
mod full_disk;
mod neighbours;
mod server;
pub mod small_disk;
mod witness;

use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::Suite;
use crate::support::{Ran, Target, World, eventually, processes_with_argument};

const LOCAL: &[Target] = &[
    Target::NativeRoot,
    Target::NativeUser,
    Target::Docker,
    Target::Podman,
];

pub const SUITES: &[Suite] = &[
    (Target::OWN_ENGINES, crashes::ENGINE_TESTS),
    (LOCAL, crashes::TESTS),
    (Target::ANY, crashes::CROWD_TESTS),
    (Target::ANY, server::TESTS),
    (&[Target::NativeRoot], full_disk::TESTS),
    (Target::ANY, damage::TESTS),
    (&[Target::Tools("faults")], clock::TESTS),
    (LOCAL, neighbours::TESTS),
    (Target::ANY, edges::TESTS),
];

fn number_in(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{variable} is not a number"))
    })
}

/// One test's share of `PROCTOR_TEST_ROUNDS`.
fn rounds(percent: u64) -> u64 {
    (number_in("PROCTOR_TEST_ROUNDS").unwrap_or(10) * percent).div_ceil(100)
}

fn seeded() -> fastrand::Rng {
    fastrand::Rng::with_seed(number_in("PROCTOR_TEST_SEED").unwrap_or(1))
}

pub fn finish(process: Child) -> Ran {
    process.wait_with_output().unwrap().into()
}

/// A check that stands still until the test lets it go on.
pub struct Pause(String);

impl Pause {
    pub fn new() -> Self {
        Self(crate::support::unique_sleep())
    }

    pub fn then(&self, rest: &str) -> String {
        format!("(sleep {}; true) 2>/dev/null; {rest}", self.0)
    }

    pub fn when_reached(&self) -> i32 {
        eventually("the check to pause", || {
            processes_with_argument(&self.0).pop()
        })
    }

    pub fn end(&self) {
        kill(Pid::from_raw(self.when_reached()), Signal::SIGKILL).unwrap();
    }
}

/// Enough files for a cached base, so that making one is among the things that a fault can hit.
fn grow_tree(world: &World) {
    world.sh("mkdir many && for n in $(seq 60); do echo $n > many/$n; done");
}

fn borrowed(words: &[String]) -> Vec<&str> {
    words.iter().map(String::as_str).collect()
}
