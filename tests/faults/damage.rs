//! Objects that rot between a capture and a run, and cached copies that rot between two runs.

use std::fs;

use super::witness::{Witness, within};
use super::{borrowed, grow_tree, rounds, seeded};
use crate::support::{Ran, World, eventually};

tests![
    any_damaged_object_blocks_until_the_source_is_captured_again,
    a_cached_base_that_was_changed_is_never_tested,
    every_file_of_a_large_base_is_confirmed_for_each_run,
    a_base_that_changes_under_a_check_gives_no_result_and_is_built_anew_for_the_next,
    a_store_check_finds_rot_in_a_cached_base,
];

fn a_cached_base_that_was_changed_is_never_tested(world: &World) {
    grow_tree(world);
    let run = || {
        world
            .run(&[
                "--again",
                "cat many/7 && ls many | wc -l && test ! -x top.txt",
            ])
            .passes()
    };
    let expected = run().tail().to_owned();
    for harm in [
        "cp -p many/7 ../old && echo 8 > many/7 && touch -r ../old many/7",
        "rm many/8",
        "touch many/61",
        "chmod +x top.txt",
        "echo 8 > many/7 && truncate -s 0 ../stamps",
        "echo 8 > many/7 && head -zn 3 ../stamps > ../cut && mv ../cut ../stamps",
    ] {
        world.sh(&format!(r#"cd "$PROCTOR_HOME"/bases/*/*/tree && {harm}"#));
        assert_eq!(run().tail(), expected, "after {harm}");
    }
}

fn every_file_of_a_large_base_is_confirmed_for_each_run(world: &World) {
    world.sh("mkdir many && cd many && seq 20001 | xargs touch");
    let run = || {
        world
            .run(&["--again", "test -f many/7 && test ! -s many/7"])
            .passes()
    };
    run();
    world.sh(r#"cd "$PROCTOR_HOME"/bases/*/*/tree && echo 8 > many/7"#);
    run();
}

fn a_base_that_changes_under_a_check_gives_no_result_and_is_built_anew_for_the_next(world: &World) {
    grow_tree(world);
    for (status, later) in [(0, "grep 7 many/7"), (1, "grep -x 7 many/7")] {
        let waiting =
            format!("echo ready; until grep -q 8 many/7; do sleep 0.02; done; exit {status}");
        let running = world.spawn_run(&[&waiting, later, "--jobs", "1"]);
        eventually("this request's check", || {
            let is_running =
                world.proctor(&["list"]).json.pointer("/requests/0/state")? == "running";
            is_running.then(|| world.when_ready())
        });
        world.sh(r#"cd "$PROCTOR_HOME"/bases/*/*/tree && echo 8 >> many/7"#);
        Ran::from(running.wait_with_output().unwrap())
            .outcomes(&["unknown", "succeeded"])
            .says("A cached layer");
    }
}

fn a_store_check_finds_rot_in_a_cached_base(world: &World) {
    grow_tree(world);
    world.run(&["true"]).passes();
    world.proctor(&["store", "check"]).exits(0);
    // A disk's own damage leaves the stamps true.
    world.sh(r#"cd "$PROCTOR_HOME"/bases/*/*/tree && echo 8 > many/7
        sed -zi "s,^.*many/7$,$(printf %016x "$(stat -c %.9Z many/7 | tr -d .)")many/7," ../stamps"#);
    world
        .proctor(&["store", "check"])
        .says("The cached copy of many/7 is damaged")
        .exits(8);
    world.sh(r#"rm -r "$PROCTOR_HOME"/bases/*/*"#);
    world.proctor(&["store", "check"]).exits(0);
    world
        .run(&["cat many/7"])
        .has("/checks/0/output/tail", "7\n");
}

fn any_damaged_object_blocks_until_the_source_is_captured_again(world: &World) {
    grow_tree(world);
    let mut witness = Witness::new(world, None);
    let mut random = seeded();
    witness.excuses = &["blocked"];
    for round in 0..rounds(15) {
        world.proctor(&["prune", "--older-than", "0"]).exits(0);
        let work = witness.new_work();
        let id = world.create(&borrowed(&work)).exits(0).id();

        // Trees are few, and would seldom be chosen.
        let is_tree = |bytes: &[u8]| bytes.windows(7).any(|window| window == b"100644 ");
        let objects = within(&world.store.join("objects")).flat_map(|shard| within(&shard));
        let mut objects: Vec<_> = objects
            .filter_map(|path| Some((fs::read(&path).ok()?, path)))
            .collect();
        objects.retain(|(bytes, _)| !bytes.is_empty() && is_tree(bytes) == (round % 2 == 0));
        objects.sort();
        let (mut bytes, path) = random.choice(objects).unwrap();
        let at = random.usize(..bytes.len());
        let harm = random.u8(..4);
        match harm {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes.truncate(at),
            _ => bytes.push(b'x'),
        }
        if harm == 3 {
            fs::remove_file(&path)
        } else {
            fs::write(&path, bytes)
        }
        .unwrap();

        world
            .proctor(&["store", "check"])
            .says(&path.file_name().unwrap().to_str().unwrap()[..8])
            .exits(8);
        let ran = world
            .proctor(&["request", "run", &id])
            .outcomes(&["blocked"; 3])
            .exits(3);
        witness.hear(&ran.has("/checks/0/blocker/code", "evidence_expired").json);
        witness.hear(
            &world
                .run(&borrowed(&work))
                .outcomes(&["succeeded", "failed", "timed_out"])
                .json,
        );
        witness.audit();
    }
}
