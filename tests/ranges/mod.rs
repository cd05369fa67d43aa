//! Audits of a range of commits, and holds on their evidence.

mod exceptions;
mod exports;
mod holds;
mod hosted;
mod merges;
mod random;
mod timing;

use std::collections::BTreeMap;

use crate::Suite;
use crate::support::{Ran, Target, World};

pub const SUITES: &[Suite] = &[
    (Target::ANY, merges::TESTS),
    (Target::ANY, timing::TESTS),
    (Target::ANY, exceptions::TESTS),
    (Target::ANY, random::TESTS),
    (Target::ANY, exports::TESTS),
    (Target::ANY, holds::TESTS),
    (Target::ANY, hosted::TESTS),
    (&[Target::Tools("clients")], exports::IN_A_BROWSER),
];

pub type Row = BTreeMap<String, String>;

/// A project with a file of twenty lines, and the tag `start`.
fn start(world: &World) {
    world.sh("seq 20 > lines");
    crate::judging::project(world);
    world.sh("git tag start");
}

/// Commits what the script does.
fn commit(world: &World, subject: &str, script: &str) {
    world.sh(&format!(
        "{script} && git add -A && git commit -q --allow-empty -m '{subject}'"
    ));
}

/// Starts a branch at `main`, with one commit of the same name.
fn branch(world: &World, name: &str, script: &str) {
    world.sh(&format!("git checkout -q -B {name} main"));
    commit(world, name, script);
}

/// Runs the checks and opens the gate. Returns the request.
#[track_caller]
fn pass(world: &World, gate: &[&str]) -> String {
    let id = world.run(&[]).passes().id();
    world.proctor(&[&["gate"], gate].concat()).exits(0);
    id
}

/// Does something on `main`, and pushes that.
fn land(world: &World, script: &str) {
    world.sh(&format!(
        "git checkout -q main && {script} && git push -q origin main"
    ));
}

fn squash(name: &str) -> String {
    format!("git merge -q --squash {name} && git commit -q -m {name} -m Squashed.")
}

fn verify(world: &World, arguments: &[&str]) -> Ran {
    world.proctor(
        &[
            &["audit", "verify", "../audit", "--key", "../key.pem"],
            arguments,
        ]
        .concat(),
    )
}

pub fn rows(world: &World) -> Vec<Row> {
    let mut table = csv::Reader::from_path(world.tree.join("../audit/commits.csv")).unwrap();
    table.deserialize().map(Result::unwrap).collect()
}

/// Leaves `../audit`, which must verify, with the clone too.
#[track_caller]
pub fn export_with(world: &World, proctor: &dyn Fn(&[&str]) -> Ran, range: &[&str]) -> Vec<Row> {
    world.sh("rm -rf ../audit");
    let exported = proctor(&[&["audit", "export", "--out", "../audit"], range].concat());
    assert!(exported.json["commits"].is_number(), "{exported}");
    let rows = rows(world);
    let status = i32::from(rows.iter().any(|row| row["gate"] != "open"));
    let exported = exported.exits(status);
    world.write(
        "../key.pem",
        proctor(&["key", "show", "--all"]).text("/pem"),
    );
    verify(world, &["--source", "."])
        .exits(status)
        .has("/verified", true)
        .has("/exceptions", exported.json["exceptions"].clone());
    rows
}

#[track_caller]
fn export(world: &World, range: &[&str]) -> Vec<Row> {
    export_with(world, &|arguments| world.proctor(arguments), range)
}

/// Each row as `SUBJECT GATE`, and for a gated one what was tested.
#[track_caller]
pub fn assert_answers(rows: &[Row], expected: &[&str]) {
    let line = |row: &Row| {
        format!("{} {} {}", row["subject"], row["gate"], row["tested"])
            .trim()
            .to_owned()
    };
    assert_eq!(Vec::from_iter(rows.iter().map(line)), expected, "{rows:#?}");
}

/// What headless Chromium shows of `../audit/report.html`: the text of each row, by its section.
pub fn look_at_report(world: &World) -> Ran {
    let mut browser = world.command(crate::support::tools_folder("clients").join("bin/python3"));
    browser.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/ranges/report.py"
    ));
    browser.arg(world.path("work/audit/report.html"));
    browser.envs(std::env::var("PROCTOR_TEST_SCREENSHOTS").map(|folder| ("SCREENSHOTS", folder)));
    Ran::from(browser.output().unwrap()).exits(0)
}
