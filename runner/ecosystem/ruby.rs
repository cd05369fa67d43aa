//! Ruby, with Bundler, Rake and RSpec.

use super::support::{Ecosystem, Edit, Protection, recipes};
use crate::model::Result;

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "ruby",
    manifests: &["Gemfile"],
    wrappers: &["bundle exec"],
    protection: Protection {
        hooks: ".rspec .rspec-local",
        package_settings: ".rspec",
        readers: &[("Rakefile rakefile Rakefile.rb *.rake", recipes)],
        alters_runner: focuses,
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

const FOCUS_MARKS: [&str; 7] = [
    "fit ",
    "fit(",
    "fdescribe",
    "fcontext",
    "RSpec.fdescribe",
    "focus ",
    "RSpec.configure",
];

/// Whether a new test asks to be the only one that runs.
fn focuses(edit: &Edit) -> Result<bool> {
    Ok(edit
        .new_test("*.rb")?
        .lines()
        .map(str::trim_start)
        .any(|line| {
            FOCUS_MARKS.iter().any(|start| line.starts_with(start))
                || line.contains(", :focus")
                || line.contains(", focus: true")
        }))
}
