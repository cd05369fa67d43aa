//! The same commands, through a server.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::server::Server;
use crate::judging::{fix, project, review};
use crate::support::{Ran, SECRET, World, eventually};

tests![
    commands_work_unchanged,
    only_what_the_server_lacks_is_uploaded,
    a_large_source_is_exported_only_on_the_server,
    a_moved_tree_blocks_and_ctrl_c_cancels,
    neither_sides_credentials_cross,
    a_change_is_judged_by_the_team,
    renaming_a_task_escapes_no_budget,
    a_specialist_runs_the_declared_checks_and_no_more,
    the_client_speaks_https_and_checks_the_certificate,
];

fn commands_work_unchanged(world: &World) {
    let server = Server::start(world, &[]);
    let cli = |arguments: &[&str]| server.cli("ann", arguments);
    world.write("package.json", "{}");
    world.commit();
    world.write("node_modules/left/index.js", "dependency\n");
    world.set("GREETING", "hello");
    let run = [
        "-C",
        "src",
        "run",
        r"pwd; cat ../node_modules/left/index.js; printf '%s\377' $GREETING; cp a.txt out",
        "--env",
        "GREETING",
        "--output",
        "out",
    ];
    let ran = cli(&run).passes().has("/applicability", "unchanged").has(
        "/requester",
        json!({ "name": "ann", "unauthenticated": false }),
    );
    let id = &ran.id();
    cli(&run).passes().has("/reused", true).has("/id", &**id);
    let logs = server
        .command("ann", &world.binary)
        .args(["logs", id])
        .output()
        .unwrap()
        .stdout;
    assert_eq!(logs, b"/workspace/src\ndependency\nhello\xff");
    cli(&["logs", id, "--grep", "dep"]).has("/logs/0/text", "dependency\n");
    cli(&["artifacts", id, "--out", "../out"]).exits(0);
    assert_eq!(world.sh("cat ../out/src/out"), "one");
    cli(&["run", "false", "no-such-program"])
        .outcomes(&["failed", "blocked"])
        .exits(1);
    cli(&["run", "true", "--timeout", "7h"]).refused("policy_denied");
    cli(&["run", "true", "--policy", "online-setup"]).refused("policy_denied");
    cli(&["list", "--verdict", "pass"]).has("/requests/0/id", &**id);
    cli(&["show", "abc"]).invalid("not_found");
    cli(&["run", "cat node_modules/left/index.js", "--base", "HEAD"])
        .passes()
        .has("/applicability", "unchanged");
    cli(&["gate", "--policy", "strict"]).blocked("policy_denied");
    cli(&["prune"]).invalid("invalid_usage");

    cli(&["receipt", "export", id, "--out", "../bundle"]).exits(0);
    world.write("../key.pem", cli(&["key", "show"]).text("/pem"));
    cli(&[
        "receipt",
        "verify",
        "../bundle",
        "--key",
        "../key.pem",
        "--source",
        ".",
    ])
    .exits(0);
    world.proctor(&["--team", "a", "ledger", "verify"]).exits(0);
    world.sh("echo edited > top.txt");
    cli(&["show", id]).has("/applicability", "changed");
    cli(&["diff", id, "--live"]).says("+edited");
    server
        .cli("aud", &["show", id])
        .has("/applicability", "not_checked");
}

fn only_what_the_server_lacks_is_uploaded(world: &World) {
    let server = Server::start(world, &[]);
    world.sh("head -c 60000 /dev/urandom > src/large");
    server.capture("ann");
    server.set_policy("[hosting]\nupload = '10KiB'");
    world.sh("echo edited > src/a.txt");
    server
        .cli("bob", &["run", "wc -c src/large"])
        .passes()
        .says("60000");
    world.sh("echo >> src/large");
    server
        .cli("ann", &["capture"])
        .invalid("invalid_upload")
        .says("hosting.upload");
}

fn a_large_source_is_exported_only_on_the_server(world: &World) {
    let server = Server::start(world, &[]);
    let run = || server.cli("ann", &["run", "cat top.txt"]).passes().id();
    server
        .cli(
            "ann",
            &[
                "receipt",
                "export",
                &run(),
                "--out",
                "../small",
                "--with-source",
            ],
        )
        .exits(0);
    world.sh("test -s ../small/source.tar.gz");

    // The other files take it just past the limit.
    world.sh("truncate -s 32M large");
    let id = &run();
    let export = ["receipt", "export", id, "--out", "../large"];
    let refused = server
        .cli("ann", &[&export[..], &["--with-source"]].concat())
        .blocked("too_large");
    server
        .get("ann", &format!("requests/{id}/bundle?with_source=true"))
        .exits(413);
    world.sh("test ! -e ../large");
    server
        .cli("ann", &export)
        .exits(0)
        .never_says("source.tar.gz");
    super::follow(world, refused.text("/error/remedy")).exits(0);
    world.sh("test -s bundle/source.tar.gz");
}

