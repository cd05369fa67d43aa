//! Logs written for these tests. None of them was recorded from a real runner.

use super::*;

#[test]
fn ordinary_output_is_no_summary() {
    for log in [
        "",
        "ok\nok 200\nnot ok 404",
        "ok 1",
        "1..10",
        "1..0",
        "1..3\nok done",
        "3 passing cars\n  0 passing\n  2 failing",
        "running 3 tests",
        "test result: unknown",
        "2 errors in 0.52s\n5 files checked in 0.10s\n3 failed in 5s",
        "Tests:       0 total",
        "FAIL\nPASS\nok  \tsomething\telse\n--- FAIL: TestX (0.00s)",
        "# tests 0\n# pass 0",
        "TAP version 13",
    ] {
        assert_eq!(read_summaries(log.as_bytes()), None, "{log}");
    }
}

#[test]
fn rarer_forms_are_counted() {
    for (log, expected) in [
        ("== 3 passed, 2 warnings, 1 rerun in 75.20s (0:01:15) ==", (3, 0, 0)),
        ("== 1 failed, 2 passed in 0.12 seconds ==", (2, 1, 0)),
        ("no tests ran in 0.00s", (0, 0, 0)),
        ("1..2\nok\nok - second", (2, 0, 0)),
        ("1..2\nok 1 a\nok 200\nok\nok 2 b", (2, 0, 0)),
        ("1..3\nok 1 a", (1, 1, 0)),
        ("TAP version 14\nok 1 a", (1, 1, 0)),
        ("TAP version 14\nBail out! no database", (0, 1, 0)),
        ("1..0 # SKIP no database", (0, 0, 0)),
        ("1..1\nnot ok 1 a # skip it", (0, 1, 0)),
        ("1..1\nnot ok 1 a \\# TODO", (0, 1, 0)),
        ("1..1\n    not ok 1 inner\n    1..1\nnot ok 1 outer # TODO", (0, 0, 1)),
        ("1..1\nok 1 a\n  ---\n  log: |\n    not ok 1 b\n  ...", (1, 0, 0)),
        ("running 2 tests\ntest a ... ok\nerror: test failed, to rerun pass `--lib`", (1, 1, 0)),
        ("     Summary [   1.001s] 3/4 tests run: 2 passed (1 slow, 1 flaky), 1 timed out, 0 skipped", (2, 1, 0)),
    ] {
        assert_eq!(numbers(&summarised(log)), expected, "{log}");
    }
}

/// The forms are taken from the source of vitest's reporters.
#[test]
fn vitest_as_its_source_describes_it() {
    let counted = summarised(
        " ✓ cart.test.ts > adds 1ms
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
    assert_eq!((counted.runners.as_slice(), numbers(&counted)), (["vitest"].as_slice(), (1, 3, 2)));
    assert_eq!(names(&counted, Status::Passed), ["cart.test.ts > adds"]);
    assert_eq!(names(&counted, Status::Failed).len(), 3);
    assert_eq!(message(&counted, "cart.test.ts > coupon > applies once"), "AssertionError: expected 80 to be 90");
    assert_eq!(message(&counted, "tax.test.ts"), "Error: cannot load");

    for (log, expected) in [
        ("No test files found, exiting with code 0", (0, 0, 0)),
        (" Test Files  1 failed (1)\n      Tests  no tests", (0, 1, 0)),
        (" Test Files  1 passed (1)\n      Tests  2 passed | 1 expected fail (3)", (2, 0, 1)),
        (" Test Files  1 passed (1)\n      Tests  2 passed (2)\n     Errors  1 error", (2, 1, 0)),
    ] {
        assert_eq!(numbers(&summarised(log)), expected, "{log}");
    }
}
