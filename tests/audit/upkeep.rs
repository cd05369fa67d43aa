//! Backing a store up, and checking it.

use super::{export_request, start_waiting, stop, verify};
use crate::support::World;

tests![
    a_backup_of_a_live_store_is_a_whole_store,
    each_kind_of_damage_is_named
];

fn a_backup_of_a_live_store_is_a_whole_store(world: &World) {
    let id = world
        .run(&["cat top.txt | tee made", "--output", "made"])
        .id();
    let key = world.plain(&["key", "show"]).stdout;
    let waiting = start_waiting(world);
    let writers: Vec<_> = (0..4)
        .map(|_| world.spawn_run(&["cat src/a.txt", "--again"]))
        .collect();
    world
        .proctor(&["store", "backup", "--out", "../backup"])
        .exits(0);
    writers
        .into_iter()
        .for_each(|writer| assert!(writer.wait_with_output().unwrap().status.success()));
    world
        .proctor(&["store", "backup", "--out", "../backup"])
        .invalid("invalid_path")
        .says("not empty");
    world
        .proctor(&["store", "backup", "--out", "../../store/copy"])
        .invalid("invalid_path")
        .says("in the store");
    let running = waiting.1.clone();
    stop(world, waiting);
    assert_eq!(world.sh("find ../backup -perm /077"), "");

    world.sh("rm -r ../../store && mv ../backup ../../store");
    world
        .proctor(&["store", "check"])
        .has("/sound", true)
        .exits(0);
    world.proctor(&["show", &running]).outcomes(&["unknown"]);
    world
        .proctor(&["artifacts", &id, "--out", "../out"])
        .exits(0);
    export_request(world, &id);
    world.write("../key.pem", key);
    verify(world, &[]).has("/logs/status", "ok").exits(0);
    world.run(&["true"]).passes();
}

fn each_kind_of_damage_is_named(world: &World) {
    world
        .run(&["cat top.txt | tee made", "--output", "made"])
        .passes();
    world
        .proctor(&["store", "backup", "--out", "../sound"])
        .exits(0);
    let faults = [
        ("echo more >> logs/*/*.log", "has a damaged log"),
        ("echo more >> artifacts/*", "The artifact"),
        ("echo two > $(grep -rlx one objects)", "The object"),
        ("rm $(grep -rlx one objects)", "has lost its object"),
        ("rm keys/*.pub", "signed by a key that is not trusted"),
        (
            "head -c 4096 /dev/zero | dd of=proctor.db bs=4096 seek=1 conv=notrunc status=none",
            "The database is damaged",
        ),
        (
            "echo 'not a database, but long enough' > proctor.db",
            "The database is damaged",
        ),
    ];
    for (damage, fault) in faults {
        world.sh(&format!(
            "cd ../.. && rm -r store && cp -a work/sound store && cd store && {damage}"
        ));
        world
            .proctor(&["store", "check"])
            .has("/sound", false)
            .says(fault)
            .exits(8);
    }
}