fn a_moved_tree_blocks_and_ctrl_c_cancels(world: &World) {
    let server = Server::start(world, &[]);
    let create = |flags: &[&str]| {
        server
            .cli(
                "ann",
                &[
                    &[
                        "request",
                        "create",
                        "--snapshot",
                        &server.capture("ann"),
                        "cat top.txt",
                    ],
                    flags,
                ]
                .concat(),
            )
            .exits(0)
            .id()
    };
    let strict = create(&[]);
    let lenient = create(&["--allow-changed"]);
    world.sh("echo edited > top.txt");
    server
        .cli("ann", &["request", "run", &strict, "--backend", "docker"])
        .blocked("environment_mismatch")
        .outcomes(&["not_run"]);
    server
        .cli("ann", &["request", "run", &strict])
        .blocked("source_changed");
    server
        .cli("ann", &["request", "run", &lenient])
        .passes()
        .has("/checks/0/output/tail", "top\n");

    let client = server
        .command("ann", &world.binary)
        .args(["--json", "run", "echo ready; sleep 600"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    server.when_running(&eventually("the request", || {
        Some(
            server.get("ann", "requests?outcome=running").json["requests"][0]["id"]
                .as_str()?
                .to_owned(),
        )
    }));
    kill(Pid::from_raw(client.id().cast_signed()), Signal::SIGINT).unwrap();
    Ran::from(client.wait_with_output().unwrap())
        .outcomes(&["cancelled"])
        .exits(6);
}

fn neither_sides_credentials_cross(world: &World) {
    world.set("SERVERS_OWN", "of the server");
    let server = Server::start(world, &[]);
    world.set("API_TOKEN", SECRET);
    let command = format!("echo {SECRET}");
    for arguments in [
        &["run", &command][..],
        &["run", "true", "--env", "API_TOKEN"],
        &["run", "true", "--task", SECRET],
        &["run", "true", "--env", "PROCTOR_TOKEN"],
    ] {
        server
            .cli("ann", arguments)
            .refused("protected_credential")
            .never_says(SECRET);
    }
    assert_eq!(
        world.stored_files_with(SECRET) + &world.stored_files_with(&server.tokens["ann"]),
        ""
    );
    let snapshot = server.capture("ann");
    server
        .post(
            "ann",
            "requests",
            json!({ "snapshot": snapshot, "checks": ["env"], "env": ["SERVERS_OWN"] }),
        )
        .exits(400)
        .never_says("of the server");
    // The client is never told the values that the team's policy protects.
    server.set_policy("[credentials]\nvalues = ['the-teams-secret-1']");
    server
        .get("ann", "/api/v1/me")
        .exits(200)
        .never_says("the-teams-secret-1");
    world.write("leak", "the-teams-secret-1");
    server
        .cli("ann", &["run", "true"])
        .refused("protected_credential");
    assert_eq!(
        world
            .stored_files_with("the-teams-secret-1")
            .lines()
            .count(),
        1
    );
    assert!(!server.log().contains(&server.tokens["ann"]));
}

fn a_change_is_judged_by_the_team(world: &World) {
    let server = Server::start(world, &[]);
    server.set_policy(
        "[admission]\napproval = 'always'\n[gate]\nreview = true\nsign_off = true\n[judging]\nblind_review = true",
    );
    project(world);
    fix(world);
    let id = &server
        .cli("root", &["run", "--base", "origin/main", "--fails-on-base"])
        .blocked("approval_required")
        .id();
    world.write("../review.json", review("approve", &[]).to_string());
    let approve = ["request", "approve", id];
    let submit = ["review", "submit", id, "../review.json"];
    let accept = ["accept", id, "--reason", "Fine."];
    server.cli("root", &approve).blocked("policy_denied");
    server.cli("pat", &approve).exits(0);
    server
        .settled(id)
        .has("/checks/0/base/result", "demonstrated")
        .has("/approval/by/name", "pat");
    server.cli("root", &submit).blocked("policy_denied");
    server.cli("root", &accept).blocked("policy_denied");
    server
        .cli("ann", &["gate"])
        .exits(1)
        .has("/reasons/0/code", "review_required");

    for held in [
        &["diff", id][..],
        &["logs", id],
        &["receipt", "export", id, "--out", "../b"],
    ] {
        server.cli("rae", held).blocked("policy_denied");
    }
    server
        .get("rae", &format!("requests/{id}/file?path=src/a.txt"))
        .has("/text", "one\n");
    server
        .cli("rae", &["review", "expect", id, "top.txt"])
        .exits(0);
    server.cli("rae", &["diff", id]).says("+two");
    server.cli("rae", &["logs", id, "--base"]).says("not ok");
    server.cli("rae", &["challenge", id]).exits(0);
    server.cli("rae", &submit).exits(0);
    server.cli("pat", &accept).exits(0);
    server.cli("ann", &["gate"]).exits(0);
}

fn renaming_a_task_escapes_no_budget(world: &World) {
    let server = Server::start(world, &[]);
    let attempt = |member, revision: &str, arguments: &[&str]| {
        world.write("top.txt", revision);
        server.cli(
            member,
            &[&["run", "grep -q good top.txt"], arguments].concat(),
        )
    };
    attempt("root", "1", &["--task", "first"]).exits(1);
    server
        .cli("root", &["run", "true", "--task", "second"])
        .passes()
        .has("/task/name", "first")
        .has("/task/attempt", 2);
    attempt("root", "3", &[]).has("/task/attempt", 3);
    attempt("root", "4", &["--task", "third"]).refused("budget_exhausted");
    attempt("bob", "4", &["--task", "his own"]).has("/task/attempt", 1);
    server
        .cli("root", &["task", "extend", "first"])
        .blocked("policy_denied");
    server.cli("pat", &["task", "extend", "first"]).exits(0);
    attempt("root", "good", &["--task", "third"])
        .passes()
        .has("/task/attempt", 4);
    attempt("root", "more good", &["--task", "next"])
        .has("/task/name", "next")
        .has("/task/attempt", 1);
}

fn a_specialist_runs_the_declared_checks_and_no_more(world: &World) {
    let server = Server::start(world, &[]);
    let create = |agent: &str| {
        server.cli(
            "ann",
            &[
                "request",
                "create",
                "--snapshot",
                &server.capture("ann"),
                "date +%N",
                "cat top.txt",
                "--agent",
                agent,
            ],
        )
    };
    create("other").invalid("invalid_usage");
    let id = &create("sue").id();
    let anothers = create("bob").id();
    server
        .get("sue", "events")
        .has("/events/0/kind", "addressed")
        .has("/events/0/request", &**id);
    server
        .cli("sue", &["show", &anothers])
        .exits(3)
        .says("forbidden");
    server
        .post(
            "sue",
            &format!("requests/{anothers}/checks/1/run"),
            json!({}),
        )
        .exits(403);
    for extra in [
        json!({ "command": "true" }),
        json!({ "cwd": "src" }),
        json!({ "timeout": 1 }),
        json!({ "env": ["A=1"] }),
    ] {
        server
            .post("sue", &format!("requests/{id}/checks/1/run"), extra)
            .exits(400);
    }
    let first = server
        .cli("sue", &["request", "run", id, "--check", "1"])
        .exits(0)
        .outcomes(&["succeeded", "not_run"])
        .has("/verdict", json!(null));
    server
        .cli("sue", &["request", "run", id, "--check", "1"])
        .has("/checks/0/output/tail", first.tail());
    server.get("ann", "events").has("/events", json!([]));
    let receipt = server
        .cli("sue", &["request", "run", id])
        .passes()
        .text("/receipt")
        .to_owned();
    server
        .get("ann", "events")
        .has("/events", json!([{ "id": 3, "kind": "settled", "request": id, "verdict": "pass", "receipt": receipt }]));
}

fn the_client_speaks_https_and_checks_the_certificate(world: &World) {
    let server = Server::start(world, &[]);
    world.sh("cd .. && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ca.key -out ca.pem -subj /CN=ca 2>/dev/null
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.pem -subj /CN=proxy -CA ca.pem -CAkey ca.key \\
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE 2>/dev/null");
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let listen = format!(
        "OPENSSL-LISTEN:{port},bind=127.0.0.1,reuseaddr,fork,cert=../tls.pem,key=../tls.key,verify=0"
    );
    let mut proxy = world
        .command("socat")
        .args([listen, format!("TCP:{}", server.address)])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the proxy", || {
        std::net::TcpStream::connect(("127.0.0.1", port)).ok()
    });
    let run = || {
        server.cli(
            "ann",
            &[
                "run",
                "cat top.txt",
                "--server",
                &format!("https://127.0.0.1:{port}"),
            ],
        )
    };
    let untrusted = run();
    world.set("SSL_CERT_FILE", &world.path("work/ca.pem"));
    let trusted = run();
    proxy.kill().and_then(|()| proxy.wait()).unwrap();
    untrusted
        .exits(3)
        .says("server_unavailable")
        .says("certificate");
    trusted.passes();
}
