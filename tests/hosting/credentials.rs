//! What is a secret of this machine's, and that a client's never reaches its server.

use std::io::{Read as _, Write as _};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::server::Server;
use crate::judging::{project, publish};
use crate::support::{Ran, SECRET, World};

tests![
    a_committed_value_is_no_secret,
    a_committed_value_is_no_secret_of_a_clients,
    a_value_that_the_change_adds_is_refused,
    no_byte_of_a_clients_secret_is_sent,
];

/// Commits each in another way.
fn commit_values(world: &World) {
    world.write("settings.py", "SECRET_KEY = 'test-secret-key'\n");
    world.write("acme_shop-api/README", "Only its name holds one.\n");
    world.sh("git init -q ../lib && cd ../lib && echo test-pass-1 > conf && git add -A && git commit -qm lib");
    world
        .sh("git init -q -b main && git -c protocol.file.allow=always submodule add -q ../lib lib");
    project(world);
    world.set("SECRET_KEY", "test-secret-key");
    world.set("SONAR_PROJECT_KEY", "acme_shop-api");
    world.set("DATABASE_URL", "postgres://app:test-pass-1@db/app");
}

fn everything_runs(world: &World, proctor: impl Fn(&[&str]) -> Ran) {
    let shown = proctor(&[
        "run",
        "echo $SECRET_KEY acme_shop-api; cat lib/conf",
        "--env",
        "SECRET_KEY",
    ])
    .passes();
    assert_eq!(shown.tail(), "test-secret-key acme_shop-api\ntest-pass-1\n");
    world.write("notes.txt", "The change may repeat test-secret-key.\n");
    proctor(&["run"]).passes();
    proctor(&["run", "--base", "HEAD"]).passes();
    proctor(&["gate"]).exits(0);
    proctor(&["run", "--rev", "HEAD"]).passes();
    proctor(&["gate", "--rev", "HEAD"]).exits(0);
    let snapshot = proctor(&["capture"]).exits(0).id();
    let id = proctor(&[
        "request",
        "create",
        "--snapshot",
        &snapshot,
        "cat settings.py",
        "--base",
        "HEAD",
    ])
    .exits(0)
    .id();
    proctor(&["request", "run", &id])
        .passes()
        .says("test-secret-key");
    world.sh("git rm -q settings.py && rm notes.txt");
    proctor(&["run", "--base", "HEAD"]).passes();
}

fn a_committed_value_is_no_secret(world: &World) {
    commit_values(world);
    everything_runs(world, |arguments| world.proctor(arguments));
    world.sh("git reset -q --hard && git remote remove origin");
    world.run(&["true"]).passes();
    let named = world.policy("[credentials]\nprotect = ['SECRET_KEY']");
    world
        .run(&["true", "--policy", &named])
        .refused("protected_credential");
}

fn a_committed_value_is_no_secret_of_a_clients(world: &World) {
    let server = Server::start(world, &[]);
    commit_values(world);
    everything_runs(world, |arguments| server.cli("ann", arguments));
}

fn a_value_that_the_change_adds_is_refused(world: &World) {
    project(world);
    world.set("DEPLOY_TOKEN", SECRET);
    let is_refused = |arguments: &[&str]| {
        world
            .proctor(arguments)
            .blocked("protected_credential")
            .never_says(SECRET)
    };
    world.write("top.txt", SECRET);
    for step in ["true", "git add -A", "git commit -qm leak"] {
        world.sh(step);
        for arguments in [
            &["run"][..],
            &["run", "--base", "origin/main"],
            &["gate"],
            &["capture"],
        ] {
            is_refused(arguments);
        }
    }
    is_refused(&["run", "--rev", "HEAD"]);
    assert_eq!(world.stored_files_with(SECRET), "");

    // What one base excuses is not remembered for another.
    world.sh("sleep 0.1");
    world.run(&["--base", "HEAD"]).passes();
    is_refused(&["run"]);
    publish(world);
    world.run(&[]).passes();
}

