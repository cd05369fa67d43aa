//! Dependencies: knowing that they are missing, and installing them from registries that the tests serve.

mod ecosystems;
mod explaining;
mod image_logins;
mod large;
mod layers;
mod mixed;
mod network;
mod node;
mod python;

use crate::Suite;
use crate::support::{Ran, Registry, Target, World};

const TOOLS: &[Target] = &[Target::Tools("ecosystems")];

pub const SUITES: &[Suite] = &[
    (Target::ALL, network::TESTS),
    (&[Target::NativeRoot], network::names::TESTS),
    (&[Target::Docker], network::relays::TESTS),
    (Target::NATIVE, layers::TESTS),
    (TOOLS, node::TESTS),
    (TOOLS, python::TESTS),
    (TOOLS, ecosystems::TESTS),
    (TOOLS, mixed::TESTS),
    (Target::ANY, explaining::TESTS),
    (&[Target::Docker], image_logins::TESTS),
    (&[Target::Tools(large::TOOLS)], large::TESTS),
];

/// A bare run fetches from the registry alone and passes that many tests. A second one does no setup.
#[track_caller]
fn sets_up_once(world: &World, registry: &Registry, passed: u64) -> Ran {
    registry.requests();
    let first = world
        .run(&[])
        .passes()
        .has("/checks/0/tests/passed", passed);
    let first = first.has(
        "/checks/0/layers/0/hosts",
        serde_json::json!([registry.address]),
    );
    assert!(!registry.requests().is_empty());
    let again = world.run(&["--again"]).passes();
    assert_eq!(world.plain(&["logs", &again.id(), "--setup"]).stdout, "");
    assert_eq!(registry.requests(), [""; 0]);
    first
}

/// After the host's own install, a bare run needs no setup step and no registry.
#[track_caller]
fn uses_the_hosts(world: &World, registry: &Registry) -> Ran {
    registry.requests();
    let ran = world
        .run(&[])
        .passes()
        .does_not_find("earlier_attempt_failed");
    let steps = ran.json["environment"]["setup"].as_array().unwrap();
    assert!(steps.iter().all(|step| step["kind"] != "setup"), "{ran}");
    assert_eq!(registry.requests(), [""; 0]);
    ran
}

#[track_caller]
fn names_the_failure(world: &World, test: &str) {
    let ran = world.run(&[]).outcomes(&["failed"]);
    assert!(
        ran.text("/checks/0/tests/failures/0/name").contains(test),
        "{ran}"
    );
}

/// Runs the command that a blocker's remedy gives.
#[track_caller]
fn follow_remedy(world: &World, ran: &Ran) {
    let (_, rest) = ran.text("/blocker/remedy").split_once("After `").unwrap();
    world.sh(rest.split('`').next().unwrap());
}
