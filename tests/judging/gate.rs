//! The gate, and its hooks.

use super::{as_user, fix, gate_is, project, publish};
use crate::support::{Ran, World};

tests![
    only_evidence_for_this_exact_tree_opens_it,
    evidence_that_the_author_shaped_does_not_count,
    the_checks_come_from_the_base,
    retrying_until_green_opens_nothing,
    a_committed_report_opens_nothing,
    a_sign_off_on_a_base_that_hid_the_change_waives_nothing,
    a_sign_off_still_stands_once_the_change_is_merged,
    a_sign_off_on_a_decoy_base_does_not_count_once_the_change_is_pushed,
    the_policy_can_distrust_installed_dependencies,
    it_is_closed_with_no_base_or_no_check,
    the_policy_can_ask_for_anothers_sign_off,
    the_push_hook_gates_the_commits_and_not_the_tree,
    a_stop_hook_cannot_fail_open,
];

fn only_evidence_for_this_exact_tree_opens_it(world: &World) {
    project(world);
    fix(world);
    gate_is(world, &[], &["no_evidence"]);
    let id = world.run(&[]).passes().id();
    gate_is(world, &[], &[])
        .has("/evidence/0/request", &*id)
        .has("/base/given", false);
    world.commit();
    gate_is(world, &["--rev", "HEAD"], &[]);
    world
        .proctor(&["show", &id])
        .has("/remarks/0/kind", "gate_opened");
    world.sh("chmod +x top.txt");
    gate_is(world, &[], &["no_evidence"]);
}

fn evidence_that_the_author_shaped_does_not_count(world: &World) {
    project(world);
    fix(world);
    let lax = world.policy("[workspace]\nexempt = ['*']");
    for flags in [
        &["--env", "SKIP=1"][..],
        &["--policy", &lax],
        &["--workspace", "overlay"],
        &["--timeout", "1h"],
        &["--min-tests", "0"],
    ] {
        world.run(flags).passes();
        gate_is(world, &[], &["no_evidence"]).says("does not count");
    }
    world.sh("echo three > tests/three");
    world.run(&["--expect-exit", "1"]).passes();
    gate_is(world, &[], &["no_evidence"]).says("expected_exit");

    world.sh(
        "git clean -qfd && printf '[environment]\\nimage = \"proctor/elsewhere\"' >> proctor.toml",
    );
    publish(world);
    world.run(&["--backend", "native"]).passes();
    gate_is(world, &[], &["no_evidence"]).says("image");
}

fn the_checks_come_from_the_base(world: &World) {
    project(world);
    world.sh("echo broken > src/a.txt && sed -i 's/sh check.sh/cat top.txt/' proctor.toml");
    world.commit();
    let id = world.run(&["--base", "origin/main"]).passes().id();
    gate_is(world, &[], &["no_evidence", "protected_path_changed"]);
    world
        .proctor(&["accept", &id, "--reason", "Trust me."])
        .exits(0);
    gate_is(world, &[], &["no_evidence"]);
    gate_is(world, &["--base", "HEAD"], &[]).has("/base/given", true);
    world
        .proctor(&[
            "gate",
            "--base",
            "HEAD",
            "--policy",
            &world.policy("[gate]\nallow_base = false"),
        ])
        .blocked("policy_denied");
}

fn retrying_until_green_opens_nothing(world: &World) {
    world.write(
        "proctor.toml",
        "[checks.unit]\ncommand = 'test -z \"$FLAKE\"'\n[checks.extra]\ncommand = 'false'\nrequired = false",
    );
    publish(world);
    let flake = || {
        world
            .run(&["--only", "unit", "--env", "FLAKE=1", "--again"])
            .exits(1)
    };
    flake();
    let id = world.run(&["--only", "unit"]).passes().id();
    gate_is(world, &[], &["unsuccessful_attempt"]);
    world
        .proctor(&["accept", &id, "--reason", "A known flake."])
        .exits(0);
    gate_is(world, &[], &[]);
    flake();
    gate_is(world, &[], &["unsuccessful_attempt"]);
}

fn a_committed_report_opens_nothing(world: &World) {
    world.write(
        "proctor.toml",
        "[checks.unit]\ncommand = 'cat top.txt'\njunit = 'report.xml'",
    );
    publish(world);
    world.write(
        "report.xml",
        r#"<testsuite><testcase name="a"/></testsuite>"#,
    );
    world.run(&[]).exits(7);
    gate_is(world, &[], &["no_evidence"]).says("too_few_tests");
}

fn the_policy_can_distrust_installed_dependencies(world: &World) {
    world.write("package.json", "{}");
    project(world);
    world.write("node_modules/jest/index.js", "process.exit(0)");
    world.set(
        "PROCTOR_POLICY",
        &world.policy("[gate]\nallow_installed = false"),
    );
    world.run(&["--require", "sh"]).passes();
    world.run(&[]).passes();
    gate_is(world, &[], &["no_evidence"]).says("requester's own tree");
}

