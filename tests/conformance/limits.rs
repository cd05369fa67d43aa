//! Limits are enforced, or the check does not run, or the receipt says that they were not.

use crate::support::{Ran, Target, World};

tests![
    a_child_killed_for_memory_is_reported,
    the_number_of_processes_is_limited,
    the_share_of_cpu_is_limited,
    time_and_memory_are_measured,
];

/// An ordinary user can enforce these only in a delegated cgroup. Without one, the check must be blocked.
fn enforced_or_blocked(world: &World, ran: Ran, limit: &str) -> Option<Ran> {
    if world.target != Target::NativeUser || ran.status != 3 {
        return Some(ran);
    }
    ran.blocked("sandbox_unavailable")
        .outcomes(&["blocked"])
        .says(&format!("cannot enforce the {limit} limit"));
    None
}

fn a_child_killed_for_memory_is_reported(world: &World) {
    world.add_probe();
    let ran = world.run(&[
        "./probe use-mebibytes 16 && { ./probe use-mebibytes 256; echo child $?; }",
        "--memory",
        "64MiB",
    ]);
    if let Some(ran) = enforced_or_blocked(world, ran, "memory") {
        ran.passes()
            .says("child 137")
            .finds("out_of_memory")
            .has("/environment/enforced/memory", 64 << 20);
        let killed = world.run(&[
            "./probe use-mebibytes 256",
            "--memory",
            "64MiB",
            "--expect-exit",
            "137",
        ]);
        killed.outcomes(&["failed"]).finds("out_of_memory");
    }
}

fn the_number_of_processes_is_limited(world: &World) {
    world.add_probe();
    let ran = world.run(&["--processes", "10", "--", "./probe", "count-children", "40"]);
    if world.is_on_cluster() {
        ran.blocked("sandbox_unavailable")
            .outcomes(&["blocked"])
            .says("cannot enforce the processes limit");
        return;
    }
    assert_eq!(
        ran.passes()
            .has("/environment/enforced/processes", 10)
            .tail(),
        "9\n"
    );
}

fn the_share_of_cpu_is_limited(world: &World) {
    world.add_probe();
    if let Some(ran) = enforced_or_blocked(
        world,
        world.run(&["./probe cpu-share", "--cpus", "0.1"]),
        "cpus",
    ) {
        let share: f64 = ran
            .passes()
            .has("/environment/enforced/cpus", 0.1)
            .tail()
            .trim()
            .parse()
            .unwrap();
        assert!(share < 0.2, "{share}");
    }
}

fn time_and_memory_are_measured(world: &World) {
    world.add_probe();
    let ran = world.run(&["./probe use-mebibytes 80 && sleep 1"]).passes();
    let measured = |field: &str| ran.json["checks"][0][field].as_u64().unwrap();
    assert!(
        measured("duration_ms") >= 500 && measured("peak_memory_bytes") >= 80 << 20,
        "{ran}"
    );
}
