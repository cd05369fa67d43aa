//! With no flag and no policy, checks cannot take all of the memory.

use serde_json::Value;

use super::cage::Cage;
use crate::faults::{Pause, finish};
use crate::support::World;

tests_for_root_and_user![
    the_default_limit_follows_the_machine_and_is_no_part_of_the_environment,
    a_hog_is_stopped_however_it_takes_memory,
    a_hog_is_stopped_before_a_check_of_another_store_suffers,
    a_check_that_others_left_no_memory_has_not_failed,
];

fn the_default_limit_follows_the_machine_and_is_no_part_of_the_environment(world: &World) {
    world.add_probe();
    let cage = Cage::new();
    let large_build = "./probe hold-mebibytes 150 sleep 0.2";
    let outside = world
        .run(&[large_build])
        .passes()
        .has("/environment/limits/memory", Value::Null);
    assert!(
        outside.json["environment"]["enforced"]["memory"].as_u64() > Some(super::cage::SIZE),
        "{outside}"
    );
    finish(cage.spawn_run(world, &[large_build, "--again"]))
        .passes()
        .has("/environment/enforced/memory", 204 << 20)
        .has("/environment/digest", outside.text("/environment/digest"));
}

fn a_hog_is_stopped_however_it_takes_memory(world: &World) {
    world.add_probe();
    for way in ["heap", "children", "shm", "memfd", "shared", "segments"] {
        let cage = Cage::new();
        let ran = finish(cage.spawn_run(world, &[&format!("./probe hog {way} 400")]));
        ran.outcomes(&["failed"]).finds("out_of_memory");
        cage.assert_it_was_never_full();
    }
}

fn a_hog_is_stopped_before_a_check_of_another_store_suffers(world: &World) {
    let other = World::new(world.target);
    let cage = Cage::new();
    let pause = Pause::new();
    world.add_probe();
    other.add_probe();
    let neighbour = cage.spawn_run(
        &other,
        &[&format!(
            "./probe hold-mebibytes 90 sh -c '{}'",
            pause.then("true")
        )],
    );
    pause.when_reached();
    let hog = finish(cage.spawn_run(world, &["./probe hog heap 400"]));
    pause.end();
    finish(neighbour).passes().does_not_find("out_of_memory");
    hog.outcomes(&["failed"]).finds("out_of_memory");
    cage.assert_it_was_never_full();
}

fn a_check_that_others_left_no_memory_has_not_failed(world: &World) {
    world.add_probe();
    let cage = Cage::new();
    let pause = Pause::new();
    // The first process of a PID namespace takes the forks with it.
    let hold = [
        "-Urpf",
        "./probe",
        "hold-mebibytes",
        "170",
        "sh",
        "-c",
        &pause.then("true"),
    ];
    let outsider = cage.spawn(world, "/usr/bin/unshare".as_ref(), &hold);
    pause.when_reached();
    let ran = finish(cage.spawn_run(world, &["./probe hog heap 100"]));
    pause.end();
    finish(outsider).exits(0);
    ran.outcomes(&["unknown"])
        .finds("out_of_memory")
        .says("fewer --jobs");
    finish(cage.spawn_run(world, &["./probe hog heap 100", "--again"])).outcomes(&["succeeded"]);
}
