//! Real toolchains, on small projects that have tripped other runners.

use crate::support::World;

tests![
    an_editable_install_imports_the_capture,
    a_warm_cache_never_goes_stale,
    tools_may_create_entries_in_the_projects_root,
    home_caches_are_copy_on_write_and_hold_no_credentials,
    npm_installs_a_locked_project_and_runs_its_tests,
    git_works_on_request_on_a_made_up_repository,
];

fn an_editable_install_imports_the_capture(world: &World) {
    // The environment is not ignored, and this line is all that an editable install is.
    world.sh("echo 'answer = 41' > src/library.py && git init -q && python3 -m venv --without-pip .venv && rm -f .venv/.gitignore
        cd .venv/lib/python*/site-packages && echo $OLDPWD/src > editable.pth && echo 'x = 1' > installed.py && $OLDPWD/.venv/bin/python -m compileall -q .");
    let check = "python -v -c 'import installed, library; assert library.answer == 42' 2>&1 | grep -e 'installed.*matches' -e Error";
    let broken = world
        .create(&[check, "--allow-changed"])
        .has("/snapshot/files", 3)
        .has("/environment/layers/0/paths/0", ".venv")
        .id();
    world.sh("echo 'answer = 42' > src/library.py");
    world
        .proctor(&["request", "run", &broken])
        .outcomes(&["failed"])
        .says("AssertionError");
    // The dependency's compiled form is still valid in the sandbox.
    world.run(&[check]).passes().says("matches");
}

/// `hex` is one of proctor's own dependencies, so it is in the Cargo home.
fn write_crate(world: &World, answer: u8) {
    world.write(
        "Cargo.toml",
        "[package]\nname = 'shop'\nversion = '0.1.0'\nedition = '2021'\n[dependencies]\nhex = '0.4'",
    );
    world.write(
        "src/lib.rs",
        format!("#[test]\nfn answer() {{ assert_eq!(hex::encode([{answer}]), \"2a\"); }}"),
    );
    world.write("src/main.rs", "fn main() { std::process::exit(1) }");
    world.sh("touch -d 2001-01-01 src/*.rs Cargo.toml");
}

fn a_warm_cache_never_goes_stale(world: &World) {
    write_crate(world, 42);
    world.sh("echo target > .gitignore && cargo generate-lockfile --offline");
    for (answer, outcome) in [(42, "succeeded"), (43, "failed"), (42, "succeeded")] {
        write_crate(world, answer);
        let ran = world
            .run(&["--again"])
            .outcomes(&[outcome])
            .has("/checks/0/layers/0/kind", "warm_cache");
        assert!(
            ran.tail().contains("Compiling shop") && !ran.tail().contains("Compiling hex"),
            "{ran}"
        );
    }
    // Nothing that was built from the empty stand-ins is there to be run.
    world
        .run(&["! find target -type f -perm -100 | grep . && cargo build && ! target/debug/shop"])
        .passes();
    let cold = world
        .run(&["--policy", &world.policy("[setup]\nwarm_caches = false")])
        .passes()
        .says("Compiling hex");
    cold.has("/checks/0/layers", serde_json::json!([]));
}

fn tools_may_create_entries_in_the_projects_root(world: &World) {
    write_crate(world, 42);
    world
        .run(&["cargo test --lib"])
        .passes()
        .says("\"Cargo.lock\"");
    world.write("test_it.py", "def test_it():\n    assert True\n");
    world
        .run(&["/usr/bin/python3 -m pytest --cov=."])
        .passes()
        .says("1 passed")
        .says("\".coverage\"");
    // As nyc does.
    world.run(&[r#"node -e 'for (const made of [".nyc_output", "coverage"]) require("fs").mkdirSync(made)'"#]).passes();
}

fn home_caches_are_copy_on_write_and_hold_no_credentials(world: &World) {
    world.sh("mkdir -p ~/.cargo/registry/cache ~/.npm/_cacache && echo crate > ~/.cargo/registry/cache/x && touch ~/.cargo/credentials.toml ~/.npmrc
        echo 'token = \"x\"' > ~/.cargo/config.toml && touch Cargo.toml && echo {} > package.json");
    world.set("CARGO_HOME", &world.path("home/.cargo"));
    let script = "cd $CARGO_HOME && pwd && cat registry/cache/x && echo changed > registry/cache/x && touch ~/.npm/_cacache/new &&
        echo $(ls -A) $CARGO_NET_OFFLINE $npm_config_offline && test ! -e ~/.npmrc";
    assert_eq!(
        world.run(&[script]).passes().tail(),
        format!("{}\ncrate\nregistry true true\n", world.path("home/.cargo"))
    );
    assert_eq!(
        world.sh("cat ~/.cargo/registry/cache/x; ls ~/.npm/_cacache"),
        "crate"
    );
}

fn npm_installs_a_locked_project_and_runs_its_tests(world: &World) {
    world.write(
        "../package/package.json",
        r#"{ "name": "answer", "version": "1.0.0" }"#,
    );
    world.write("../package/index.js", "module.exports = 42;");
    world.write(
        "package.json",
        r#"{ "scripts": { "test": "node --test" }, "dependencies": { "answer": "file:answer.tgz" } }"#,
    );
    world.write(
        "it.test.js",
        "require('node:test')('it', () => require('assert').equal(require('answer'), 42));",
    );
    world.sh("tar -C .. -czf answer.tgz package && npm install --offline --package-lock-only");
    world
        .run(&["--no-setup"])
        .exits(1)
        .finds("dependencies_missing");
    let offline = world.policy("[setup]\nnetwork = 'deny'");
    world
        .run(&["--policy", &offline])
        .passes()
        .says("pass 1")
        .has("/checks/0/layers/0/paths/0", "node_modules");
}

fn git_works_on_request_on_a_made_up_repository(world: &World) {
    let real = world.commit();
    world.sh("git remote add origin https://example.invalid/private.git && echo new > untracked");
    let check =
        "git ls-files && git status --porcelain && git remote && git rev-parse HEAD :: :: src";
    let ran = world.run(&[check, "--git"]).passes();
    world
        .run(&[check])
        .passes()
        .has("/checks/0/output/tail", ran.tail());
    assert!(
        ran.tail().starts_with("a.txt\n") && ran.tail().len() == 47 && !ran.tail().contains(&real),
        "{ran}"
    );
}
