//! Backing a server up, and restoring all of it or a part.

use super::server::Server;
use crate::support::World;

tests![
    a_teams_backup_holds_only_that_team,
    one_backup_restores_the_whole_server,
    a_partial_restore_is_refused,
    older_tokens_beside_newer_teams_are_refused,
    a_backup_without_a_manifest_needs_its_teams,
];

fn back_up(world: &World, flags: &[&str]) {
    let written = world
        .plain(&[&["store", "backup", "--out", "../backup"], flags].concat())
        .exits(0);
    world.sh(&written
        .stdout
        .split_once("next")
        .unwrap()
        .1
        .replace(" proctor ", " ../../proctor "));
}

/// Stops the server, and runs the script beside its store, with the backup in `$backup`.
fn restore(server: &Server, world: &World, script: &str) {
    server.stop();
    world.sh(&format!("cd ../.. && backup=work/backup && {script}"));
}

fn a_teams_backup_holds_only_that_team(world: &World) {
    let server = Server::start(world, &[]);
    server
        .cli("other", &["run", "echo of-the-other-team"])
        .passes();
    let id = server.cli("ann", &["run", "true"]).passes().id();
    world.proctor(&["key", "rotate"]).exits(0);
    let running = server
        .submit("ann", &server.capture("ann"), "echo ready; sleep 600")
        .id();
    server.when_running(&running);
    back_up(world, &["--team", "a"]);
    server.cli("ann", &["request", "cancel", &running]);
    assert_eq!(
        world.sh("grep -rl -e 'PRIVATE KEY' -e of-the-other-team ../backup || true"),
        ""
    );
    world
        .proctor(&[
            "store",
            "backup",
            "--team",
            "a",
            "--out",
            "../../store/copy",
        ])
        .invalid("invalid_path");

    world.proctor(&["token", "revoke", "bob"]).exits(0);
    restore(
        &server,
        world,
        "rm -r store/teams/a && mv $backup store/teams/a",
    );
    server.restart();
    server.settled(&id).has("/verdict", "pass");
    server.settled(&running).outcomes(&["unknown"]);
    server.get("bob", "key").exits(401);
    assert!(
        server.log().contains("The team a is restored"),
        "{}",
        server.log()
    );
    world.proctor(&["store", "check"]).exits(0);
}

fn one_backup_restores_the_whole_server(world: &World) {
    let server = Server::start(world, &[]);
    world.write("../linked.toml", "[limits]\nchecks = 1");
    world.sh("mkdir ../../store/policies && ln -s $PWD/../linked.toml ../../store/policies/a.toml");
    let ids = ["ann", "other"].map(|member| {
        (
            member,
            server.cli(member, &["run", "cat top.txt"]).passes().id(),
        )
    });
    let key = server.get("ann", "key").id();
    world.proctor(&["token", "revoke", "bob"]).exits(0);
    back_up(world, &[]);

    restore(
        &server,
        world,
        "rm -r store work/linked.toml && mv $backup store",
    );
    server.restart();
    for (member, id) in ids {
        server
            .cli(member, &["logs", &id])
            .has("/logs/0/text", "top\n");
    }
    server.get("ann", "key").has("/id", key);
    server.get("bob", "key").exits(401);
    server
        .cli("ann", &["run", "true", "false"])
        .refused("policy_denied");
    assert!(server.log().contains("7 valid tokens"), "{}", server.log());
    world.plain(&["token", "list"]).says("from the backup of");

    world.sh("echo more >> ../../store/teams/b/logs/*/*.log");
    world.proctor(&["store", "check"]).says("Team b").exits(8);
}

fn a_partial_restore_is_refused(world: &World) {
    let server = Server::start(world, &[]);
    server.set_policy("[limits]\nchecks = 1");
    server.cli("ann", &["run", "cat top.txt"]).passes();
    back_up(world, &[]);
    let parts = [
        ("rm -r teams/b", "the team b"),
        ("rm -r teams/a/objects", "teams/a/objects"),
        ("rm -r policies", "policies"),
        ("rm signing-key.pem", "signing-key.pem"),
        ("rm -r teams/a && cp -a teams/b teams/a", "teams/a"),
        (
            "find . -mindepth 1 -maxdepth 1 ! -name teams -exec rm -r {} +",
            "no tokens or keys",
        ),
        (
            "mv teams/a ../alone && cd .. && rm -r store && mv alone store",
            "the team a alone",
        ),
        (
            "find . -mindepth 1 -maxdepth 1 ! -name proctor.db -exec rm -r {} +",
            "its store is missing",
        ),
    ];
    for (loss, problem) in parts {
        restore(
            &server,
            world,
            &format!("rm -r store && cp -a $backup store && cd store && {loss}"),
        );
        server.refuses_to_start().says(problem);
    }
    world
        .proctor(&["store", "check"])
        .says("not whole")
        .exits(8);
    super::follow(world, server.refuses_to_start().text("/error/remedy"))
        .exits(0)
        .says("emptied");
    server.restart();
    server.get("ann", "key").exits(401);
    // Which policy held was lost with the rest.
    let token = world
        .plain(&[
            "token", "create", "--team", "a", "--name", "kit", "--role", "admin",
        ])
        .stdout;
    let ask = || {
        server.send(
            None,
            "GET key",
            &[("authorization", &format!("Bearer {}", token.trim()))],
            b"",
        )
    };
    super::follow(world, ask().exits(503).text("/error/remedy")).exits(0);
    ask().exits(200);
}

fn older_tokens_beside_newer_teams_are_refused(world: &World) {
    let server = Server::start(world, &[]);
    server.cli("ann", &["run", "true"]).passes();
    back_up(world, &[]);
    for (member, copy) in [
        ("bob", "cp $backup/proctor.db* store"),
        ("pat", "cp $backup/{proctor.db*,backup.json} store"),
    ] {
        world.proctor(&["token", "revoke", member]).exits(0);
        restore(&server, world, &format!("rm store/proctor.db* && {copy}"));
        let refused = server.refuses_to_start().says("was revoked");
        super::follow(world, refused.text("/error/remedy"))
            .exits(0)
            .says(member);
        server.restart();
        server.get(member, "key").exits(401);
        server
            .cli("ann", &["run", "true"])
            .passes()
            .has("/reused", true);
    }
}

/// A backup of a server's own store once held no team, and its tokens named none.
fn a_backup_without_a_manifest_needs_its_teams(world: &World) {
    let server = Server::start(world, &[]);
    server.cli("ann", &["run", "true"]).passes();
    back_up(world, &[]);
    restore(
        &server,
        world,
        "rm -r store && mv $backup store && mv store/teams work && rm {store,work/teams/*}/backup.json",
    );
    let database = rusqlite::Connection::open(world.store.join("proctor.db")).unwrap();
    database
        .execute(
            "UPDATE tokens SET token = json_remove(token, '$.store', '$.restored_from')",
            [],
        )
        .unwrap();
    drop(database);
    for _ in 0..2 {
        server.refuses_to_start().says("its store is missing");
    }
    world.sh("mv ../teams ../../store");
    server.restart();
    server
        .cli("ann", &["run", "true"])
        .passes()
        .has("/reused", true);
}
