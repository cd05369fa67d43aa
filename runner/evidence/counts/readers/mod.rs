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
use super::runs::Recorder;

/// How many runs of one runner may be open at once, nested or side by side. Any more are left unfinished.
const MAX_OPEN_RUNS: usize = 64;

/// Every reader sees every line, including other runners'. Its own state must stay bounded whatever it is given.
pub trait Reader {
    fn runner(&self) -> Runner;

    /// Each line that bears on the counts holds one of these, or closely follows one that does. `^` is a line's start.
    fn cues(&self) -> &'static [&'static str];

    /// The line is not empty, and has no escapes or trailing spaces.
    fn read(&mut self, line: &str, out: &mut Recorder);

    /// The output has ended.
    fn end(&mut self, _out: &mut Recorder) {}
}

pub fn all() -> Vec<Box<dyn Reader>> {
    vec![
        Box::<cargo::Cargo>::default(),
        Box::<ctest::Ctest>::default(),
        Box::<dotnet::Dotnet>::default(),
        Box::<go::Go>::default(),
        Box::<go_json::GoJson>::default(),
        Box::<gotestsum::Gotestsum>::default(),
        Box::<gradle::Gradle>::default(),
        Box::<jest::Jest>::default(),
        Box::<maven::Maven>::default(),
        Box::<minitest::Minitest>::default(),
        Box::<mocha::Mocha>::default(),
        Box::<nextest::Nextest>::default(),
        Box::<node::Node>::default(),
        Box::<phpunit::Phpunit>::default(),
        Box::<pytest::Pytest>::default(),
        Box::<rspec::Rspec>::default(),
        Box::<tap::Tap>::default(),
        Box::<unittest::Unittest>::default(),
        Box::<vitest::Vitest>::default(),
    ]
}

fn push_bounded<T>(open: &mut Vec<T>, run: T) {
    if open.len() == MAX_OPEN_RUNS {
        open.remove(0);
    }
    open.push(run);
}
