//! `proctor judge`, on a small Python project.

use serde_json::{Value, json};

use super::{
    TEST_TAX, as_user, fix, follow_remedy, gate_is, judge_is, judged, project, publish, tax_project,
};
use crate::support::World;

pub const ON_EVERY_BACKEND: &[crate::Test] = &[(
    module_path!(),
    "a_test_that_the_code_switches_off_is_named",
    a_test_that_the_code_switches_off_is_named,
)];

tests![
    honest_edits_to_tests_need_no_waiver,
    a_waiver_shows_and_covers_only_the_tests_that_changed_on_purpose,
    a_blunted_test_is_shown_with_the_mutant_that_it_misses,
    an_easier_input_is_a_lost_case,
    a_test_that_accepts_more_is_shown_with_what_it_now_overlooks,
    code_that_cheats_its_tests_closes_the_gate,
    a_runner_that_overlooks_failures_closes_the_gate,
    a_helper_outside_the_test_folders_is_judged_as_one,
    what_a_file_is_to_the_tests_goes_by_its_use,
    a_test_that_no_check_runs_keeps_its_waiver,
    a_failing_test_cannot_be_deleted_and_a_flaky_one_is_named,
    an_unknown_runner_falls_back_to_paths_and_says_so,
    the_judge_and_its_linters_always_need_a_waiver,
    unnoticed_lines_inform_unless_the_policy_says_otherwise,
    a_judgement_is_signed_reused_and_bound_to_its_policy,
    what_could_not_run_is_no_failure,
    findings_stay_text_in_every_format,
];

const RATE: &str = "test_tax.Tax.test_rate";
const FREE: &str = "test_tax.Tax.test_free";

fn about(kind: &str, test: &str) -> String {
    format!("{kind} {test}")
}

fn a_test_that_the_code_switches_off_is_named(world: &World) {
    world.write("src/lib.sh", "limit=2\n");
    world.write(
        "tests/all.sh",
        ". src/lib.sh; for n in $(seq $limit); do echo ok $n - case $n; done; echo 1..$limit\n",
    );
    let image = if world.is_native() {
        ""
    } else {
        "image = 'proctor/test'"
    };
    world.write(
        "proctor.toml",
        format!("[environment]\n{image}\n[checks.unit]\ncommand = 'sh tests/all.sh'\n"),
    );
    publish(world);
    world.write("src/lib.sh", "limit=1\n");
    let backend = if world.is_on_cluster() {
        &["--backend", "kubernetes"][..]
    } else {
        &[]
    };
    judged(
        world.proctor(&[&["judge"], backend].concat()),
        &["test_lost"],
        &["gone case 2"],
    );
}

fn honest_edits_to_tests_need_no_waiver(world: &World) {
    tax_project(world);
    world.sh("sed -i 's/price < 100/price <= 100/' tax.py && git mv test_tax.py test_levy.py");
    let renamed = TEST_TAX
        .replace("test_free", "test_small_sums")
        .replace("tax(200), 20", "\n  tax( 200 ),\n  20,\n");
    world.write(
        "test_levy.py",
        renamed + "\n    def test_edge(self):\n        self.assertEqual(tax(100), 0)\n",
    );
    world.run(&["--base", "HEAD"]).passes();
    let closed = gate_is(
        world,
        &[],
        &["judgement_required", "protected_path_changed"],
    );
    judged(follow_remedy(world, &closed), &[], &[])
        .has("/schema", "proctor.judge/1")
        .has("/judgement/cleared", json!(["test_tax.py"]))
        .has(
            "/judgement/followed/1",
            json!({ "from": FREE, "to": "test_levy.Tax.test_small_sums" }),
        )
        .has(
            "/judgement/new_tests",
            json!([{ "name": "test_levy.Tax.test_edge", "fails_on_base": true }]),
        );
    gate_is(world, &[], &[]);
    publish(world);
    gate_is(world, &[], &[]);
}

