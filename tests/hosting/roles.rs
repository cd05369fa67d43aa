//! Who may do what, and tokens.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::server::Server;
use crate::judging::{fix, project, review};
use crate::support::{World, eventually};

tests![
    every_route_answers_every_role_as_it_should,
    nothing_crosses_teams,
    one_members_layers_and_commit_never_serve_another,
    tokens_expire_and_can_be_revoked
];

const EVERYONE: &str = "ann bob sue rae pat aud root";
const READERS: &str = "ann bob rae pat aud root";
const ASKERS: &str = "ann bob root";
const GATEKEEPERS: &str = "ann bob aud root";

fn every_route_answers_every_role_as_it_should(world: &World) {
    let server = Server::start(world, &[]);
    project(world);
    fix(world);
    let created = server.cli(
        "ann",
        &[
            "request",
            "create",
            "--snapshot",
            &server.capture("ann"),
            "sh check.sh > out",
            "--output",
            "out",
            "--base",
            "HEAD",
            "--task",
            "t",
            "--agent",
            "sue",
        ],
    );
    let ran = server
        .cli("ann", &["request", "run", &created.id()])
        .passes();
    let snapshot = ran.text("/snapshot/id");
    let base = ran.text("/base/id");
    let tar = std::fs::read(world.sh("tar -cf ../tree.tar src && realpath ../tree.tar")).unwrap();
    let nothing = json!({});
    let reason = json!({ "reason": "Because." });
    let hold = json!({ "name": "case", "reason": "Because." });
    // The request is ann's, and is addressed to sue.
    let table = [
        ("GET /api/v1/me", Value::Null, EVERYONE),
        ("GET key", Value::Null, EVERYONE),
        ("GET tokens", Value::Null, "aud root"),
        (
            "POST tokens",
            json!({ "name": "kit", "roles": ["auditor"] }),
            "root",
        ),
        ("POST tokens/revoke", json!({ "which": "kit" }), "root"),
        ("GET ledger/changes", Value::Null, "aud root"),
        ("GET events", Value::Null, EVERYONE),
        (
            "POST objects/missing",
            json!({ "ids": [snapshot] }),
            GATEKEEPERS,
        ),
        ("POST snapshots", Value::Null, ASKERS),
        (
            "POST requests",
            json!({ "snapshot": snapshot, "checks": ["true"], "run": false }),
            ASKERS,
        ),
        ("GET requests", Value::Null, READERS),
        ("GET requests/{id}", Value::Null, EVERYONE),
        ("POST requests/{id}/run", nothing.clone(), "ann root"),
        (
            "POST requests/{id}/checks/{index}/run",
            nothing.clone(),
            "ann sue rae root",
        ),
        ("POST requests/{id}/cancel", nothing.clone(), "ann pat root"),
        ("POST requests/{id}/approve", nothing.clone(), "pat root"),
        ("GET requests/{id}/log", Value::Null, READERS),
        ("GET requests/{id}/diff", Value::Null, READERS),
        ("GET requests/{id}/file", Value::Null, READERS),
        ("GET requests/{id}/artifacts/{sha256}", Value::Null, READERS),
        ("GET requests/{id}/bundle", Value::Null, READERS),
        (
            "POST requests/{id}/reviews",
            review("approve", &[]),
            "rae root",
        ),
        (
            "POST requests/{id}/expectation",
            json!({ "text": "Two." }),
            "rae root",
        ),
        ("POST requests/{id}/withdrawal", reason.clone(), "rae root"),
        ("POST requests/{id}/accept", reason, "pat root"),
        ("POST requests/{id}/judge", nothing.clone(), "ann rae root"),
        (
            "POST repositories",
            json!({ "name": "shop", "url": "" }),
            "root",
        ),
        ("GET repositories", Value::Null, READERS),
        ("POST repositories/{name}/remove", nothing.clone(), "root"),
        (
            "GET repositories/{name}/pulls/{index}",
            Value::Null,
            READERS,
        ),
        (
            "POST repositories/{name}/pulls/{index}/again",
            nothing.clone(),
            "ann bob pat root",
        ),
        ("GET pulls", Value::Null, READERS),
        ("GET inbox", Value::Null, READERS),
        ("POST requests/{id}/challenge", nothing, "ann rae root"),
        ("POST tasks/extend", json!({ "task": "t" }), "pat root"),
        (
            "POST gate",
            json!({ "snapshot": snapshot, "base": base, "base_given": false }),
            GATEKEEPERS,
        ),
        ("POST gate/enclosed", Value::Null, GATEKEEPERS),
        ("POST audits", json!({ "range": "HEAD" }), "aud root"),
        ("POST holds", hold.clone(), "aud root"),
        ("GET holds", Value::Null, "aud root"),
        ("POST holds/lift", hold, "aud root"),
        ("GET ledger/checkpoint", Value::Null, READERS),
    ];
    let described = server
        .send(None, "GET /api/v1/openapi.json", &[], b"")
        .exits(200)
        .json;
    let routes = described["paths"]
        .as_object()
        .unwrap()
        .iter()
        // It takes a CI job's token, and no member's.
        .filter(|(path, _)| *path != "/api/v1/exchange")
        .flat_map(|(path, methods)| {
            methods.as_object().unwrap().keys().map(|method| {
                format!(
                    "{} {}",
                    method.to_uppercase(),
                    path.trim_start_matches("/api/v1/teams/{team}/")
                )
            })
        });
    assert_eq!(
        routes.collect::<BTreeSet<_>>(),
        table.iter().map(|row| row.0.to_owned()).collect()
    );

    for (route, body, allowed) in &table {
        let call = route
            .replace("{id}", &ran.id())
            .replace("{name}", "shop")
            .replace("{index}", "1")
            .replace("{sha256}", ran.text("/checks/0/artifacts/0/sha256"));
        let (kind, body) = if *route == "POST snapshots" {
            ("application/x-tar", tar.clone())
        } else if *route == "POST gate/enclosed" {
            let tree = format!(
                "{}\n",
                server.get("ann", &format!("requests/{}", ran.id())).json["snapshot"]
            );
            let question =
                json!({ "base_given": false, "snapshot_bytes": tree.len(), "base": base });
            (
                "application/octet-stream",
                format!("{question}\n{tree}").into_bytes(),
            )
        } else {
            ("application/json", body.to_string().into_bytes())
        };
        for member in EVERYONE.split(' ').chain(["other"]).map(Some).chain([None]) {
            let expected = match member {
                None => 401,
                Some("other") if !route.ends_with("/me") => 404,
                Some(member)
                    if member == "other" || allowed.split(' ').any(|name| name == member) =>
                {
                    // The role is let through, and is then told what is wrong with the call.
                    match *route {
                        "POST requests/{id}/judge"
                        | "POST repositories"
                        | "POST audits"
                        | "POST holds" => 400,
                        "POST holds/lift" => 404,
                        _ if route.contains("{name}") => 404,
                        _ => 200,
                    }
                }
                Some(_) => 403,
            };
            let answer = server.send(member, &call, &[("content-type", kind)], &body);
            assert_eq!(
                if answer.status == 201 {
                    200
                } else {
                    answer.status
                },
                expected,
                "{route} by {member:?}\n{answer}"
            );
            assert_eq!(
                answer.json["error"]["remedy"].is_string(),
                expected != 200,
                "{route} by {member:?}\n{answer}"
            );
        }
    }
}

