//! What ecosystems share, and the little that proctor knows of those without a file.

use super::support::{Ecosystem, Protection, Registries, folder, settings};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "common",
    manifests: &["meson.build", "mix.exs"],
    wrappers: &["env", "exec", "time", "nice", "timeout", "xvfb-run"],
    registries: Registries {
        settings: &[settings(folder("NETRC", ".netrc", ""))],
        authority_variables: &["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"],
        ..Registries::NONE
    },
    protection: Protection {
        tests: "test/ tests/ spec/ testdata/ test_*.* *_test.* *_tests.* *.test.* *.spec.* *_spec.* test.* tests.* \
            *.bats *.snap",
        hooks: ".proverc",
        scripts: "Taskfile.y*ml run[-_]tests* runtests* .bazelrc .bazelignore",
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};
