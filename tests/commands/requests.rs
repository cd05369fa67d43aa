//! Scheduling, reuse, and requests that run later.

use serde_json::json;

use crate::support::{Ran, World};

tests![
    the_example_passes,
    the_result_has_every_promised_field,
    jobs_bounds_how_many_run_at_once,
    needs_orders_and_skips,
    fail_fast_skips_what_has_not_started,
    an_identical_request_is_reused_and_again_is_not,
    blocked_results_are_not_reused,
    retrying_until_green_shows,
    one_check_can_be_run_alone,
    a_moved_tree_blocks_a_later_run,
    editing_during_a_run_changes_only_applicability,
    an_expired_request_is_blocked,
    a_pending_request_can_be_cancelled,
];

fn the_example_passes(world: &World) {
    world.copy_in("examples/temperature", ".");
    world
        .run(&[])
        .passes()
        .outcomes(&["succeeded", "succeeded"]);
    world.sh("sed -i s/32/23/ convert.sh");
    world
        .run(&[])
        .outcomes(&["succeeded", "failed"])
        .says("not ok 1 - 0 C");
}

fn the_result_has_every_promised_field(world: &World) {
    let ran = world.run(&["cat a.txt :: reads :: src :: 2m"]);
    for pointer in [
        "/policy/digest",
        "/receipt",
        "/snapshot/id",
        "/environment/digest",
    ] {
        assert_eq!(hex::decode(ran.text(pointer)).unwrap().len(), 32);
    }
    let expected = json!({
        "schema": "proctor.result/1", "state": "settled", "verdict": "pass", "policy/name": "default", "base": null,
        "snapshot/files": 2, "snapshot/commit": null, "snapshot/withheld": [], "environment/backend": "native",
        "environment/image": null, "environment/enforced/no_network": true, "applicability": "unchanged", "attempt": 1,
        "reused": false, "blocker": null, "findings": [],
        "checks/0/index": 1, "checks/0/name": null, "checks/0/command": "cat a.txt", "checks/0/purpose": "reads",
        "checks/0/cwd": "src", "checks/0/timeout_ms": 120_000, "checks/0/expected_exit": 0, "checks/0/outcome": "succeeded",
        "checks/0/exit_code": 0, "checks/0/signal": null, "checks/0/blocker": null, "checks/0/writes": [],
        "checks/0/output/state": "available", "checks/0/output/tail": "one\n", "checks/0/tests": null, "checks/0/base": null,
    });
    let ran = expected
        .as_object()
        .unwrap()
        .iter()
        .fold(ran, |ran, (path, value)| {
            ran.has(&format!("/{path}"), value.clone())
        });
    assert_eq!(
        world.plain(&["show", &ran.id()[..6], "--json"]).json,
        ran.json
    );
}

fn jobs_bounds_how_many_run_at_once(world: &World) {
    let runner = world.spawn_run(&[
        "echo ready; sleep 600",
        "sleep 601",
        "sleep 602",
        "sleep 603",
        "--jobs",
        "3",
    ]);
    let id = world.when_ready();
    world
        .proctor(&["show", &id])
        .outcomes(&["running", "running", "running", "not_run"])
        .has("/state", "running")
        .has("/verdict", ());
    world
        .proctor(&["request", "cancel", &id])
        .outcomes(&["cancelled"; 4]);
    runner.wait_with_output().unwrap();
}

fn needs_orders_and_skips(world: &World) {
    let project = "[checks.test]\ncommand = 'true'\nneeds = ['build']\n[checks.build]\ncommand = 'sleep 0.2; test -e ok'\n\
        [checks.ship]\ncommand = ['true']\nneeds = ['test']\n[checks.lint]\ncommand = 'true'";
    world.write("proctor.toml", project);
    world
        .run(&["--jobs", "4"])
        .outcomes(&["skipped", "failed", "skipped", "succeeded"])
        .exits(1);
    world.write("ok", "");
    world
        .run(&["--only", "test"])
        .passes()
        .outcomes(&["succeeded", "succeeded"])
        .has("/checks/1/name", "build");
    world
        .run(&["--only", "tset"])
        .invalid("invalid_config")
        .says("Did you mean `test`?");
}

fn fail_fast_skips_what_has_not_started(world: &World) {
    world
        .run(&["true", "false", "echo 3", "--jobs", "1", "--fail-fast"])
        .outcomes(&["succeeded", "failed", "skipped"])
        .exits(1);
    world
        .run(&["true", "false", "echo 3", "--jobs", "1"])
        .outcomes(&["succeeded", "failed", "succeeded"]);
}

