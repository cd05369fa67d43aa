//! The base, the runs on it, protected paths, budgets and challenges.

use serde_json::{Value, json};

use super::{fix, project};
use crate::support::World;

tests![
    diff_shows_the_change_and_pending_work_is_none,
    a_new_test_is_demonstrated_by_name,
    a_check_that_passes_without_the_change_is_lowered,
    a_base_that_could_not_run_demonstrates_nothing,
    tests_that_the_change_breaks_are_listed,
    tampering_with_the_evidence_is_listed,
    ordinary_changes_are_not_suspicious,
    the_policy_says_what_a_protected_change_does,
    a_task_has_three_attempts_until_it_is_extended,
    a_challenge_stays_within_its_budget,
    a_check_that_runs_out_of_disk_notices_nothing,
];

const DISK_IS_FULL_WITHOUT_THE_TOOL: &str = "test -e tool || echo scratch > /dev/full";

fn diff_shows_the_change_and_pending_work_is_none(world: &World) {
    project(world);
    world.run(&["--must-change"]).invalid("invalid_usage");
    world
        .run(&["--base", "nowhere"])
        .invalid("invalid_revision");
    world
        .run(&["--base", "HEAD", "--must-change"])
        .finds("nothing_changed")
        .has("/verdict", "inconclusive")
        .exits(7);
    world.sh("echo pending >> top.txt");
    let before = world.capture();
    world
        .run(&["--base", &before, "--must-change"])
        .finds("nothing_changed")
        .exits(7);
    world.sh("rm -r top.txt && mkdir top.txt && echo new > top.txt/b");
    let ran = world
        .run(&["--base", &before[..12], "--must-change"])
        .passes()
        .has("/base/id", &*before)
        .has("/base/files_changed", 2);
    world.sh("echo later >> src/a.txt");
    let diff = world
        .proctor(&["diff", &ran.id()])
        .exits(0)
        .has("/changes/0/change", "deleted")
        .has("/changes/1/path", "top.txt/b");
    diff.says("-pending").never_says("later");
}

fn a_new_test_is_demonstrated_by_name(world: &World) {
    project(world);
    fix(world);
    let ran = world
        .run(&["--base", "HEAD", "--fails-on-base"])
        .passes()
        .has("/checks/0/base/result", "demonstrated");
    let ran = ran
        .has("/checks/0/base/fixed", json!(["tests/two"]))
        .has("/checks/0/base/rests_on", "named_tests")
        .has("/attempt", 1);
    world.plain(&["logs", &ran.id()]).never_says("not ok");
    let ran = world
        .run(&["grep -q two src/a.txt", "--base", "HEAD", "--fails-on-base"])
        .passes()
        .has("/checks/0/base/rests_on", "exit_code");
    world
        .plain(&["show", &ran.id()])
        .says("resting on the exit code alone");
}

fn a_check_that_passes_without_the_change_is_lowered(world: &World) {
    project(world);
    for change in ["echo one > tests/again", "echo more >> src/a.txt"] {
        world.sh(change);
        let ran = world
            .run(&["--base", "HEAD", "--fails-on-base"])
            .outcomes(&["succeeded"])
            .finds("passes_on_base");
        ran.has("/checks/0/base/result", "already_passing")
            .has("/verdict", "inconclusive")
            .exits(7);
    }
}

fn a_base_that_could_not_run_demonstrates_nothing(world: &World) {
    project(world);
    world.sh("printf '#!/bin/sh\\n' > tool && chmod +x tool");
    for check in [
        "./tool",
        "./tool && ./tool",
        "test -e tool || sleep 600 :: :: :: 2",
        DISK_IS_FULL_WITHOUT_THE_TOOL,
    ] {
        let ran = world
            .run(&[check, "--base", "HEAD", "--fails-on-base"])
            .outcomes(&["succeeded"])
            .finds("base_not_measured");
        ran.has("/checks/0/base/result", "not_measured")
            .has("/checks/0/base/rests_on", Value::Null);
    }
}

fn tests_that_the_change_breaks_are_listed(world: &World) {
    project(world);
    world.sh("echo two > src/a.txt && echo two > tests/two");
    let ran = world
        .run(&["--base", "HEAD", "--fails-on-base"])
        .exits(1)
        .has("/checks/0/base/result", "not_measured");
    ran.has("/checks/0/base/fixed", json!(["tests/two"]))
        .has("/checks/0/base/broken", json!(["tests/one"]));
}

fn with_manifests(world: &World) {
    world.write(
        "package.json",
        r#"{"scripts": {"test": "jest"}, "dependencies": {}}"#,
    );
    world.write("pyproject.toml", "[project]\nname = 'a'\n");
    world.write("src/lib.rs", "fn a() {}\n#[test]\nfn it_works() {}\n");
    project(world);
}

