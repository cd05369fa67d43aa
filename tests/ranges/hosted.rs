//! An auditor's token, on a server whose gate a CI job asks.

use serde_json::json;

use super::{assert_answers, branch, export_with, land, squash, start};
use crate::hosting::server::Server;
use crate::support::World;

tests![a_server_audits_a_repository_that_it_has_no_copy_of];

fn a_server_audits_a_repository_that_it_has_no_copy_of(world: &World) {
    start(world);
    let server = Server::start(world, &[]);
    let pass = |gate: &[&str]| {
        server.cli("ann", &["run"]).exits(0);
        server.cli("ann", &[&["gate"], gate].concat()).exits(0);
    };
    for (name, line) in [("merge", 1), ("squash", 9)] {
        branch(world, name, &format!("sed -i '{line}s/$/ {name}/' lines"));
        pass(&[]);
    }
    land(
        world,
        &format!(
            "git merge -q --no-ff -m merge merge && {}",
            squash("squash")
        ),
    );
    land(world, "echo > late && git add -A && git commit -q -m late");
    pass(&["--base", "HEAD~1"]);

    // A client may tell the gate of another proctor.toml, and the server has only its word.
    let base = server.capture("bob");
    branch(world, "lied", "echo broken > src/a.txt");
    let lax = "[checks.unit]\ncommand = 'true'\n";
    let snapshot = server.capture("bob");
    let submission = json!({ "snapshot": snapshot, "checks": ["true"] });
    server.settled(&server.post("bob", "requests", submission).id());
    let position = json!({ "tip": world.sh("git rev-parse main") });
    let question = json!({ "snapshot": snapshot, "base": base, "base_given": false, "position": position, "trusted": { "name": "main", "project": lax } });
    server.post("bob", "gate", question).has("/open", true);
    land(world, &squash("lied"));

    let auditor = |arguments: &[&str]| server.cli("aud", arguments);
    let rows = export_with(world, &auditor, &["start.."]);
    assert_answers(
        &rows,
        &[
            "merge open these_files",
            "squash open same_change",
            "late late",
            "lied missing",
        ],
    );
    assert!(rows[3]["why"].contains("another proctor.toml"), "{rows:?}");
    let operator = |arguments: &[&str]| world.proctor(&[&["--team", "a"], arguments].concat());
    assert_eq!(export_with(world, &operator, &["start.."]), rows);
    server
        .cli("ann", &["audit", "export", "start..", "--out", "../none"])
        .says("forbidden");
    assert!(
        export_with(
            world,
            &|arguments| server.cli("other", arguments),
            &["start.."]
        )
        .iter()
        .all(|row| row["gate"] == "missing")
    );

    let place = |member, name| {
        server.cli(
            member,
            &["hold", "place", name, "start..", "--reason", "Kept."],
        )
    };
    let lift = |member, name| server.cli(member, &["hold", "lift", name, "--reason", "Done."]);
    place("root", "admins").exits(0).has("/holds/0/requests", 4);
    place("aud", "own").exits(0);
    place("root", "own").says("conflict");
    lift("aud", "admins").says("forbidden");
    lift("aud", "own").exits(0);
    lift("root", "admins").has("/holds", json!([]));
    auditor(&["ledger", "changes", "--subject", "hold"]).has("/changes/2/by/name", "aud");
}
