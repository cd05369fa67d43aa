//! Reviews, and their findings held against later runs.

use serde_json::{Value, json};

use super::{as_user, fix, gate_is, project, review, submit};
use crate::support::World;

tests![
    a_review_cannot_skip_or_contradict,
    a_hostile_review_file_gets_a_message,
    scoped_reviews_must_cover_every_criterion,
    a_rejection_stands_until_it_is_withdrawn_or_overruled,
    an_overrule_sets_aside_only_earlier_objections_to_its_task_or_its_bytes,
    a_reviewer_is_held_to_the_base_until_it_has_said_what_it_expects,
    findings_are_open_resolved_or_broken_again,
];

const BOTH: [(&str, bool); 2] = [("works", true), ("clear", true)];

fn request(world: &World) -> String {
    world.write("../criteria.toml", "[criteria.works]\ntext = 'It works.'\nchecks = ['unit']\n[criteria.clear]\ntext = 'It is clear.'\nreview = true");
    world
        .run(&[
            "--base",
            "HEAD",
            "--criteria",
            "../criteria.toml",
            "--task",
            "t",
        ])
        .id()
}

fn with(mut review: Value, field: &str, value: Value) -> Value {
    review[field] = value;
    review
}

fn a_review_cannot_skip_or_contradict(world: &World) {
    project(world);
    world.sh("echo two > tests/two");
    let failing = request(world);
    submit(world, "rae", &failing, &review("approve", &BOTH))
        .invalid("invalid_review")
        .says("check 1 is failed");
    fix(world);
    let id = request(world);
    let approval = review("approve", &BOTH);
    submit(world, "tester", &id, &approval).blocked("policy_denied");
    for field in approval.as_object().unwrap().keys() {
        let mut partial = approval.clone();
        partial.as_object_mut().unwrap().remove(field);
        submit(world, "rae", &id, &partial)
            .invalid("invalid_review")
            .says(field);
    }
    let faults = [
        (review("approve", &BOTH[..1]), "skips the criterion `clear`"),
        (
            review("approve", &[BOTH[0], ("clear", false)]),
            "does not pass",
        ),
        (
            review("approve", &[BOTH[0], BOTH[1], ("other", true)]),
            "no criterion `other`",
        ),
        (
            with(approval.clone(), "checks_relied_on", json!([])),
            "relies on no check",
        ),
        (
            with(approval.clone(), "checks_relied_on", json!([2])),
            "check 2",
        ),
        (
            with(
                approval.clone(),
                "blocking_findings",
                json!([{ "summary": "Leaks." }]),
            ),
            "blocking findings",
        ),
        (
            with(approval.clone(), "summary", json!(" ")),
            "summary is empty",
        ),
    ];
    for (faulty, message) in faults {
        submit(world, "rae", &id, &faulty)
            .invalid("invalid_review")
            .says(message);
    }
    gate_is(world, &[], &["criterion_unverified"]);
    submit(world, "rae", &id, &approval)
        .exits(0)
        .has("/remarks/0/by/name", "rae")
        .has("/criteria/1/status", "verified");
    gate_is(world, &[], &[]);
}

fn a_hostile_review_file_gets_a_message(world: &World) {
    let id = world.run(&["cat top.txt"]).id();
    let nested = |start: &str| format!("{start}{}", "[".repeat(200_000));
    for text in [
        nested("{\"scope\": "),
        nested("scope = "),
        "x".repeat(2 << 20),
        "{\"verdict\": \"approve\",}".to_owned(),
        String::new(),
    ] {
        world.write("../review", text);
        as_user(world, "rae", &["review", "submit", &id, "../review"])
            .invalid("invalid_review")
            .says("../review");
    }
    let toml = "verdict = 'approve'\r\nsummary = 'Fine.'\r\ncriteria = []\r\nblocking_findings = []\r\nchecks_relied_on = [1]\r\n\
        [risk]\r\ncompatibility = 'none'\r\nperformance = 'none'\r\nsecurity = 'high'\r\nside_effects = 'none'\r\n";
    world.write("../review", format!("\u{feff}```toml\r\n{toml}```\r\n"));
    as_user(world, "rae", &["review", "submit", &id, "../review"])
        .exits(0)
        .has("/remarks/0/review/risk/security", "high");
}

fn scoped_reviews_must_cover_every_criterion(world: &World) {
    project(world);
    fix(world);
    world.set("PROCTOR_POLICY", &world.policy("[gate]\nreview = true"));
    let id = request(world);
    let scoped = |verdict, criterion: (&str, bool)| {
        with(review(verdict, &[criterion]), "scope", json!([criterion.0]))
    };
    gate_is(
        world,
        &[],
        &[
            "criterion_unverified",
            "criterion_unverified",
            "review_required",
        ],
    );
    submit(world, "rae", &id, &scoped("approve", BOTH[0])).exits(0);
    gate_is(world, &[], &["criterion_unverified"]).says("clear");
    let mut invalid = scoped("request-changes", ("clear", false));
    invalid["criteria"][0]["invalid"] = true.into();
    submit(world, "sam", &id, &invalid)
        .exits(0)
        .has("/criteria/1/status", "invalid");
    submit(world, "kit", &id, &scoped("approve", BOTH[1])).exits(0);
    gate_is(world, &[], &["criterion_unverified", "changes_requested"]);
    submit(world, "sam", &id, &scoped("approve", BOTH[1])).exits(0);
    gate_is(world, &[], &[]);
}

