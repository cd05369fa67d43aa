//! Judging a change: bases, test counts, criteria, reviews, the gate and challenges.

mod base;
mod counts;
mod criteria;
mod evidence;
mod example;
mod gate;
mod held_out;
mod hosted;
mod judge;
mod languages;
mod objections;
mod reviews;
mod verify;
mod waivers;

use serde_json::{Value, json};

use crate::Suite;
use crate::support::{Ran, Target, World};

pub const SUITES: &[Suite] = &[
    (Target::ANY, base::TESTS),
    (Target::ALL, counts::ON_EVERY_BACKEND),
    (Target::ANY, counts::TESTS),
    (&[Target::Host], counts::WITH_REAL_RUNNERS),
    (Target::ANY, criteria::TESTS),
    (Target::ANY, reviews::TESTS),
    (Target::ANY, gate::TESTS),
    (Target::ANY, evidence::TESTS),
    (Target::ANY, waivers::TESTS),
    (Target::ANY, objections::TESTS),
    (Target::ANY, verify::TESTS),
    (Target::ANY, hosted::TESTS),
    (&[Target::Host], example::TESTS),
    (Target::ALL, judge::ON_EVERY_BACKEND),
    (&[Target::Host], judge::TESTS),
    (&[Target::Host], held_out::TESTS),
    (&[Target::Tools("go")], languages::TESTS),
];

/// Each `tests/NAME` holds a line that `src/a.txt` must have. It speaks TAP.
const RUNNER: &str = r#"n=0 status=0
for test in tests/*; do
    n=$((n + 1))
    if grep -qxf "$test" src/a.txt; then echo "ok $n - $test"; else echo "not ok $n - $test"; status=1; fi
done
echo "1..$n"
exit $status
"#;

/// A project with one passing test, committed and pushed to a remote.
pub fn project(world: &World) {
    world.write("check.sh", RUNNER);
    world.write("tests/one", "one\n");
    world.write("proctor.toml", "[checks.unit]\ncommand = 'sh check.sh'\n");
    publish(world);
}

pub fn publish(world: &World) {
    world.commit();
    world.sh("git init -q --bare ../origin && { git remote add origin ../origin 2>/dev/null || true; } && git push -q origin main");
}

/// A fix, with the test that shows it.
pub fn fix(world: &World) {
    world.sh("echo two >> src/a.txt && echo two > tests/two");
}

pub fn review(verdict: &str, criteria: &[(&str, bool)]) -> Value {
    let criteria: Vec<_> = criteria
        .iter()
        .map(|(id, passed)| json!({ "id": id, "passed": passed, "evidence": "I read it." }))
        .collect();
    json!({
        "verdict": verdict,
        "summary": "Looked at all of it.",
        "criteria": criteria,
        "blocking_findings": [],
        "risk": { "compatibility": "none", "performance": "low", "security": "none", "side_effects": "none" },
        "checks_relied_on": [1],
    })
}

pub fn as_user(world: &World, name: &str, arguments: &[&str]) -> Ran {
    world.set("PROCTOR_USER", name);
    let ran = world.proctor(arguments);
    world.unset("PROCTOR_USER");
    ran
}

pub fn submit(world: &World, name: &str, id: &str, review: &Value) -> Ran {
    world.write("../review.json", review.to_string());
    as_user(world, name, &["review", "submit", id, "../review.json"])
}

/// Asserts the gate's reasons. With none, it must be open.
#[track_caller]
pub fn gate_is(world: &World, arguments: &[&str], reasons: &[&str]) -> Ran {
    has_reasons(world.proctor(&[&["gate"], arguments].concat()), reasons)
}

#[track_caller]
fn has_reasons(ran: Ran, reasons: &[&str]) -> Ran {
    let found: Vec<_> = ran.json["reasons"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|reason| reason["code"].as_str().unwrap())
        .collect();
    assert_eq!(found, reasons, "{ran}");
    ran.has("/open", reasons.is_empty())
        .exits(i32::from(!reasons.is_empty()))
}

/// The same for `proctor judge`, and each of its concerns as `KIND TEST`.
#[track_caller]
fn judged(ran: Ran, reasons: &[&str], concerns: &[&str]) -> Ran {
    let found = ran.json["judgement"]["concerns"]
        .as_array()
        .into_iter()
        .flatten();
    let found: Vec<_> = found
        .map(|one| {
            format!(
                "{} {}",
                one["kind"].as_str().unwrap(),
                one["test"].as_str().unwrap()
            )
        })
        .collect();
    assert_eq!(found, concerns, "{}\n{ran}", ran.json["judgement"]);
    has_reasons(ran, reasons)
}

#[track_caller]
fn judge_is(world: &World, reasons: &[&str], concerns: &[&str]) -> Ran {
    judged(world.proctor(&["judge"]), reasons, concerns)
}

const TEST_TAX: &str = "import unittest
from tax import tax

class Tax(unittest.TestCase):
    def test_rate(self):
        self.assertEqual(tax(200), 20)

    def test_free(self):
        self.assertEqual(tax(50), 0)
";

/// A project whose gate needs a judgement. unittest starts several times as fast as pytest.
fn tax_project(world: &World) {
    world.set("PATH", "/usr/bin:/bin");
    world.write(
        "tax.py",
        "def tax(price):\n    if price < 100:\n        return 0\n    return price // 10\n",
    );
    world.write("test_tax.py", TEST_TAX);
    world.write(
        "proctor.toml",
        "[gate]\njudge = true\n[checks.unit]\ncommand = 'python3 -m unittest'\n",
    );
    publish(world);
}

/// Runs the first `proctor …` command in the remedy of the gate's first reason, as it is printed.
#[track_caller]
fn follow_remedy(world: &World, gate: &Ran) -> Ran {
    let remedy = gate.text("/reasons/0/remedy");
    let command = remedy
        .split('`')
        .find_map(|part| part.strip_prefix("proctor "))
        .unwrap();
    world.proctor(&command.split(' ').collect::<Vec<_>>())
}
