//! Receipts, the ledger and the store, as auditors and operators use them.

mod bundles;
mod key_services;
mod keys;
mod ledger;
mod outside_tools;
mod receipts;
mod released;
mod replay;
mod retention;
mod revocation;
mod search;
mod upkeep;
mod witnesses;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::Suite;
use crate::support::{Ran, Target, World};

pub const SUITES: &[Suite] = &[
    (Target::ANY, receipts::TESTS),
    (Target::ANY, bundles::TESTS),
    (Target::ANY, keys::TESTS),
    (&[Target::Tools("vault")], key_services::in_a_token::TESTS),
    (&[Target::Tools("vault")], key_services::in_vault::TESTS),
    (&[Target::Tools("vault")], key_services::outages::TESTS),
    (Target::ANY, ledger::TESTS),
    (Target::ANY, released::TESTS),
    (Target::ANY, replay::TESTS),
    (Target::ANY, retention::TESTS),
    (Target::ANY, revocation::TESTS),
    (Target::ANY, search::TESTS),
    (Target::ANY, upkeep::TESTS),
    (Target::ANY, witnesses::following::TESTS),
    (Target::ANY, witnesses::protocol::TESTS),
    (
        &[Target::NativeUser, Target::Docker],
        retention::LAYER_TESTS,
    ),
    (&[Target::Tools("auditor")], outside_tools::TESTS),
    (&[Target::Tools("auditor")], revocation::WITH_COSIGN),
];

/// Leaves the request's `../bundle`, with its source, and `../key.pem`.
fn export_request(world: &World, id: &str) {
    world.sh("rm -rf ../bundle");
    world
        .proctor(&[
            "receipt",
            "export",
            id,
            "--out",
            "../bundle",
            "--with-source",
        ])
        .exits(0);
    world.write("../key.pem", world.plain(&["key", "show"]).exits(0).stdout);
}

/// Runs, and exports.
fn export(world: &World, arguments: &[&str]) -> Ran {
    let ran = world.run(arguments);
    export_request(world, &ran.id());
    ran
}

fn verify(world: &World, arguments: &[&str]) -> Ran {
    world.proctor(
        &[
            &["receipt", "verify", "../bundle", "--key", "../key.pem"],
            arguments,
        ]
        .concat(),
    )
}

fn bundled(world: &World, name: &str) -> Vec<u8> {
    std::fs::read(world.tree.join("../bundle").join(name)).unwrap()
}

/// A signed file of the bundle, and its payload.
fn envelope(world: &World, name: &str) -> (Value, Vec<u8>) {
    let envelope: Value = serde_json::from_slice(&bundled(world, name)).unwrap();
    let payload = STANDARD
        .decode(envelope["payload"].as_str().unwrap())
        .unwrap();
    (envelope, payload)
}

/// For playing someone who can write to the store.
fn database(world: &World) -> rusqlite::Connection {
    rusqlite::Connection::open(world.store.join("proctor.db")).unwrap()
}

/// Starts a check that prints `ready` and waits. Returns its runner and its request.
fn start_waiting(world: &World) -> (std::process::Child, String) {
    let runner = world.spawn_run(&["echo ready; sleep 600", "--again"]);
    (runner, world.when_ready())
}

fn stop(world: &World, (runner, id): (std::process::Child, String)) {
    world.proctor(&["request", "cancel", &id]).exits(0);
    Ran::from(runner.wait_with_output().unwrap()).exits(6);
}