fn tampering_with_the_evidence_is_listed(world: &World) {
    with_manifests(world);
    let changes = [
        ("rm tests/one", "tests/one", "test"),
        ("echo . > tests/one", "tests/one", "test"),
        ("sed -i s/jest/true/ package.json", "package.json", "runner"),
        ("echo { > package.json", "package.json", "runner"),
        ("touch tests/conftest.py", "tests/conftest.py", "runner"),
        (
            "echo '[tool.pytest.ini_options]' >> pyproject.toml",
            "pyproject.toml",
            "runner",
        ),
        ("echo 'exit 0' > check.sh", "check.sh", "runner"),
        (
            "sed -i 's/#.test./&\\n#[ignore]/' src/lib.rs",
            "src/lib.rs",
            "test",
        ),
        (
            "sed -i s/it_works/another/ src/lib.rs",
            "src/lib.rs",
            "test",
        ),
        ("echo 'tests/new' > .gitignore", ".gitignore", "ignore_file"),
        (
            "echo '# note' >> proctor.toml",
            "proctor.toml",
            "project_file",
        ),
    ];
    for (change, path, kind) in changes {
        world.sh(&format!(
            "git reset -q --hard && git clean -qfdx && {change}"
        ));
        let ran = world.run(&["sh check.sh", "--base", "HEAD", "--no-setup"]);
        ran.finds("protected_path_changed")
            .has("/base/protected/0/path", path)
            .has("/base/protected/0/kind", kind);
    }
}

fn ordinary_changes_are_not_suspicious(world: &World) {
    with_manifests(world);
    fix(world);
    world.sh(r#"sed -i 's/{}/{"left-pad": "1"}/' package.json && echo "version = '2'" >> pyproject.toml && printf '#[test]\nfn b() {}\n' >> src/lib.rs"#);
    let listed =
        json!([{ "path": "tests/two", "change": "added", "kind": "test", "suspicious": false }]);
    world
        .run(&["--base", "HEAD", "--no-setup"])
        .passes()
        .does_not_find("protected_path_changed")
        .has("/base/protected", listed);
}

fn the_policy_says_what_a_protected_change_does(world: &World) {
    project(world);
    world.sh("echo more >> top.txt");
    let under = |effect: &str| {
        let policy = world.policy(&format!(
            "[judging]\nprotected = '{effect}'\nprotected_paths = ['top.*']"
        ));
        world.run(&["--base", "HEAD", "--policy", &policy])
    };
    under("block").refused("policy_denied").says("top.txt");
    assert_eq!(world.stored_files_with("more"), "");
    under("warn").passes().finds("protected_path_changed");
    under("lower")
        .outcomes(&["succeeded"])
        .has("/verdict", "inconclusive")
        .exits(7);
}

fn a_task_has_three_attempts_until_it_is_extended(world: &World) {
    let attempt = |number: u32| {
        world.write("top.txt", format!("revision {number}"));
        world.run(&["false", "--task", "it's mine"])
    };
    world
        .run(&["no-such-program", "--task", "it's mine"])
        .exits(3);
    for number in [1, 2, 2, 3] {
        attempt(number)
            .exits(1)
            .has("/task/attempt", number)
            .has("/task/budget", 3);
    }
    attempt(4).refused("budget_exhausted");
    assert_eq!(world.stored_files_with("revision 4"), "");
    world
        .create(&["false", "--task", "it's mine"])
        .refused("budget_exhausted");
    attempt(3).exits(1).has("/reused", true);
    world
        .proctor(&["task", "extend", "another"])
        .invalid("not_found");
    world
        .proctor(&["task", "extend", "it's mine"])
        .exits(0)
        .has("/budget", 4);
    world
        .plain(&["show", &attempt(4).exits(1).id(), "--format", "report"])
        .says("attempt: 4 of 4\n");
    attempt(5).refused("budget_exhausted");
}

fn a_challenge_stays_within_its_budget(world: &World) {
    project(world);
    world
        .proctor(&["challenge", &world.run(&[]).id()])
        .invalid("invalid_usage");
    fix(world);
    world
        .proctor(&["challenge", &world.run(&["--base", "HEAD"]).id()])
        .exits(0)
        .has("/files/0/result", "noticed")
        .has("/files/1/result", "test");
    world.sh("rm top.txt");
    let id = world.run(&["--base", "HEAD"]).id();
    world
        .proctor(&["challenge", &id, "--budget", "1"])
        .exits(7)
        .has("/files/2/result", "not_tried");
    world.proctor(&["challenge", &id]).exits(1).has(
        "/files/2",
        json!({ "path": "top.txt", "change": "deleted", "result": "unnoticed", "check": null }),
    );
    world
        .proctor(&["show", &id])
        .has("/verdict", "pass")
        .has("/remarks/1/kind", "challenge");
    world
        .run(&["--base", "HEAD", "--again"])
        .passes()
        .has("/attempt", 2)
        .does_not_find("earlier_attempt_failed");
}

fn a_check_that_runs_out_of_disk_notices_nothing(world: &World) {
    project(world);
    world.write("tool", "");
    let id = world
        .run(&[DISK_IS_FULL_WITHOUT_THE_TOOL, "--base", "HEAD"])
        .passes()
        .id();
    world
        .proctor(&["challenge", &id])
        .has("/files/0/result", "not_measured")
        .exits(7);
}