/// Relays to the server, and keeps what clients send. It lasts as long as the tests do.
fn recording_proxy(server: &Server) -> (String, Arc<Mutex<Vec<u8>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let sent = Arc::<Mutex<Vec<u8>>>::default();
    let record = sent.clone();
    let address = server.address.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut upstream = TcpStream::connect(&address).unwrap();
            let mut answers = (upstream.try_clone().unwrap(), client.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut answers.0, &mut answers.1));
            let record = record.clone();
            std::thread::spawn(move || {
                let mut chunk = [0; 8192];
                while let Ok(count @ 1..) = client.read(&mut chunk) {
                    record.lock().unwrap().extend(&chunk[..count]);
                    let _ = upstream.write_all(&chunk[..count]);
                }
                upstream.shutdown(Shutdown::Both)
            });
        }
    });
    (url, sent)
}

fn no_byte_of_a_clients_secret_is_sent(world: &World) {
    let server = Server::start(world, &[]);
    let (url, sent) = recording_proxy(&server);
    let cli = |arguments: &[&str]| server.cli("root", &[arguments, &["--server", &url]].concat());
    let was_sent = |text: &str| String::from_utf8_lossy(&sent.lock().unwrap()).contains(text);
    world.write("package.json", "{}");
    world.write(".gitignore", "node_modules");
    project(world);
    let id = &cli(&["run", "cat top.txt"]).passes().id();
    assert!(was_sent("cat top.txt"));

    let with_slash = "wJalr9XUtn/K7MDENG-bPx";
    world.set("API_TOKEN", SECRET);
    world.set("AWS_SECRET_ACCESS_KEY", with_slash);
    let is_refused = |arguments: &[&str]| {
        cli(arguments)
            .exits(3)
            .says("protected_credential")
            .never_says(SECRET);
        assert!(!was_sent(SECRET) && !was_sent("K7MDENG"), "{arguments:?}");
    };
    for place in [
        "touch node_modules/p/$API_TOKEN",
        "echo $API_TOKEN > node_modules/p/index.js",
        "ln -s $API_TOKEN node_modules/p/link",
        "printf $API_TOKEN | iconv -t UTF-16 > node_modules/p/wide",
        "touch $API_TOKEN.env",
        "mkdir -p $AWS_SECRET_ACCESS_KEY && touch $AWS_SECRET_ACCESS_KEY/file",
    ] {
        world.sh(&format!("mkdir -p node_modules/p && {place}"));
        is_refused(&["run", "ls -lR"]);
        world.sh("git clean -qfdx");
    }
    world
        .sh("cd .. && echo $API_TOKEN > leak && tar -cf in.tar leak && touch $API_TOKEN.env && tar -cf name.tar *.env");
    let snapshot = &cli(&["capture"]).exits(0).id();
    for arguments in [
        &["capture", "--tar", "../in.tar"][..],
        &["capture", "--tar", "../name.tar"],
        &["capture", "--include", SECRET],
        &["gate", "--base", SECRET],
        &["run", "true", "--policy", SECRET],
        &[
            "request",
            "create",
            "--snapshot",
            snapshot,
            "true",
            "--agent",
            SECRET,
        ],
        &["request", "run", id, "--image", SECRET],
        &["logs", id, "--grep", SECRET],
        &["list", "--requester", SECRET],
        &["task", "extend", "any", "--reason", SECRET],
        &["accept", id, "--reason", SECRET],
    ] {
        is_refused(arguments);
    }

    let mut mcp = server.command("root", &world.binary);
    let mcp = mcp.args(["mcp", "--reviewer", id, "--server", &url]);
    let answer = super::call_tool(mcp, "read_file", json!({ "path": SECRET }));
    assert!(
        answer.contains("protected_credential") && !was_sent(SECRET),
        "{answer}"
    );
    assert_eq!(world.stored_files_with(SECRET), "");
}