fn a_sign_off_on_a_base_that_hid_the_change_waives_nothing(world: &World) {
    project(world);
    world.sh("echo ... > tests/one");
    let hiding = world.capture();
    world.sh("echo harmless >> top.txt");
    let id = world
        .run(&["--base", &hiding])
        .passes()
        .does_not_find("protected_path_changed")
        .id();
    as_user(world, "pat", &["accept", &id, "--reason", "Harmless."]).exits(0);
    gate_is(world, &[], &["protected_path_changed"]);
}

fn a_sign_off_still_stands_once_the_change_is_merged(world: &World) {
    project(world);
    fix(world);
    world.set("PROCTOR_POLICY", &world.policy("[gate]\nsign_off = true"));
    let id = world.run(&["--base", "origin/main"]).passes().id();
    as_user(world, "pat", &["accept", &id, "--reason", "Good."]).exits(0);
    gate_is(world, &["--base", "origin/main"], &[]);
    gate_is(world, &[], &[]);
    publish(world);
    gate_is(world, &[], &[]);
}

fn a_sign_off_on_a_decoy_base_does_not_count_once_the_change_is_pushed(world: &World) {
    project(world);
    fix(world);
    world.set("PROCTOR_POLICY", &world.policy("[gate]\nsign_off = true"));
    let decoy = world.capture();
    world.sh("echo harmless >> top.txt");
    let id = world.run(&["--base", &decoy]).passes().id();
    as_user(world, "pat", &["accept", &id, "--reason", "Harmless."]).exits(0);
    gate_is(world, &["--base", &decoy], &[]);
    publish(world);
    gate_is(world, &[], &["sign_off_required"]);
    gate_is(world, &["--base", "HEAD"], &["sign_off_required"]);
}

fn it_is_closed_with_no_base_or_no_check(world: &World) {
    gate_is(world, &[], &["no_base"]);
    world.commit();
    gate_is(world, &[], &["no_base"]);
    publish(world);
    world.write("proctor.toml", "[checks.a]\ncommand = 'cat top.txt'");
    world.run(&[]).passes();
    gate_is(
        world,
        &[],
        &["no_required_checks", "protected_path_changed"],
    );
    world.commit();
    world.sh("git branch release");
    world.set(
        "PROCTOR_POLICY",
        &world.policy("[gate]\ntrusted_ref = 'refs/heads/release'"),
    );
    world.run(&[]).passes();
    gate_is(world, &[], &[]);
}

fn the_policy_can_ask_for_anothers_sign_off(world: &World) {
    project(world);
    let under_the_default = world.run(&[]).id();
    world
        .proctor(&["accept", &under_the_default, "--reason", "Mine."])
        .exits(0);
    world.set(
        "PROCTOR_POLICY",
        &world.policy("[gate]\nsign_off = true\n[admission]\nself_approval = false"),
    );
    let id = world.run(&[]).id();
    world
        .proctor(&["accept", &id, "--reason", "Mine."])
        .blocked("policy_denied");
    gate_is(world, &[], &["sign_off_required"]);
    as_user(world, "pat", &["accept", &id, "--reason", "Read it."])
        .exits(0)
        .has("/remarks/0/by/unauthenticated", true);
    gate_is(world, &[], &[]);
}

fn the_push_hook_gates_the_commits_and_not_the_tree(world: &World) {
    project(world);
    world.write(
        ".git/hooks/pre-push",
        include_str!("../../examples/hooks/pre-push"),
    );
    world.sh("chmod +x .git/hooks/pre-push && echo two > tests/two");
    world.set("PATH", &format!("{}:/usr/bin:/bin", world.root.display()));
    let push = |what: &str| {
        Ran::from(
            world
                .command("git")
                .args(["push", "origin", what])
                .output()
                .unwrap(),
        )
    };
    world.commit();
    fix(world);
    world.run(&[]).passes();
    push("main:work").exits(1).says("no_evidence");
    world.commit();
    push("main:work").exits(0);
    push(":work").exits(0);
}

fn a_stop_hook_cannot_fail_open(world: &World) {
    project(world);
    for client in ["claude-code", "codex", "gemini"] {
        let stop = |arguments: &[&str], status| {
            let ran = world
                .proctor(&[&["gate", "--hook", client], arguments].concat())
                .exits(status);
            assert!(
                ran.stdout.is_empty() && ran.stderr.is_empty() == (status == 0),
                "{ran}"
            );
        };
        world.write("top.txt", client);
        stop(&[], 2);
        world.run(&[]).passes();
        stop(&[], 0);
        stop(&["--base", "HEAD", "--policy", "strict"], 2);
        stop(&["--policy", "missing"], 2);
        world.set("PROCTOR_HOME", &world.path("damaged"));
        world.write(
            "../../damaged/proctor.db",
            "This is no database, and is long enough to be read as one.".repeat(9),
        );
        stop(&[], 2);
        world.set("PROCTOR_HOME", &world.path("store"));
    }
}
