//! With no flag and no policy, a check cannot fill the store's disk. Each test has a small one of its own.

use crate::faults::small_disk::{SIZE, SmallDisk};
use crate::faults::{Pause, finish};
use crate::support::World;

tests_for_root_and_user![
    a_filler_is_stopped_before_its_neighbour_runs_out_of_room,
    one_call_cannot_take_all_the_room,
    files_that_cannot_be_measured_do_not_keep_the_disk_full,
    a_neighbour_that_wrote_more_than_the_filler_is_left_alone,
    a_check_that_others_left_no_room_has_not_failed,
];

/// What each filler does first, and then again and again.
const FILLERS: [(&str, &str); 6] = [
    ("true", "head -c 524288 /dev/zero >> /tmp/fill"),
    (
        "exec 3> /tmp/fill; rm /tmp/fill",
        "head -c 524288 /dev/zero >&3",
    ),
    ("exec 3> fill; rm fill", "head -c 524288 /dev/zero >&3"),
    (
        "mkdir ~/shut; exec 3> ~/shut/fill; chmod 0 ~/shut",
        "head -c 524288 /dev/zero >&3",
    ),
    ("true", "fallocate -l 512KiB /tmp/$n"),
    ("cd /tmp", "touch $n-{1..128}"),
];

fn again_and_again(step: &str) -> String {
    format!("for n in $(seq 80); do {step}; sleep 0.02; done")
}

/// Ends with an error as soon as it cannot make and write a file.
fn writer(until: &Pause) -> String {
    let write = "while head -c 99999 /dev/zero > /tmp/own && rm /tmp/own; do sleep 0.01; done";
    format!("({write}; kill $$) & {}", until.then("true"))
}

fn a_filler_is_stopped_before_its_neighbour_runs_out_of_room(world: &World) {
    let _disk = SmallDisk::mount(world);
    let pause = Pause::new();
    let neighbour = world.spawn_run(&[&writer(&pause)]);
    pause.when_reached();
    let fillers =
        FILLERS.map(|(first, step)| world.run(&[&format!("{first}; {}", again_and_again(step))]));
    pause.end();
    finish(neighbour).passes();
    for filler in fillers {
        filler
            .outcomes(&["failed"])
            .has("/checks/0/signal", 9)
            .finds("out_of_disk")
            .never_says("No space left");
    }
}

fn one_call_cannot_take_all_the_room(world: &World) {
    let disk = SmallDisk::mount(world);
    world
        .run(&["fallocate -l 4MiB /tmp/some && fallocate --punch-hole -l 1GiB /tmp/some"])
        .passes();
    let nearly_all = format!("fallocate -l {} /tmp/all", disk.room() - (2 << 20));
    world
        .run(&[&nearly_all])
        .outcomes(&["failed"])
        .says("No space left")
        .finds("out_of_disk");
}

fn files_that_cannot_be_measured_do_not_keep_the_disk_full(world: &World) {
    let _disk = SmallDisk::mount(world);
    world.add_probe();
    world
        .run(&["./probe hog mapped-files 200"])
        .outcomes(&["unknown"])
        .finds("out_of_disk");
}

fn a_neighbour_that_wrote_more_than_the_filler_is_left_alone(world: &World) {
    let _disk = SmallDisk::mount(world);
    let pause = Pause::new();
    let large = format!(
        "head -c {} /dev/zero > /tmp/large; sleep 0.1; {}",
        SIZE * 3 / 8,
        pause.then("true")
    );
    let neighbour = world.spawn_run(&[&large]);
    pause.when_reached();
    let filler = world.run(&[&again_and_again("head -c 262144 /dev/zero >> /tmp/fill")]);
    pause.end();
    finish(neighbour).passes();
    filler.outcomes(&["failed"]).finds("out_of_disk");
}

fn a_check_that_others_left_no_room_has_not_failed(world: &World) {
    let disk = SmallDisk::mount(world);
    let before = Pause::new();
    let after = Pause::new();
    let write = format!(
        "head -c 3000000 /dev/zero > /tmp/own; status=$?; sleep 0.2; {}",
        after.then("exit $status")
    );
    let runner = world.spawn_run(&[&before.then(&write)]);
    before.when_reached();
    disk.fill_but_for(0);
    before.end();
    after.when_reached();
    disk.make_room();
    after.end();
    finish(runner).outcomes(&["unknown"]).says("disk filled up");

    // A disk that is merely low excuses nothing.
    disk.fill_but_for(SIZE / 8);
    world.run(&["sleep 0.1; false"]).outcomes(&["failed"]);
}
