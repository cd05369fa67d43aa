//! PHP, with Composer and PHPUnit.

use super::support::{Ecosystem, Manifest, Protection, Selection};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "php",
    manifests: &["composer.json"],
    protection: Protection {
        hooks: "phpunit.xml* phpunit.dist.xml",
        package_settings: "phpunit.xml*",
        readers: &[("composer.json", composer)],
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

fn composer(text: &str) -> Option<Selection> {
    Some(
        Manifest::json(text)?
            .fixed(&["/autoload-dev/files"])
            .scripts("/scripts")
            .selection,
    )
}