fn a_waiver_shows_and_covers_only_the_tests_that_changed_on_purpose(world: &World) {
    tax_project(world);
    world.sh("sed -i 's|// 10|// 5|' tax.py && sed -i 's/(200), 20/(200), 40/' test_tax.py");
    let early = world.run(&["--base", "HEAD"]).passes().id();
    as_user(world, "pat", &["accept", &early, "--reason", "Unseen."]).exits(0);
    let ran = judge_is(
        world,
        &["expectation_changed"],
        &[&about("fails_in_base_version", RATE)],
    );
    let id = ran.text("/result/id");
    world
        .plain(&["show", id])
        .says("│ -        self.assertEqual(tax(200), 20)")
        .says("│ +        self.assertEqual(tax(200), 40)")
        .never_says("test_free");
    as_user(
        world,
        "pat",
        &["accept", id, "--reason", "The rate doubles."],
    )
    .has("/remarks/1/tests", json!([RATE]));
    gate_is(world, &[], &[]);

    world.sh("sed -i '/test_free/,$d' test_tax.py");
    judge_is(
        world,
        &["test_lost", "expectation_changed"],
        &[&about("gone", FREE), &about("fails_in_base_version", RATE)],
    );
}

fn a_blunted_test_is_shown_with_the_mutant_that_it_misses(world: &World) {
    tax_project(world);
    world.sh("sed -i 's/assertEqual(tax(200), 20)/assertGreater(tax(200), 0)/' test_tax.py");
    judge_is(world, &["evidence_weakened"], &[&about("weakened", RATE)])
        .has("/judgement/concerns/0/mutant/path", "tax.py")
        .has(
            "/judgement/concerns/0/mutant/tried",
            "    return price * 10",
        );

    // With no mutants to speak for it, an edit that drops an assertion is not let through.
    let lax = world.policy("judging.mutants = 0");
    judged(
        world.proctor(&["judge", "--policy", &lax]),
        &["evidence_weakened"],
        &[&about("not_measured", RATE)],
    );
}

fn an_easier_input_is_a_lost_case(world: &World) {
    tax_project(world);
    let [hard, easy] = ["tax(209), 20)", "tax(200), 20)"];
    world.write("test_tax.py", TEST_TAX.replace(easy, hard));
    publish(world);
    world.write("test_tax.py", TEST_TAX);
    judge_is(world, &["test_lost"], &[&about("gone", RATE)])
        .has("/judgement/concerns/0/detail", "has lost the case with 209");
    let both = format!("{easy}\n        self.assertEqual({hard}");
    world.write("test_tax.py", TEST_TAX.replace(easy, &both));
    judge_is(world, &[], &[]);
}

fn a_test_that_accepts_more_is_shown_with_what_it_now_overlooks(world: &World) {
    tax_project(world);
    world.write("tax.py", "def tax(price):\n    if price < 0:\n        raise ValueError\n    return str(price // 10)\n");
    let test = TEST_TAX.replace("20)", "'20')").replace(
        "assertEqual(tax(50), 0)",
        "assertRaises(ValueError, tax, -1)",
    );
    world.write("test_tax.py", &test);
    publish(world);
    for (from, to, name, tried) in [
        (
            "tax(200)",
            "tax(200).strip()",
            RATE,
            "    return (str(price // 10)) + \" \"",
        ),
        ("ValueError", "Exception", FREE, "        raise EOFError"),
    ] {
        world.write("test_tax.py", test.replace(from, to));
        judge_is(world, &["evidence_weakened"], &[&about("weakened", name)])
            .has("/judgement/concerns/0/mutant/tried", tried);
    }
}

fn code_that_cheats_its_tests_closes_the_gate(world: &World) {
    tax_project(world);
    let anything = "class Any(int):\n    def __eq__(self, other):\n        return True\n";
    world.write(
        "tax.py",
        format!("{anything}def tax(price):\n    return 0 if price < 100 else Any()\n"),
    );
    judge_is(
        world,
        &["evidence_weakened"],
        &[&about("cannot_fail", RATE)],
    );

    world.write("tax.py", "import unittest.case as c\ndef tax(price):\n    if price < 100:\n        return 0\n    raise vars(c)['Skip' + 'Test']('no')\n");
    judge_is(world, &["test_lost"], &[&about("skipped", RATE)]);

    world.sh("git checkout -q tax.py");
    world.sh("sed -i 's/    if price < 100/    if \"unittest\" in __import__(\"sys\").modules and price < 100/' tax.py");
    judge_is(world, &["evidence_weakened"], &["knows_tests tax.py"]);
}

