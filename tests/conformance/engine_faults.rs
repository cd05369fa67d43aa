//! Faults that need root, or an engine that the test may kill.

use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpListener;

use serde_json::json;
use sha2::{Digest as _, Sha256};

use crate::support::{Ran, World};

tests![
    a_killed_engine_gives_unknown,
    the_engine_need_not_see_the_store,
    a_failed_pull_refuses_with_its_cause
];

fn a_killed_engine_gives_unknown(world: &World) {
    let engine = world.own_engine.as_ref().unwrap();
    let check = "trap 'exit 0' TERM; echo ready; sleep 600 & wait";
    let runner = world.spawn_run(&[check]);
    let id = world.when_ready();
    engine.kill();
    Ran::from(runner.wait_with_output().unwrap())
        .outcomes(&["unknown"])
        .exits(5);
    engine.restart();
    world
        .run(&[check])
        .has("/id", id)
        .has("/reused", true)
        .outcomes(&["unknown"]);
}

fn the_engine_need_not_see_the_store(world: &World) {
    world.set("PROCTOR_ENGINE_UPLOAD", "1");
    let script = r#"mkdir "$PROCTOR_HOME" && mount -t tmpfs none "$PROCTOR_HOME" && mount -t tmpfs none "$PWD" && cd "$PWD" &&
        touch $(seq 100) && echo hidden > file && exec "$0" --json run --image proctor/test 'cat file; ls | wc -l'"#;
    let ran = Ran::from(
        world
            .command("unshare")
            .args(["--mount", "sh", "-c", script])
            .arg(&world.binary)
            .output()
            .unwrap(),
    );
    assert_eq!(ran.passes().tail(), "hidden\n101\n");
    assert_eq!(world.sh(r#"ls "$PROCTOR_HOME""#), "");
}

fn a_failed_pull_refuses_with_its_cause(world: &World) {
    let registry = start_faulty_registry();
    let run = |name: &str| {
        world
            .proctor(&["run", "true", "--image", &format!("{registry}/{name}")])
            .refused("image_unavailable")
    };
    run("limited").says("pull rate limit");
    let midway = run("broken");
    assert!(
        ["verification failed", "igest did not match"]
            .iter()
            .any(|cause| midway.stdout.contains(cause)),
        "{midway}"
    );
}

/// Answers `limited` with 429. For `broken` it serves a manifest, and then a layer of the wrong bytes.
fn start_faulty_registry() -> std::net::SocketAddr {
    let digest = |bytes: &str| format!("sha256:{}", hex::encode(Sha256::digest(bytes)));
    let layer = "\0".repeat(1024);
    let config = json!({ "architecture": "amd64", "os": "linux", "rootfs": { "type": "layers", "diff_ids": [digest("other")] } }).to_string();
    let manifest_type = "application/vnd.docker.distribution.manifest.v2+json";
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": manifest_type,
        "config": { "mediaType": "application/vnd.docker.container.image.v1+json", "size": config.len(), "digest": digest(&config) },
        "layers": [{ "mediaType": "application/vnd.docker.image.rootfs.diff.tar.gzip", "size": layer.len(), "digest": digest("other") }],
    });
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let mut reader = BufReader::new(&connection);
            // Engines try TLS first, and fall back when the answer is plain HTTP.
            let is_plain = reader
                .fill_buf()
                .is_ok_and(|start| start.first().is_some_and(u8::is_ascii_uppercase));
            let head: Vec<_> = reader
                .lines()
                .take(if is_plain { 100 } else { 0 })
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let request = head.first().map_or("", String::as_str);
            let (status, kind, body) = match request {
                "" => (400, "text/plain", String::new()),
                _ if request.contains("/limited/") => (
                    429,
                    "application/json",
                    json!({ "errors": [{ "code": "TOOMANYREQUESTS", "message": "pull rate limit" }] }).to_string(),
                ),
                _ if request.contains("/manifests/") => (200, manifest_type, manifest.to_string()),
                _ if request.contains(&digest(&config)) => (200, "application/json", config.clone()),
                _ if request.contains("/blobs/") => (200, "application/octet-stream", layer.clone()),
                _ => (200, "application/json", "{}".to_owned()),
            };
            let headers = format!(
                "Content-Type: {kind}\r\nContent-Length: {}\r\nRetry-After: 0\r\nConnection: close",
                body.len()
            );
            let _ = write!(
                connection,
                "HTTP/1.1 {status} X\r\n{headers}\r\n\r\n{}",
                if request.starts_with("HEAD") {
                    ""
                } else {
                    &body
                }
            );
        }
    });
    address
}
