//! Folders that exist on the host, and are in no snapshot.

use serde_json::json;

use super::{clone, publish};
use crate::support::World;

tests![
    a_bare_run_in_an_ignored_project_is_blocked,
    a_failure_lists_the_empty_folders
];

fn a_bare_run_in_an_ignored_project_is_blocked(world: &World) {
    world.write("Makefile", "test:\n\techo outer\n");
    world.write(".gitignore", "scratch/\nbuild/\n");
    world.write("scratch/inner/Makefile", "test:\n\tfalse\n");
    world.sh("mkdir build scratch/inner/deep");
    world.commit();
    for folder in ["scratch/inner", "scratch/inner/deep"] {
        let ran = world
            .proctor(&["-C", folder, "run"])
            .refused("command_not_started");
        ran.says("scratch/inner was not captured")
            .says("--include '/scratch/inner'");
    }
    world
        .proctor(&["-C", "scratch/inner", "run", "--include", "/scratch/inner"])
        .outcomes(&["failed"]);
    // A folder that is no project of its own belongs to the one around it.
    world.proctor(&["-C", "build", "run"]).passes();

    world.write("proctor.toml", "[checks.unit]\ncommand = 'make test'\n");
    world
        .proctor(&["-C", "scratch/inner", "run"])
        .refused("command_not_started");
    world.sh("git init -q scratch/inner");
    world
        .proctor(&["-C", "scratch/inner", "run"])
        .outcomes(&["failed"]);
}

fn a_failure_lists_the_empty_folders(world: &World) {
    publish(world, r"printf '*.log\ntmp/\n' > .gitignore");
    clone(world, "");
    world.sh("mkdir -p tests/data/empty logs tmp; touch logs/old.log");
    let ran = world
        .run(&["ls tests/data/empty"])
        .exits(1)
        .finds("empty_folders");
    ran.has(
        "/snapshot/empty_folders",
        json!(["logs", "tests/data/empty", "tmp"]),
    )
    .says("logs, tests/data/empty");
    world.run(&["ls"]).passes().does_not_find("empty_folders");
}