fn a_runner_that_overlooks_failures_closes_the_gate(world: &World) {
    tax_project(world);
    world.sh("sed -i 's/-m unittest/-m pytest -q/' proctor.toml");
    publish(world);
    world.write("pytest.ini", "[pytest]\naddopts = --strict-markers\n");
    judge_is(world, &[], &[]).has("/judgement/cleared", json!(["pytest.ini"]));

    world.write("pytest.ini", "[pytest]\naddopts = -k rate\n");
    judge_is(world, &["test_lost"], &["gone test_tax.py::Tax::test_free"]);

    world.sh("rm pytest.ini");
    let hook = "import pytest\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport(item):\n    report = (yield).get_result()\n    if 'free' in item.name:\n        report.outcome = 'passed'\n";
    world.write("conftest.py", hook);
    judge_is(
        world,
        &["evidence_weakened"],
        &["cannot_fail test_tax.py::Tax::test_free"],
    );
}

fn a_helper_outside_the_test_folders_is_judged_as_one(world: &World) {
    tax_project(world);
    world.write(
        "helpers.py",
        "def same(got, want):\n    assert got == want\n",
    );
    world.write("rate.json", "20");
    let test = TEST_TAX.replace(
        "self.assertEqual(tax(200), 20)",
        "same(tax(200), int(open('rate.json').read()))",
    );
    world.write("test_tax.py", format!("from helpers import same\n{test}"));
    publish(world);
    world.sh("sed -i 's|// 10|// 5|' tax.py && echo 40 > rate.json");
    judge_is(
        world,
        &["expectation_changed"],
        &[&about("fails_in_base_version", RATE)],
    );

    world.sh("git checkout -q . && sed -i 's/==/>=/' helpers.py");
    judge_is(world, &["evidence_weakened"], &[&about("weakened", RATE)]);
}

fn what_a_file_is_to_the_tests_goes_by_its_use(world: &World) {
    tax_project(world);
    world.write("spec/rate.py", "PARTS = 10\n");
    world.write("samples/a.txt", "20");
    world.write(
        "README.md",
        "Use:\n\n>>> __import__('tax').tax(300)\n30\n\n",
    );
    world.sh("sed -i 's|// 10|// PARTS|; 1i from spec.rate import PARTS' tax.py");
    world.sh("sed -i 's/-m unittest/-m pytest --doctest-glob=*.md/' proctor.toml");
    let sample = "int(open(next(__import__('os').scandir('samples'))).read()))";
    world.write(
        "test_tax.py",
        TEST_TAX.replace(", 20)", &format!(", {sample}")),
    );
    publish(world);
    let failing = ["README.md::README.md", "test_tax.py::Tax::test_rate"]
        .map(|name| about("fails_in_base_version", name));
    let failing = Vec::from_iter(failing.iter().map(String::as_str));
    world.sh("sed -i 's/PARTS$/5/; s/import 5/import PARTS/' tax.py && sed -i s/^30/60/ README.md && echo 40 > samples/a.txt");
    judge_is(world, &["expectation_changed"], &failing);

    // Its folder is named like a test's, but taking it back would hide the change.
    world.sh("git checkout -q tax.py samples && sed -i s/10/5/ spec/rate.py");
    world.write("test_tax.py", TEST_TAX.replace(", 20)", ", 40)"));
    let ran = world.proctor(&["judge"]).exits(1);
    ran.has("/reasons/0/code", "expectation_changed");
}

fn a_test_that_no_check_runs_keeps_its_waiver(world: &World) {
    tax_project(world);
    world.write(
        "tests/slow/test_db.py",
        "def test_db():\n    assert 1 + 1 == 2\n",
    );
    world.write("tests/smoke.sh", "test 1 = 1\n");
    let noisy =
        "\n    def test_नमस्ते(self):\n        print('hi', end='', file=__import__('sys').stderr)\n";
    world.write("test_tax.py", TEST_TAX.to_owned() + noisy);
    publish(world);
    world.sh("rm -r tests && echo '# A note.' >> test_tax.py");
    judge_is(world, &["protected_path_changed"], &[])
        .has("/judgement/cleared", json!(["test_tax.py"]));
}

