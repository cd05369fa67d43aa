//! A waiver, a sign-off or an approval covers only what its request showed.

use super::{as_user, fix, follow_remedy, gate_is, project, publish, review, submit};
use crate::support::World;

tests![
    a_request_with_no_base_waives_no_tampering,
    a_request_with_no_base_is_no_review_of_tampering,
    a_request_that_did_not_show_a_script_waives_no_edit_of_it,
    a_waiver_covers_no_failure_that_its_request_did_not_show,
    a_waiver_covers_no_later_challenge,
    an_opening_under_a_decoy_trusted_ref_does_not_outlast_the_merge,
    a_remark_is_refused_while_its_policy_is_missing,
];

fn accept(world: &World, id: &str) {
    as_user(world, "pat", &["accept", id, "--reason", "Fine."]).exits(0);
}

fn a_request_with_no_base_waives_no_tampering(world: &World) {
    project(world);
    world.write("tests/one", "...\n");
    accept(world, &world.run(&[]).passes().id());
    let gate = gate_is(world, &[], &["protected_path_changed"]);
    accept(
        world,
        &follow_remedy(world, &gate)
            .finds("protected_path_changed")
            .id(),
    );
    gate_is(world, &[], &[]);
}

fn a_request_with_no_base_is_no_review_of_tampering(world: &World) {
    project(world);
    world.set(
        "PROCTOR_POLICY",
        &world.policy("[gate]\nreview = true\nsign_off = true"),
    );
    world.write("tests/one", "...\n");
    let blind = world.run(&[]).passes().id();
    submit(world, "rae", &blind, &review("approve", &[])).exits(0);
    accept(world, &blind);
    gate_is(
        world,
        &[],
        &[
            "protected_path_changed",
            "review_required",
            "sign_off_required",
        ],
    );
    let shown = world.run(&["--base", "HEAD"]).id();
    accept(world, &shown);
    gate_is(world, &[], &["review_required"]).says(&shown[..12]);
    submit(world, "rae", &shown, &review("approve", &[])).exits(0);
    gate_is(world, &[], &[]);
}

fn a_request_that_did_not_show_a_script_waives_no_edit_of_it(world: &World) {
    project(world);
    world.write("check.sh", "exit 0");
    world.run(&[]).passes();
    accept(
        world,
        &world
            .run(&["cat top.txt", "--base", "HEAD"])
            .does_not_find("protected_path_changed")
            .id(),
    );
    gate_is(world, &[], &["protected_path_changed"]).says("check.sh");
}

fn a_waiver_covers_no_failure_that_its_request_did_not_show(world: &World) {
    world.write(
        "proctor.toml",
        "[checks.unit]\ncommand = 'test -z \"$FLAKE\"'",
    );
    publish(world);
    let before = world.run(&[]).passes().id();
    world.run(&["--env", "FLAKE=1"]).exits(1);
    accept(world, &before);
    accept(world, &world.run(&["cat top.txt"]).id());
    let gate = gate_is(world, &[], &["unsuccessful_attempt"]);
    follow_remedy(world, &gate).exits(0);
    gate_is(world, &[], &[]);
}

fn a_waiver_covers_no_later_challenge(world: &World) {
    project(world);
    fix(world);
    world.write("top.txt", "slipped in");
    let id = world.run(&["--base", "HEAD"]).passes().id();
    accept(world, &id);
    world.proctor(&["challenge", &id]).exits(1);
    let gate = gate_is(world, &[], &["unnoticed_change"]);
    follow_remedy(world, &gate).exits(0);
    gate_is(world, &[], &[]);
}

fn an_opening_under_a_decoy_trusted_ref_does_not_outlast_the_merge(world: &World) {
    project(world);
    world.sh("echo ... > tests/one && git commit -qam gut && git branch decoy && echo harmless >> top.txt");
    let strict = "[gate]\nsign_off = true\n";
    world.set("PROCTOR_POLICY", &world.policy(strict));
    accept(world, &world.run(&["--base", "decoy"]).passes().id());
    world.policy(&format!("{strict}trusted_ref = 'refs/heads/decoy'"));
    gate_is(world, &[], &[]);
    world.policy(strict);
    publish(world);
    gate_is(world, &[], &["sign_off_required"]);
}

fn a_remark_is_refused_while_its_policy_is_missing(world: &World) {
    project(world);
    let policy = world.policy("[credentials]\nvalues = ['open-sesame-1']");
    let id = world.run(&["--policy", &policy]).passes().id();
    world.sh(&format!("mv {policy} {policy}.moved"));
    world
        .proctor(&["accept", &id, "--reason", "It is open-sesame-1."])
        .blocked("environment_mismatch");
    assert_eq!(world.stored_files_with("open-sesame-1"), "");
    gate_is(world, &["--policy", &format!("{policy}.moved")], &[]);
    world.sh(&format!("mv {policy}.moved {policy}"));
    accept(world, &id);
}
