//! Setup steps: their network, their cache, and their failures.

use crate::support::{SECRET, World, private_key};

tests![
    only_an_approved_setup_step_has_the_network,
    a_layer_is_cached_by_its_inputs_and_no_check_can_change_it,
    a_failed_setup_blocks_with_its_log,
    proxies_and_authorities_reach_the_step_and_not_the_check,
    a_layer_that_holds_a_granted_credential_is_refused,
    a_layer_never_hides_a_captured_file,
    a_setup_step_can_be_cancelled,
];

fn declare_setup(world: &World, command: &str, network: bool) {
    let setup = format!(
        "[setup]\ncommand = '''{command}'''\ninputs = ['probe', 'lock']\noutputs = ['deps']\nnetwork = {network}"
    );
    world.write("proctor.toml", setup);
}

fn only_an_approved_setup_step_has_the_network(world: &World) {
    world.add_probe();
    let listener = world.listener();
    let connect = format!("./probe connect {}", listener.local_addr().unwrap());
    declare_setup(
        world,
        &format!("{connect} && mkdir deps && echo fetched > deps/file"),
        true,
    );
    let checks = ["cat deps/file", &connect];

    let denying = world.policy("[setup]\nnetwork = 'deny'");
    world
        .run(&["true", "--policy", &denying])
        .blocked("setup_failed")
        .says("had no network");
    let id = world
        .run(&checks)
        .blocked("approval_required")
        .outcomes(&["not_run", "not_run"])
        .says("--no-setup")
        .id();
    world.run(&["test ! -e deps", "--no-setup"]).passes();
    world.proctor(&["request", "approve", &id]).exits(0);
    world
        .proctor(&["request", "run", &id])
        .outcomes(&["succeeded", "failed"])
        .has("/checks/0/layers/0/kind", "setup");

    // A layer that is already made needs neither.
    drop(listener);
    world.run(&["cat deps/file", "--again"]).passes();
}

fn a_layer_is_cached_by_its_inputs_and_no_check_can_change_it(world: &World) {
    world.write("lock", "1");
    declare_setup(
        world,
        "test ! -e top.txt && mkdir deps && cat /proc/sys/kernel/random/uuid > deps/id && ln deps/id deps/same && touch stray",
        false,
    );
    let read = || {
        world
            .run(&[
                "cat deps/same && test ! -e stray && echo changed > deps/same",
                "--again",
            ])
            .passes()
            .tail()
            .to_owned()
    };
    let first = read();
    world.write("top.txt", "edited");
    assert_eq!(read(), first);
    world.write("lock", "2");
    assert_ne!(read(), first);
}

fn a_failed_setup_blocks_with_its_log(world: &World) {
    declare_setup(world, "echo no such package >&2; exit 1", false);
    let ran = world
        .run(&["true", "false"])
        .blocked("setup_failed")
        .outcomes(&["blocked", "blocked"])
        .has("/attempt", 0);
    assert_eq!(ran.tail(), "no such package\n");
    assert_eq!(
        world.plain(&["logs", &ran.id(), "--setup"]).stdout,
        "no such package\n"
    );
}

fn proxies_and_authorities_reach_the_step_and_not_the_check(world: &World) {
    world.write(
        "../authority.pem",
        format!(
            "-----BEGIN CERTIFICATE-----\nOURS\n-----END CERTIFICATE-----\n{}",
            private_key()
        ),
    );
    world.set("NODE_EXTRA_CA_CERTS", &world.path("work/authority.pem"));
    world.set("https_proxy", "http://127.0.0.1:1");
    declare_setup(
        world,
        "mkdir deps && { echo $https_proxy; grep -e OURS$ -e PRIVATE $SSL_CERT_FILE; } > deps/seen",
        true,
    );
    let ran = world
        .run(&[
            r#"cat deps/seen; test -z "$https_proxy$SSL_CERT_FILE""#,
            "--policy",
            "online-setup",
        ])
        .passes();
    assert_eq!(ran.tail(), "http://127.0.0.1:1\nOURS\n");
}

fn a_layer_that_holds_a_granted_credential_is_refused(world: &World) {
    world.set("REGISTRY_TOKEN", SECRET);
    let granting = world.policy("[setup]\nnetwork = 'allow'\ncredentials = ['REGISTRY_TOKEN']");
    declare_setup(
        world,
        "mkdir deps && echo ${#REGISTRY_TOKEN} > deps/length && echo $REGISTRY_TOKEN",
        true,
    );
    let check = r#"cat deps/length; test -z "$REGISTRY_TOKEN""#;
    assert_eq!(
        world.run(&[check, "--policy", &granting]).passes().tail(),
        format!("{}\n", SECRET.len())
    );
    declare_setup(
        world,
        "mkdir deps && echo $REGISTRY_TOKEN > deps/leak",
        true,
    );
    world
        .run(&["true", "--policy", &granting])
        .blocked("protected_credential")
        .says("deps/leak")
        .never_says(SECRET);
    assert_eq!(
        world
            .run(&["cat deps/leak", "--policy", "online-setup"])
            .passes()
            .tail(),
        "\n"
    );
    assert_eq!(world.stored_files_with(SECRET), "");
}

fn a_layer_never_hides_a_captured_file(world: &World) {
    world.write("deps/tracked", "captured\n");
    declare_setup(
        world,
        "mkdir deps && echo installed | tee deps/tracked > deps/other",
        false,
    );
    assert_eq!(
        world.run(&["cat deps/tracked deps/other"]).passes().tail(),
        "captured\ninstalled\n"
    );
}

fn a_setup_step_can_be_cancelled(world: &World) {
    declare_setup(world, "echo ready; sleep 600", false);
    let runner = world.spawn_run(&["true"]);
    let id = crate::support::eventually("the step", || {
        let id = world
            .proctor(&["list"])
            .json
            .pointer("/requests/0/id")?
            .as_str()?
            .to_owned();
        (world.plain(&["logs", &id, "--setup"]).stdout == "ready\n").then_some(id)
    });
    world.proctor(&["request", "cancel", &id]).exits(0);
    crate::support::Ran::from(runner.wait_with_output().unwrap())
        .outcomes(&["cancelled"])
        .exits(6);
}
