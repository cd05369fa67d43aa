//! The store's disk is full, or a check fills it.

use super::small_disk::{SIZE, SmallDisk};
use super::witness::Witness;
use super::{Pause, borrowed, finish, grow_tree, rounds, seeded};
use crate::support::{World, eventually};

tests![
    a_disk_that_fills_at_any_step_gives_no_false_outcome,
    a_disk_filler_is_stopped_before_its_neighbour_runs_out_of_room,
    a_file_with_many_names_counts_once,
    a_result_waits_while_the_disk_is_full,
    an_image_that_does_not_fit_is_not_called_damaged,
];

fn a_disk_that_fills_at_any_step_gives_no_false_outcome(world: &World) {
    grow_tree(world);
    let (disk, mut witness, mut random) = (SmallDisk::mount(world), Witness::new(world, None), seeded());
    witness.excuses = &["unknown", "not_run", "blocked"];
    let mut refusals = 0;
    for round in 0..rounds(20).max(2) {
        disk.fill_but_for(if round < 2 { 0 } else { 4096 * random.u64(..160) });
        let ran = world.run(&borrowed(&witness.new_work()));
        // A store that cannot be made at all counts as a bad PROCTOR_HOME.
        assert!(matches!(ran.status, 1 | 3 | 5 | 70) || round == 0 && ran.status == 2, "{ran}");
        refusals += u64::from(ran.status != 1);
        witness.hear(&ran.json);
        disk.make_room();
        let unsettled = witness.audit();
        witness.resume(unsettled);
        if random.u8(..4) == 0 {
            world.proctor(&["prune", "--older-than", "0"]).exits(0);
        }
    }
    assert!(refusals >= 2);
    witness.assert_it_still_works();
}

fn a_disk_filler_is_stopped_before_its_neighbour_runs_out_of_room(world: &World) {
    let (_disk, after) = (SmallDisk::mount(world), Pause::new());
    let filler = "while :; do head -c 262144 /dev/zero >> /tmp/fill; sleep 0.03; done :: :: :: 60s";
    let writer = "(while echo more >> ~/log && head -c 99999 /dev/zero > /tmp/own; do sleep 0.01; done; kill $$) &";
    let runner = world.spawn_run(&[filler, &format!("{writer} {}", after.then("true")), "--jobs=2"]);
    after.when_reached();
    eventually("the filler to end", || {
        let id = world.proctor(&["list"]).json.pointer("/requests/0/id")?.as_str()?.to_owned();
        (world.proctor(&["show", &id]).text("/checks/0/outcome") != "running").then_some(())
    });
    after.end();
    finish(runner).outcomes(&["failed", "succeeded"]).has("/checks/0/signal", 9).finds("out_of_disk");
}

fn a_file_with_many_names_counts_once(world: &World) {
    let disk = SmallDisk::mount(world);
    world.run(&["cat top.txt"]).passes();
    disk.fill_but_for(SIZE / 5);
    world.run(&["cd /tmp && head -c 999999 /dev/zero > 0 && for n in $(seq 20); do ln 0 $n; done; sleep 0.5"]).passes();
}

fn a_result_waits_while_the_disk_is_full(world: &World) {
    let (disk, [start, hold, during, after]) = (SmallDisk::mount(world), [(); 4].map(|()| Pause::new()));
    // A file without a name is not counted, so this filler is not stopped.
    let fill = format!(
        "exec 3> /tmp/fill; rm /tmp/fill; head -c {} /dev/zero >&3; status=$?; sync /dev/fd/3; head -c 9999999 /dev/zero >&3",
        2 * SIZE
    );
    let filler = start.then(&format!("{fill}; {}", hold.then("exit $status")));
    let runner = world.spawn_run(&[&filler, &during.then("cat top.txt"), &after.then("cat top.txt"), "--jobs=3"]);
    for pause in [&during, &after] {
        pause.when_reached();
    }
    start.end();
    hold.when_reached();
    assert!(disk.room() < 1 << 20);
    during.end();
    // Long enough for the runner to find that it cannot store this result yet.
    std::thread::sleep(std::time::Duration::from_millis(500));
    hold.end();
    eventually("the filler's scratch to go", || (disk.room() > SIZE / 2).then_some(()));
    after.end();
    finish(runner).outcomes(&["failed", "succeeded", "succeeded"]).has("/checks/2/output/tail", "top\n").exits(1);
    world.proctor(&["store", "check"]).exits(0);
    world.assert_nothing_is_left();
}

fn an_image_that_does_not_fit_is_not_called_damaged(world: &World) {
    let disk = SmallDisk::mount(world);
    let platform = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    world.sh(&format!(
        r#"mkdir ../image && cd ../image && head -c 3000000 /dev/urandom > file && tar -cf layer file
           digest=$(sha256sum layer | cut -c-64)
           echo '{{"os":"linux","architecture":"{platform}","rootfs":{{"diff_ids":["sha256:'$digest'"]}}}}' > config
           echo '[{{"Config":"config","RepoTags":["big"],"Layers":["layer"]}}]' > manifest.json
           tar -cf ../image.tar manifest.json config layer"#
    ));
    world.capture();
    for room in [1 << 20, 4 << 20] {
        disk.fill_but_for(room);
        world.proctor(&["image", "import", "../image.tar"]).says("No space left").exits(70);
        disk.make_room();
    }
    world.proctor(&["image", "import", "../image.tar"]).exits(0);
    world.assert_nothing_is_left();
}
