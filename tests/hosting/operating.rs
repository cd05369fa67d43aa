//! A server that is watched, restarted, or at fault, and what it tells its members to do.

use std::io::{BufRead as _, BufReader};
use std::net::TcpListener;
use std::process::Stdio;

use serde_json::json;

use super::server::Server;
use crate::support::{Ran, World, eventually, processes_with_argument, unique_sleep};

tests![
    metrics_need_an_auditors_token,
    a_log_that_cannot_be_written_ends_nothing,
    the_first_call_waits_for_a_restart,
    remedies_name_the_team_and_the_server,
];

/// These need the fail points of a debug build.
pub mod panics {
    use super::*;

    tests![a_panic_ends_only_its_request];

    fn a_panic_ends_only_its_request(world: &World) {
        world.set("PROCTOR_TEST_PANIC", "boom");
        let server = Server::start(world, &["--jobs", "2"]);
        let snapshot = server.capture("ann");
        let seconds = unique_sleep();

        // In a handler, inside the transaction that stores its request.
        let body = json!({ "snapshot": snapshot, "checks": ["true"] }).to_string();
        server
            .send(
                Some("ann"),
                "POST requests",
                &[("idempotency-key", "boom")],
                body.as_bytes(),
            )
            .exits(500);
        server.get("ann", "requests").has("/requests", json!([]));

        // In a check's own thread, more often than the server has workers.
        for _ in 0..3 {
            let check = format!("printf bo%s om; sleep {seconds}");
            server
                .cli("ann", &["run", &check, "true", "--again"])
                .outcomes(&["unknown", "succeeded"])
                .exits(5);
        }

        // In the worker, while a check runs and another waits.
        let long = format!("sleep {seconds}");
        let checks = json!([long, "true # boom", long.clone() + " 1", "true"]);
        let id = server
            .post(
                "ann",
                "requests",
                json!({ "snapshot": snapshot, "checks": checks }),
            )
            .exits(201)
            .id();
        server
            .settled(&id)
            .outcomes(&["unknown", "succeeded", "unknown", "blocked"])
            .has("/verdict", "inconclusive");

        eventually("the sandboxes to go", || {
            processes_with_argument(&seconds).is_empty().then_some(())
        });
        server.cli("ann", &["run", "cat top.txt", "true"]).passes();
        assert_eq!(server.log().matches("please report this bug").count(), 5);
        assert!(server.stop());
        world.proctor(&["store", "check"]).exits(0);
    }
}

fn metrics_need_an_auditors_token(world: &World) {
    let server = Server::start(world, &[]);
    server
        .send(None, "GET /metrics", &[], b"")
        .exits(401)
        .never_says("proctor_calls");
    let refused = server.get("ann", "/metrics").exits(403);
    let token = super::follow(world, refused.text("/error/remedy"))
        .exits(0)
        .stdout;
    let scrape = || {
        server.send(
            None,
            "GET /metrics",
            &[("authorization", &format!("Bearer {}", token.trim()))],
            b"",
        )
    };
    scrape().exits(200).says("proctor_calls_total");
    world.proctor(&["token", "revoke", "prometheus"]).exits(0);
    scrape().exits(401);
}

/// Reporting that once panicked, in whichever request came next.
fn a_log_that_cannot_be_written_ends_nothing(world: &World) {
    let server = Server::start(world, &[]);
    server.stop();
    let mut serve = world.command(&world.binary);
    let mut process = serve
        .args(["serve", "--listen", &server.address])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(process.stderr.take().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    server.adopt(process);
    server.get("ann", "key").exits(200);
    server.cli("ann", &["run", "true"]).passes();
}

fn the_first_call_waits_for_a_restart(world: &World) {
    let server = Server::start(world, &[]);
    server.stop();
    // The first try is cut off, and the next ones may find nobody listening.
    let dying = TcpListener::bind(&server.address).unwrap();
    let mut client = server.command("ann", &world.binary);
    let client = client
        .args(["--json", "run", "true"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(dying.accept().unwrap());
    drop(dying);
    server.restart();
    Ran::from(client.wait_with_output().unwrap())
        .passes()
        .says("Trying again");
}

fn remedies_name_the_team_and_the_server(world: &World) {
    let server = Server::start(world, &[]);
    server.set_policy(
        "[limits]\nchecks = 1\n[snapshot]\nfiles = 2\n[admission]\napproval = 'always'",
    );
    server
        .cli("ann", &["run", "true", "false"])
        .refused("policy_denied")
        .says("in the team's policy");
    world.write("third", "");
    server
        .cli("ann", &["capture"])
        .exits(3)
        .says("in the team's policy");
    world.sh("rm third");

    // With the server named by a flag, the next command needs that too.
    let url = format!("http://{}", server.address);
    let mut client = server.command("ann", &world.binary);
    let held = Ran::from(
        client
            .env_remove("PROCTOR_SERVER")
            .args(["run", "true", "--server", &url])
            .output()
            .unwrap(),
    );
    world.set("PROCTOR_TOKEN", &server.tokens["pat"]);
    super::follow(world, &held.exits(3).stdout).exits(0);

    let unknown = world
        .proctor(&["--team", "a", "show", "abcdef"])
        .invalid("not_found");
    super::follow(world, unknown.text("/error/remedy"))
        .exits(0)
        .says("ann");
}

/// These need an engine that has the test image.
pub mod images {
    use super::*;
    use crate::support::IMAGE;

    tests![the_remedy_for_a_missing_image_works_on_a_server];

    fn the_remedy_for_a_missing_image_works_on_a_server(world: &World) {
        let server = Server::start(world, &[]);
        let run = || {
            server.cli(
                "ann",
                &["run", "true", "--backend", "native", "--image", IMAGE],
            )
        };
        crate::hosting::follow(
            world,
            run().refused("image_unavailable").text("/blocker/remedy"),
        )
        .exits(0);
        run().passes();
    }
}
