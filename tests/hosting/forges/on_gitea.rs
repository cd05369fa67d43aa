//! With a real Gitea, and its branch protection on.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::shop::Shop;
use super::{
    BROKEN, HONEST, TAMPERING, WORKFLOW, accept, branch, edit, request_of, requests, when,
};
use crate::support::{Ran, World, eventually, tools_folder};

tests![
    only_an_honest_or_signed_off_pull_request_merges,
    objections_follow_the_change_and_approvals_only_a_rebase,
    after_a_crash_and_an_outage_each_status_is_right_and_nothing_ran_twice,
    only_an_admin_registers_and_only_on_an_allowed_forge,
];

fn only_an_honest_or_signed_off_pull_request_merges(world: &World) {
    let shop = Shop::open(world);
    let server = &shop.server;
    let (honest, honest_commit) = shop.propose("ann", "honest", HONEST);
    let (broken, broken_commit) = shop.propose("ann", "broken", BROKEN);
    let (tampering, tampering_commit) = shop.propose("ann", "tampering", TAMPERING);
    let (workflow, workflow_commit) = shop.propose("ann", "workflow", WORKFLOW);
    shop.shows(honest, &honest_commit, "open");
    shop.shows(broken, &broken_commit, "closed");
    let lost = shop.shows(tampering, &tampering_commit, "closed");
    assert_eq!(lost["status"]["reasons"][0]["code"], "test_lost", "{lost}");
    let waiting = shop.shows(workflow, &workflow_commit, "needs_person");
    for number in [broken, tampering, workflow] {
        shop.merge(number).exits(405).says("required status checks");
    }
    shop.has_one_comment(tampering, "test_lost");

    // One opened it under another spelling, and one has the address in its commit.
    for author in ["Ann", "git"] {
        accept(server, author, &waiting)
            .exits(3)
            .says("is an author of this change");
        shop.review(author, &waiting, "approve").exits(403);
        server.get(author, "inbox").has("/pulls", json!([]));
    }
    let link = shop.call(
        "root",
        &format!("GET commits/{workflow_commit}/status"),
        Value::Null,
    );
    let mut browser = world.command(tools_folder("clients").join("bin/python3"));
    browser.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/hosting/forges/deciding.py"
    ));
    browser.args([
        link.text("/statuses/0/target_url"),
        &server.tokens["Ann"],
        &server.tokens["root"],
    ]);
    browser.envs(std::env::var("PROCTOR_TEST_SCREENSHOTS").map(|folder| ("SCREENSHOTS", folder)));
    Ran::from(browser.output().unwrap()).exits(0);
    shop.shows(workflow, &workflow_commit, "open");
    shop.has_one_comment(workflow, "The gate is open");
    for number in [workflow, honest] {
        shop.merge(number).exits(200);
    }
    eventually("the merges to be heard of", || {
        (server.get("aud", "pulls").json["pulls"].as_array()?.len() == 2).then_some(())
    });
    assert_eq!(requests(server), 4);
    server
        .get("aud", "/metrics")
        .says("proctor_waivers_total 1")
        .says(r#"proctor_gate_answers_total{reason="test_lost"}"#)
        .says("proctor_queue_seconds_count 4");

    world.write(
        "../key.pem",
        server.cli("aud", &["key", "show"]).text("/pem"),
    );
    server
        .cli(
            "aud",
            &[
                "receipt",
                "export",
                request_of(&waiting),
                "--out",
                "../bundle",
            ],
        )
        .exits(0);
    world
        .proctor(&[
            "receipt",
            "verify",
            "../bundle",
            "--key",
            "../key.pem",
            "--rev",
            &workflow_commit,
        ])
        .exits(0);
    let token = world.sh("tr -dc 0-9a-f < ../token");
    world.sh(&format!(
        "! grep -rq {token} {}/teams {}",
        world.store.display(),
        world.path("server.log")
    ));
}

