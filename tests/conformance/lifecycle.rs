//! Each check runs at most once, where it was admitted, and leaves nothing, whatever happens to the runner.

use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Ran, World, eventually, processes_with_argument, unique_sleep};

tests![
    racing_runners_share_one_execution,
    simultaneous_identical_runs_share_one_request,
    a_killed_runner_leaves_unknown_and_nothing_else,
    a_runner_killed_while_preparing_leaves_nothing,
    a_live_run_is_never_swept,
    ctrl_c_and_sigterm_cancel,
    another_process_can_cancel,
    a_check_never_runs_on_another_backend,
    an_unmet_requirement_refuses,
    a_damaged_object_is_never_tested,
];

const PRINT_SOMETHING_UNIQUE: &str = "sleep 1; cat /proc/sys/kernel/random/uuid";

fn finish(runner: Child) -> Ran {
    runner.wait_with_output().unwrap().into()
}

fn signal(runner: &Child, signal: Signal) {
    kill(Pid::from_raw(runner.id().cast_signed()), signal).unwrap();
}

fn racing_runners_share_one_execution(world: &World) {
    let id = world
        .create(&[PRINT_SOMETHING_UNIQUE])
        .outcomes(&["not_run"])
        .has("/state", "pending")
        .exits(0)
        .id();
    let runners: Vec<_> = (0..6)
        .map(|_| world.spawn(&["request", "run", &id]))
        .collect();
    let results: Vec<_> = runners
        .into_iter()
        .map(|runner| finish(runner).passes().has("/attempt", 1))
        .collect();
    let later = world.proctor(&["request", "run", &id]).passes();
    assert!(
        results
            .iter()
            .all(|ran| ran.tail() == later.tail() && ran.json["receipt"] == later.json["receipt"])
    );
}

fn simultaneous_identical_runs_share_one_request(world: &World) {
    let runners: Vec<_> = (0..6)
        .map(|_| world.spawn_run(&[PRINT_SOMETHING_UNIQUE]))
        .collect();
    let results: Vec<_> = runners
        .into_iter()
        .map(|runner| finish(runner).passes())
        .collect();
    assert!(
        results
            .iter()
            .all(|ran| ran.id() == results[0].id() && ran.tail() == results[0].tail())
    );
    assert_eq!(
        results
            .iter()
            .filter(|ran| ran.json["reused"] == false)
            .count(),
        1
    );
}

fn a_killed_runner_leaves_unknown_and_nothing_else(world: &World) {
    let seconds = unique_sleep();
    let checks = [
        &format!("trap 'exit 0' TERM; echo ready; sleep {seconds} & wait"),
        "true",
        "--jobs",
        "1",
    ];
    let runner = world.spawn_run(&checks);
    let id = world.when_ready();
    signal(&runner, Signal::SIGKILL);
    finish(runner);
    world
        .proctor(&["show", &id])
        .outcomes(&["unknown", "not_run"])
        .has("/checks/0/output/tail", "ready\n");
    eventually("the check's processes to go", || {
        processes_with_argument(&seconds).is_empty().then_some(())
    });
    // The lost check is not replayed, and the other one still can run.
    let resumed = world
        .run(&checks)
        .has("/id", id)
        .outcomes(&["unknown", "succeeded"])
        .has("/attempt", 1)
        .exits(5);
    assert_eq!(resumed.text("/receipt").len(), 64);
}

fn a_runner_killed_while_preparing_leaves_nothing(world: &World) {
    world.sh("mkdir many && cd many && touch $(seq 300)");
    for pause_ms in [0, 10, 60, 150] {
        let id = world.create(&["sleep 600"]).id();
        let runner = world.spawn(&["request", "run", &id]);
        // A check's scratch folder is made just after its start is recorded.
        let has_scratch = || {
            std::fs::read_dir(world.store.join("runners"))
                .ok()?
                .flatten()
                .find(|runner| runner.path().join("0").exists())
        };
        eventually("the sandbox to be prepared", has_scratch);
        std::thread::sleep(std::time::Duration::from_millis(pause_ms));
        signal(&runner, Signal::SIGKILL);
        finish(runner);
        world
            .proctor(&["request", "run", &id])
            .outcomes(&["unknown"])
            .exits(5);
        world.assert_nothing_is_left();
    }
    world.run(&["test -e many/300"]).passes();
}

