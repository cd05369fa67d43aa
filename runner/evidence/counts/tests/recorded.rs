//! Output of the real runners, as `tests/fixtures/runners/record` stored it.

use super::*;

const EXPECTED: &[(&str, Numbers, &[&str])] = &[
    (
        "cargo",
        (5, 0, 1),
        &["default.log", "nocapture.log", "show-output.log"],
    ),
    (
        "cargo",
        (2, 3, 1),
        &["default-broken.log", "quiet-broken.log"],
    ),
    ("cargo", (1, 0, 0), &["empty-sections.log"]),
    ("cargo", (0, 0, 0), &["none.log"]),
    ("nextest", (4, 0, 1), &["default.log"]),
    (
        "nextest",
        (2, 2, 1),
        &["default-broken.log", "retried-broken.log"],
    ),
    ("nextest", (2, 2, 0), &["broken.xml"]),
    ("nextest", (0, 0, 5), &["none.log"]),
    (
        "pytest",
        (4, 0, 2),
        &[
            "default.log",
            "quiet.log",
            "verbose.log",
            "all.log",
            "xdist.log",
        ],
    ),
    (
        "pytest",
        (2, 2, 2),
        &[
            "default-broken.log",
            "quiet-broken.log",
            "verbose-broken.log",
            "all-broken.log",
        ],
    ),
    (
        "pytest",
        (2, 2, 2),
        &["xdist-broken.log", "colour-broken.log", "broken.xml"],
    ),
    ("pytest", (1, 0, 0), &["nested.log", "nested-quiet.log"]),
    (
        "pytest",
        (0, 1, 0),
        &[
            "nested-broken.log",
            "nested-quiet-broken.log",
            "unloadable.log",
        ],
    ),
    (
        "pytest",
        (0, 0, 0),
        &["none.log", "none.xml", "deselected.log", "collect-only.log"],
    ),
    ("go", (5, 0, 1), &["verbose.log"]),
    ("go", (3, 2, 1), &["verbose-broken.log"]),
    ("go", (0, 2, 0), &["default-broken.log"]),
    ("go", (0, 1, 0), &["crash.log", "unbuildable.log"]),
    (
        "go",
        (0, 0, 0),
        &[
            "default.log",
            "none.log",
            "none-here.log",
            "no-files.log",
            "no-files-cover.log",
        ],
    ),
    ("jest", (4, 0, 2), &["default.log", "verbose.log"]),
    (
        "jest",
        (3, 1, 2),
        &[
            "default-broken.log",
            "verbose-broken.log",
            "colour-broken.log",
        ],
    ),
    ("jest", (1, 1, 0), &["unloadable.log"]),
    ("jest", (0, 0, 5), &["filtered.log"]),
    ("jest", (0, 0, 0), &["none.log"]),
    ("mocha", (4, 0, 1), &["spec.log", "tap.log"]),
    (
        "mocha",
        (3, 1, 1),
        &[
            "spec-broken.log",
            "dot-broken.log",
            "tap-broken.log",
            "broken.xml",
        ],
    ),
    ("mocha", (0, 0, 0), &["none.log"]),
    ("node", (5, 0, 2), &["spec.log", "tap.log"]),
    ("node", (4, 1, 2), &["spec-broken.log", "tap-broken.log"]),
    ("node", (3, 1, 2), &["broken.xml"]),
    ("node", (1, 1, 0), &["spec-hook.log", "tap-hook.log"]),
    ("node", (0, 0, 0), &["spec-none.log", "tap-none.log"]),
    ("perl", (2, 0, 2), &["tap.log"]),
    ("perl", (1, 1, 2), &["tap-broken.log"]),
    ("perl", (2, 1, 0), &["bail.log"]),
    ("nextest", (1, 0, 0), &["flaky.log", "flaky.xml"]),
    ("pytest", (4, 0, 2), &["silent.log"]),
    ("pytest", (2, 2, 2), &["silent-broken.log"]),
    (
        "pytest",
        (2, 0, 0),
        &["flaky.log", "flaky-verbose.log", "flaky.xml"],
    ),
    (
        "pytest",
        (1, 1, 0),
        &["flaky-broken.log", "flaky-broken.xml"],
    ),
    ("pytest", (0, 0, 0), &["collect-only-loud.log"]),
    (
        "node",
        (0, 1, 0),
        &["spec-unloadable.log", "tap-unloadable.log"],
    ),
    ("go", (5, 0, 1), &["asked.log", "json.log"]),
    ("go", (3, 2, 1), &["asked-broken.log", "json-broken.log"]),
    ("go", (0, 1, 0), &["hides.log", "json-unbuildable.log"]),
    ("go", (0, 0, 0), &["asked-none.log", "json-none.log"]),
    ("gotestsum", (5, 0, 1), &["default.log", "verbose.log"]),
    (
        "gotestsum",
        (3, 2, 1),
        &["default-broken.log", "verbose-broken.log"],
    ),
    (
        "gotestsum",
        (2, 0, 0),
        &[
            "flaky.log",
            "flaky-verbose.log",
            "flaky-quiet.log",
            "flaky.xml",
        ],
    ),
    (
        "gotestsum",
        (1, 1, 0),
        &["flaky-broken.log", "flaky-broken.xml"],
    ),
    ("gotestsum", (0, 0, 0), &["none.log"]),
    ("unittest", (3, 0, 2), &["default.log", "verbose.log"]),
    (
        "unittest",
        (1, 2, 2),
        &["default-broken.log", "verbose-broken.log"],
    ),
    ("unittest", (0, 1, 0), &["unloadable.log"]),
    ("unittest", (0, 0, 0), &["none.log"]),
    ("rspec", (3, 0, 1), &["default.log", "documentation.log"]),
    (
        "rspec",
        (2, 1, 1),
        &["default-broken.log", "documentation-broken.log"],
    ),
    ("rspec", (0, 1, 0), &["unloadable.log"]),
    ("rspec", (0, 0, 0), &["none.log"]),
    ("minitest", (3, 0, 1), &["default.log", "verbose.log"]),
    (
        "minitest",
        (1, 2, 1),
        &["default-broken.log", "verbose-broken.log"],
    ),
    ("minitest", (0, 0, 0), &["none.log"]),
    ("phpunit", (3, 0, 1), &["default.log", "testdox.log"]),
    (
        "phpunit",
        (1, 2, 1),
        &["default-broken.log", "testdox-broken.log", "broken.xml"],
    ),
    ("phpunit", (1, 0, 0), &["one.log"]),
    ("phpunit", (0, 0, 0), &["none.log"]),
    (
        "ctest",
        (3, 0, 2),
        &["default.log", "verbose.log", "flaky.log"],
    ),
    ("ctest", (2, 1, 2), &["default-broken.log", "broken.xml"]),
    ("ctest", (0, 0, 0), &["none.log"]),
    (
        "maven",
        (3, 0, 1),
        &["default.log", "flaky.log", "flaky.xml"],
    ),
    (
        "maven",
        (2, 1, 1),
        &["default-broken.log", "lenient.log", "broken.xml"],
    ),
    ("maven", (0, 0, 0), &["none.log", "skipped.log"]),
    ("gradle", (3, 0, 1), &["events.log"]),
    (
        "gradle",
        (2, 1, 1),
        &[
            "default-broken.log",
            "events-broken.log",
            "lenient.log",
            "broken.xml",
        ],
    ),
    ("gradle", (0, 0, 0), &["default.log", "none.log"]),
    ("dotnet", (2, 0, 1), &["default.log", "normal.log"]),
    (
        "dotnet",
        (1, 1, 1),
        &["default-broken.log", "normal-broken.log"],
    ),
    ("dotnet", (0, 0, 0), &["none.log"]),
];

