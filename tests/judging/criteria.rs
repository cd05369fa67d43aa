//! Acceptance criteria.

use super::{fix, gate_is, project};
use crate::support::{Ran, World};

tests![
    each_criterion_has_a_row_and_one_with_no_evidence_closes_the_gate,
    changing_a_criterion_voids_its_evidence,
    criteria_are_approved_once,
    a_faulty_criteria_file_is_named,
];

const ONE: &str = "[criteria.has-two]\ntext = 'It has two.'\ncommand = 'grep -q two src/a.txt'\nfails_on_base = true\n";

fn run_with(world: &World, criteria: &str, arguments: &[&str]) -> Ran {
    world.write("../criteria.toml", criteria);
    world.run(
        &[
            &["--criteria", "../criteria.toml", "--base", "HEAD"],
            arguments,
        ]
        .concat(),
    )
}

fn each_criterion_has_a_row_and_one_with_no_evidence_closes_the_gate(world: &World) {
    project(world);
    fix(world);
    world.write("../spec.md", "\u{feff}Add two.\r\n");
    let criteria = format!(
        "{ONE}[criteria.suite]\ntext = 'All pass.'\nchecks = ['unit']\n[criteria.pretty]\ntext = 'It is pretty.'"
    );
    let ran = run_with(world, &criteria, &["--spec", "../spec.md"])
        .outcomes(&["succeeded"; 2])
        .has("/spec", "Add two.\n");
    ran.has("/criteria/0/status", "verified")
        .has("/criteria/1/checks/0", 1)
        .has("/criteria/1/status", "verified")
        .has("/criteria/2/status", "unverified");
    gate_is(world, &[], &["criterion_unverified"]).says("pretty");
    // Leaving them out lifts nothing.
    world.run(&[]).passes();
    gate_is(world, &[], &["criterion_unverified"]);
}

fn changing_a_criterion_voids_its_evidence(world: &World) {
    project(world);
    fix(world);
    let first = run_with(world, ONE, &["--task", "t"]).passes();
    gate_is(world, &[], &[]);
    let second = run_with(world, &ONE.replace("-q two", "-q three"), &["--task", "t"])
        .has("/reused", false)
        .has("/criteria/0/status", "failed");
    assert_ne!(
        first.text("/criteria/0/digest"),
        second.text("/criteria/0/digest")
    );
    gate_is(world, &[], &["criterion_unverified"]);
    world
        .proctor(&["show", &first.id()])
        .has("/criteria/0/status", "verified");
}

fn criteria_are_approved_once(world: &World) {
    project(world);
    world.set(
        "PROCTOR_POLICY",
        &world.policy("[judging]\napprove_criteria = true"),
    );
    let id = run_with(world, ONE, &[])
        .blocked("approval_required")
        .has("/criteria/0/status", "unverified")
        .id();
    world.proctor(&["request", "approve", &id]).exits(0);
    fix(world);
    run_with(world, ONE, &[]).passes();
    run_with(world, &ONE.replace("It has two.", "Anything."), &[]).blocked("approval_required");
}

fn a_faulty_criteria_file_is_named(world: &World) {
    project(world);
    let faults = [
        ("", "criteria"),
        (
            "[criteria.a]\ntext = 'x'\ncomand = 'y'",
            "Did you mean `command`",
        ),
        ("[criteria.a]\ntext = ' '", "has no text"),
        ("[criteria.a]\ntext = 'x'\nchecks = ['unti']", "unti"),
        ("[criteria.a]\ntext = 'x'\nchecks = [7]", "check 7"),
        (
            r#"{"criteria": {"a": {"text": "x"}, "a": {"text": "y"}}}"#,
            "another's",
        ),
    ];
    for (criteria, message) in faults {
        run_with(world, criteria, &[])
            .invalid("invalid_criteria")
            .says(message);
    }
    world
        .proctor(&["list"])
        .has("/requests", serde_json::json!([]));
}
