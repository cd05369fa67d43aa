//! The store's disk is full. The checks that fill it are in `limits::disk`.

use super::small_disk::{SIZE, SmallDisk};
use super::witness::Witness;
use super::{Pause, borrowed, finish, grow_tree, rounds, seeded};
use crate::support::World;

tests![
    a_disk_that_fills_at_any_step_gives_no_false_outcome,
    a_disk_that_fills_during_a_warm_build_leaves_no_layer,
    a_file_with_many_names_counts_once,
    a_result_waits_while_the_disk_is_full,
    an_image_that_does_not_fit_is_not_called_damaged,
];

fn a_disk_that_fills_at_any_step_gives_no_false_outcome(world: &World) {
    grow_tree(world);
    let disk = SmallDisk::mount(world);
    let mut witness = Witness::new(world, None);
    let mut random = seeded();
    witness.excuses = &["unknown", "not_run", "blocked"];
    let mut refusals = 0;
    for round in 0..rounds(20).max(2) {
        disk.fill_but_for(if round < 2 {
            0
        } else {
            4096 * random.u64(..160)
        });
        let ran = world.run(&borrowed(&witness.new_work()));
        // A store that cannot be made at all counts as a bad PROCTOR_HOME.
        assert!(
            matches!(ran.status, 1 | 3 | 5 | 70) || round == 0 && ran.status == 2,
            "{ran}"
        );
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

fn a_disk_that_fills_during_a_warm_build_leaves_no_layer(world: &World) {
    // Like many builds, it takes a file that is there for a whole one.
    world.write("build.sh", "mkdir -p out; [ -e out/big ] || { head -c 5000000 /dev/urandom > out/big; echo built; }; true");
    world.write(
        "proctor.toml",
        "[checks.unit]\ncommand = 'sh build.sh && [ $(wc -c < out/big) = 5000000 ]'
        warm = { command = 'sh build.sh', outputs = ['/out/'], sources = ['/src/'] }",
    );
    let disk = SmallDisk::mount(world);
    world.run(&["true"]);
    // It fills while the build writes, while its output is stored, and while that is unpacked.
    for megabytes in [3, 8, 11] {
        world.write("src/a.txt", format!("{megabytes}\n"));
        crate::judging::publish(world);
        disk.fill_but_for(megabytes << 20);
        let cramped = world.run(&[]);
        assert!(
            cramped.json["verdict"] != "fail"
                || cramped.json["findings"].to_string().contains("out_of_disk"),
            "{cramped}"
        );
        disk.make_room();
        let roomy = world.run(&["--again"]).outcomes(&["succeeded"]);
        assert_eq!(roomy.tail(), "", "{roomy}");
        world.proctor(&["store", "check"]).exits(0);
        world
            .proctor(&["prune", "--older-than", "0", "--max-size", "1B"])
            .exits(0);
    }
}

fn a_file_with_many_names_counts_once(world: &World) {
    let disk = SmallDisk::mount(world);
    world.run(&["cat top.txt"]).passes();
    disk.fill_but_for(SIZE / 5);
    world.run(&["cd /tmp && head -c 999999 /dev/zero > 0 && for n in $(seq 20); do ln 0 $n; done; sleep 0.5"]).passes();
}

fn a_result_waits_while_the_disk_is_full(world: &World) {
    let disk = SmallDisk::mount(world);
    let during = Pause::new();
    let after = Pause::new();
    let runner = world.spawn_run(&[
        &during.then("cat top.txt"),
        &after.then("cat top.txt"),
        "--jobs=2",
    ]);
    during.when_reached();
    after.when_reached();
    disk.fill_but_for(0);
    during.end();
    // Long enough for the runner to find that it cannot store this result yet.
    std::thread::sleep(std::time::Duration::from_millis(500));
    disk.make_room();
    after.end();
    finish(runner)
        .outcomes(&["succeeded", "succeeded"])
        .has("/checks/1/output/tail", "top\n")
        .exits(0);
    world.proctor(&["store", "check"]).exits(0);
    world.assert_nothing_is_left();
}

fn an_image_that_does_not_fit_is_not_called_damaged(world: &World) {
    let disk = SmallDisk::mount(world);
    let platform = if cfg!(target_arch = "aarch64") {
        "arm64"
    } else {
        "amd64"
    };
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
        world
            .proctor(&["image", "import", "../image.tar"])
            .says("No space left")
            .exits(70);
        disk.make_room();
    }
    world.proctor(&["image", "import", "../image.tar"]).exits(0);
    world.assert_nothing_is_left();
}