const STOPPED: [&str; 19] = [
    "cargo/stops",
    "cargo/quiet-stops",
    "pytest/stops",
    "pytest/import-stops",
    "pytest/polite-stops",
    "unittest/stops",
    "go/json-stops",
    "jest/stops",
    "node/spec-direct-stops",
    "node/tap-direct-stops",
    "perl/stops",
    "rspec/stops",
    "rspec/soft-stops",
    "minitest/stops",
    "phpunit/stops",
    "maven/stops",
    "maven/lenient-stops",
    "dotnet/stops",
    "go/asked-stops",
];

pub fn all() -> impl Iterator<Item = (String, Numbers)> {
    EXPECTED.iter().flat_map(|(runner, numbers, files)| {
        files
            .iter()
            .map(move |file| (format!("{runner}/{file}"), *numbers))
    })
}

fn read(name: &str) -> Counted {
    if name.ends_with(".xml") {
        reported(&recording(name))
    } else {
        summarised(&recording(name))
    }
}

#[test]
fn every_recording_gives_the_numbers_of_its_suite() {
    for (name, expected) in all() {
        let counted = read(&name);
        assert_eq!(numbers(&counted), expected, "{name}");
        let named = if name.contains("testdox") {
            0
        } else {
            counted.failed
        };
        assert_eq!(
            names(&counted, Status::Failed).len() as u64,
            named,
            "{name}"
        );
        assert_eq!(counted.runners.len(), 1, "{name}");
        assert_eq!(
            counted.is_partial,
            name.starts_with("go/default") || name == "gradle/default.log",
            "{name}"
        );
        assert_eq!(
            (counted.unfinished.len(), counted.claimed_failures),
            (0, 0),
            "{name}"
        );
        assert_eq!(
            counted.flaky.len(),
            usize::from(name.contains("flaky") && counted.failed == 0),
            "{name}"
        );
    }
}

