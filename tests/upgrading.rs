//! This build beside the last release's binary. `tests/upgrade` runs these.

use std::process::Command;

use crate::Suite;
use crate::hosting::server::Server;
use crate::judging::{fix, gate_is, project, review};
use crate::support::{Ran, Target, World};

/// The variable that names the binary.
pub const RELEASE: &str = "PROCTOR_TEST_RELEASED";
pub const SUITES: &[Suite] = &[(&[Target::NativeRoot], TESTS)];

tests![
    its_pending_requests_run,
    its_client_works_with_this_server,
    this_server_takes_over_its_store
];

fn release() -> String {
    std::env::var(RELEASE).unwrap()
}

fn json_of(mut command: Command, arguments: &[&str]) -> Ran {
    command
        .arg("--json")
        .args(arguments)
        .output()
        .unwrap()
        .into()
}

fn its_pending_requests_run(world: &World) {
    project(world);
    fix(world);
    world.write("Makefile", "all:\n");
    let old = |arguments: &[&str]| json_of(world.command(release()), arguments);
    let snapshot = old(&["capture"]).id();
    let create = |arguments: &[&str]| {
        old(&[&["request", "create", "--snapshot", &snapshot], arguments].concat()).id()
    };
    let policy = world.policy("[admission]\napproval = 'always'");
    let held = create(&["--policy", &policy]);
    let mut pending = vec![
        create(&[]),
        create(&["--base", "HEAD", "--fails-on-base", "--task", "t"]),
        create(&["--git", "git log"]),
    ];
    if let Some(engine) = Target::Docker
        .engine()
        .filter(|_| Target::Docker.availability().is_ok())
    {
        world.set("DOCKER_HOST", &engine);
        pending.push(create(&["--image", "proctor/test", "cat top.txt"]));
    }

    world.proctor(&["request", "approve", &held]).exits(0);
    for id in pending.iter().chain([&held]) {
        world.proctor(&["request", "run", id]).passes();
    }
    gate_is(world, &[], &["protected_path_changed"]);
    world.proctor(&["store", "check"]).exits(0);
    world.proctor(&["ledger", "verify"]).exits(0);
}

fn its_client_works_with_this_server(world: &World) {
    let server = Server::start(world, &[]);
    let old =
        |member: &str, arguments: &[&str]| json_of(server.command(member, release()), arguments);
    project(world);
    fix(world);
    old("ann", &["run", "echo made > out; false", "--output", "out"]).exits(1);
    let unfinished = ["run", "echo 1..2; echo ok 1"];
    old("ann", &unfinished)
        .has("/verdict", "inconclusive")
        .finds("too_few_tests");
    old("ann", &["run", "echo Invalid cross-device link; false"])
        .finds("write_refused")
        .exits(1);
    let id = &old(
        "ann",
        &["run", "--base", "HEAD", "--fails-on-base", "--task", "t"],
    )
    .passes()
    .id();
    old("bob", &["gate"]).exits(0);
    old("aud", &["show", id]).has("/verdict", "pass");
    old("aud", &["list"]).has("/requests/0/id", &**id);
    old("aud", &["logs", id]).says("tests/two");
    old("aud", &["diff", id]).says("src/a.txt");
    old("rae", &["challenge", id]).exits(0);

    world.write("../review.json", review("reject", &[]).to_string());
    old("rae", &["review", "submit", id, "../review.json"]).exits(0);
    old("bob", &["gate"])
        .has("/reasons/0/code", "rejected")
        .exits(1);
    old("pat", &["accept", id, "--overrule", "--reason", "We ship."]).exits(0);
    old("pat", &["task", "extend", "t"]).has("/budget", 4);
    old("bob", &["gate"]).exits(0);

    let snapshot = old("ann", &["capture"]).id();
    let created = &old(
        "ann",
        &[
            "request",
            "create",
            "--snapshot",
            &snapshot,
            "cat top.txt",
            "--agent",
            "sue",
        ],
    )
    .id();
    old("sue", &["request", "run", created]).passes();
    old("aud", &["receipt", "export", id, "--out", "../bundle"]).exits(0);
    world.write("../key.pem", old("aud", &["key", "show"]).text("/pem"));
    old(
        "aud",
        &[
            "receipt",
            "verify",
            "../bundle",
            "--key",
            "../key.pem",
            "--source",
            ".",
        ],
    )
    .exits(0);
    old("aud", &["ledger", "checkpoint"]).exits(0);
    // Last, since this client upgrades the member's own store.
    server.cli("ann", &unfinished).finds("runner_unfinished");
}

fn this_server_takes_over_its_store(world: &World) {
    let install = |binary: &str| {
        world.sh(&format!(
            "cp --remove-destination {binary} {}",
            world.binary.display()
        ))
    };
    world.sh(&format!("cp {} ../new", world.binary.display()));
    install(&release());
    let server = Server::start(world, &[]);
    server.set_policy("[gate]\nsign_off = true");
    project(world);
    fix(world);
    let id = server.cli("ann", &["run", "--base", "HEAD"]).passes().id();
    server
        .cli("pat", &["accept", &id, "--reason", "Good."])
        .exits(0);
    server.cli("bob", &["gate"]).exits(0);
    let pending = server
        .cli(
            "ann",
            &[
                "request",
                "create",
                "--snapshot",
                &server.capture("ann"),
                "cat top.txt",
            ],
        )
        .id();
    server.signal(nix::sys::signal::Signal::SIGTERM);
    assert!(server.ended());

    install("../new");
    server.restart();
    server.cli("bob", &["gate"]).exits(0);
    server.cli("ann", &["request", "run", &pending]).passes();
    world.proctor(&["store", "check", "--team", "a"]).exits(0);
}
