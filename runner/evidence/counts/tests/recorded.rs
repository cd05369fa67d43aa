//! Output of the real runners, as `tests/fixtures/runners/record` stored it.

use super::*;

const EXPECTED: &[(&str, Numbers, &[&str])] = &[
    ("cargo", (5, 0, 1), &["default.log", "nocapture.log", "show-output.log"]),
    ("cargo", (2, 3, 1), &["default-broken.log", "quiet-broken.log"]),
    ("cargo", (1, 0, 0), &["empty-sections.log"]),
    ("cargo", (0, 0, 0), &["none.log"]),
    ("nextest", (4, 0, 1), &["default.log"]),
    ("nextest", (2, 2, 1), &["default-broken.log", "retried-broken.log"]),
    ("nextest", (2, 2, 0), &["broken.xml"]),
    ("nextest", (0, 0, 5), &["none.log"]),
    ("pytest", (4, 0, 2), &["default.log", "quiet.log", "verbose.log", "all.log", "xdist.log"]),
    ("pytest", (2, 2, 2), &["default-broken.log", "quiet-broken.log", "verbose-broken.log", "all-broken.log"]),
    ("pytest", (2, 2, 2), &["xdist-broken.log", "colour-broken.log", "broken.xml"]),
    ("pytest", (1, 0, 0), &["nested.log", "nested-quiet.log"]),
    ("pytest", (0, 1, 0), &["nested-broken.log", "nested-quiet-broken.log", "unloadable.log"]),
    ("pytest", (0, 0, 0), &["none.log", "none.xml", "deselected.log", "collect-only.log"]),
    ("go", (5, 0, 1), &["verbose.log"]),
    ("go", (3, 2, 1), &["verbose-broken.log"]),
    ("go", (0, 2, 0), &["default-broken.log"]),
    ("go", (0, 1, 0), &["crash.log", "unbuildable.log"]),
    ("go", (0, 0, 0), &["default.log", "none.log", "none-here.log", "no-files.log", "no-files-cover.log"]),
    ("jest", (4, 0, 2), &["default.log", "verbose.log"]),
    ("jest", (3, 1, 2), &["default-broken.log", "verbose-broken.log", "colour-broken.log"]),
    ("jest", (1, 1, 0), &["unloadable.log"]),
    ("jest", (0, 0, 5), &["filtered.log"]),
    ("jest", (0, 0, 0), &["none.log"]),
    ("mocha", (4, 0, 1), &["spec.log", "tap.log"]),
    ("mocha", (3, 1, 1), &["spec-broken.log", "dot-broken.log", "tap-broken.log", "broken.xml"]),
    ("mocha", (0, 0, 0), &["none.log"]),
    ("node", (5, 0, 2), &["spec.log", "tap.log"]),
    ("node", (4, 1, 2), &["spec-broken.log", "tap-broken.log"]),
    ("node", (3, 1, 2), &["broken.xml"]),
    ("node", (1, 1, 0), &["spec-hook.log", "tap-hook.log"]),
    ("node", (0, 0, 0), &["spec-none.log", "tap-none.log"]),
    ("perl", (2, 0, 2), &["tap.log"]),
    ("perl", (1, 1, 2), &["tap-broken.log"]),
    ("perl", (2, 1, 0), &["bail.log"]),
];

pub fn all() -> impl Iterator<Item = (String, Numbers)> {
    EXPECTED
        .iter()
        .flat_map(|(runner, numbers, files)| files.iter().map(move |file| (format!("{runner}/{file}"), *numbers)))
}

fn read(name: &str) -> Counted {
    if name.ends_with(".xml") { reported(&recording(name)) } else { summarised(&recording(name)) }
}

#[test]
fn every_recording_gives_the_numbers_of_its_suite() {
    for (name, expected) in all() {
        let counted = read(&name);
        assert_eq!(numbers(&counted), expected, "{name}");
        assert_eq!(names(&counted, Status::Failed).len() as u64, counted.failed, "{name}");
        assert_eq!(counted.runners.len(), 1, "{name}");
        assert_eq!(counted.is_partial, name.starts_with("go/default"), "{name}");
    }
}

