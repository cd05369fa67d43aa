//! Checks that declare their inputs.

use crate::judging::{gate_is, publish};
use crate::support::{Ran, World};

tests![
    an_edit_runs_only_the_checks_that_could_see_it,
    a_failure_and_its_attempts_follow_the_inputs,
    a_later_failure_on_the_same_inputs_closes_the_gate,
    a_start_elsewhere_is_judged_as_one_on_the_tree_is,
    the_gate_takes_the_inputs_from_the_base,
    another_environment_requester_or_command_runs_again,
    a_reused_result_has_its_log_and_names_its_run_in_the_receipt,
    inputs_that_match_nothing_are_an_error,
    a_failure_for_lack_of_room_is_not_taken_over,
];

pub const ON_EVERY_BACKEND: &[crate::Test] = &[(
    module_path!(),
    "a_check_sees_only_its_inputs",
    a_check_sees_only_its_inputs,
)];

fn project(world: &World) {
    let mut checks = String::new();
    for name in ["a", "b", "c"] {
        world.write(format!("packages/{name}/code"), "good\n");
        checks += &format!(
            "[checks.{name}]\ncommand = 'echo {name} && [ -z \"$BREAK\" ] && grep -q good code'\n\
             cwd = 'packages/{name}'\ninputs = ['/packages/{name}/', '/shared']\n"
        );
    }
    world.write("shared", "1");
    world.write("proctor.toml", checks + "needs = ['a']\n");
    publish(world);
}

/// The names of the checks that really started.
fn started(ran: &Ran) -> String {
    let checks = ran.json["checks"].as_array().unwrap().iter();
    let started = checks.filter(|check| !check["started_at"].is_null());
    started
        .map(|check| check["name"].as_str().unwrap())
        .collect()
}

fn a_check_sees_only_its_inputs(world: &World) {
    world.sh("mkdir -p lib/deep && touch lib/a.c lib/deep/b.c lib/deep/b.txt");
    world.write(
        "proctor.toml",
        "[checks.list]\ncommand = 'find . -name .git -prune -o -type f -print | sort'\ninputs = ['/lib/', '!*.txt', '/top.txt']",
    );
    world.commit();
    assert_eq!(
        world.run(&[]).passes().tail(),
        "./lib/a.c\n./lib/deep/b.c\n./top.txt\n"
    );
}

fn an_edit_runs_only_the_checks_that_could_see_it(world: &World) {
    project(world);
    assert_eq!(started(&world.run(&[]).passes()), "abc");
    for (edit, expected) in [
        ("echo more >> packages/b/code", "b"),
        ("echo notes > NOTES.md", ""),
        ("touch packages/c/new", "c"),
        ("chmod +x packages/a/code", "a"),
        ("rm shared", "abc"),
        ("git checkout -q . && rm packages/c/new", ""),
    ] {
        world.sh(edit);
        gate_is(world, &[], &["no_evidence"; 3]);
        assert_eq!(started(&world.run(&[]).passes()), expected, "{edit}");
        gate_is(world, &[], &[]);
    }
    assert_eq!(started(&world.run(&["--again"]).passes()), "abc");
    world.proctor(&["ledger", "verify"]).exits(0);
    world.proctor(&["store", "check"]).exits(0);
}

fn a_failure_and_its_attempts_follow_the_inputs(world: &World) {
    project(world);
    world.write("packages/a/code", "bad\n");
    world.run(&[]).outcomes(&["failed", "succeeded", "skipped"]);
    world.write("NOTES.md", "notes");
    assert_eq!(
        started(&world.run(&[]).outcomes(&["failed", "succeeded", "skipped"])),
        ""
    );

    // A start that failed is not shed by an edit that the check cannot see.
    world.write("packages/a/code", "good again\n");
    world
        .run(&["--only", "a", "--env", "BREAK=1"])
        .outcomes(&["failed"]);
    for notes in ["one", "two"] {
        world.write("NOTES.md", notes);
        world.run(&[]).passes().finds("earlier_attempt_failed");
        gate_is(world, &[], &["unsuccessful_attempt"]);
    }
}

