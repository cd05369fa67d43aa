//! The queue: its limits, its fairness, and what survives a stop.

use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpStream;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::server::Server;
use crate::support::{World, eventually, processes_with_argument};

tests![
    a_full_queue_answers_429_and_stores_nothing,
    teams_take_turns,
    an_idempotency_key_gives_one_request,
    sigterm_drains,
    after_a_crash_queued_work_runs_and_work_in_flight_is_unknown,
    the_event_stream_resumes,
    a_forked_sandbox_inherits_nothing_and_outlives_its_nursery,
];

const LONG: &str = "echo ready; sleep 600";

/// Takes the server's only slot.
fn occupy(server: &Server, snapshot: &str) -> String {
    let id = server.submit("ann", snapshot, LONG).exits(201).id();
    server.when_running(&id);
    id
}

fn a_full_queue_answers_429_and_stores_nothing(world: &World) {
    let server = Server::start(world, &["--jobs", "1", "--queue", "3"]);
    server.set_policy("[hosting]\nqueued = 2");
    let snapshot = server.capture("ann");
    let _ = server.capture("other");
    let running = occupy(&server, &snapshot);
    let waiting = [1, 2].map(|_| {
        server
            .submit("ann", &snapshot, "true")
            .exits(201)
            .outcomes(&["not_run"])
            .id()
    });
    server
        .submit("bob", &snapshot, "echo unqueued")
        .exits(429)
        .says("retry-after")
        .says("hosting.queued");
    server.submit("other", &snapshot, "true").exits(201);
    server
        .submit("other", &snapshot, "echo unqueued")
        .exits(429)
        .has("/error/code", "overloaded");
    server.get("ann", "requests").never_says("unqueued");
    server
        .get("aud", "/metrics")
        .says("proctor_requests_waiting 3\n")
        .says("proctor_slots_in_use 1\n");
    server
        .cli("ann", &["request", "cancel", &running])
        .outcomes(&["cancelled"]);
    for id in waiting {
        server.settled(&id).has("/verdict", "pass");
    }
    server.set_policy("[hosting]\ncalls_per_second = 1");
    assert!((0..50).any(|_| server.get("aud", "key").status == 429));
}

