//! Repositories that hold several projects.

use crate::support::{Ran, World};

tests![
    each_project_gets_one_check,
    no_project_is_dropped_unseen,
    each_python_project_has_its_own_environment,
    init_declares_every_project_and_offers_what_ci_runs,
];

const NODE: &str = r#"{ "scripts": { "test": "node --test" } }"#;

fn write_projects(world: &World) {
    for (path, text) in [
        ("Cargo.toml", "[workspace]\nmembers = ['crates/core']"),
        ("Makefile", "test:\n\tcargo test\n"),
        ("pyproject.toml", "[tool.ruff]"),
        ("crates/core/Cargo.toml", "[package]\nname = 'core'"),
        ("web ui/package.json", NODE),
        ("web ui/Makefile", "test:\n\tnpm test\n"),
        ("services/api/go.mod", "module api"),
        ("services/api/api_test.go", "package api"),
        ("services/api/plugin/go.mod", "module plugin"),
        ("services/api/plugin/plugin_test.go", "package plugin"),
        ("services/tool/go.mod", "module tool"),
        ("examples/demo/package.json", NODE),
        ("web ui/stub/package.json", "{"),
    ] {
        world.write(path, text);
    }
    world.commit();
}

fn checks(ran: &Ran) -> Vec<String> {
    let all = ran.json["checks"]
        .as_array()
        .unwrap_or_else(|| panic!("{ran}"));
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    all.iter()
        .map(|check| text(&check["cwd"]) + ": " + &text(&check["command"]))
        .collect()
}

const ALL: [&str; 4] = [
    ".: cargo test",
    "web ui: npm test",
    "services/api: go test ./...",
    "services/api/plugin: go test ./...",
];

fn each_project_gets_one_check(world: &World) {
    write_projects(world);
    assert_eq!(checks(&world.create(&["--no-setup"])), ALL);
    assert_eq!(
        checks(&world.create(&["--no-setup", "-C", "web ui"])),
        ALL[1..2]
    );
    world.sh("rm Cargo.toml Makefile pyproject.toml");
    assert_eq!(
        checks(&world.create(&["--no-setup", "-C", "services"])),
        ALL[2..]
    );
    // It knows its projects better.
    world.write("Makefile", "test:\n\ttrue\n");
    assert_eq!(checks(&world.create(&[])), [".: make test"]);
}

fn no_project_is_dropped_unseen(world: &World) {
    write_projects(world);
    world.sh("sed -i '1i [package]' Cargo.toml");
    assert_eq!(
        checks(&world.create(&["--no-setup"]))[0],
        ".: cargo test --workspace"
    );
    for manifest in ["other/package.json", "package.json"] {
        world.write(manifest, "{,}");
        world.run(&[]).exits(2).says(manifest);
    }
}

fn each_python_project_has_its_own_environment(world: &World) {
    world.sh("for name in a b; do mkdir $name && (cd $name && python3 -m venv --without-pip .venv && touch main.py &&
        echo \"print('$name')\" > $(echo .venv/lib/*/site-packages)/which.py); done");
    let ran = world
        .run(&["python3 -m which :: :: a", "python3 -m which :: :: b"])
        .passes();
    ran.has("/checks/0/output/tail", "a\n")
        .has("/checks/1/output/tail", "b\n");
}

fn init_declares_every_project_and_offers_what_ci_runs(world: &World) {
    write_projects(world);
    world.write(".github/workflows/ci.yml", "\u{feff}on: push\r\njobs:\r\n  web:\r\n    defaults: { run: { working-directory: web ui } }\r
    steps:\r\n      - uses: ./setup\r\n      - run: |\r\n          npm install --save-dev test\r\n          npm run lint\r\n          npm test\r
      - run: cargo test ${{ matrix.flags }}\r\n");
    world.write(
        ".gitlab-ci.yml",
        "stages: [test]\nunit:\n  script:\n    - cargo clippy\n",
    );
    world.write(".github/workflows/broken.yml", "jobs: [");
    world.proctor(&["init"]).exits(0);
    assert_eq!(checks(&world.create(&["--no-setup"])), ALL);
    world.sh(r"sed -i -E 's/^# (\[|command|cwd)/\1/' proctor.toml");
    let offered = [
        ".: python3 -m pytest",
        ".: make test",
        "web ui: npm run lint",
        ".: cargo clippy",
    ];
    assert_eq!(checks(&world.create(&["--no-setup"]))[4..], offered);
}