#[test]
fn a_test_has_one_name_whether_it_passes_or_fails() {
    let (pytest, jest) = ("test_cart.py::TestCoupon::test_applies[a - b]", "./cart.test.js > coupon > applies once");
    for (healthy, broken, name, cause) in [
        ("cargo/default", "cargo/default", "tests::applies_coupon", "applied twice"),
        ("cargo/default", "cargo/quiet", "src/lib.rs - total (line 1)", "left: 80"),
        ("nextest/default", "nextest/default", "shop tests::applies_coupon", "applied twice"),
        ("nextest/default", "nextest/retried", "shop tests::applies_coupon", "applied twice"),
        ("pytest/verbose", "pytest/quiet", pytest, "applied twice"),
        ("pytest/xdist", "pytest/colour", pytest, "applied twice"),
        ("pytest/all", "pytest/xdist", "test_cart.py::test_pays", "the till is shut"),
        ("go/verbose", "go/verbose", "shop/cart.TestCoupon/two_items", "applied twice"),
        ("go/verbose", "go/default", "shop/cart.TestCoupon/two_items", "applied twice"),
        ("jest/verbose", "jest/default", jest, "Received: 80"),
        ("jest/verbose", "jest/colour", jest, "Received: 80"),
        ("mocha/spec", "mocha/spec", "cart > coupon > applies once", "applied twice"),
        ("mocha/spec", "mocha/dot", "cart > coupon > applies once", "applied twice"),
        ("node/spec", "node/tap", "coupon > applies once", "applied twice"),
        ("node/tap", "node/spec", "coupon > applies once", "applied twice"),
        ("perl/tap", "perl/tap", "coupon > applies once", "got: '80'"),
    ] {
        assert!(names(&read(&format!("{healthy}.log")), Status::Passed).contains(&name), "{healthy}");
        assert!(message(&read(&format!("{broken}-broken.log")), name).contains(cause), "{broken}");
    }
}

#[test]
fn reports_name_and_explain_their_failures() {
    for (runner, name) in [
        ("pytest", "test_cart.TestCoupon.test_applies[a - b]"),
        ("nextest", "shop.tests::applies_coupon"),
        ("mocha", "cart coupon.applies once"),
        ("node", "coupon > applies once"),
    ] {
        assert!(message(&read(&format!("{runner}/broken.xml")), name).contains("applied twice"), "{runner}");
    }
}

#[test]
fn any_two_runs_in_one_log_add_up() {
    let logs: Vec<_> = all()
        .filter(|(name, _)| name.ends_with(".log"))
        .map(|(name, numbers)| (recording(&name), name, numbers))
        .collect();
    let mut wrong = Vec::new();
    for (first, first_name, a) in &logs {
        for (second, second_name, b) in &logs {
            if numbers(&summarised(&format!("{first}{second}"))) != (a.0 + b.0, a.1 + b.1, a.2 + b.2) {
                wrong.push((first_name, second_name));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn line_ends_and_colours_change_nothing() {
    for (name, _) in all().filter(|(name, _)| name.ends_with(".log")) {
        let dressed = recording(&name).replace('\n', "\x1b[0m\r\n\x1b(B\x1b[1;32m");
        assert_eq!(summarised(&dressed), read(&name), "{name}");
    }
}

#[test]
fn a_cut_in_a_healthy_log_never_makes_a_failure_or_a_certain_zero() {
    // These print another suite's failures, which only the lost lines could mark as a test's output.
    let has_inner_run = |name: &str| ["nested", "nocapture", "show-output"].iter().any(|word| name.contains(word));
    let healthy = all().filter(|(name, (passed, failed, _))| *passed > 0 && *failed == 0 && !has_inner_run(name));
    for (name, _) in healthy {
        let log = recording(&name);
        let lines: Vec<&str> = log.lines().collect();
        for start in 0..lines.len() {
            for end in start..lines.len() {
                let cut = [&lines[..start], &[CUT], &lines[end..]].concat().join("\n");
                let Some(counted) = read_summaries(cut.as_bytes()) else { continue };
                assert!(counted.failed == 0 && (counted.passed > 0 || counted.is_partial), "{cut}");
            }
        }
    }
}

#[test]
fn mocha_is_read_with_its_usual_tick() {
    let log = recording("mocha/spec.log");
    assert_eq!(summarised(&log.replace("undefined", "✔")), summarised(&log));
}
