//! What policies hold back and refuse.

use crate::support::{SECRET, World};

tests![
    approval_holds_a_request_and_keeps_it,
    a_policy_can_forbid_approving_ones_own_request,
    a_changed_policy_blocks_and_names_the_setting,
    the_built_in_policies_load,
    each_limit_refuses_just_past_its_edge,
    a_value_that_the_policy_lists_is_protected,
];

fn approval_holds_a_request_and_keeps_it(world: &World) {
    let arguments = [
        "true",
        "--policy",
        &world.policy("[admission]\napproval = 'always'"),
    ];
    let id = world
        .run(&arguments)
        .blocked("approval_required")
        .outcomes(&["not_run"])
        .has("/state", "awaiting_approval")
        .id();
    world
        .proctor(&["request", "run", &id])
        .blocked("approval_required")
        .outcomes(&["not_run"]);
    world
        .run(&arguments)
        .blocked("approval_required")
        .has("/id", &*id);
    world
        .proctor(&["request", "approve", &id])
        .has("/state", "pending")
        .has("/approval/by/unauthenticated", true)
        .exits(0);
    world
        .run(&arguments)
        .passes()
        .has("/id", id)
        .has("/reused", false);
    world
        .run(&[&arguments[..], &["--again"]].concat())
        .blocked("approval_required");
}

fn a_policy_can_forbid_approving_ones_own_request(world: &World) {
    let id = world
        .run(&[
            "true",
            "--policy",
            &world.policy("[admission]\napproval = 'always'\nself_approval = false"),
        ])
        .id();
    world
        .proctor(&["request", "approve", &id])
        .blocked("policy_denied")
        .has("/state", "awaiting_approval");
    world.set("PROCTOR_USER", "second-account");
    world.proctor(&["request", "approve", &id]).exits(0);
    world.proctor(&["request", "run", &id]).passes();
}

fn a_changed_policy_blocks_and_names_the_setting(world: &World) {
    let policy = world.policy("[limits]\nprocesses = 404");
    let first = world.create(&["true", "--policy", &policy]).id();
    let second = world.create(&["true", "--policy", &policy]).id();
    world.policy("# A comment changes nothing.\n[limits]\nprocesses = 404");
    world.proctor(&["request", "run", &first]).passes();
    world.policy("[limits]\nprocesses = 405");
    world
        .proctor(&["request", "run", &second])
        .blocked("environment_mismatch")
        .says("limits.processes: was 404, now 405");
}

fn the_built_in_policies_load(world: &World) {
    world
        .run(&["true", "--policy", "online-setup"])
        .passes()
        .has("/environment/network", "none");
    world
        .run(&["true", "--policy", "strict"])
        .refused("policy_denied")
        .says("--image");
    world
        .run(&["true", "--policy", "strict", "--workspace", "overlay"])
        .refused("policy_denied")
        .says("overlay");
    world
        .run(&[&["true"; 9][..], &["--policy", "strict"]].concat())
        .refused("policy_denied")
        .says("limit is 8");
}

fn each_limit_refuses_just_past_its_edge(world: &World) {
    let admits = |arguments: &[&str]| world.create(arguments).exits(0);
    let refuses = |arguments: &[&str], setting: &str| {
        world.run(arguments).refused("policy_denied").says(setting)
    };
    admits(&["true"; 32]);
    refuses(&["true"; 33], "limits.checks");
    admits(&[&"x".repeat(8192)]);
    refuses(&[&"x".repeat(8193)], "limits.command");
    admits(&["true", "--timeout", "6h"]);
    refuses(&["true", "--timeout", "21601"], "limits.max_timeout");

    world
        .run(&["true", "--policy", &world.policy("[snapshot]\nfiles = 2")])
        .passes();
    refuses(
        &["true", "--policy", &world.policy("[snapshot]\nfiles = 1")],
        "snapshot.files",
    );
    let deepest = "d/".repeat(256);
    world.write(format!("{deepest}file"), "deep");
    world.run(&[&format!("cat {deepest}file")]).passes();
    world.write(format!("{deepest}d/file"), "");
    refuses(&["true"], "snapshot.depth");
}

fn a_value_that_the_policy_lists_is_protected(world: &World) {
    let policy = world.policy(&format!("[credentials]\nvalues = ['{SECRET}']"));
    world
        .run(&[&format!("echo {SECRET}"), "--policy", &policy])
        .refused("protected_credential")
        .never_says(SECRET);
    let (start, end) = SECRET.split_at(5);
    assert_eq!(
        world
            .run(&[&format!("a={start}; echo ${{a}}{end}"), "--policy", &policy])
            .tail(),
        "[redacted]\n"
    );
    assert_eq!(world.stored_files_with(SECRET), "");
}