fn nothing_crosses_teams(world: &World) {
    let server = Server::start(world, &[]);
    let ran = server.cli("ann", &["run", "cat top.txt"]).passes();
    let snapshot = ran.text("/snapshot/id");
    let id = ran.id();
    let in_b = |path: &str| format!("/api/v1/teams/b/{path}");
    server
        .post(
            "other",
            &in_b("objects/missing"),
            json!({ "ids": [snapshot] }),
        )
        .has("/missing", json!([snapshot]));
    server.submit("other", snapshot, "cat top.txt").exits(404);
    server
        .get("other", &in_b(&format!("requests/{id}")))
        .exits(404);
    server
        .get("other", &in_b("requests"))
        .has("/requests", json!([]));
    server
        .get("other", &in_b("ledger/checkpoint"))
        // Its own token, and its policy.
        .has("/size", 2);
    assert_eq!(
        server.get("other", "requests").stdout,
        server.get("other", "/api/v1/teams/nobody/requests").stdout
    );
    server
        .cli("other", &["run", "cat top.txt"])
        .passes()
        .has("/reused", false)
        .has("/attempt", 1);
    server
        .get("other", "/metrics")
        .says(r#"proctor_verdicts_total{verdict="pass"}"#)
        .never_says("ann")
        .never_says("teams/a");
}

fn one_members_layers_and_commit_never_serve_another(world: &World) {
    let server = Server::start(world, &[]);
    world.write("package.json", "{}");
    let anns_commit = world.commit();
    world.write("node_modules/left/index.js", "ann's\n");
    let snapshot = &server.capture("ann");
    // The same bytes are the source and the base, which each have a commit.
    let run = |member: &str, commit: Value| {
        let checks = ["cat node_modules/left/index.js"];
        let asked =
            json!({ "snapshot": snapshot, "base": snapshot, "checks": checks, "again": true });
        let id = server.post(member, "requests", asked).exits(201).id();
        server
            .settled(&id)
            .has("/snapshot/commit", commit.clone())
            .has("/base/commit", commit)
    };
    run("bob", Value::Null)
        .outcomes(&["failed"])
        .has("/environment/layers", json!([]));

    let bobs_commit = world.sh("git commit -q --amend -m reworded && git rev-parse HEAD");
    world.write("node_modules/left/index.js", "bob's own\n");
    assert_eq!(&server.capture("bob"), snapshot);
    run("ann", json!(anns_commit)).has("/checks/0/output/tail", "ann's\n");
    run("bob", json!(bobs_commit)).has("/checks/0/output/tail", "bob's own\n");

    // A base that others have uploaded still gets its sender's commit.
    let roots_commit =
        world.sh("git commit -q --amend -m again && echo edited > top.txt && git rev-parse HEAD");
    server
        .cli("root", &["run", "cat top.txt", "--base", "HEAD"])
        .has("/base/id", &**snapshot)
        .has("/base/commit", roots_commit);
}

fn tokens_expire_and_can_be_revoked(world: &World) {
    let mut server = Server::start(world, &[]);
    let create = |arguments: &[&str]| {
        world.proctor(
            &[
                &[
                    "token",
                    "create",
                    "--name",
                    "kit",
                    "--role",
                    "auditor,reviewer",
                ],
                arguments,
            ]
            .concat(),
        )
    };
    create(&[]).invalid("invalid_usage");
    create(&["--team", "../a"]).invalid("invalid_usage");
    server.tokens.insert(
        "kit",
        create(&["--team", "a", "--expires", "1s"])
            .exits(0)
            .text("/token")
            .to_owned(),
    );
    eventually("the token to expire", || {
        (server.get("kit", "requests").status == 401).then_some(())
    });
    server.cli("ann", &["list"]).exits(0);
    world.proctor(&["token", "revoke", "ann"]).exits(0);
    server
        .cli("ann", &["list"])
        .exits(3)
        .says("unauthenticated");
    let listed = world
        .proctor(&["token", "list", "--team", "a"])
        .never_says(&server.tokens["bob"])
        .has("/tokens/1/name", "bob");
    world
        .proctor(&["token", "revoke", &listed.text("/tokens/1/id")[..12]])
        .exits(0);
    server.get("bob", "requests").exits(401);
    server.get("root", "requests").exits(200);
}
