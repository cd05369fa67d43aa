//! Memory and disk under the default policy. `tests/vm/run` also runs these on cgroup v2, with the tests of systemd.

/// Lists tests that take root to set up. Each then runs proctor once as root, and once as an ordinary user.
macro_rules! tests_for_root_and_user {
    ($($name:ident),+ $(,)?) => {
        pub const TESTS: &[crate::Test] = &[$(
            (module_path!(), stringify!($name), $name),
            (module_path!(), concat!(stringify!($name), "::for_a_user"), |_| super::for_a_user($name))
        ),+];
    };
}

mod cage;
mod disk;
mod memory;

use crate::Suite;
use crate::support::{Target, World};

pub const SUITES: &[Suite] = &[
    (&[Target::NativeRoot], memory::TESTS),
    (&[Target::NativeRoot], disk::TESTS),
];

fn for_a_user(test: fn(&World)) {
    let world = World::new(Target::NativeUser);
    test(&world);
    world.assert_nothing_is_left();
}