#[test]
fn what_only_lists_or_builds_has_no_counts() {
    for name in [
        "cargo/list",
        "cargo/unbuildable",
        "ctest/list",
        "phpunit/list",
        "gradle/assemble",
        "maven/unbuildable",
    ] {
        assert_eq!(
            read_summaries(recording(&format!("{name}.log")).as_bytes()),
            None,
            "{name}"
        );
    }
}

#[test]
fn a_runner_that_stops_short_is_seen_beside_any_other() {
    let is_seen = |log: &str| {
        read_summaries(log.as_bytes())
            .is_some_and(|found| found.unfinished.len() + found.silent_packages.len() > 0)
    };
    let mut missed = Vec::new();
    for stopped_name in STOPPED {
        let stopped = recording(&format!("{stopped_name}.log"));
        assert!(is_seen(&stopped), "{stopped_name}");
        // A later run of the same runner may print no start of its own.
        let runner = stopped_name.split('/').next().unwrap();
        for (name, _) in
            all().filter(|(name, _)| name.ends_with("/default.log") && name != "go/default.log")
        {
            let healthy = recording(&name);
            let is_followed_unseen =
                !name.starts_with(runner) && !is_seen(&format!("{stopped}\n{healthy}"));
            if is_followed_unseen || !is_seen(&format!("{healthy}\n{stopped}")) {
                missed.push((stopped_name, name));
            }
        }
    }
    assert!(missed.is_empty(), "{missed:?}");
}

#[test]
fn a_flaky_test_is_named() {
    for (name, flaky) in [
        ("nextest/flaky.log", "shop::example/flaky settles"),
        ("pytest/flaky.log", "a test in flaky.py"),
        ("pytest/flaky-verbose.log", "flaky.py::test_settles"),
        ("pytest/flaky.xml", "flaky.test_settles"),
        ("gotestsum/flaky.log", "flaky.TestSettles"),
        ("gotestsum/flaky.xml", "shop/flaky.TestSettles"),
        ("maven/flaky.log", "shop.CartTest.settles"),
        ("maven/flaky.xml", "shop.CartTest.settles"),
        ("ctest/flaky.log", "settles"),
    ] {
        assert_eq!(read(name).flaky, [flaky], "{name}");
    }
}

#[test]
fn a_file_that_cannot_be_loaded_is_no_failed_test() {
    for (name, _) in all() {
        let is_unloadable = name.contains("unloadable") || name.contains("unbuildable");
        let counted = read(&name);
        let mut failures = counted
            .cases
            .iter()
            .filter(|case| case.status == Status::Failed);
        assert!(
            failures.all(|case| case.is_whole_file() == is_unloadable),
            "{name}"
        );
    }
}

