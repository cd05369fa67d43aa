//! Bad requests, bad uploads, slow clients and other origins.

use std::io::{Read as _, Write as _};
use std::net::TcpStream;

use serde_json::json;
use sha2::{Digest as _, Sha256};

use super::server::Server;
use crate::support::World;

tests![
    slow_clients_are_dropped_and_hold_nobody_up,
    a_refusal_arrives_before_an_unread_body_closes_the_connection,
    a_bad_request_gets_the_error_object_and_stores_nothing,
    every_digest_in_an_upload_is_checked,
    other_hosts_and_origins_are_refused,
];

fn slow_clients_are_dropped_and_hold_nobody_up(world: &World) {
    let server = Server::start(world, &[]);
    let headers = format!(
        "POST /api/v1/teams/a/requests HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\nContent-Length:",
        server.tokens["ann"]
    );
    let open = |sent: &str| {
        let mut stream = TcpStream::connect(&server.address).unwrap();
        stream
            .set_read_timeout(Some(std::time::Duration::from_secs(90)))
            .unwrap();
        stream.write_all(sent.as_bytes()).map(|()| stream).unwrap()
    };
    let answer = |mut stream: TcpStream| {
        let mut text = String::new();
        stream.read_to_string(&mut text).map(|_| text).unwrap()
    };
    let stalled: Vec<_> = (0..40)
        .map(|_| {
            [
                open(""),
                open(&headers),
                open(&format!("{headers} 100\r\n\r\n{{")),
            ]
        })
        .collect();
    server.cli("ann", &["run", "cat top.txt"]).passes();
    assert!(answer(open(&format!("{headers} 5000000\r\n\r\n"))).contains("too_large"));
    for [idle, in_headers, in_body] in stalled {
        assert_eq!(answer(idle), "");
        assert!(!answer(in_headers).contains("200 OK") && answer(in_body).contains("too_slow"));
    }
}

