//! Real checkouts: whatever git calls clean is its commit.

mod bases;
mod clean;
mod folders;
mod hiding;
mod hosted;
mod listings;
mod random;

use serde_json::{Value, json};

use crate::Suite;
use crate::judging::gate_is;
use crate::support::{Ran, Target, World};

pub const SUITES: &[Suite] = &[
    (Target::ANY, clean::TESTS),
    (Target::ANY, bases::TESTS),
    (Target::ANY, hiding::TESTS),
    (Target::ANY, folders::TESTS),
    (Target::ANY, hosted::TESTS),
    (Target::ANY, listings::TESTS),
    (Target::ANY, random::TESTS),
];

/// Each `tests/NAME` holds a line that `src/a.txt` must have.
const CHECK: &str =
    "for test in tests/*.txt; do grep -qxf $test src/a.txt || exit 1; done; echo checked # $Id$";

/// Commits a passing project in `../origin`, after `prepare` has run there. It leaves the tree empty.
fn publish(world: &World, prepare: &str) {
    world.write("../origin/check.sh", CHECK);
    world.write(
        "../origin/proctor.toml",
        "[checks.unit]\ncommand = 'sh check.sh'\n",
    );
    world.sh(&format!(
        "git config --global protocol.file.allow always; git config --global uploadpack.allowFilter true
         git config --global init.defaultBranch main; git lfs install --skip-repo
         mv src top.txt ../origin; cd ../origin; mkdir tests; echo one > tests/one.txt
         {prepare}
         git init -q; git add -A; git commit -qm work"
    ));
}

fn clone(world: &World, flags: &str) {
    world.sh(&format!(
        "git clone -q {flags} file://{} .",
        world.path("work/origin")
    ));
}

/// Lets git's index vouch for every file, as it does a moment after any checkout.
fn settle(world: &World) {
    world.sh("sleep 0.06; git update-index -q --really-refresh || true; git update-index --force-write-index");
}

/// The paths that differ from the request's base.
fn changed(world: &World, ran: &Ran) -> Vec<String> {
    let diff = world.proctor(&["diff", &ran.id()]).exits(0);
    let path = |change: &Value| change["path"].as_str().unwrap().to_owned();
    diff.json["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(path)
        .collect()
}

fn export(world: &World, ran: &Ran) {
    world.sh("rm -rf ../bundle");
    world
        .proctor(&["receipt", "export", &ran.id(), "--out", "../bundle"])
        .exits(0);
    world.write("../key.pem", world.plain(&["key", "show"]).exits(0).stdout);
}

fn verify(world: &World, arguments: &[&str]) -> Ran {
    world.proctor(
        &[
            &["receipt", "verify", "../bundle", "--key", "../key.pem"],
            arguments,
        ]
        .concat(),
    )
}

/// Git calls the tree clean, and so it has no change, names its commit, opens the gate and verifies.
#[track_caller]
fn is_its_commit(world: &World) -> Ran {
    assert_eq!(world.sh("git status --porcelain"), "");
    let head = world.sh("git rev-parse HEAD");
    let ran = world
        .run(&["--base", "HEAD", "--again"])
        .passes()
        .has("/base/files_changed", 0)
        .has("/base/protected", json!([]));
    let ran = ran
        .has("/snapshot/commit", head.as_str())
        .has("/applicability", "unchanged");
    gate_is(world, &[], &[]).has("/commit", head);
    gate_is(world, &["--rev", "HEAD"], &[]);
    export(world, &ran);
    verify(world, &["--rev", "HEAD"]).exits(0);
    verify(world, &["--source", "."]).exits(0);
    ran
}