#[test]
fn a_test_has_one_name_whether_it_passes_or_fails() {
    let pytest = "test_cart.py::TestCoupon::test_applies[a - b]";
    let jest = "./cart.test.js > coupon > applies once";
    for (healthy, broken, name, cause) in [
        (
            "cargo/default",
            "cargo/default",
            "tests::applies_coupon",
            "applied twice",
        ),
        (
            "cargo/default",
            "cargo/quiet",
            "src/lib.rs - total (line 1)",
            "left: 80",
        ),
        (
            "nextest/default",
            "nextest/default",
            "shop tests::applies_coupon",
            "applied twice",
        ),
        (
            "nextest/default",
            "nextest/retried",
            "shop tests::applies_coupon",
            "applied twice",
        ),
        ("pytest/verbose", "pytest/quiet", pytest, "applied twice"),
        ("pytest/xdist", "pytest/colour", pytest, "applied twice"),
        (
            "pytest/all",
            "pytest/xdist",
            "test_cart.py::test_pays",
            "the till is shut",
        ),
        (
            "go/verbose",
            "go/verbose",
            "shop/cart.TestCoupon/two_items",
            "applied twice",
        ),
        (
            "go/verbose",
            "go/default",
            "shop/cart.TestCoupon/two_items",
            "applied twice",
        ),
        ("jest/verbose", "jest/default", jest, "Received: 80"),
        ("jest/verbose", "jest/colour", jest, "Received: 80"),
        (
            "mocha/spec",
            "mocha/spec",
            "cart > coupon > applies once",
            "applied twice",
        ),
        (
            "mocha/spec",
            "mocha/dot",
            "cart > coupon > applies once",
            "applied twice",
        ),
        (
            "node/spec",
            "node/tap",
            "coupon > applies once",
            "applied twice",
        ),
        (
            "node/tap",
            "node/spec",
            "coupon > applies once",
            "applied twice",
        ),
        (
            "go/json",
            "go/json",
            "shop/cart.TestCoupon/two_items",
            "applied twice",
        ),
        (
            "unittest/verbose",
            "unittest/default",
            "test_cart.Cart.test_applies_once",
            "applied twice",
        ),
        (
            "minitest/verbose",
            "minitest/default",
            "CartTest#test_applies_once",
            "applied twice",
        ),
        (
            "ctest/default",
            "ctest/default",
            "applies_once",
            "applied twice",
        ),
        (
            "gradle/events",
            "gradle/default",
            "CartTest > appliesOnce",
            "AssertionError",
        ),
        (
            "dotnet/normal",
            "dotnet/default",
            "Shop.Cart.AppliesOnce",
            "applied twice",
        ),
        ("perl/tap", "perl/tap", "coupon > applies once", "got: '80'"),
    ] {
        assert!(
            names(&read(&format!("{healthy}.log")), Status::Passed).contains(&name),
            "{healthy}"
        );
        assert!(
            message(&read(&format!("{broken}-broken.log")), name).contains(cause),
            "{broken}"
        );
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
        assert!(
            message(&read(&format!("{runner}/broken.xml")), name).contains("applied twice"),
            "{runner}"
        );
    }
}

#[test]
fn runners_that_name_no_passes_explain_their_failures() {
    for (runner, name) in [
        ("rspec", "cart coupon applies once"),
        ("phpunit", "CartTest::testAppliesOnce"),
        ("maven", "CartTest.appliesOnce"),
        ("gotestsum", "cart.TestCoupon/two_items"),
    ] {
        assert!(
            message(&read(&format!("{runner}/default-broken.log")), name).contains("applied twice"),
            "{runner}"
        );
    }
}

#[test]
fn any_two_runs_in_one_log_add_up() {
    let logs: Vec<_> = all()
        .filter(|(name, _)| name.ends_with(".log"))
        .map(|(name, numbers)| (recording(&name), name, numbers))
        .collect();
    let mut wrong = Vec::new();
    let mut random = fastrand::Rng::with_seed(1);
    let share = std::env::var("PROCTOR_TEST_ROUNDS").map_or(10, |rounds| rounds.parse().unwrap());
    for (first, first_name, a) in &logs {
        for (second, second_name, b) in logs.iter().filter(|_| random.u32(..100) < share) {
            let counted = summarised(&format!("{first}\n{second}"));
            if numbers(&counted) != (a.0 + b.0, a.1 + b.1, a.2 + b.2)
                || !counted.unfinished.is_empty()
            {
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
fn mocha_is_read_with_its_usual_tick() {
    let log = recording("mocha/spec.log");
    assert_eq!(summarised(&log.replace("undefined", "✔")), summarised(&log));
}