fn objections_follow_the_change_and_approvals_only_a_rebase(world: &World) {
    let shop = Shop::open(world);
    let server = &shop.server;
    server.set_policy("gate.people = 2");
    let (number, first) = shop.propose("ann", "work", &format!("{HONEST} && {WORKFLOW}"));
    let waiting = shop.shows(number, &first, "needs_person");
    accept(server, "pat", &waiting).exits(0);
    accept(server, "pat", &waiting).exits(0);
    eventually("one of two", || {
        when(server, number, &first, "needs_person")
            .to_string()
            .contains("has 1")
            .then_some(())
    });
    shop.review("rae", &waiting, "approve").exits(200);
    shop.shows(number, &first, "open");

    let move_main = |script: &str| {
        shop.call(
            "root",
            "PATCH branch_protections/main",
            json!({ "enable_push": true }),
        )
        .exits(200);
        world.sh("git checkout -q main");
        edit(world, script);
        shop.push("root", "main");
    };
    move_main("echo news > NEWS");
    let rebased = world.sh("git checkout -q work && git rebase -q main && git rev-parse HEAD");
    shop.push("ann", "work");
    shop.shows(number, &rebased, "open");

    // Whoever pushes is an author from then on, whatever the commit says.
    let edited = edit(world, "echo three >> src/a.txt");
    shop.push("bob", "work");
    let waiting = shop.shows(number, &edited, "needs_person");
    let bob = [
        "token", "create", "--team", "a", "--name", "BOB", "--role", "approver",
    ];
    let mut as_bob = server.command("pat", &world.binary);
    as_bob
        .env("PROCTOR_TOKEN", world.plain(&bob).stdout.trim())
        .args(["accept", request_of(&waiting), "--reason", "Mine."]);
    Ran::from(as_bob.output().unwrap()).exits(3).says("as bob");

    // It reaches the commit that was green, the next edit, and another's pull request with a line more.
    server.set_policy("gate.people = 0");
    shop.review("rae", &waiting, "request-changes").exits(200);
    shop.shows(number, &rebased, "closed");
    let again = edit(world, "echo >> src/a.txt");
    shop.push("ann", "work");
    shop.shows(number, &again, "closed");
    shop.call(
        "ann",
        &format!("PATCH pulls/{number}"),
        json!({ "state": "closed" }),
    )
    .exits(201);
    let (copy, copied) = shop.propose(
        "bob",
        "copy",
        &format!("{HONEST} && {WORKFLOW} && echo more > MORE"),
    );
    let objected = shop.shows(copy, &copied, "closed");
    assert_eq!(
        objected["status"]["reasons"][0]["code"],
        "changes_requested"
    );
    let (other, other_commit) = shop.propose("bob", "other", "echo four >> src/a.txt");
    shop.shows(other, &other_commit, "open");
    let overruling = [
        "accept",
        request_of(&objected),
        "--overrule",
        "--reason",
        "It will do.",
    ];
    server.cli("pat", &overruling).exits(0);
    shop.shows(copy, &copied, "open");

    // A stranger's code waits for a person before it runs.
    shop.call("bob", "POST forks", json!({})).exits(202);
    let forked = branch(world, "forked", "echo five >> src/a.txt");
    world.sh(&format!(
        "git push -q {} forked 2>&1",
        shop.remote("bob", "bob")
    ));
    let fork = shop.open_pull("bob", "bob:forked");
    let held = shop.shows(fork, &forked, "needs_person");
    server.get("pat", "inbox").has("/pulls/0/number", fork);
    server
        .cli("pat", &["request", "approve", request_of(&held)])
        .exits(0);
    shop.shows(fork, &forked, "open");

    move_main("printf '[checks.lint]\\ncommand = \"true\"\\n' >> proctor.toml");
    eventually("the new check", || {
        when(server, other, &other_commit, "open")
            .to_string()
            .contains("2 checks")
            .then_some(())
    });

    // The trusted branch says what runs, so an edit to that needs only its waiver.
    let (eased, eased_commit) =
        shop.propose("ann", "eased", "sed -i 's/sh check.sh/true/' proctor.toml");
    accept(
        server,
        "pat",
        &shop.shows(eased, &eased_commit, "needs_person"),
    )
    .exits(0);
    shop.shows(eased, &eased_commit, "open");
    shop.call(
        "ann",
        &format!("PATCH pulls/{eased}"),
        json!({ "state": "closed" }),
    )
    .exits(201);
    shop.shows(eased, &eased_commit, "needs_person");

    // A reader can open one with a push alone.
    let pushed = branch(world, "pushed", "echo seven >> src/a.txt");
    shop.push("bob", "HEAD:refs/for/main -o topic=pushed");
    assert_eq!(
        shop.shows(eased + 1, &pushed, "needs_person")["status"]["reasons"],
        json!([])
    );
}

