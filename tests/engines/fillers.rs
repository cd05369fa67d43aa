//! Checks that fill the disk of an engine of the test's own, which is small.

use std::process::Stdio;

use super::finish;
use crate::support::private_engine::DISK_MEBIBYTES;
use crate::support::{Ran, World, eventually};

tests![
    a_filler_is_stopped_and_its_neighbour_is_not,
    a_filler_is_stopped_for_a_user_who_has_only_the_socket,
    a_check_is_not_blamed_for_a_disk_that_something_else_filled,
];

/// Adds 2 MiB to its output in each round.
const POUR: &str = "while :; do head -c 2097152 /dev/zero; sleep 0.01; done";
const WRITER: &str =
    "while [ ! -e /tmp/end ]; do head -c 99999 /dev/zero > ~/own || exit; sleep 0.02; done";
const IDLER: &str = "until [ -e /tmp/end ]; do sleep 0.02; done; head -c 99999 /dev/zero > ~/own";

fn all_at_once() -> String {
    "fallocate -l $(($(stat -f -c '%a * %S' /tmp) - 2000000)) /tmp/fill; sleep 600".to_owned()
}

/// Lets the checks that still run come to their end.
fn release(world: &World) {
    for name in world
        .on_engine("volume")
        .iter()
        .filter(|name| name.starts_with("proctor-run-"))
    {
        world.sh(&format!(
            "touch $(docker volume inspect -f '{{{{.Mountpoint}}}}' {name})/tmp/end || true"
        ));
    }
}

/// `wrapper` is a command that ends by running its arguments.
fn run_beside(world: &World, wrapper: &[&str], filler: &str, neighbour: &str) -> Ran {
    let earlier = world.proctor(&["list"]).json["requests"]
        .as_array()
        .map_or(0, Vec::len);
    let filler = format!("until [ -e /tmp/go ]; do sleep 0.02; done; {filler} :: :: :: 40s");
    let neighbour = format!("echo ready; head -c 30000000 /dev/zero > /tmp/kept; {neighbour}");
    let mut command = world.command("env");
    command
        .args(wrapper)
        .arg(&world.binary)
        .args(["--json", "run", "--jobs=2", &neighbour, &filler])
        .args(world.backend());
    let runner = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the request", || {
        world.proctor(&["list"]).json["requests"]
            .get(earlier)
            .map(drop)
    });
    let id = world.when_ready();
    let disk = world.own_engine.as_ref().unwrap().disk();
    eventually("the filler to end", || {
        world.sh(&format!(
            "for folder in {}/volumes/proctor-run-*/_data/tmp; do touch $folder/go || true; done",
            disk.display()
        ));
        (world.proctor(&["show", &id]).text("/checks/1/outcome") != "running").then_some(())
    });
    eventually("its room to be given back", || {
        let found = rustix::fs::statvfs(&disk).unwrap();
        (found.f_bavail * found.f_frsize > DISK_MEBIBYTES << 19
            && found.f_ffree > found.f_files / 4)
            .then_some(())
    });
    release(world);
    finish(runner)
}

#[track_caller]
fn assert_stopped(ran: Ran) {
    ran.outcomes(&["succeeded", "failed"])
        .has("/checks/1/signal", 9)
        .finds("out_of_disk");
}

fn a_filler_is_stopped_and_its_neighbour_is_not(world: &World) {
    let names = "mkdir ~/many && cd ~/many && for n in $(seq 999); do touch $(seq -w ${n}000 ${n}049); sleep 0.01; done";
    assert_stopped(run_beside(world, &[], &format!("{POUR} > fill"), WRITER));
    assert_stopped(run_beside(world, &[], &all_at_once(), IDLER));
    assert_stopped(run_beside(world, &[], names, WRITER));
    // One that kills the watchdog's script cannot be measured, so it is stopped without being called a failure.
    run_beside(
        world,
        &[],
        &format!("kill -9 -1; {POUR} > /tmp/fill"),
        IDLER,
    )
    .outcomes(&["succeeded", "unknown"]);
}

fn a_filler_is_stopped_for_a_user_who_has_only_the_socket(world: &World) {
    let disk = world.own_engine.as_ref().unwrap().disk();
    let as_user = [
        "setpriv",
        "--reuid=54321",
        "--regid=54321",
        "--clear-groups",
    ];
    // The test's own commands share the user's store, and SQLite gives its files the database's owner.
    world.proctor(&["capture"]).exits(0);
    world.sh("cd ../.. && chmod 666 e/api.sock && chown 54321 . && chown -R 54321 work home store");
    assert_stopped(run_beside(
        world,
        &as_user,
        &format!("exec 3> /tmp/fill; rm /tmp/fill; {POUR} >&3"),
        WRITER,
    ));

    // As if the engine were on another machine.
    let hide = format!(
        r#"umount --recursive --lazy {} && exec "$@""#,
        disk.display()
    );
    let afar = [
        &["unshare", "--mount", "sh", "-c", &hide, "sh"][..],
        &as_user,
    ]
    .concat();
    assert_stopped(run_beside(
        world,
        &afar,
        &format!("exec 3> fill; rm fill; {POUR} >&3"),
        WRITER,
    ));
    assert_stopped(run_beside(world, &afar, &all_at_once(), IDLER));
}

fn a_check_is_not_blamed_for_a_disk_that_something_else_filled(world: &World) {
    let ballast = world.own_engine.as_ref().unwrap().disk().join("ballast");
    let runner = world.spawn_run(&[&format!(
        "head -c 90000000 /dev/zero > /tmp/kept; echo ready; {IDLER}"
    )]);
    world.when_ready();
    world.sh(&format!(
        "fallocate -l $(($(stat -f -c '%a * %S' {0}) - 30000000)) {1}",
        ballast.parent().unwrap().display(),
        ballast.display()
    ));
    // Many of the watchdog's looks.
    std::thread::sleep(std::time::Duration::from_secs(1));
    release(world);
    finish(runner).passes().does_not_find("out_of_disk");
}
