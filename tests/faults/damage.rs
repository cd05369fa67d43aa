//! Objects that rot between a capture and a run.

use std::fs;

use super::witness::{Witness, within};
use super::{borrowed, grow_tree, rounds, seeded};
use crate::support::World;

tests![any_damaged_object_blocks_until_the_source_is_captured_again];

fn any_damaged_object_blocks_until_the_source_is_captured_again(world: &World) {
    grow_tree(world);
    let (mut witness, mut random) = (Witness::new(world, None), seeded());
    witness.excuses = &["blocked"];
    for round in 0..rounds(15) {
        world.proctor(&["prune", "--older-than", "0"]).exits(0);
        let work = witness.new_work();
        let id = world.create(&borrowed(&work)).exits(0).id();

        // Trees are few, and would seldom be chosen.
        let is_tree = |bytes: &[u8]| bytes.windows(7).any(|window| window == b"100644 ");
        let objects = within(&world.store.join("objects")).flat_map(|shard| within(&shard));
        let mut objects: Vec<_> = objects.filter_map(|path| Some((fs::read(&path).ok()?, path))).collect();
        objects.retain(|(bytes, _)| !bytes.is_empty() && is_tree(bytes) == (round % 2 == 0));
        objects.sort();
        let (mut bytes, path) = random.choice(objects).unwrap();
        let (at, harm) = (random.usize(..bytes.len()), random.u8(..4));
        match harm {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes.truncate(at),
            _ => bytes.push(b'x'),
        }
        if harm == 3 { fs::remove_file(&path) } else { fs::write(&path, bytes) }.unwrap();

        world.proctor(&["store", "check"]).says(&path.file_name().unwrap().to_str().unwrap()[..8]).exits(8);
        let ran = world.proctor(&["request", "run", &id]).outcomes(&["blocked"; 3]).exits(3);
        witness.hear(&ran.has("/checks/0/blocker/code", "evidence_expired").json);
        witness.hear(&world.run(&borrowed(&work)).outcomes(&["succeeded", "failed", "timed_out"]).json);
        witness.audit();
    }
}
