//! Test counts, from reports and from real runners' output, and results exported as JUnit.

use serde_json::json;

use crate::Test;
use crate::support::{SECRET, World};

tests![
    only_a_report_written_during_the_check_counts,
    a_broken_report_leaves_the_outcome_standing,
    counts_never_raise_a_verdict,
    exported_results_keep_hostile_text_as_text,
];

pub const ON_EVERY_BACKEND: &[Test] = &[(
    module_path!(),
    "a_declared_report_is_read",
    a_declared_report_is_read,
)];
pub const WITH_REAL_RUNNERS: &[Test] = &[(
    module_path!(),
    "a_run_of_no_tests_is_not_a_pass",
    a_run_of_no_tests_is_not_a_pass,
)];

const PASSING: &str =
    r#"<testsuite><testcase name="a"/><testcase name="b"><skipped/></testcase></testsuite>"#;
const FAILING: &str = r#"<testsuites><testsuite><testcase name="c"><failure message="3 is not 4"/></testcase></testsuite></testsuites>"#;

fn a_declared_report_is_read(world: &World) {
    world.write("passing", PASSING);
    world.write("failing", FAILING);
    let ran = world
        .run(&[
            "cp passing src/report.xml",
            "--junit",
            "src/report.xml",
            "--output",
            "src/report.xml",
        ])
        .passes();
    ran.has("/checks/0/tests/passed", 1)
        .has("/checks/0/tests/skipped", 1)
        .has("/checks/0/artifacts/0/bytes", PASSING.len());
    let ran = world.run(&[
        "mkdir -p out/r && cp passing out/r/1.xml && cp failing out/r/2.xml",
        "--junit",
        "out/r",
    ]);
    ran.outcomes(&["succeeded"])
        .finds("report_disagrees")
        .has(
            "/checks/0/tests/failures",
            json!([{ "name": "c", "message": "3 is not 4" }]),
        )
        .exits(7);
}

fn only_a_report_written_during_the_check_counts(world: &World) {
    world.write("report.xml", PASSING);
    for arguments in [
        &["cat report.xml"][..],
        &["touch report.xml", "--workspace", "overlay"],
    ] {
        world
            .run(&[arguments, &["--junit", "report.xml"]].concat())
            .finds("too_few_tests")
            .says("not written")
            .exits(7);
    }
    world
        .run(&["ln -s report.xml link.xml", "--junit", "link.xml"])
        .finds("too_few_tests")
        .exits(7);
}

fn a_broken_report_leaves_the_outcome_standing(world: &World) {
    let reports = [
        ("printf '<testsuite><testcase' > r.xml", "cannot be read"),
        (
            "{ yes '<testsuite>' || true; } | { head -n 1000000 > r.xml; }",
            "cannot be read",
        ),
        ("truncate -s 65M r.xml", "limits.report"),
    ];
    for (write, message) in reports {
        world
            .run(&[write, "--junit", "r.xml"])
            .outcomes(&["succeeded"])
            .finds("too_few_tests")
            .says(message)
            .exits(7);
    }
}

fn counts_never_raise_a_verdict(world: &World) {
    world.write("passing", PASSING);
    world
        .run(&["cp passing r.xml; exit 1", "--junit", "r.xml"])
        .has("/checks/0/tests/passed", 1)
        .has("/verdict", "fail");
    world
        .run(&["cp passing r.xml", "--junit", "r.xml", "--min-tests", "2"])
        .finds("too_few_tests")
        .exits(7);
    world
        .run(&["cat top.txt", "--min-tests", "1"])
        .finds("too_few_tests")
        .exits(7);
    world
        .run(&[
            "printf '1..1\\nnot ok 1 - a\\n'; cp passing r.xml",
            "--junit",
            "r.xml",
        ])
        .finds("report_disagrees")
        .exits(7);
    // A report can spell a credential in a way that no search of its bytes would find.
    world.set("API_TOKEN", SECRET);
    world.write(
        "leaky",
        FAILING.replace("3 is not 4", &format!("&#116;{}", &SECRET[1..])),
    );
    world
        .run(&["cp leaky r.xml", "--junit", "r.xml"])
        .has("/checks/0/tests/failures/0/message", "[redacted]");
}

fn exported_results_keep_hostile_text_as_text(world: &World) {
    let hostile = r"printf '```\n<b>\001]]>&'; exit 1 # | @all [a](b) <i>";
    let id = world.run(&[hostile, "no-such-program", "cat top.txt"]).id();
    let xml = world
        .plain(&["show", &id, "--format", "junit"])
        .exits(0)
        .says(r#"tests="3" failures="1" errors="1""#)
        .stdout;
    world.write("exported.xml", xml);
    world
        .run(&["cp exported.xml r.xml", "--junit", "r.xml"])
        .has("/checks/0/tests/passed", 1)
        .has("/checks/0/tests/failed", 2);
    world
        .plain(&["show", &id, "--format", "markdown"])
        .says("````text\n```\n")
        .says(r"# \| @all [a](b) <i>```` |");
    let block = world
        .plain(&["show", &id, "--format", "report"])
        .says("verdict: fail\n")
        .stdout;
    assert_eq!(block.lines().count(), 12);
}

fn a_run_of_no_tests_is_not_a_pass(world: &World) {
    world.write(
        "Cargo.toml",
        "[package]\nname = 'a'\nversion = '0.1.0'\nedition = '2021'\n",
    );
    world.write("src/lib.rs", "#[test]\nfn it_works() {}\n");
    world
        .run(&["cargo test"])
        .passes()
        .has("/checks/0/tests/passed", 1);
    for check in ["cargo test no_such_name", "node --test"] {
        world
            .run(&[check])
            .outcomes(&["succeeded"])
            .finds("too_few_tests")
            .has("/verdict", "inconclusive")
            .exits(7);
    }
}