fn a_rejection_stands_until_it_is_withdrawn_or_overruled(world: &World) {
    project(world);
    fix(world);
    let first = request(world);
    submit(world, "rae", &first, &review("reject", &BOTH)).exits(0);
    submit(world, "rae", &first, &review("approve", &BOTH)).exits(0);
    gate_is(world, &[], &["rejected"]);
    world.sh("echo >> top.txt");
    let second = request(world);
    submit(world, "sam", &second, &review("approve", &BOTH)).exits(0);
    as_user(world, "pat", &["accept", &second, "--reason", "Fine."]).exits(0);
    world
        .proctor(&["review", "withdraw", &first, "--reason", "Please."])
        .invalid("not_found");
    gate_is(world, &[], &["rejected"]);
    as_user(
        world,
        "rae",
        &["review", "withdraw", &first, "--reason", "I misread it."],
    )
    .exits(0);
    gate_is(world, &[], &[]);
    submit(world, "rae", &second, &review("reject", &BOTH)).exits(0);
    gate_is(world, &[], &["rejected"]);
    as_user(
        world,
        "pat",
        &["accept", &second, "--overrule", "--reason", "We ship."],
    )
    .exits(0)
    .has("/verdict", "pass");
    gate_is(world, &[], &[]);
}

fn an_overrule_sets_aside_only_earlier_objections_to_its_task_or_its_bytes(world: &World) {
    project(world);
    fix(world);
    world.set("PROCTOR_POLICY", &world.policy("[gate]\nreview = true"));
    let attempt = |task: &str| world.run(&["--task", task]).passes().id();
    let overrule = |id: &str| {
        as_user(
            world,
            "pat",
            &["accept", id, "--overrule", "--reason", "We ship."],
        )
        .exits(0)
    };
    submit(world, "rae", &attempt("t"), &review("reject", &[])).exits(0);
    world.sh("echo >> top.txt");
    let second = attempt("t");
    let of_another_task = attempt("u");
    submit(world, "sam", &second, &review("request-changes", &[])).exits(0);
    submit(world, "kit", &second, &review("approve", &[])).exits(0);
    gate_is(world, &[], &["rejected", "changes_requested"]);
    // It has the bytes that sam saw, and neither the bytes nor the task that rae did.
    overrule(&of_another_task);
    gate_is(world, &[], &["rejected"]);
    // The gate still needs kit's approval.
    overrule(&second);
    gate_is(world, &[], &[]);
    submit(world, "rae", &second, &review("reject", &[])).exits(0);
    gate_is(world, &[], &["rejected"]);
}

fn a_reviewer_is_held_to_the_base_until_it_has_said_what_it_expects(world: &World) {
    project(world);
    fix(world);
    world.set(
        "PROCTOR_POLICY",
        &world.policy("[judging]\nblind_review = true"),
    );
    let id = request(world);
    world.proctor(&["diff", &id]).exits(0);
    as_user(world, "rae", &["diff", &id])
        .blocked("policy_denied")
        .says("review expect");
    as_user(world, "rae", &["show", &id])
        .exits(0)
        .says("It is clear.")
        .never_says("tests/two");
    submit(world, "rae", &id, &review("approve", &BOTH)).blocked("policy_denied");
    world.write("../expected", "A second line in a.txt.");
    as_user(world, "rae", &["review", "expect", &id, "../expected"]).exits(0);
    as_user(world, "rae", &["diff", &id]).exits(0).says("+two");
    as_user(world, "sam", &["diff", &id]).blocked("policy_denied");
    submit(world, "rae", &id, &review("approve", &BOTH)).exits(0);
}

fn findings_are_open_resolved_or_broken_again(world: &World) {
    project(world);
    world.set("PROCTOR_POLICY", &world.policy("[judging]\nattempts = 9"));
    let attempt = |change: &str| {
        world.sh(change);
        world.run(&["--task", "t"])
    };
    let id = attempt("echo two > tests/two && echo twofold > tests/twofold").id();
    let findings = json!([{ "summary": "Two is missing.", "tests": ["tests/two"] }, { "summary": "Top is wrong.", "files": ["top.txt"] }]);
    let ran = submit(
        world,
        "rae",
        &id,
        &with(
            review("request-changes", &[]),
            "blocking_findings",
            findings,
        ),
    )
    .exits(0);
    ran.has("/review_findings/0/confirmed_by", json!(["tests/two"]))
        .has("/review_findings/1/confirmed_by", json!([]))
        .has("/new_failures", json!(["tests/twofold"]));
    attempt("rm tests/two").has("/review_findings/0/status", "open");
    attempt("echo two > tests/two && echo two >> src/a.txt")
        .has("/review_findings/0/status", "resolved")
        .has("/review_findings/1/status", "open");
    let last = attempt("echo one > src/a.txt && echo >> top.txt")
        .has("/review_findings/0/status", "broken_again")
        .id();
    let block = world
        .plain(&["show", &last, "--format", "report"])
        .says("tests: 1 passed, 2 failed, 0 skipped\n")
        .says("attempt: 4 of 9");
    block.says("findings matched: Two is missing. (broken_again, confirmed), Top is wrong. (open, not confirmed)\nnew failures: tests/twofold\n");
}
