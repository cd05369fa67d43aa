//! The inner loop: builds that are made ahead on the base, and checks that a change cannot have affected.

mod builds;
mod inputs;
mod random_edits;
mod toolchains;

use serde_json::Value;

use crate::Suite;
use crate::support::{Ran, Target};

const TOOLS: &[Target] = &[Target::Tools("ecosystems")];

pub const SUITES: &[Suite] = &[
    (
        &[
            Target::NativeRoot,
            Target::NativeUser,
            Target::Docker,
            Target::Podman,
        ],
        builds::ON_EACH_ENGINE,
    ),
    (Target::ANY, builds::TESTS),
    (Target::ALL, inputs::ON_EVERY_BACKEND),
    (Target::ANY, inputs::TESTS),
    (TOOLS, toolchains::TESTS),
    (TOOLS, random_edits::TESTS),
];

/// The base of the first check's warm build, or null.
fn built_on(ran: &Ran) -> &Value {
    let mut layers = ran.json["checks"][0]["layers"]
        .as_array()
        .into_iter()
        .flatten();
    let warm = layers.find(|layer| layer["kind"] == "warm_build");
    warm.map_or(&Value::Null, |layer| &layer["built_on"])
}
