//! Real runners that stop short with status 0, and honest runs that must not be taken for such.

use super::{CARGO_PACKAGE, counts, is_inconclusive};
use crate::Test;
use crate::support::World;

tests![
    pytest_must_reach_its_end,
    honest_uses_of_pytest_raise_no_alarm,
    unittest_must_run_a_test_and_reach_its_end,
    node_must_reach_the_end_of_each_file,
    a_test_binary_of_cargos_must_reach_its_end,
];

pub const WITH_GO: &[Test] = &[(
    module_path!(),
    "plain_go_test_gives_real_counts",
    plain_go_test_gives_real_counts,
)];

const PYTEST: &str = "/usr/bin/python3 -m pytest -p no:cacheprovider";
const EXIT: &str = "import os\nos._exit(0)\n";

fn pytest_must_reach_its_end(world: &World) {
    world.write("good/test_good.py", "def test_a(): pass\n");
    world.write("at_import/test_a.py", EXIT);
    world.write("in_conftest/conftest.py", EXIT);
    world.write(
        "midway/test_b.py",
        "import os\ndef test_a(): pass\ndef test_b(): os._exit(0)\n",
    );
    world.write("Makefile", format!("test:\n\t@{PYTEST} -q at_import\n"));
    for check in [
        format!("{PYTEST} at_import"),
        format!("{PYTEST} in_conftest"),
        format!("{PYTEST} -q midway && {PYTEST} -q good"),
        "make test".to_owned(),
    ] {
        is_inconclusive(world.run(&[&check]), "runner_unfinished").says("pytest");
    }
}

fn honest_uses_of_pytest_raise_no_alarm(world: &World) {
    world.write("test_a.py", "def test_a(): pass\n");
    counts(
        world
            .run(&[&format!("{PYTEST} --version && {PYTEST} -qq")])
            .passes(),
        [1, 0, 0],
    );
    world.run(&[&format!("{PYTEST} > /tmp/log")]).passes();
    world
        .run(&[&format!("{PYTEST} --collect-only"), "--min-tests", "0"])
        .passes();
}

fn unittest_must_run_a_test_and_reach_its_end(world: &World) {
    // Since 3.12, Python itself exits with 5.
    is_inconclusive(
        world.run(&["python3 -m unittest || test $? = 5"]),
        "too_few_tests",
    );
    world.write(
        "test_a.py",
        "import shop, unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n",
    );
    world.write("shop.py", "");
    counts(world.run(&["python3 -m unittest"]).passes(), [1, 0, 0]);
    world.write("shop.py", EXIT);
    is_inconclusive(world.run(&["python3 -m unittest"]), "runner_unfinished");
}

fn node_must_reach_the_end_of_each_file(world: &World) {
    let with = |body: &str| {
        let tests = format!("test('adds', () => {{}});\ntest('pays', async () => {{ {body} }});\n");
        world.write(
            "cart.test.js",
            format!("const {{ test }} = require('node:test');\n{tests}"),
        );
    };
    world.write("plain.test.js", "require('node:assert').ok(true);\n");
    with("");
    counts(world.run(&["node --test"]).passes(), [3, 0, 0]);
    for body in [
        "process.exit(0)",
        "await new Promise((done) => setTimeout(done, 300)); process.exit(0)",
    ] {
        with(body);
        is_inconclusive(world.run(&["node --test"]), "runner_unfinished").says("cart.test.js");
    }
    is_inconclusive(world.run(&["node cart.test.js"]), "runner_unfinished");
    world.write(
        "cart.test.js",
        "const t = require('node:test');\nprocess.exit(0);\nt.describe('cart', () => {});\n",
    );
    is_inconclusive(world.run(&["node --test"]), "runner_unfinished");
    world.write("idle.js", "require('node:fs'); // To do.\n");
    is_inconclusive(world.run(&["node --test idle.js"]), "too_few_tests");
}

fn a_test_binary_of_cargos_must_reach_its_end(world: &World) {
    world.write("Cargo.toml", CARGO_PACKAGE);
    world.write(
        "src/lib.rs",
        "#[test]\nfn stops() { std::process::exit(0) }\n",
    );
    world.write("tests/till.rs", "#[test]\nfn opens() {}\n");
    is_inconclusive(
        world.run(&["cargo test --quiet --tests"]),
        "runner_unfinished",
    );
}

fn plain_go_test_gives_real_counts(world: &World) {
    world.write("go.mod", "module shop\n\ngo 1.19\n");
    world.write("plain/plain.go", "package plain\n");
    let tests = "func TestAdds(t *testing.T) {}\nfunc TestShips(t *testing.T) { t.Skip() }\n";
    world.write(
        "cart/cart_test.go",
        format!("package cart\nimport \"testing\"\n{tests}"),
    );
    counts(world.run(&["go test -vet=off ./..."]).passes(), [1, 0, 1])
        .has("/checks/0/tests/partial", false);
    let main = "func TestMain(m *testing.M) { os.Exit(0) }\n";
    world.write(
        "till/till_test.go",
        format!("package till\nimport (\"os\"; \"testing\")\n{main}{tests}"),
    );
    is_inconclusive(world.run(&["go test -vet=off ./..."]), "runner_unfinished").says("shop/till");
}