fn after_a_crash_and_an_outage_each_status_is_right_and_nothing_ran_twice(world: &World) {
    let shop = Shop::open(world);
    let server = &shop.server;
    // The approval holds the checks until Gitea is down.
    server.set_policy("admission.approval = 'always'");
    let pulls = [(HONEST, "open"), (BROKEN, "closed")].map(|(script, state)| {
        let (number, commit) = shop.propose("ann", state, script);
        let held = shop.shows(number, &commit, "needs_person");
        (number, commit, state, held)
    });
    shop.gitea.stop();
    for (number, commit, state, held) in &pulls {
        server
            .cli("pat", &["request", "approve", request_of(held)])
            .exits(0);
        if *state == "open" {
            eventually("the wait for the forge", || {
                let status = when(server, *number, commit, "running").to_string();
                status.contains("waits for the forge").then_some(())
            });
        } else {
            when(server, *number, commit, state);
        }
    }
    server
        .cli("aud", &["repository", "list"])
        .says("did not answer");
    server.signal(Signal::SIGKILL);
    server.ended();
    server.restart();
    let outage =
        std::env::var("PROCTOR_TEST_OUTAGE_SECONDS").map_or(1, |seconds| seconds.parse().unwrap());
    std::thread::sleep(Duration::from_secs(outage));
    shop.gitea.restart();
    for (number, commit, state, held) in &pulls {
        assert_eq!(
            shop.shows(*number, commit, state)["request"],
            held["request"]
        );
        shop.has_one_comment(*number, &format!("The gate is {state}"));
        server.settled(request_of(held)).has("/attempt", 1);
    }
    assert_eq!(requests(server), 2);
    server
        .get("aud", "/metrics")
        .never_says("proctor_forge_errors_total 0");

    // No webhook reaches a server that is down.
    server.set_policy("gate.people = 0");
    server.stop();
    let (missed, commit) = shop.propose("ann", "missed", "echo six >> src/a.txt");
    server.restart();
    shop.shows(missed, &commit, "open");
}

fn only_an_admin_registers_and_only_on_an_allowed_forge(world: &World) {
    let shop = Shop::open(world);
    let server = &shop.server;
    let url = format!("{}/root/shop", shop.gitea.url);
    shop.register("pat", &url).exits(3).says("forbidden");
    let listener = world.listener();
    listener.set_nonblocking(true).unwrap();
    let elsewhere = format!("http://{}/root/shop", listener.local_addr().unwrap());
    shop.register("root", &elsewhere).exits(2).says("--forge");
    assert!(listener.accept().is_err());
    shop.register("root", &format!("{url}s"))
        .exits(2)
        .says("404");
    let webhook = "POST repositories/shop/webhook";
    server
        .send(
            None,
            webhook,
            &[("x-hub-signature-256", "sha256=00")],
            b"{}",
        )
        .exits(401);
    server.send(Some("root"), webhook, &[], b"{}").exits(401);
    server
        .get("other", "/api/v1/teams/b/repositories")
        .has("/repositories", json!([]));
    server
        .cli("aud", &["repository", "list"])
        .has("/repositories/0/webhook_secret", Value::Null);

    world.write("../token", "wrong");
    shop.register("root", &url).exits(2).says("401");
    server
        .cli("root", &["repository", "remove", "shop"])
        .has("/repositories", json!([]));
    server
        .cli("aud", &["ledger", "changes"])
        .says("registered")
        .says("removed");
}
