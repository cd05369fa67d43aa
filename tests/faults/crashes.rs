//! SIGKILL at random moments: for runners, for their engine, and in a crowd.

use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::witness::Witness;
use super::{borrowed, finish, grow_tree, rounds, seeded};
use crate::Test;
use crate::support::{Ran, Target, World};

tests![a_runner_killed_at_any_moment_leaves_a_true_store];
pub const ENGINE_TESTS: &[Test] = &[(
    module_path!(),
    "an_engine_killed_at_any_moment_gives_no_false_outcome",
    engine_killed_at_any_moment,
)];
pub const CROWD_TESTS: &[Test] = &[(
    module_path!(),
    "thirty_two_processes_share_a_store_with_prune",
    crowd_shares_a_store_with_prune,
)];

/// Starting anew keeps the audit quick, and lets a kill hit the making of a store.
const KILLS_FOR_ONE_STORE: u64 = 15;
const PRUNE: [&str; 3] = ["prune", "--older-than", "0"];

/// Spreads moments over the time that one kind of command takes, however fast the machine is.
#[derive(Clone, Copy)]
pub struct Aim(Duration);

impl Aim {
    pub fn new(world: &World) -> Self {
        Self(Duration::from_millis(if world.is_native() {
            300
        } else {
            2000
        }))
    }

    /// Returns at a random moment, and whether the process has lasted until then.
    pub fn wait(&mut self, process: &mut Child, random: &mut fastrand::Rng) -> bool {
        let started = Instant::now();
        let delay = self.0.mul_f64(random.f64());
        while process.try_wait().unwrap().is_none() {
            if started.elapsed() >= delay {
                self.0 = self.0.mul_f64(1.05);
                return true;
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        self.0 = started.elapsed();
        false
    }

    fn kill(&mut self, mut process: Child, random: &mut fastrand::Rng) -> Ran {
        if self.wait(&mut process, random) {
            process.kill().unwrap();
        }
        finish(process)
    }
}

fn was_killed(ran: &Ran) -> bool {
    ran.status == -1
}

fn a_runner_killed_at_any_moment_leaves_a_true_store(world: &World) {
    grow_tree(world);
    let mut random = seeded();
    let mut aims = [Aim::new(world); 5];
    let mut kills_left = rounds(if world.is_native() { 35 } else { 2 });
    while kills_left > 0 {
        let mut witness = Witness::new(world, None);
        let last = kills_left.saturating_sub(KILLS_FOR_ONE_STORE);
        while kills_left > last {
            let mut work = witness.new_work();
            if world.target == Target::NativeRoot && random.bool() {
                work.push("--memory=256MiB".to_owned());
            }
            let work = borrowed(&work);
            let step = random.choice([0, 1, 1, 1, 2, 2, 3]).unwrap();
            let victim = match step {
                0 => world.spawn(&["capture"]),
                1 => world.spawn_run(&work),
                2 => {
                    let created = world.create(&work).exits(0);
                    witness.hear(&created.json);
                    world.spawn(&["request", "run", &created.id()])
                }
                _ => {
                    witness.hear(&world.run(&work).exits(1).json);
                    world.spawn(&PRUNE)
                }
            };
            let ran = aims[step].kill(victim, &mut random);
            assert!(
                was_killed(&ran) || ran.status == i32::from(matches!(step, 1 | 2)),
                "{ran}"
            );
            kills_left -= u64::from(was_killed(&ran));
            witness.hear(&ran.json);
            // Whoever clears up can die too.
            if random.u8(..3) == 0 {
                aims[4].kill(world.spawn(&["list"]), &mut random);
            }
            let unsettled = witness.audit();
            witness.resume(unsettled);
        }
        witness.assert_it_still_works();
        world.proctor(&PRUNE).exits(0);
        world.sh(r#"rm -r "$PROCTOR_HOME""#);
    }
}

fn engine_killed_at_any_moment(world: &World) {
    grow_tree(world);
    let engine = world.own_engine.as_ref().unwrap();
    let mut witness = Witness::new(world, None);
    witness.excuses = &["unknown", "not_run", "blocked"];
    let mut random = seeded();
    let mut aim = Aim::new(world);
    for _ in 0..rounds(2) {
        let mut runner = world.spawn_run(&borrowed(&witness.new_work()));
        aim.wait(&mut runner, &mut random);
        engine.kill();
        let ran = finish(runner);
        assert!(matches!(ran.status, 1 | 3 | 5), "{ran}");
        witness.hear(&ran.json);
        engine.restart();
        assert_eq!(witness.audit(), [""; 0]);
    }
    witness.assert_it_still_works();
}

fn crowd_shares_a_store_with_prune(world: &World) {
    grow_tree(world);
    let mut random = seeded();
    let mut witness = Witness::new(world, None);
    for _ in 0..rounds(1) {
        let work: Vec<_> = (0..32)
            .map(|number| {
                let tree = world.path(&format!("work/{number}"));
                let mut work = witness.new_work();
                world.sh(&format!("rm -rf {tree} && cp -r . {tree}"));
                work.splice(2.., ["-C".to_owned(), tree]);
                work
            })
            .collect();
        let is_over = AtomicBool::new(false);
        let mut prune = world.command(&world.binary);
        prune.args(PRUNE);
        let results = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    Ran::from(prune.output().unwrap()).exits(0);
                }
            });
            let mut runners: Vec<_> = work
                .iter()
                .map(|work| world.spawn_run(&borrowed(work)))
                .collect();
            random.shuffle(&mut runners);
            let survivors = runners.split_off(4);
            let mut aim = Aim::new(world);
            let victims: Vec<_> = runners
                .into_iter()
                .map(|runner| aim.kill(runner, &mut random))
                .collect();
            let survivors: Vec<_> = survivors.into_iter().map(finish).collect();
            is_over.store(true, Ordering::Relaxed);
            (victims, survivors)
        });
        results.0.iter().for_each(|ran| witness.hear(&ran.json));
        results
            .1
            .into_iter()
            .for_each(|ran| witness.hear(&ran.outcomes(&["succeeded", "failed"]).json));
        let unsettled = witness.audit();
        witness.resume(unsettled);
    }
    witness.assert_it_still_works();
}
