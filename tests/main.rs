//! End-to-end tests: the built binary, real sandboxes and real engines.
//!
//! A test that this machine cannot run is reported as ignored, by name and with the reason.
//! With `PROCTOR_TEST_ALL=1` it fails instead. `PROCTOR_TEST_BINARY` names another build of proctor to test.

#![allow(clippy::unwrap_used)]

/// Lists a module's tests. Each is a function that takes a fresh `World`.
macro_rules! tests {
    ($($name:ident),+ $(,)?) => {
        pub const TESTS: &[crate::Test] = &[$((module_path!(), stringify!($name), $name)),+];
    };
}

mod agents;
mod audit;
mod checkouts;
mod commands;
mod conformance;
mod dependencies;
mod engines;
mod faults;
mod guides;
mod hosting;
mod judging;
mod limits;
mod people;
mod ranges;
mod runners;
mod support;
mod upgrading;
mod warm;

use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Trial};
use support::{Target, World};

/// A slower test is named, for whoever must keep CI within its time.
const SLOW: Duration = Duration::from_secs(8);

/// Each pod takes seconds to start, so the other modules' tests on a cluster have a command of their own.
const ALWAYS_ON_THE_CLUSTER: [&str; 4] = ["::cluster", "::credentials", "::isolation", "::pods"];

type Test = (&'static str, &'static str, fn(&World));

const SUITES: [&[Suite]; 18] = [
    conformance::SUITES,
    dependencies::SUITES,
    engines::SUITES,
    limits::SUITES,
    commands::SUITES,
    checkouts::SUITES,
    runners::SUITES,
    audit::SUITES,
    ranges::SUITES,
    judging::SUITES,
    hosting::SUITES,
    hosting::forges::SUITES,
    people::SUITES,
    agents::SUITES,
    faults::SUITES,
    guides::SUITES,
    upgrading::SUITES,
    warm::SUITES,
];

fn main() -> std::process::ExitCode {
    let must_run_all = std::env::var_os("PROCTOR_TEST_ALL").is_some();
    let mut trials = Vec::new();
    for (targets, tests) in SUITES.into_iter().flatten() {
        for (&target, &(module, name, test)) in targets
            .iter()
            .flat_map(|target| tests.iter().map(move |test| (target, test)))
        {
            let name = format!("{}::{name}::{target}", module.split_once("::").unwrap().1);
            // The last release takes minutes to build, so its tests have a command of their own.
            let lacks_release =
                module.ends_with("::upgrading") && std::env::var_os(upgrading::RELEASE).is_none();
            let lacks_toolchains = module.ends_with("::large") && target.availability().is_err();
            let is_left_out = target == Target::Kubernetes
                && !ALWAYS_ON_THE_CLUSTER
                    .iter()
                    .any(|end| module.ends_with(end))
                && std::env::var_os("PROCTOR_TEST_WHOLE_CLUSTER").is_none();
            let availability = if lacks_release {
                Err("run by `tests/upgrade`")
            } else if is_left_out {
                Err("run by `tests/whole-cluster`")
            } else if lacks_toolchains {
                Err("run by `tests/large-toolchains`")
            } else {
                target.availability()
            };
            trials.push(match availability {
                Ok(()) => Trial::test(name.clone(), move || {
                    let started = Instant::now();
                    let world = World::new(target);
                    test(&world);
                    world.assert_nothing_is_left();
                    if started.elapsed() > SLOW {
                        println!("slow: {:.0?} {name}", started.elapsed());
                    }
                    Ok(())
                }),
                Err(reason) => Trial::test(format!("{name} (skipped: {reason})"), move || {
                    Err(reason.into())
                })
                .with_ignored_flag(
                    !must_run_all || lacks_release || lacks_toolchains || is_left_out,
                ),
            });
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// Tests, and where to run them.
type Suite = (&'static [Target], &'static [Test]);
