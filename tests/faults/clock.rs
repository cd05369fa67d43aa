//! The time of day jumps for proctor, through libfaketime. The machine's clock is never touched.

use std::fs;

use jiff::Timestamp;

use super::{Pause, finish};
use crate::judging::{gate_is, project};
use crate::support::World;

tests![
    a_jump_during_a_check_changes_neither_its_outcome_nor_its_duration,
    a_jump_back_hides_no_attempt_and_no_edit,
    each_life_ends_just_past_seven_days,
    evidence_that_opened_a_gate_lives_just_a_year,
];

const WEEK: i64 = 7 * 86_400;

fn set_clock(world: &World, seconds_ahead: i64) {
    // The library reads the file at every call, so it must never be half written.
    fs::write(world.path("clock.new"), format!("{seconds_ahead:+}\n")).unwrap();
    fs::rename(world.path("clock.new"), world.path("clock")).unwrap();
    let tools = std::env::var("PROCTOR_TEST_TOOLS")
        .unwrap_or_else(|_| "/opt/proctor-test-tools".to_owned());
    world.set("LD_PRELOAD", &format!("{tools}/faults/libfaketime.so"));
    world.set("FAKETIME_TIMESTAMP_FILE", &world.path("clock"));
    // A real jump moves neither the monotonic clock nor the times of files.
    for flag in [
        "FAKETIME_NO_CACHE",
        "FAKETIME_DONT_FAKE_MONOTONIC",
        "NO_FAKE_STAT",
        "FAKETIME_DISABLE_SHM",
    ] {
        world.set(flag, "1");
    }
    world.set("FAKETIME_FORCE_MONOTONIC_FIX", "0");
}

/// How far the clock that wrote the ledger's last entry was ahead of the machine's.
fn last_lead(world: &World) -> i64 {
    let query = "SELECT entry ->> 'at' FROM ledger ORDER BY position DESC";
    let database = rusqlite::Connection::open(world.store.join("proctor.db")).unwrap();
    let at: String = database.query_row(query, [], |row| row.get(0)).unwrap();
    at.parse::<Timestamp>().unwrap().as_second() - Timestamp::now().as_second()
}

fn a_jump_during_a_check_changes_neither_its_outcome_nor_its_duration(world: &World) {
    for jump in [500 * WEEK, -500 * WEEK] {
        set_clock(world, 0);
        let pause = Pause::new();
        let runner = world.spawn_run(&[
            &pause.then("cat top.txt"),
            "sleep 600 :: :: :: 500ms",
            "--jobs=2",
        ]);
        pause.when_reached();
        set_clock(world, jump);
        world
            .proctor(&["prune"])
            .has("/expired_requests", 0)
            .exits(0);
        pause.end();
        let ran = finish(runner)
            .outcomes(&["succeeded", "timed_out"])
            .has("/checks/0/output/tail", "top\n");
        assert!(
            (last_lead(world) - jump).abs() < 600,
            "the runner did not see the jump"
        );
        assert!(
            ran.json["checks"][0]["duration_ms"].as_u64().unwrap() < 600_000,
            "{ran}"
        );
        world.proctor(&["store", "check"]).exits(0);
    }
}

fn a_jump_back_hides_no_attempt_and_no_edit(world: &World) {
    let check = "grep -q one src/a.txt";
    for (attempt, ahead) in [(1, 500 * WEEK), (2, 0), (3, -500 * WEEK)] {
        set_clock(world, ahead);
        world.write("src/a.txt", "one\n");
        let id = world
            .run(&[check, "--again"])
            .passes()
            .has("/attempt", attempt)
            .id();
        world.proctor(&["list"]).has("/requests/0/id", id);
        world.write("src/a.txt", "two\n");
        world
            .run(&[check, "--again"])
            .outcomes(&["failed"])
            .has("/attempt", attempt);
        world.proctor(&["store", "check"]).exits(0);
    }
}

fn each_life_ends_just_past_seven_days(world: &World) {
    set_clock(world, 0);
    let done = world.run(&["cat top.txt"]).passes().id();
    let [early, late] = [(); 2].map(|()| world.create(&["test -e top.txt"]).id());
    let prune = || world.proctor(&["prune"]).exits(0);

    set_clock(world, WEEK - 600);
    prune();
    world
        .proctor(&["show", &done])
        .has("/checks/0/output/state", "available");
    world.proctor(&["request", "run", &early]).passes();

    set_clock(world, WEEK + 60);
    world
        .proctor(&["request", "run", &late])
        .blocked("evidence_expired")
        .says("retention.unexecuted");
    prune();
    world
        .proctor(&["show", &done])
        .has("/checks/0/output/state", "pruned")
        .has("/verdict", "pass");
    world.proctor(&["ledger", "verify"]).exits(0);
}

fn evidence_that_opened_a_gate_lives_just_a_year(world: &World) {
    project(world);
    let id = world.run(&[]).passes().id();
    gate_is(world, &[], &[]);
    for (ahead, state) in [(-600, "available"), (60, "pruned")] {
        set_clock(world, 365 * 86_400 + ahead);
        world.proctor(&["prune"]).exits(0);
        world
            .proctor(&["show", &id])
            .has("/checks/0/output/state", state);
    }
}
