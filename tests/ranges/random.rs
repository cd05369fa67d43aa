//! Seeded histories, in which honest and dishonest merges follow one another.

use super::{branch, commit, export, land, pass, squash};
use crate::support::World;

tests![exactly_the_honest_merges_of_a_random_history_are_gated];

const CHANGES: usize = 14;

fn exactly_the_honest_merges_of_a_random_history_are_gated(world: &World) {
    let seed = std::env::var("PROCTOR_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    world.sh("seq 200 > one && seq 200 > two");
    super::start(world);
    let mut waiting = Vec::new();
    let mut honest = Vec::new();
    for number in 1..=CHANGES {
        let name = format!("c{number}");
        let file = random.choice(["one", "two"]).unwrap();
        // Each change has lines of its own, so that git merges them in any order.
        let edit =
            |step: usize| format!("sed -i 's/^{}$/{name}\\n&/' {file}", 10 * number + 2 * step);
        branch(world, &name, &edit(0));
        (1..random.usize(1..4)).for_each(|step| commit(world, &name, &edit(step)));
        let is_gated = random.u8(..4) > 0;
        if is_gated {
            pass(world, &[]);
        }
        waiting.push((name, is_gated));

        while !waiting.is_empty() && (number == CHANGES || random.bool()) {
            let (name, is_gated) = waiting.swap_remove(random.usize(..waiting.len()));
            let is_padded = random.u8(..4) == 0;
            let merge = match random.u8(..3) {
                0 => format!("git merge -q --no-ff -m {name} {name}"),
                1 => squash(&name),
                _ => format!("git cherry-pick main..{name}"),
            };
            let padding = format!(" && echo {name} >> one && git commit -q -a --amend --no-edit");
            land(world, &(merge + if is_padded { &padding } else { "" }));
            honest.extend((is_gated && !is_padded).then_some(name));
        }
    }
    let rows = export(world, &["start.."]);
    assert!(!honest.is_empty() && honest.len() < CHANGES);
    for row in &rows {
        assert_eq!(
            row["gate"] == "open",
            honest.contains(&row["subject"]),
            "seed {seed}: {row:#?}"
        );
    }
}
