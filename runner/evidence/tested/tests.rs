use super::*;
use crate::model::Command;

const FILES: [(&str, &str); 9] = [
    (
        "package.json",
        r#"{"scripts": {"test": "npm run unit", "unit": "nyc --reporter=lcov mocha", "json": "mocha -R json"}}"#,
    ),
    (
        "web/package.json",
        r#"{"scripts": {"test": "jest"}, "jest": {"reporters": ["jest-junit"]}}"#,
    ),
    (
        "run.sh",
        "#!/bin/sh\nset -e\ncd \"$(dirname \"$0\")\" || exit 1\npython3 -m pytest -q \\\n  \"$@\"\n",
    ),
    (
        "maybe.sh",
        "command -v pytest >/dev/null || exit 0\npytest\n",
    ),
    (
        "Makefile",
        "PY ?= python3\ntest: lint\n\t@$(PY) -m unittest\nlint:\n\truff check\nifdef SLOW\nslow:\n\tpytest\nendif\n",
    ),
    ("silent/pytest.ini", "[pytest]\naddopts = -q -s\n"),
    ("cart_test.rb", "require \"minitest/autorun\"\n"),
    ("plain.rb", "puts 1\n"),
    (
        "go/Makefile",
        "export GOFLAGS := -mod=mod\ntest:\n\tgo test ./...\n",
    ),
];

fn invocations(script: &str) -> Invocations {
    let read = |path: &RepoPath| {
        FILES
            .iter()
            .find(|(name, _)| name.as_bytes() == path.as_bytes())
            .map(|(_, text)| (*text).to_owned())
    };
    let variables = [("GOFLAGS".to_owned(), "-test.v".to_owned())].into();
    Invocations::of(
        &Command::Shell(script.to_owned()),
        &RepoPath::root(),
        &variables,
        &read,
    )
}

fn owed(script: &str) -> Vec<Runner> {
    invocations(script).without_summary(&Counted::default())
}

#[test]
fn a_runner_that_is_sure_to_start_owes_a_summary() {
    for (script, runner) in [
        ("pytest -qq", Runner::Pytest),
        (
            "A=1 timeout 60 uv run --with x python3.11 -W error -m pytest -q 2>&1 | tee log",
            Runner::Pytest,
        ),
        ("ruff check . &&\n .venv/bin/pytest || true", Runner::Pytest),
        ("python3 -m coverage run -m pytest", Runner::Pytest),
        (
            "top=$(pwd)\nif [ -d a ]; then\n  for x in a b; do echo; done\nelse exit 1; fi\npytest",
            Runner::Pytest,
        ),
        ("./run.sh -x", Runner::Pytest),
        ("bash -euo pipefail -c 'sh run.sh'", Runner::Pytest),
        ("make", Runner::Unittest),
        ("make -s -j4 test", Runner::Unittest),
        ("npm test", Runner::Mocha),
        ("yarn jest", Runner::Jest),
        ("npx mocha --reporter=dot", Runner::Mocha),
        ("node --test", Runner::Node),
        ("bundle exec rspec --format documentation", Runner::Rspec),
        ("ruby -Ilib cart_test.rb", Runner::Minitest),
        ("php vendor/bin/phpunit", Runner::Phpunit),
        ("dotnet test", Runner::Dotnet),
    ] {
        assert_eq!(owed(script), [runner], "{script}");
    }
}

#[test]
fn one_that_may_not_start_or_may_print_elsewhere_owes_none() {
    for script in [
        "pytest --version",
        "pytest --collect-only -qq",
        "pytest -qq -s",
        "cd silent && pytest -q",
        "PYTEST_ADDOPTS='-p no:terminal' pytest",
        "pytest > log",
        "pytest &> log; true",
        "pytest | tail -n 1 | wc -l",
        "(pytest) > log",
        "{ pytest; } > log",
        "exec > log; pytest",
        "x=$(pytest)",
        "pytest &",
        "true || pytest",
        "test -d tests && pytest; true",
        "if false; then pytest; fi",
        "cat <<END\npytest\nEND",
        "exit 0; pytest",
        "if [ -z \"$DB\" ]; then exit 0; fi; pytest",
        "if true; then echo $(pwd); pytest; fi",
        "echo $(date) pytest",
        "pytest $(cat options)",
        "run() { pytest; }",
        "echo pytest",
        "uv run --with pytest python tool.py",
        "sh maybe.sh",
        "sh -n run.sh",
        "sh run.sh --version",
        "sh run.sh > log",
        "make lint",
        "make slow",
        "make -n test",
        "npm run json",
        "npm test -- --reporter xunit",
        "npm test --workspace a",
        "cd web && npm test",
        "node --test --test-reporter=junit",
        "rspec --format json",
        "ruby plain.rb",
        "phpunit --list-tests",
        "dotnet build",
        "cargo test --no-run",
    ] {
        assert_eq!(owed(script), [], "{script}");
    }
}

#[test]
fn each_run_owes_its_own_summary() {
    let one_run = Counted {
        runners: vec![(Runner::Pytest, 1)],
        ..Counted::default()
    };
    assert_eq!(
        invocations("pytest --version && pytest a").without_summary(&one_run),
        []
    );
    assert_eq!(
        invocations("pytest a && pytest b").without_summary(&one_run),
        [Runner::Pytest]
    );
}

#[test]
fn go_names_its_tests_unless_that_is_taken_back() {
    for (script, expected) in [
        ("go test ./...", Some(true)),
        ("GOFLAGS=-mod=mod go test -v", Some(true)),
        ("GOFLAGS=-mod=mod go test", Some(false)),
        ("go test -v=false", Some(false)),
        ("go test -list .", Some(false)),
        ("make -C go", Some(false)),
        ("mage test", None),
    ] {
        assert_eq!(invocations(script).is_go_verbose, expected, "{script}");
    }
}

#[test]
fn a_build_tool_owes_tests_only_when_asked_for_them() {
    for script in [
        "mvn package",
        "./mvnw verify -DskipTests",
        "gradle build -x test",
    ] {
        assert!(invocations(script).is_build_only(), "{script}");
    }
    for script in [
        "mvn test -DskipTests",
        "mvn verify",
        "./gradlew :app:check",
        "mvn package && mvn test",
        "cat log",
    ] {
        assert!(!invocations(script).is_build_only(), "{script}");
    }
}

#[test]
fn a_compilers_error_is_told_from_a_failing_test() {
    let recorded = |name: &str| {
        std::fs::read_to_string(format!(
            "{}/tests/fixtures/runners/recorded/{name}.log",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap()
    };
    for runner in ["cargo", "go", "maven", "gradle", "dotnet"] {
        assert!(
            signs::of_broken_build(&recorded(&format!("{runner}/unbuildable"))),
            "{runner}"
        );
        assert!(
            !signs::of_broken_build(&recorded(&format!("{runner}/default-broken"))),
            "{runner}"
        );
    }
}
