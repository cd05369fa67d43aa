//! A new test demonstrates a change only if it ran and passed there.

use super::CARGO_PACKAGE;
use crate::support::World;

tests![
    a_skipped_pytest_test_demonstrates_nothing,
    a_test_that_only_the_change_skips_demonstrates_nothing,
    a_skipped_node_test_demonstrates_nothing,
    an_ignored_rust_test_demonstrates_nothing,
];

const PYTEST: &str = "/usr/bin/python3 -m pytest -q -p no:cacheprovider";

#[track_caller]
fn on_base(world: &World, check: &str, result: &str) {
    world
        .run(&[check, "--base", "HEAD", "--fails-on-base"])
        .outcomes(&["succeeded"])
        .has("/checks/0/base/result", result);
}

/// One test passes, and one has long been skipped.
fn python_project(world: &World) {
    world.write("shop.py", "");
    world.write(
        "test_old.py",
        "import pytest\ndef test_old(): pass\n@pytest.mark.skip\ndef test_slow(): pass\n",
    );
    world.commit();
    world.write("shop.py", "TOTAL = 90\n");
}

fn a_skipped_pytest_test_demonstrates_nothing(world: &World) {
    python_project(world);
    let new_test = |mark: &str| {
        world.write(
            "test_new.py",
            format!("import pytest\nfrom shop import TOTAL\n{mark}\ndef test_new(): pass\n"),
        );
    };
    new_test("@pytest.mark.xfail(run=False)");
    // It passes on the base too, and so is no excuse.
    world.write("test_trivial.py", "def test_trivial(): pass\n");
    on_base(world, PYTEST, "not_measured");
    new_test("");
    on_base(world, &format!("{PYTEST} -k 'not new'"), "not_measured");
    on_base(world, PYTEST, "demonstrated");
}

fn a_test_that_only_the_change_skips_demonstrates_nothing(world: &World) {
    python_project(world);
    let test =
        "@pytest.mark.skipif(hasattr(shop, 'TOTAL'), reason='')\ndef test_new(): assert False\n";
    world.write("test_new.py", format!("import pytest, shop\n{test}"));
    on_base(world, PYTEST, "not_measured");
}

fn a_skipped_node_test_demonstrates_nothing(world: &World) {
    let import = "const { test } = require('node:test');\n";
    world.write("old.test.js", format!("{import}test('old', () => {{}});\n"));
    world.commit();
    world.write("shop.js", "");
    for (declaration, result) in [("test.skip", "not_measured"), ("test", "demonstrated")] {
        world.write(
            "new.test.js",
            format!("{import}require('./shop');\n{declaration}('new', () => {{}});\n"),
        );
        on_base(world, "node --test", result);
    }
}

fn an_ignored_rust_test_demonstrates_nothing(world: &World) {
    world.write("Cargo.toml", CARGO_PACKAGE);
    world.write("src/lib.rs", "#[test]\nfn old() {}\n");
    world.commit();
    world.sh("echo 'pub fn total() {}' >> src/lib.rs");
    for (attribute, result) in [("#[ignore]", "not_measured"), ("", "demonstrated")] {
        world.write(
            "tests/new.rs",
            format!("#[test]\n{attribute}\nfn new() {{ shop::total() }}\n"),
        );
        on_base(world, "cargo test --quiet --tests", result);
    }
}