fn a_later_failure_on_the_same_inputs_closes_the_gate(world: &World) {
    project(world);
    world.write("NOTES.md", "one");
    let id = world.run(&[]).passes().id();
    world
        .proctor(&["accept", &id, "--reason", "Seen."])
        .exits(0);
    world.write("NOTES.md", "two");
    world
        .run(&["--only", "b", "--env", "BREAK=1"])
        .outcomes(&["failed"]);
    world.write("NOTES.md", "one");
    gate_is(world, &[], &["unsuccessful_attempt"]);
}

fn a_start_elsewhere_is_judged_as_one_on_the_tree_is(world: &World) {
    project(world);
    world
        .run(&["--only", "b", "--min-tests", "5"])
        .finds("too_few_tests");
    world.write("NOTES.md", "one");
    world.run(&[]).passes();
    gate_is(world, &[], &[]);

    world
        .run(&["--only", "b", "--env", "BREAK=1", "--expect-exit", "1"])
        .passes();
    world.write("NOTES.md", "two");
    let id = world.run(&[]).passes().id();
    gate_is(world, &[], &["unsuccessful_attempt"]);
    world
        .proctor(&["accept", &id, "--reason", "Seen."])
        .exits(0);
    gate_is(world, &[], &[]);
}

fn the_gate_takes_the_inputs_from_the_base(world: &World) {
    project(world);
    world.sh("sed -i \"s|, '/shared'||\" proctor.toml");
    world.run(&[]).passes();
    let reasons = [
        "no_evidence",
        "no_evidence",
        "no_evidence",
        "protected_path_changed",
    ];
    gate_is(world, &[], &reasons).says("inputs");
}

fn another_environment_requester_or_command_runs_again(world: &World) {
    project(world);
    world.run(&[]).passes();
    assert_eq!(started(&world.run(&["--env", "OTHER=1"])), "abc");
    assert_eq!(started(&world.run(&["--timeout", "7s"])), "abc");
    world.sh("sed -i 's/echo b/echo bee/' proctor.toml");
    assert_eq!(started(&world.run(&[])), "b");
    world.set("PROCTOR_USER", "other");
    assert_eq!(started(&world.run(&[])), "abc");
}

fn a_reused_result_has_its_log_and_names_its_run_in_the_receipt(world: &World) {
    project(world);
    let first = world.run(&[]).passes();
    world.write("NOTES.md", "notes");
    let id = world
        .run(&[])
        .has("/checks/1/reused_from/request", first.id())
        .has("/checks/1/output/tail", "b\n")
        .id();
    world
        .plain(&["show", &id])
        .says("not run: its inputs are the same");
    world
        .proctor(&[
            "receipt",
            "export",
            &id,
            "--out",
            "../bundle",
            "--with-source",
        ])
        .exits(0);
    world.write("../key.pem", world.plain(&["key", "show"]).exits(0).stdout);
    world
        .proctor(&[
            "receipt",
            "verify",
            "../bundle",
            "--key",
            "../key.pem",
            "--checks-from",
            "proctor.toml",
        ])
        .exits(0);
    let signed = world.sh("python3 -c 'import base64, glob, json; print(base64.b64decode(json.load(open(glob.glob(\"../bundle/receipt*.json\")[0]))[\"payload\"]).decode())'");
    assert!(signed.contains(first.text("/receipt")), "{signed}");
    let replay = world
        .proctor(&["replay", "../bundle"])
        .has("/reproduced", true);
    replay.never_says("reused_from");
}

fn inputs_that_match_nothing_are_an_error(world: &World) {
    world.write(
        "proctor.toml",
        "[checks.a]\ncommand = 'true'\ninputs = ['./src']",
    );
    world
        .run(&[])
        .invalid("invalid_config")
        .says("match no captured file");
}

fn a_failure_for_lack_of_room_is_not_taken_over(world: &World) {
    world.write(
        "proctor.toml",
        "[checks.a]\ncommand = 'echo No space left on device; exit 1'\ninputs = ['/src/']",
    );
    world.run(&[]).finds("out_of_disk");
    world.write("NOTES.md", "notes");
    assert_eq!(started(&world.run(&[]).has("/checks/0/attempt", 2)), "a");
}
