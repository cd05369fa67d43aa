//! Setup steps: their cache, and their failures.

use crate::support::World;

tests![
    a_layer_is_cached_by_its_inputs_and_no_check_can_change_it,
    a_failed_setup_blocks_with_its_log,
    a_layer_never_hides_a_captured_file,
    a_setup_step_can_be_cancelled,
];

fn declare_setup(world: &World, command: &str) {
    let setup = format!(
        "[setup]\ncommand = '''{command}'''\ninputs = ['probe', 'lock']\noutputs = ['deps']\nnetwork = false"
    );
    world.write("proctor.toml", setup);
}

fn a_layer_is_cached_by_its_inputs_and_no_check_can_change_it(world: &World) {
    world.write("lock", "1");
    declare_setup(
        world,
        "test ! -e top.txt && mkdir deps && cat /proc/sys/kernel/random/uuid > deps/id && ln deps/id deps/same && touch stray",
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
    declare_setup(world, "echo no such package >&2; exit 1");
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

fn a_layer_never_hides_a_captured_file(world: &World) {
    world.write("deps/tracked", "captured\n");
    declare_setup(
        world,
        "mkdir deps && echo installed | tee deps/tracked > deps/other",
    );
    assert_eq!(
        world.run(&["cat deps/tracked deps/other"]).passes().tail(),
        "captured\ninstalled\n"
    );
}

fn a_setup_step_can_be_cancelled(world: &World) {
    declare_setup(world, "echo ready; sleep 600");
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
