//! `receipt verify` applies the gate's own rule.

use super::{as_user, fix, project, publish, review, submit};
use crate::support::{Ran, World};

tests![
    evidence_that_the_author_shaped_does_not_verify,
    an_honest_receipt_verifies_under_any_policy,
    another_start_or_tampering_counts_until_it_is_accepted,
    a_standing_objection_is_no_pass,
];

fn export(world: &World, id: &str) {
    world.sh("rm -rf ../bundle");
    world
        .proctor(&["receipt", "export", id, "--out", "../bundle"])
        .exits(0);
    world.write("../key.pem", world.plain(&["key", "show"]).stdout);
}

fn verify(world: &World, path: &str) -> Ran {
    world.proctor(&[
        "receipt",
        "verify",
        path,
        "--key",
        "../key.pem",
        "--checks-from",
        "proctor.toml",
    ])
}

const BOTH_FORMS: [&str; 2] = ["../bundle", "../bundle/receipt.json"];

fn evidence_that_the_author_shaped_does_not_verify(world: &World) {
    let setup =
        "[setup]\ncommand = 'mkdir deps && touch deps/a'\noutputs = ['deps']\nnetwork = false\n";
    world.write(
        "proctor.toml",
        format!("{setup}[checks.unit]\ncommand = 'cat top.txt'"),
    );
    for flags in [
        &["--env", "SKIP=1"][..],
        &["--workspace", "overlay"],
        &["--timeout", "1h"],
        &["--min-tests", "0"],
        &["--no-setup"],
    ] {
        export(world, &world.run(flags).passes().id());
        for form in BOTH_FORMS {
            verify(world, form)
                .has("/required_checks/status", "failed")
                .says("does not count")
                .exits(8);
        }
    }
    export(world, &world.run(&[]).passes().id());
    verify(world, "../bundle")
        .has("/required_checks/status", "ok")
        .exits(0);
}

fn an_honest_receipt_verifies_under_any_policy(world: &World) {
    let checks = "[checks.unit]\ncommand = 'cat top.txt'\n[checks.slow]\ncommand = 'false'\nrequired = false";
    world.write(
        "proctor.toml",
        format!("[environment]\nenv = ['MODE=test', 'TZ']\n{checks}"),
    );
    let policy = world.policy("[limits]\ntimeout = '20m'\nprocesses = 999");
    export(
        world,
        &world
            .run(&["--only", "unit", "--policy", &policy])
            .passes()
            .id(),
    );
    for form in BOTH_FORMS {
        verify(world, form).exits(0);
    }
    world.write("top.txt", "edited");
    world.sh("sed -i 's/cat top.txt/grep -q top top.txt/' proctor.toml");
    export(world, &world.run(&["--only", "unit"]).exits(1).id());
    verify(world, "../bundle")
        .has("/verified", true)
        .has("/required_checks/status", "ok")
        .exits(1);
}

fn another_start_or_tampering_counts_until_it_is_accepted(world: &World) {
    world.write("tests/one", "one");
    world.write(
        "proctor.toml",
        "[checks.unit]\ncommand = 'test -z \"$FLAKE\"'",
    );
    publish(world);
    let first = world.run(&[]).passes().id();
    world.run(&["--env", "FLAKE=1"]).exits(1);
    export(world, &first);
    verify(world, "../bundle")
        .has("/reasons/0/code", "unsuccessful_attempt")
        .exits(1);
    let retry = world.run(&["--again"]).passes().id();
    export(world, &retry);
    for form in BOTH_FORMS {
        verify(world, form)
            .has("/verified", true)
            .has("/reasons/0/code", "unsuccessful_attempt")
            .exits(1);
    }
    as_user(
        world,
        "pat",
        &["accept", &retry, "--reason", "A known flake."],
    )
    .exits(0);
    export(world, &retry);
    verify(world, "../bundle").exits(0);

    world.write("tests/one", "gutted");
    let gutted = world.run(&["--base", "HEAD"]).passes().id();
    export(world, &gutted);
    verify(world, "../bundle")
        .has("/reasons/0/code", "protected_path_changed")
        .exits(1);
    as_user(
        world,
        "pat",
        &["accept", &gutted, "--reason", "It was obsolete."],
    )
    .exits(0);
    export(world, &gutted);
    verify(world, "../bundle").exits(0);
}

fn a_standing_objection_is_no_pass(world: &World) {
    project(world);
    let plainly = || world.plain(&["receipt", "verify", "../bundle", "--key", "../key.pem"]);
    let first = world.run(&["--task", "t"]).passes().id();
    submit(world, "rae", &first, &review("reject", &[])).exits(0);
    fix(world);
    let second = world.run(&["--task", "t"]).passes().id();
    for id in [&first, &second] {
        export(world, id);
        plainly()
            .says("rae rejected")
            .says("pass, verified, but rejected")
            .exits(1);
        verify(world, "../bundle")
            .has("/objections/0/code", "rejected")
            .has("/passing", false)
            .exits(1);
    }
    world.sh("rm ../bundle/history.json");
    plainly().exits(8);
    as_user(
        world,
        "pat",
        &["accept", &second, "--overrule", "--reason", "We ship."],
    )
    .exits(0);
    export(world, &first);
    plainly().exits(0);
}