fn a_refusal_arrives_before_an_unread_body_closes_the_connection(world: &World) {
    let server = Server::start(world, &[]);
    // More than the sockets' buffers hold.
    let body = vec![b' '; 32 << 20];
    for (member, call, status) in [
        (Some("sue"), "POST requests", 403),
        (None, "POST snapshots", 401),
        (Some("ann"), "POST nowhere", 404),
    ] {
        let refused = server.send(member, call, &[], &body).exits(status);
        assert!(
            refused.stderr.contains(r#""connection": "close""#),
            "{refused}"
        );
    }
    let accepted = server
        .post("ann", "objects/missing", json!({ "ids": [] }))
        .exits(200);
    assert!(!accepted.stderr.contains("close"), "{accepted}");
}

fn a_bad_request_gets_the_error_object_and_stores_nothing(world: &World) {
    let server = Server::start(world, &[]);
    let snapshot = server.capture("ann");
    let with = |field: &str, value| {
        json!({ "snapshot": snapshot, "checks": ["true"], field: value }).to_string()
    };
    let bodies = [
        ("{".to_owned(), 400, "line 1"),
        ("[".repeat(100_000), 400, "line 1"),
        (with("chekcs", json!([])), 400, "chekcs"),
        (with("checks", json!(["a :: b :: c :: soon"])), 400, "soon"),
        (
            with("checks", json!([{ "command": "a", "cwd": "../x" }])),
            400,
            "not inside",
        ),
        (with("cwd", json!("/etc")), 400, "leaves the tree"),
        (with("snapshot", json!("0".repeat(64))), 404, "No snapshot"),
        (with("policy", json!("/etc/passwd")), 403, "policy_denied"),
        (with("base", json!("HEAD")), 400, "invalid_revision"),
        (
            with("checks", json!(vec!["true"; 33])),
            422,
            "limits.checks",
        ),
    ];
    for (body, status, message) in bodies {
        let answer = server
            .send(Some("ann"), "POST requests", &[], body.as_bytes())
            .exits(status)
            .says(message);
        assert!(!answer.text("/error/remedy").is_empty());
    }
    for (call, status) in [
        ("GET requests?limit=-1", 400),
        ("GET requests?colour=red", 400),
        ("GET requests/%ff", 400),
        ("DELETE requests", 405),
        ("GET /nowhere", 404),
    ] {
        server
            .send(Some("ann"), call, &[], b"")
            .exits(status)
            .says("remedy");
    }
    server.get("ann", "requests").has("/requests", json!([]));
    server.set_policy("[limits");
    server
        .get("ann", "requests")
        .exits(503)
        .never_says("a.toml");
    server.get("other", "/api/v1/me").exits(200);
}

fn every_digest_in_an_upload_is_checked(world: &World) {
    let server = Server::start(world, &[]);
    let id_of = |kind: &str, bytes: &[u8]| {
        Sha256::digest([format!("{kind} {}\0", bytes.len()).as_bytes(), bytes].concat()).to_vec()
    };
    let entry =
        |mode: &str, name: &str, id: &[u8]| [format!("{mode} {name}\0").as_bytes(), id].concat();
    let packed = |id: &[u8], bytes: &[u8]| {
        [
            format!("{} {}\n", hex::encode(id), bytes.len()).as_bytes(),
            bytes,
        ]
        .concat()
    };
    let mut description = world.proctor(&["capture"]).json;
    let mut upload = |root: &[u8], objects: &[u8]| {
        let id = id_of("tree", root);
        description["id"] = hex::encode(&id).into();
        server.send(
            Some("ann"),
            "POST snapshots",
            &[],
            &[
                format!("{description}\n").as_bytes(),
                &packed(&id, root),
                objects,
            ]
            .concat(),
        )
    };
    let blob = id_of("blob", b"genuine");
    let file = entry("100644", "a", &blob);
    let genuine = packed(&blob, b"genuine");
    upload(&file, &packed(&blob, b"forgery"))
        .exits(400)
        .says("digest");
    upload(&file, &genuine[..genuine.len() - 1])
        .exits(400)
        .says("cut off");
    upload(&file, b"")
        .exits(409)
        .has("/error/code", "missing_objects");
    for name in ["..", ".git", "a/b"] {
        upload(&entry("100644", name, &blob), &genuine).exits(400);
    }
    upload(
        &[entry("100644", "b", &blob), file.clone()].concat(),
        &genuine,
    )
    .exits(400);
    // Thirty folders, each holding the next one twice.
    server.set_policy("[snapshot]\nfiles = 1000");
    let mut tree = file.clone();
    let mut objects = genuine.clone();
    for _ in 0..30 {
        let id = id_of("tree", &tree);
        objects.extend(packed(&id, &tree));
        tree = [entry("40000", "a", &id), entry("40000", "b", &id)].concat();
    }
    upload(&tree, &objects).exits(403).says("snapshot.files");
    assert_eq!(
        world.stored_files_with("genuine") + &world.stored_files_with("forgery"),
        ""
    );
    upload(&file, &genuine)
        .exits(201)
        .has("/files", 1)
        .has("/origin", json!({ "kind": "upload", "by": "ann" }));

    let smuggled = json!([{ "kind": "installed", "name": "node", "digest": description["id"], "paths": ["node_modules"] }]);
    description["dependencies"] = smuggled;
    server
        .send(
            Some("ann"),
            "POST snapshots",
            &[],
            format!("{description}\n").as_bytes(),
        )
        .exits(400)
        .says("outside");
}

fn other_hosts_and_origins_are_refused(world: &World) {
    let server = Server::start(world, &["--allow-host", "proctor.example"]);
    let own = format!("http://{}", server.address);
    for (header, status) in [
        (("host", "rebound.example"), 403),
        (("host", "PROCTOR.example:443"), 200),
        (("origin", "http://elsewhere.example"), 403),
        (("origin", "null"), 403),
        (("origin", &own), 200),
    ] {
        server
            .send(Some("ann"), "GET requests", &[header], b"")
            .exits(status)
            .says("default-src 'none'");
    }
    let form = format!("token={}&next=//elsewhere.example", server.tokens["ann"]);
    server
        .send(None, "POST /sign-in", &[], form.as_bytes())
        .exits(403);
    let signed_in = server
        .send(None, "POST /sign-in", &[("origin", &own)], form.as_bytes())
        .exits(303)
        .says(r#""location": "/""#)
        .says("HttpOnly");
    let cookie = &signed_in.stderr[signed_in.stderr.find("proctor_session=").unwrap()..][..80];
    for (call, status) in [
        ("GET /teams/a", 200),
        ("GET /teams/b", 404),
        ("GET requests", 401),
        ("POST /teams/a/requests/abc/cancel", 403),
    ] {
        server
            .send(None, call, &[("cookie", cookie)], b"")
            .exits(status);
    }
    world.proctor(&["token", "revoke", "ann"]).exits(0);
    server
        .send(None, "GET /teams/a", &[("cookie", cookie)], b"")
        .exits(401);
}
