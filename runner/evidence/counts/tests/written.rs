//! Logs written for these tests. None of them was recorded from a real runner.

use super::super::Runner;
use super::*;

#[test]
fn ordinary_output_is_no_summary() {
    for log in [
        "",
        "ok\nok 200\nnot ok 404",
        "ok 1",
        "1..0",
        "3 passing cars\n  0 passing\n  2 failing",
        "running 3 tests",
        "test result: unknown",
        "2 errors in 0.52s\n5 files checked in 0.10s\n3 failed in 5s",
        "Tests:       0 total",
        "FAIL\nPASS\nok  \tsomething\telse\n--- FAIL: TestX (0.00s)",
        "# tests 0\n# pass 0",
        "PASS tests/a.test.js\n✔ Built (12ms)\n  ✓ linted",
        "PHPUnit 9.6.7 by Sebastian Bergmann and contributors.\n\nother output",
        "[ 50%] Building C object a.o\nfetching [ 50%]",
        "[INFO] Running the server\n[INFO] BUILD SUCCESS",
        "Ran 3 tests in 0.1s\nall is well",
        "test_helper (a.b) was loaded",
    ] {
        assert_eq!(read_summaries(log.as_bytes()), None, "{log}");
    }
}

#[test]
fn rarer_forms_are_counted() {
    for (log, expected) in [
        (
            "== 3 passed, 2 warnings, 1 rerun in 75.20s (0:01:15) ==",
            (3, 0, 0),
        ),
        ("== 1 failed, 2 passed in 0.12 seconds ==", (2, 1, 0)),
        ("no tests ran in 0.00s", (0, 0, 0)),
        (
            "s.\n------\nRan 1 test in 0.0s\n\nOK (skipped=1)",
            (1, 0, 1),
        ),
        ("Ran 0 tests in 0.000s\n\nNO TESTS RAN", (0, 0, 0)),
        ("100% tests passed out of 4", (4, 0, 0)),
        (
            "4 tests, 4 assertions, 1 failures, 0 errors, 1 pendings, 0 omissions, 0 notifications",
            (2, 1, 1),
        ),
        (
            "Tests run: 3, Failures: 1, Errors: 0, Skipped: 0",
            (2, 1, 0),
        ),
        (":test NO-SOURCE\nBUILD SUCCESSFUL", (0, 0, 0)),
        (
            "Test summary: total: 3, failed: 1, succeeded: 2, skipped: 0, duration: 1.2s",
            (2, 1, 0),
        ),
        (
            "Test run summary: Failed!\n  total: 4\n  failed: 1\n  succeeded: 2\n  skipped: 1\n  duration: 3s",
            (2, 1, 1),
        ),
        ("1..2\nok\nok - second", (2, 0, 0)),
        ("1..2\nok 1 a\nok 200\nok\nok 2 b", (2, 0, 0)),
        ("1..3\nok 1 a", (1, 1, 0)),
        ("TAP version 14\nok 1 a", (1, 1, 0)),
        ("TAP version 14\nBail out! no database", (0, 1, 0)),
        ("1..0 # SKIP no database", (0, 0, 0)),
        ("1..1\nnot ok 1 a # skip it", (0, 1, 0)),
        ("1..1\nnot ok 1 a \\# TODO", (0, 1, 0)),
        (
            "1..1\n    not ok 1 inner\n    1..1\nnot ok 1 outer # TODO",
            (0, 0, 1),
        ),
        (
            "1..1\nok 1 a\n  ---\n  log: |\n    not ok 1 b\n  ...",
            (1, 0, 0),
        ),
        (
            "running 2 tests\ntest a ... ok\nerror: test failed, to rerun pass `--lib`",
            (1, 1, 0),
        ),
        (
            "     Summary [   1.001s] 3/4 tests run: 2 passed (1 slow, 1 flaky), 1 timed out, 0 skipped",
            (2, 1, 0),
        ),
    ] {
        assert_eq!(numbers(&summarised(log)), expected, "{log}");
    }
}

#[test]
fn a_start_without_an_end_is_unfinished() {
    for log in [
        "1..10",
        "TAP version 13",
        " RUN  v3.0.0 /shop\n ✓ cart.test.ts (2 tests) 1ms",
        " Test Files  1 passed (2)\n      Tests  2 passed (5)",
        "........ [ 50%]\n...",
        "=== RUN   TestAdds\nok  \tshop\t0.1s",
        "Test project /shop\n    Start 1: adds",
    ] {
        assert_eq!(summarised(log).unfinished.len(), 1, "{log}");
    }
}

/// The forms are taken from the source of vitest's reporters.
#[test]
fn vitest_as_its_source_describes_it() {
    let counted = summarised(
        " RUN  v3.0.0 /shop
 ✓ cart.test.ts > adds 1ms
 × cart.test.ts > coupon > applies once 4ms
   → expected 80 to be 90
 ↓ cart.test.ts > ships
⎯⎯⎯ Failed Suites 1 ⎯⎯⎯
 FAIL  tax.test.ts [ tax.test.ts ]
Error: cannot load
 ❯ tax.test.ts:1:7
⎯⎯⎯ Failed Tests 2 ⎯⎯⎯
 FAIL  cart.test.ts > coupon > applies once
 FAIL  cart.test.ts > coupon > expires
AssertionError: expected 80 to be 90
 ❯ cart.test.ts:5:20
 Test Files  2 failed (2)
      Tests  2 failed | 1 passed | 1 skipped | 1 todo (5)
   Start at  11:51:08",
    );
    assert_eq!(
        (counted.finished_runs(Runner::Vitest), numbers(&counted)),
        (1, (1, 3, 2))
    );
    assert!(counted.unfinished.is_empty());
    assert_eq!(names(&counted, Status::Passed), ["cart.test.ts > adds"]);
    assert_eq!(names(&counted, Status::Failed).len(), 3);
    assert_eq!(
        message(&counted, "cart.test.ts > coupon > applies once"),
        "AssertionError: expected 80 to be 90"
    );
    assert_eq!(message(&counted, "tax.test.ts"), "Error: cannot load");

    for (log, expected) in [
        ("No test files found, exiting with code 0", (0, 0, 0)),
        (
            " Test Files  1 failed (1)\n      Tests  no tests",
            (0, 1, 0),
        ),
        (
            " Test Files  1 passed (1)\n      Tests  2 passed | 1 expected fail (3)",
            (2, 0, 1),
        ),
        (
            " Test Files  1 passed (1)\n      Tests  2 passed (2)\n     Errors  1 error",
            (2, 1, 0),
        ),
    ] {
        assert_eq!(numbers(&summarised(log)), expected, "{log}");
    }
}
