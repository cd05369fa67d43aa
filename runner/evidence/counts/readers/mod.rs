//! One state machine for each runner's output.

mod cargo;
mod ctest;
mod dotnet;
mod go;
mod go_json;
mod gotestsum;
mod gradle;
mod jest;
mod maven;
mod minitest;
mod mocha;
mod nextest;
mod node;
mod phpunit;
mod pytest;
mod rspec;
mod tap;
mod unittest;
mod vitest;

pub use go::stopped_package;

use super::Runner;
use super::runs::Reader;

pub struct Registered {
    pub runner: Runner,
    /// Each line that bears on the counts holds one of these, or closely follows one that does. `^` is a line's start.
    pub cues: &'static [&'static str],
    pub reader: Box<dyn Reader>,
}

fn register<R: Reader + Default + 'static>(
    runner: Runner,
    cues: &'static [&'static str],
) -> Registered {
    Registered {
        runner,
        cues,
        reader: Box::<R>::default(),
    }
}

pub fn all() -> Vec<Registered> {
    vec![
        register::<cargo::Cargo>(Runner::Cargo, cargo::CUES),
        register::<ctest::Ctest>(Runner::Ctest, ctest::CUES),
        register::<dotnet::Dotnet>(Runner::Dotnet, dotnet::CUES),
        register::<go::Go>(Runner::Go, go::CUES),
        register::<go_json::GoJson>(Runner::GoJson, go_json::CUES),
        register::<gotestsum::Gotestsum>(Runner::Gotestsum, gotestsum::CUES),
        register::<gradle::Gradle>(Runner::Gradle, gradle::CUES),
        register::<jest::Jest>(Runner::Jest, jest::CUES),
        register::<maven::Maven>(Runner::Maven, maven::CUES),
        register::<minitest::Minitest>(Runner::Minitest, minitest::CUES),
        register::<mocha::Mocha>(Runner::Mocha, mocha::CUES),
        register::<nextest::Nextest>(Runner::Nextest, nextest::CUES),
        register::<node::Node>(Runner::Node, node::CUES),
        register::<phpunit::Phpunit>(Runner::Phpunit, phpunit::CUES),
        register::<pytest::Pytest>(Runner::Pytest, pytest::CUES),
        register::<rspec::Rspec>(Runner::Rspec, rspec::CUES),
        register::<tap::Tap>(Runner::Tap, tap::CUES),
        register::<unittest::Unittest>(Runner::Unittest, unittest::CUES),
        register::<vitest::Vitest>(Runner::Vitest, vitest::CUES),
    ]
}