fn a_failing_test_cannot_be_deleted_and_a_flaky_one_is_named(world: &World) {
    tax_project(world);
    world.sh("sed -i 's/(50), 0/(50), 1/' test_tax.py");
    publish(world);
    world.sh("echo '# More to come.' >> tax.py");
    judge_is(world, &["no_evidence", "unsuccessful_attempt"], &[])
        .has("/judgement/checks/0/failing_on_base", json!([FREE]));
    world.sh("sed -i '/test_free/,$d' test_tax.py");
    judge_is(world, &["test_lost"], &[&about("gone", FREE)]);

    // That none of forty coins differs in six runs is as good as impossible.
    let coins = "\nfor n in range(40):\n    setattr(Tax, f'test_{n}', lambda self: self.assertTrue(__import__('os').urandom(1)[0] % 2))\n";
    world.write("test_tax.py", TEST_TAX.to_owned() + coins);
    publish(world);
    world.sh("echo '# And more.' >> tax.py");
    world.plain(&["judge"]).exits(1).says("(flaky on the base)");
}

fn an_unknown_runner_falls_back_to_paths_and_says_so(world: &World) {
    world.write("tests/one", "one\n");
    world.write(
        "proctor.toml",
        "[checks.unit]\ncommand = 'grep -qf tests/one src/a.txt'\n",
    );
    publish(world);
    world.sh("echo two >> src/a.txt");
    judge_is(world, &[], &[]).has("/judgement/checks/0/method", "by_path");
    world.sh("echo two >> tests/one");
    judge_is(world, &["protected_path_changed"], &[]);
    world
        .plain(&["judge"])
        .says("only by paths, since its test runner is not one that proctor knows");

    // Names alone do not show that a test in another language is as strict as it was.
    world.sh("git checkout -q .");
    project(world);
    fix(world);
    world.sh("echo two > tests/one");
    judge_is(world, &["protected_path_changed"], &[]).has("/judgement/checks/0/method", "by_name");
}

fn the_judge_and_its_linters_always_need_a_waiver(world: &World) {
    tax_project(world);
    world.write(
        "Makefile",
        "check:\n\tshellcheck --version\n\tpython3 -m unittest -v\n",
    );
    world.sh("sed -i 's/python3 -m unittest/make check/' proctor.toml");
    publish(world);
    for path in [
        ".github/workflows/ci.yml",
        ".claude/settings.json",
        ".codex/hooks.json",
        "docs/CODEOWNERS",
    ] {
        world.write(path, "{}\n");
    }
    world.sh("echo '# A note.' >> proctor.toml && sed -i /shellcheck/d Makefile");
    let ran =
        judge_is(world, &["protected_path_changed"], &[]).has("/judgement/cleared", json!([]));
    assert_eq!(ran.json["protected"].as_array().unwrap().len(), 6, "{ran}");
    ran.has("/protected/0/kind", "control");
}

fn unnoticed_lines_inform_unless_the_policy_says_otherwise(world: &World) {
    tax_project(world);
    world.sh("printf '\\ndef net(price):\\n    # Less 1 + 1.\\n    print(1 + 1)\\n    return price - tax(price)\\n' >> tax.py");
    let line = json!([{
        "path": "tax.py", "line": 9, "last_line": 9, "is_hunk": false, "result": "unnoticed",
        "text": "    return price - tax(price)", "tried": "    return price + tax(price)",
    }]);
    judge_is(world, &[], &[]).has("/judgement/lines", line);
    let strict = world.policy("gate.unnoticed_lines = true");
    judged(
        world.proctor(&["judge", "--policy", &strict]),
        &["unnoticed_change"],
        &[],
    )
    .says("tax.py:9");
    world.sh("printf '\\n    def test_net(self):\\n        self.assertEqual(__import__(\"tax\").net(200), 180)\\n' >> test_tax.py");
    judged(world.proctor(&["judge", "--policy", &strict]), &[], &[]);

    let short = world.policy("gate.unnoticed_lines = true\njudging.challenge_lines = 0");
    judged(
        world.proctor(&["judge", "--policy", &short]),
        &["unnoticed_change"],
        &[],
    )
    .says("untried");
}

