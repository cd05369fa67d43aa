//! Checks that take all that they can, beside one that does not. The disk filler is in `limits::disk`.

use super::{Pause, finish};
use crate::support::{Target, World, eventually, processes_with_argument, unique_sleep};

tests![a_fork_bomb_a_memory_hog_and_a_flood_spare_their_neighbour];

fn a_fork_bomb_a_memory_hog_and_a_flood_spare_their_neighbour(world: &World) {
    world.add_probe();
    // An ordinary user may have no cgroup, and the hog then meets the limit that it sets itself.
    let has_cgroup = world.target != Target::NativeUser;
    let limits = if has_cgroup {
        &["--processes=24", "--memory=128MiB"][..]
    } else {
        &["--processes=24"]
    };
    let counted = world
        .run(&[limits, &["--", "./probe", "count-children", "60"]].concat())
        .passes();
    assert_eq!(
        counted.tail(),
        "23\n",
        "no bomb runs where the limit does not hold"
    );

    let pause = Pause::new();
    let mark = unique_sleep();
    let shell = if world.is_native() { "bash" } else { "sh" };
    let bomb = format!(
        "exec {shell} -c 'bomb() {{ bomb | bomb & }}; bomb; while :; do sleep 1; done' {mark}"
    );
    let hog = format!(
        "{}./probe use-mebibytes 512",
        if has_cgroup { "" } else { "ulimit -v 131072; " }
    );
    let neighbour = pause.then("for n in $(seq 30); do cat top.txt; done | wc -l");
    let flood = "yes :: :: :: 1s";
    let runner = world.spawn_run(
        &[
            limits,
            &[
                &neighbour,
                &format!("{bomb} :: :: :: 3s"),
                &hog,
                flood,
                "--jobs=4",
            ],
        ]
        .concat(),
    );
    eventually("the bomb to reach its limit", || {
        let id = world
            .proctor(&["list"])
            .json
            .pointer("/requests/0/id")?
            .as_str()?
            .to_owned();
        world
            .plain(&["logs", &id, "--check", "2"])
            .stdout
            .contains("fork")
            .then_some(())
    });
    pause.end();

    let ran = finish(runner)
        .has("/checks/0/outcome", "succeeded")
        .has("/checks/0/output/tail", "30\n");
    // A shell that cannot fork either gives up or keeps trying.
    assert!(
        ["failed", "timed_out"].contains(&ran.text("/checks/1/outcome")),
        "{ran}"
    );
    let ran = ran
        .has("/checks/2/outcome", "failed")
        .has("/checks/3/outcome", "timed_out");
    if has_cgroup {
        ran.finds("out_of_memory");
    }
    eventually("the bomb to go", || {
        processes_with_argument(&mark).is_empty().then_some(())
    });
    world.proctor(&["store", "check"]).exits(0);
}