fn teams_take_turns(world: &World) {
    let server = Server::start(world, &["--jobs", "1"]);
    let snapshot = server.capture("ann");
    let _ = server.capture("other");
    let running = occupy(&server, &snapshot);
    let earlier = [1, 2, 3].map(|_| server.submit("ann", &snapshot, "true").id());
    let later = server.submit("other", &snapshot, "true").id();
    server
        .post("ann", &format!("requests/{running}/cancel"), json!({}))
        .exits(200);
    let theirs = server.get(
        "other",
        &format!("/api/v1/teams/b/requests/{later}?wait=60"),
    );
    let start = |ran: &crate::support::Ran| {
        ran.text("/checks/0/started_at")
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    let starts = earlier.map(|id| start(&server.settled(&id)));
    assert!(
        starts.is_sorted() && start(&theirs) < starts[0],
        "{starts:?} {theirs}"
    );
}

fn an_idempotency_key_gives_one_request(world: &World) {
    let server = Server::start(world, &[]);
    let snapshot = server.capture("ann");
    let send = |member, check: &str| {
        let body =
            json!({ "snapshot": snapshot, "checks": [{ "command": ["echo", check] }], "again": true }).to_string();
        server.send(
            Some(member),
            "POST requests?wait=60",
            &[("idempotency-key", "k")],
            body.as_bytes(),
        )
    };
    let id = send("ann", "a").exits(201).has("/verdict", "pass").id();
    send("ann", "a")
        .exits(200)
        .has("/id", &*id)
        .has("/attempt", 1);
    send("ann", "b").exits(409).has("/error/code", "conflict");
    send("bob", "a").exits(201);
}

fn sigterm_drains(world: &World) {
    let server = Server::start(world, &["--jobs", "1", "--drain", "4s"]);
    let snapshot = server.capture("ann");
    world
        .plain(&["serve", "--listen", "127.0.0.1:0"])
        .exits(2)
        .says("Another server");
    let running = server.submit("ann", &snapshot, "echo ready; sleep 2").id();
    server.when_running(&running);
    let waiting = server.submit("ann", &snapshot, LONG).id();
    server.signal(Signal::SIGTERM);
    assert!(server.ended());
    world
        .proctor(&["--team", "a", "show", &running])
        .has("/verdict", "pass");
    world
        .proctor(&["--team", "a", "show", &waiting])
        .outcomes(&["not_run"]);

    server.restart();
    server.when_running(&waiting);
    server.signal(Signal::SIGTERM);
    eventually("the drain", || {
        (server.send(None, "GET /healthz", &[], b"").status == 503).then_some(())
    });
    server
        .submit("ann", &snapshot, "true")
        .exits(503)
        .says("retry-after");
    assert!(server.ended());
    world
        .proctor(&["--team", "a", "show", &waiting])
        .outcomes(&["cancelled"]);
}

fn after_a_crash_queued_work_runs_and_work_in_flight_is_unknown(world: &World) {
    let server = Server::start(world, &["--jobs", "1"]);
    let snapshot = server.capture("ann");
    let running = occupy(&server, &snapshot);
    let waiting = server.submit("ann", &snapshot, "cat top.txt").id();
    server.signal(Signal::SIGKILL);
    server.ended();
    server.restart();
    server
        .settled(&running)
        .outcomes(&["unknown"])
        .has("/attempt", 1);
    server.settled(&waiting).has("/verdict", "pass");
    server
        .get("ann", "events")
        .has("/events/0/verdict", "inconclusive")
        .has("/events/1/request", &*waiting);
    world.proctor(&["--team", "a", "store", "check"]).exits(0);
}

fn the_event_stream_resumes(world: &World) {
    let server = Server::start(world, &[]);
    let snapshot = server.capture("ann");
    let listen = |more: &str| {
        let mut stream = TcpStream::connect(&server.address).unwrap();
        let token = &server.tokens["ann"];
        write!(stream, "GET /api/v1/teams/a/events HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\nAuthorization: Bearer {token}\r\n{more}\r\n").unwrap();
        stream
            .set_read_timeout(Some(std::time::Duration::from_secs(90)))
            .unwrap();
        BufReader::new(stream)
            .lines()
            .map(Result::unwrap)
            .filter_map(|line| {
                serde_json::from_str::<serde_json::Value>(line.strip_prefix("data: ")?).ok()
            })
    };
    let mut events = listen("");
    server.settled(&server.submit("bob", &snapshot, "true").id());
    let first = server.submit("ann", &snapshot, "echo printed; false").id();
    let event = events.next().unwrap();
    assert_eq!(
        event,
        json!({ "id": 2, "kind": "settled", "request": first, "verdict": "fail", "receipt": server.settled(&first).text("/receipt") })
    );
    drop(events);
    let second = server
        .settled(&server.submit("ann", &snapshot, "true").id())
        .id();
    assert_eq!(
        listen("Last-Event-ID: 2\r\n").next().unwrap()["request"],
        second
    );
}

fn a_forked_sandbox_inherits_nothing_and_outlives_its_nursery(world: &World) {
    let server = Server::start(world, &["--jobs", "2"]);
    let snapshot = server.capture("ann");
    let running = occupy(&server, &snapshot);
    let looks_clean = || {
        // The C library keeps two signals for itself, above the ordinary ones.
        let look = "ls /proc/self/fd; grep -q 'SigIgn:.*0000000$' /proc/self/status";
        let ran = server.cli("ann", &["run", "--again", look]).passes();
        assert_eq!(ran.tail(), "0\n1\n2\n3\n");
    };
    let has_ended = |id| (!processes_with_argument("--helper-pool").contains(&id)).then_some(());
    looks_clean();

    let first = server.nursery().unwrap();
    kill(Pid::from_raw(first), Signal::SIGKILL).unwrap();
    eventually("the nursery to die", || {
        std::fs::read_to_string(format!("/proc/{first}/stat"))
            .unwrap()
            .contains(") Z ")
            .then_some(())
    });
    looks_clean();
    looks_clean();
    server
        .cli("ann", &["request", "cancel", &running])
        .outcomes(&["cancelled"]);

    let second = server.nursery().unwrap();
    server.signal(Signal::SIGKILL);
    eventually("the nursery to end with its server", || has_ended(second));
}
