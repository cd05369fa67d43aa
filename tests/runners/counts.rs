//! Counts from long logs, from interleaved streams, and from reports with reruns or odd headers.

use serde_json::json;

use super::{copy_recording, counts, is_inconclusive};
use crate::support::World;

tests![
    a_summary_in_the_dropped_middle_of_a_log_counts,
    a_line_on_one_stream_is_not_split_by_the_other,
    a_test_that_passes_on_a_rerun_is_one_flaky_test,
    other_xml_in_a_folder_of_reports_is_passed_over,
    a_reports_cases_are_counted_and_not_its_header,
    each_runner_can_say_that_it_ran_nothing,
    a_build_that_was_asked_for_no_tests_owes_none,
];

fn a_summary_in_the_dropped_middle_of_a_log_counts(world: &World) {
    copy_recording(world, "pytest/default-broken.log", "failing");
    world.write(
        "noise",
        "compiling one more of a great many files\n".repeat(1_000),
    );
    let noise = "for i in $(seq 140); do cat noise; done";
    let ran = world.run(&[&format!("{noise}; cat failing; {noise}")]);
    world
        .plain(&["logs", &ran.id(), "--grep", "failed"])
        .never_says("2 failed");
    counts(is_inconclusive(ran, "report_disagrees"), [2, 2, 2]);
}

fn a_line_on_one_stream_is_not_split_by_the_other(world: &World) {
    let check =
        "printf '1 failed, '; sleep 0.1; printf warning >&2; sleep 0.1; echo '2 passed in 0.01s'";
    counts(
        is_inconclusive(world.run(&[check]), "report_disagrees"),
        [2, 1, 0],
    );
}

fn a_test_that_passes_on_a_rerun_is_one_flaky_test(world: &World) {
    for (runner, expected, name) in [
        ("maven", [3, 0, 1], "shop.CartTest.settles"),
        ("gotestsum", [2, 0, 0], "shop/flaky.TestSettles"),
        ("pytest", [2, 0, 0], "flaky.test_settles"),
    ] {
        copy_recording(world, &format!("{runner}/flaky.xml"), "written");
        copy_recording(world, &format!("{runner}/flaky.log"), "printed");
        let ran = world
            .run(&["cat printed; cp written r.xml", "--junit", "r.xml"])
            .passes()
            .finds("flaky_tests");
        counts(ran, expected).has("/checks/0/tests/flaky", json!([name]));
    }
}

fn other_xml_in_a_folder_of_reports_is_passed_over(world: &World) {
    world.write("report", "<testsuite><testcase name='a'/></testsuite>");
    world.write(
        "summary",
        "<?xml version='1.0'?>\n<failsafe-summary><completed>1</completed></failsafe-summary>",
    );
    let write = "mkdir -p r; cp summary r/failsafe-summary.xml";
    counts(
        world
            .run(&[&format!("{write}; cp report r/a.xml"), "--junit", "r"])
            .passes(),
        [1, 0, 0],
    );
    is_inconclusive(world.run(&[write, "--junit", "r"]), "too_few_tests");
    let cut_off = format!("{write}; cp report r/a.xml; head -c 20 report > r/b.xml");
    is_inconclusive(world.run(&[&cut_off, "--junit", "r"]), "too_few_tests").says("r/b.xml");
}

fn a_reports_cases_are_counted_and_not_its_header(world: &World) {
    for (report, expected) in [
        (
            "<testsuite errors='1' failures='1'><testcase><failure/></testcase><testcase/></testsuite>",
            [1, 1, 0],
        ),
        (
            "<testsuite tests='9' failures='2'><testcase/></testsuite>",
            [1, 0, 0],
        ),
    ] {
        world.write("report", report);
        counts(
            is_inconclusive(
                world.run(&["cp report r.xml", "--junit", "r.xml"]),
                "report_disagrees",
            ),
            expected,
        );
    }
}

fn each_runner_can_say_that_it_ran_nothing(world: &World) {
    for runner in [
        "unittest",
        "maven",
        "gradle",
        "dotnet",
        "rspec",
        "minitest",
        "phpunit",
        "ctest",
        "gotestsum",
    ] {
        copy_recording(world, &format!("{runner}/none.log"), "none");
        copy_recording(world, &format!("{runner}/default.log"), "some");
        is_inconclusive(world.run(&["cat none"]), "too_few_tests");
        world.run(&["cat none some"]).passes();
    }
}

fn a_build_that_was_asked_for_no_tests_owes_none(world: &World) {
    copy_recording(world, "maven/skipped.log", "skipped");
    world.sh("printf '#!/bin/sh\\ncat skipped\\n' > mvnw && chmod +x mvnw");
    world.run(&["./mvnw package -DskipTests"]).passes();
    is_inconclusive(world.run(&["./mvnw test"]), "too_few_tests");
}
