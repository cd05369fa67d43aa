//! What ecosystems share, and the little that proctor knows of those without a file.

use super::support::{Ecosystem, Protection, recipes};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "common",
    manifests: &["meson.build", "mix.exs"],
    wrappers: &["env", "exec", "time", "nice", "timeout", "xvfb-run"],
    protection: Protection {
        tests: "test/ tests/ spec/ testdata/ test_*.* *_test.* *_tests.* *.test.* *.spec.* *_spec.* test.* tests.* \
            *.bats *.snap",
        hooks: ".proverc",
        scripts: "Taskfile.y*ml run[-_]tests* runtests* .bazelrc .bazelignore",
        readers: &[("justfile Justfile .justfile *.just", recipes)],
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};