fn a_live_run_is_never_swept(world: &World) {
    let runner = world.spawn_run(&["echo ready; sleep 2; cat src/a.txt"]);
    let id = world.when_ready();
    world.proctor(&["capture"]).exits(0);
    assert_eq!(
        finish(runner).passes().has("/id", id).tail(),
        "ready\none\n"
    );
}

fn ctrl_c_and_sigterm_cancel(world: &World) {
    for (sent, attempt) in [(Signal::SIGINT, 1), (Signal::SIGTERM, 2)] {
        let runner = world.spawn_run(&[
            "trap 'exit 0' INT TERM; echo ready; sleep 600 & wait",
            "true",
            "--jobs",
            "1",
        ]);
        eventually("a new request", || {
            world.proctor(&["list"]).json["requests"]
                .get(attempt - 1)
                .map(drop)
        });
        world.when_ready();
        signal(&runner, sent);
        // A cancelled request is not reused, and its start still counts.
        finish(runner)
            .outcomes(&["cancelled", "cancelled"])
            .has("/state", "settled")
            .has("/attempt", attempt)
            .exits(6);
    }
}

fn another_process_can_cancel(world: &World) {
    let runner = world.spawn_run(&["echo ready; sleep 600"]);
    world
        .proctor(&["request", "cancel", &world.when_ready()])
        .outcomes(&["cancelled"])
        .exits(0);
    finish(runner)
        .outcomes(&["cancelled"])
        .has("/verdict", "inconclusive")
        .exits(6);
}

fn a_check_never_runs_on_another_backend(world: &World) {
    let id = world.create(&["true"]).id();
    let other = if world.is_native() {
        "docker"
    } else {
        "native"
    };
    for (flag, offered) in [("backend", other), ("image", "proctor/other")] {
        let ran = world
            .proctor(&["request", "run", &id, &format!("--{flag}"), offered])
            .blocked("environment_mismatch");
        ran.outcomes(&["not_run"])
            .says(&format!("{flag}: "))
            .says(offered);
    }
    world.proctor(&["request", "run", &id]).passes();

    world.set("PROCTOR_HOME", &world.path("other-store"));
    let no_engine = format!("unix://{}", world.path("nothing.sock"));
    let ran = world
        .command(&world.binary)
        .env("DOCKER_HOST", no_engine)
        .args(["--json", "run", "true", "--backend", "docker"])
        .output();
    Ran::from(ran.unwrap())
        .refused("sandbox_unavailable")
        .says("nothing.sock");
}

fn an_unmet_requirement_refuses(world: &World) {
    world
        .run(&["true", "--require", "no-such-tool"])
        .refused("environment_mismatch")
        .says("no no-such-tool");
    let tool = if world.is_native() { "bash" } else { "tar" };
    world
        .run(&["true", "--require", &format!("{tool}>=999")])
        .refused("environment_mismatch")
        .says(&format!("has {tool} "));
    world
        .run(&[
            "true",
            "--require",
            &format!("{tool}>=1.1"),
            "--require",
            "sh",
        ])
        .passes();
}

fn a_damaged_object_is_never_tested(world: &World) {
    world.sh("echo the-original > src/a.txt && sleep 0.1");
    world.capture();
    std::fs::write(
        world.stored_files_with("the-original").trim(),
        "the-impostor\n",
    )
    .unwrap();
    world
        .run(&["cat src/a.txt"])
        .blocked("evidence_expired")
        .outcomes(&["blocked"]);
    assert_eq!(
        world.run(&["cat src/a.txt"]).passes().tail(),
        "the-original\n"
    );
}