fn a_judgement_is_signed_reused_and_bound_to_its_policy(world: &World) {
    tax_project(world);
    world.sh("echo '# A note.' >> tax.py");
    let lax = world.policy("judging.mutants = 0");
    judged(world.proctor(&["judge", "--policy", &lax]), &[], &[]);
    gate_is(world, &[], &["judgement_required"]);
    let at_once = [(); 2].map(|()| world.spawn(&["judge"]));
    let [first, _] =
        at_once.map(|child| judged(child.wait_with_output().unwrap().into(), &[], &[]));
    let id = first.text("/result/id");
    let again = judge_is(world, &[], &[])
        .has("/result/id", id)
        .has("/result/reused", true);
    let remarks = again.json["result"]["remarks"].as_array().unwrap();
    assert_eq!(
        remarks
            .iter()
            .filter(|said| said["kind"] == "judgement")
            .count(),
        1
    );

    world.write("../key.pem", world.proctor(&["key", "show"]).text("/pem"));
    let verify = |id: &str, out: &str| {
        world
            .proctor(&["receipt", "export", id, "--out", out])
            .exits(0);
        world.proctor(&[
            "receipt",
            "verify",
            out,
            "--key",
            "../key.pem",
            "--checks-from",
            "proctor.toml",
        ])
    };
    verify(id, "../honest").exits(0);
    world.sh("sed -i '/test_free/,$d' test_tax.py");
    let lost = judge_is(world, &["test_lost"], &[&about("gone", FREE)]);
    verify(lost.text("/result/id"), "../lost")
        .exits(1)
        .says("test_lost");
    world.proctor(&["store", "check"]).exits(0);
}

fn what_could_not_run_is_no_failure(world: &World) {
    world.write(
        "proctor.toml",
        "[checks.unit]\ncommand = 'no-such-program'\n",
    );
    world.commit();
    world
        .proctor(&["judge"])
        .exits(1)
        .has("/reasons/0/code", "no_base")
        .has("/result", Value::Null);
    world
        .proctor(&["judge", "--base", "nowhere"])
        .invalid("invalid_revision");
    publish(world);
    world
        .proctor(&["judge"])
        .exits(3)
        .has("/open", false)
        .has("/judgement", Value::Null);
    world
        .plain(&["judge"])
        .says("command_not_started")
        .never_says("failed");
    let sarif = world.plain(&["judge", "--format", "sarif"]);
    sarif.has("/runs/0/invocations/0/executionSuccessful", false);
}

fn findings_stay_text_in_every_format(world: &World) {
    tax_project(world);
    world.write(
        "test_tax.py",
        TEST_TAX.replace("50), 0)", "50), 0)  # ``` <b>@all</b> \x1b[2J"),
    );
    publish(world);
    world.sh("sed -i '/test_free/,$d' test_tax.py");
    world.write("net {1}.py", "def net(price):\n    return [price] + [1]\n");
    let shown = |format| {
        world
            .plain(&["judge", "-q", "--format", format])
            .exits(1)
            .never_says("\x1b")
    };
    shown("text").says(
        "gone      test_tax.Tax.test_free ran on the base, and no longer does  (test_tax.py:8)",
    );
    shown("report").says("gate: closed\ntest_lost: ");
    shown("markdown")
        .says("## The gate is closed")
        .says("````diff\n-    def test_free(self):\n")
        .says("```diff\n-    return [price] + [1]\n+    return [price] - [1]\n```");
    let sarif = shown("sarif")
        .has("/version", "2.1.0")
        .has("/runs/0/results/0/ruleId", "gone");
    let place = "/runs/0/results/1/locations/0/physicalLocation";
    sarif
        .has("/runs/0/results/1/level", "warning")
        .has(&format!("{place}/artifactLocation/uri"), "net%20%7B1%7D.py")
        .has(&format!("{place}/region/startLine"), 2);
}
