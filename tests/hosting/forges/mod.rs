//! A server as a forge's required check.

mod audited;
mod on_gitea;
mod shop;
mod stand_ins;
mod templates;

use serde_json::Value;

use super::server::Server;
use crate::Suite;
use crate::support::{Ran, Target, World, eventually};

pub const SUITES: &[Suite] = &[
    (&[Target::Tools("gitea")], on_gitea::TESTS),
    (&[Target::Tools("gitea")], audited::TESTS),
    (&[Target::Host], stand_ins::TESTS),
    (&[Target::Host], templates::TESTS),
];

const HONEST: &str = "echo two >> src/a.txt && echo two > tests/two";
const BROKEN: &str = "echo other > src/a.txt";
/// Its suite is green.
const TAMPERING: &str =
    "echo two > src/a.txt && git rm -q tests/one && mkdir -p tests && echo two > tests/three";
/// It needs a waiver, and nothing else.
const WORKFLOW: &str = "mkdir -p .github/workflows && echo 'on: push' > .github/workflows/ci.yml";

/// Starts a branch at `main`, and commits what the script does. Returns the commit.
fn branch(world: &World, name: &str, script: &str) -> String {
    world.sh(&format!("git checkout -q -B {name} main"));
    edit(world, script)
}

fn edit(world: &World, script: &str) -> String {
    world.sh(&format!(
        "{script} && git add -A && git commit -q --allow-empty -m Edit && git rev-parse HEAD"
    ))
}

/// Waits until the server holds the commit to be in this state, and returns what it has of the commit.
#[track_caller]
fn when(server: &Server, number: u64, commit: &str, state: &str) -> Value {
    let started = std::time::Instant::now();
    eventually(state, || {
        // Under its HTTP library's own name, it would be taken for the first release's client.
        let call = format!("GET repositories/shop/pulls/{number}");
        let pull = server.send(Some("aud"), &call, &[("user-agent", "test")], b"");
        let log = server.log();
        let warnings = Vec::from_iter(log.lines().filter(|line| !line.contains("INFO")));
        assert!(
            started.elapsed().as_secs() < 60,
            "{commit} is not {state}:\n{pull}\n{warnings:#?}"
        );
        let mut commits = pull.json["commits"].as_array()?.iter();
        commits
            .find(|one| one["commit"] == commit && one["status"]["state"] == state)
            .cloned()
    })
}

fn request_of(commit: &Value) -> &str {
    commit["request"].as_str().unwrap()
}

fn accept(server: &Server, member: &str, commit: &Value) -> Ran {
    server.cli(
        member,
        &["accept", request_of(commit), "--reason", "I looked."],
    )
}

fn requests(server: &Server) -> usize {
    server.get("aud", "requests").json["requests"]
        .as_array()
        .unwrap()
        .len()
}
