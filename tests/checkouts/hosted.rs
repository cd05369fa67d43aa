//! Converted checkouts on a server.

use serde_json::json;

use super::{clone, publish};
use crate::hosting::server::Server;
use crate::support::World;

tests![
    a_server_works_the_view_out_again,
    a_bare_run_in_an_ignored_project_is_never_sent
];

fn a_server_works_the_view_out_again(world: &World) {
    publish(
        world,
        "git init -q; git lfs track '*.bin'; seq 2000 > tests/data.bin",
    );
    clone(world, "-c core.autocrlf=true");
    let server = Server::start(world, &[]);
    let local = world.proctor(&["capture"]).exits(0);
    let ran = server
        .cli("ann", &["run", "--base", "HEAD"])
        .passes()
        .has("/base/files_changed", 0);
    ran.has("/snapshot/view", local.json["view"].clone())
        .has("/snapshot/view/converted/git_lfs", 1);
    server
        .cli("ann", &["gate", "--rev", "HEAD"])
        .has("/open", true);

    // No id or count is taken from the client, nor a conversion that the tree does not declare.
    let mut forged = local.json.clone();
    forged["view"]["id"] = "1".repeat(64).into();
    forged["view"]["positions"] =
        json!({ "git_lfs": [0, 1, 2, 3, 99], "encoding": [1], "ident": [2] });
    let upload = format!("{forged}\n");
    server
        .send(Some("ann"), "POST snapshots", &[], upload.as_bytes())
        .has("/id", local.id())
        .has("/view", json!(null));
}

fn a_bare_run_in_an_ignored_project_is_never_sent(world: &World) {
    world.write("Makefile", "test:\n\techo outer\n");
    world.write(".gitignore", "scratch/\n");
    world.write("scratch/Makefile", "test:\n\tfalse\n");
    world.commit();
    Server::start(world, &[])
        .cli("ann", &["-C", "scratch", "run"])
        .refused("command_not_started");
}