fn an_identical_request_is_reused_and_again_is_not(world: &World) {
    for (check, status) in [("true", 0), ("false", 1), ("sleep 9 :: :: :: 0.1", 4)] {
        let id = world.run(&[check]).has("/reused", false).id();
        world
            .run(&[check])
            .has("/reused", true)
            .has("/id", &*id)
            .has("/attempt", 1)
            .exits(status);
        assert_ne!(
            world
                .run(&[check, "--again"])
                .has("/reused", false)
                .has("/attempt", 2)
                .id(),
            id
        );
    }
    world
        .run(&["true", "--env", "A=1"])
        .has("/reused", false)
        .has("/attempt", 3);
    world.set("PROCTOR_USER", "second-account");
    world.run(&["true"]).has("/reused", false);
    world.write("top.txt", "edited");
    world
        .run(&["true"])
        .has("/reused", false)
        .has("/attempt", 1);
}

fn blocked_results_are_not_reused(world: &World) {
    let first = world.run(&["no-such-program"]).exits(3).id();
    assert_ne!(
        world
            .run(&["no-such-program"])
            .has("/reused", false)
            .has("/attempt", 0)
            .id(),
        first
    );
}

fn retrying_until_green_shows(world: &World) {
    let failed = world.run(&["test -n \"${LUCK:-}\""]).exits(1).id();
    let passed = world
        .run(&["test -n \"${LUCK:-}\"", "--env", "LUCK=1"])
        .passes()
        .finds("earlier_attempt_failed");
    passed.has(
        "/checks/0/earlier_attempts",
        json!([{ "request": failed, "check": 1, "outcome": "failed" }]),
    );
}

fn one_check_can_be_run_alone(world: &World) {
    let id = world
        .create(&["false", "true", "--agent", "checker"])
        .has("/agent", "checker")
        .id();
    world
        .proctor(&["request", "run", &id, "--check", "3"])
        .exits(2);
    world
        .proctor(&["request", "run", &id, "--check", "2"])
        .outcomes(&["not_run", "succeeded"])
        .has("/verdict", ())
        .has("/receipt", ())
        .exits(0);
    world
        .proctor(&["request", "run", &id])
        .outcomes(&["failed", "succeeded"])
        .has("/attempt", 1)
        .exits(1);
}

fn a_moved_tree_blocks_a_later_run(world: &World) {
    let id = world.create(&["true"]).id();
    world.sh("echo more >> top.txt && rm src/a.txt && echo new > new.txt");
    let ran = world
        .proctor(&["request", "run", &id])
        .blocked("source_changed")
        .outcomes(&["blocked"])
        .has("/state", "settled");
    assert_eq!(ran.text("/receipt").len(), 64);
    let expected = "added     new.txt\n@@ -0,0 +1 @@\n+new\ndeleted   src/a.txt\n@@ -1 +0,0 @@\n-one\nmodified  top.txt\n@@ -1 +1,2 @@\n top\n+more\n";
    assert_eq!(
        world.plain(&["diff", &id, "--live"]).exits(0).stdout,
        expected
    );
}

fn editing_during_a_run_changes_only_applicability(world: &World) {
    let runner = world.spawn_run(&["echo ready; sleep 2; cat top.txt"]);
    world.when_ready();
    world.write("top.txt", "edited");
    let ran = Ran::from(runner.wait_with_output().unwrap())
        .passes()
        .has("/applicability", "changed");
    assert_eq!(ran.tail(), "ready\ntop\n");
}

fn an_expired_request_is_blocked(world: &World) {
    let id = world
        .create(&[
            "true",
            "--policy",
            &world.policy("[retention]\nunexecuted = '1ms'"),
        ])
        .id();
    world.sh("sleep 0.01");
    world
        .proctor(&["request", "run", &id])
        .blocked("evidence_expired")
        .outcomes(&["blocked"]);
}

fn a_pending_request_can_be_cancelled(world: &World) {
    let id = world.create(&["true"]).id();
    let receipt = world
        .proctor(&["request", "cancel", &id])
        .outcomes(&["cancelled"])
        .exits(0)
        .text("/receipt")
        .to_owned();
    world
        .proctor(&["request", "run", &id])
        .outcomes(&["cancelled"])
        .has("/receipt", receipt)
        .exits(6);
    world
        .proctor(&["list"])
        .has("/requests/0/id", id)
        .has("/requests/0/verdict", "inconclusive");
}
