//! Running a bundle's checks again.

use serde_json::json;

use super::export;
use crate::support::{Ran, World, private_key};

tests![
    a_replay_runs_the_same_checks_anew_in_the_same_environment,
    another_runner_replays_from_the_bundle_alone,
    another_outcome_is_reported_with_what_differs,
    a_success_that_is_lowered_now_is_not_reproduced,
    the_source_must_be_the_tested_one,
    a_damaged_or_untrusted_bundle_runs_nothing,
];

fn replay(world: &World, arguments: &[&str]) -> Ran {
    world.proctor(&[&["replay", "../bundle"], arguments].concat())
}

fn move_to_another_runner(world: &World) {
    world.set("PROCTOR_HOME", &world.path("other-store"));
}

fn a_replay_runs_the_same_checks_anew_in_the_same_environment(world: &World) {
    let project = "[checks.make]\ncommand = 'echo $WORD > ../made'\ncwd = 'src'\noutputs = ['../made']\ntimeout = '9s'\n\
        [checks.fails]\ncommand = ['false']\n[checks.after]\ncommand = 'true'\nneeds = ['fails']";
    world.write("proctor.toml", project);
    world.sh("mkdir -p node_modules/left && touch node_modules/left/index.js && echo '{}' > package.json && echo node_modules > .gitignore");
    world.capture();
    let first = export(world, &["--env", "WORD=hello", "--require", "sh"]).outcomes(&[
        "succeeded",
        "failed",
        "skipped",
    ]);
    world.write("top.txt", "edited since");
    let again = replay(world, &[])
        .has("/reproduced", true)
        .has("/differences", json!([]))
        .has("/signer_trusted", true)
        .exits(0);
    for field in [
        "snapshot/id",
        "environment/digest",
        "checks/0/artifacts",
        "checks/0/timeout_ms",
        "checks/2/needs",
    ] {
        assert_eq!(
            again.json.pointer(&format!("/result/{field}")),
            first.json.pointer(&format!("/{field}")),
            "{field}"
        );
    }
    again
        .has("/result/attempt", 2)
        .has("/result/verdict", "fail");
    world
        .plain(&["replay", "../bundle"])
        .says("reproduced: the outcomes of")
        .says("in the same environment");
}

fn another_runner_replays_from_the_bundle_alone(world: &World) {
    let long = "long-name-".repeat(15);
    world.write("fixtures/key.pem", private_key());
    world.sh(&format!(
        "mkdir {long} && touch {long}/é $'odd\\xff' && ln -s .//{long}/../top.txt link && chmod +x top.txt"
    ));
    world.commit();
    export(world, &["test -x link && test -s fixtures/key.pem"]).passes();
    world.sh("rm -r * .git");
    move_to_another_runner(world);
    let stranger = replay(world, &[])
        .has("/signer_trusted", false)
        .has("/reproduced", true)
        .exits(0);
    stranger
        .has("/result/environment/workspace_path", "/workspace")
        .says("workspace_path: was");
    replay(world, &["--key", "../key.pem"])
        .has("/signer_trusted", true)
        .has("/differences", json!([]))
        .exits(0);
}

fn another_outcome_is_reported_with_what_differs(world: &World) {
    world.sh("mkdir -p ../../tools/bin && cp /bin/true ../../tools/bin/tool");
    world.set(
        "PATH",
        &format!("{}:/usr/bin:/bin", world.path("tools/bin")),
    );
    export(world, &["tool"]).passes();
    world.sh("cp /bin/false ../../tools/bin/tool");
    let differing = replay(world, &["--policy", &world.policy("[limits]\nchecks = 3")])
        .has("/reproduced", false)
        .exits(1);
    differing
        .has("/checks/0/was", "succeeded")
        .has("/checks/0/now", "failed")
        .says("host.tools.tool: was")
        .says("policy.limits.checks: was 32, now 3");
    world.sh("rm ../../tools/bin/tool");
    replay(world, &[])
        .has("/reproduced", false)
        .has("/checks/0/now", "blocked")
        .exits(3);
}

fn a_success_that_is_lowered_now_is_not_reproduced(world: &World) {
    world.sh("mkdir -p ../../tools/bin");
    world.set(
        "PATH",
        &format!("{}:/usr/bin:/bin", world.path("tools/bin")),
    );
    world.write(
        "../../tools/bin/report",
        "<testsuite><testcase name='a'/><testcase name='b'/></testsuite>",
    );
    export(
        world,
        &[
            &format!("cp {} junit.xml", world.path("tools/bin/report")),
            "--junit",
            "junit.xml",
            "--min-tests",
            "2",
        ],
    )
    .passes();
    replay(world, &[]).exits(0);
    world.write(
        "../../tools/bin/report",
        "<testsuite><testcase name='a'/></testsuite>",
    );
    replay(world, &[])
        .has("/checks/0/now", "succeeded")
        .has("/checks/0/now_lowered_by", json!(["too_few_tests"]))
        .exits(1);
}

fn the_source_must_be_the_tested_one(world: &World) {
    world.commit();
    let id = world.run(&["grep top top.txt"]).id();
    world
        .proctor(&["receipt", "export", &id, "--out", "../bundle"])
        .exits(0);
    world.write("top.txt", "edited");
    replay(world, &[]).exits(0);
    replay(world, &["--source", "."]).blocked("source_changed");
    move_to_another_runner(world);
    replay(world, &[])
        .blocked("source_changed")
        .says("--with-source");
    replay(world, &["--rev", "HEAD"])
        .has("/reproduced", true)
        .exits(0);
}

fn a_damaged_or_untrusted_bundle_runs_nothing(world: &World) {
    export(world, &["cat top.txt"]);
    move_to_another_runner(world);
    world.write("../other.pem", world.plain(&["key", "show"]).stdout);
    replay(world, &["--key", "../other.pem"])
        .invalid("invalid_bundle")
        .says("No given key signed");
    world.sh("echo more >> ../bundle/source.tar.gz");
    replay(world, &[])
        .invalid("invalid_bundle")
        .says("source.tar.gz");
    world
        .proctor(&["replay", "."])
        .invalid("invalid_bundle")
        .says("manifest.json is missing");
    world.proctor(&["list"]).has("/requests", json!([]));
}
