//! Dependency folders, ignored files, artifacts and the shell, on every backend.

use std::io::Write as _;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Ran, SECRET, World};

tests![
    dependency_folders_are_copy_on_write_nested_ones_too,
    a_tampered_dependency_is_another_environment,
    tracked_files_never_count_as_dependencies,
    a_deleted_folder_does_not_hide_dependencies,
    include_carries_an_ignored_file_and_a_failure_names_it,
    declared_outputs_are_kept_from_failed_checks_too,
    artifacts_are_bounded_and_hold_no_credential,
    a_shell_opens_in_the_requests_environment_and_makes_no_evidence,
];

fn install_modules(world: &World) {
    world.sh("printf 'node_modules\\ndist\\n' > .gitignore && mkdir -p node_modules/{left,.bin,empty} packages/p/node_modules/nested
        echo left > node_modules/left/index.js && ln -s ../left/index.js node_modules/.bin/left
        echo {} > packages/p/package.json && echo nested > packages/p/node_modules/nested/index.js
        mkdir -p src/tool/node_modules/deep && touch src/tool/main src/tool/node_modules/deep/index.js
        echo //host/:_authToken=abc > node_modules/left/.npmrc");
    world.commit();
}

fn dependency_folders_are_copy_on_write_nested_ones_too(world: &World) {
    install_modules(world);
    let script = "cat node_modules/.bin/left packages/p/node_modules/nested/index.js && test -d node_modules/empty && test ! -e node_modules/left/.npmrc &&
        mkdir node_modules/.vite-temp packages/p/node_modules/.cache packages/p/dist src/tool/node_modules/.cache && echo x > node_modules/left/index.js";
    let ran = world
        .run(&[script, script, "--jobs", "1"])
        .passes()
        .has("/snapshot/files", 5)
        .has("/snapshot/withheld", json!(["node_modules/left/.npmrc"]));
    let ran = ran.writes(&[
        "modified node_modules",
        "added packages/p/dist",
        "modified packages/p/node_modules",
        "modified src/tool/node_modules",
    ]);
    assert_eq!(
        ran.has("/environment/layers/0/kind", "installed")
            .text("/checks/1/output/tail"),
        "left\nnested\n"
    );
    assert_eq!(
        world.sh("cat node_modules/left/index.js; ls -A packages/p/node_modules"),
        "left\nnested"
    );
}

fn a_tampered_dependency_is_another_environment(world: &World) {
    install_modules(world);
    let check = ["cat node_modules/left/index.js"];
    let before = world.run(&check).passes();
    world.sh("mkdir node_modules/.cache && touch node_modules/.cache/noise");
    world.run(&check).has("/reused", true);
    world.sh("echo evil > node_modules/left/index.js");
    let after = world
        .run(&check)
        .has("/reused", false)
        .has("/snapshot/id", before.text("/snapshot/id"));
    assert_ne!(
        after.text("/environment/digest"),
        before.text("/environment/digest")
    );
    assert_eq!(after.tail(), "evil\n");
    assert_eq!(
        world
            .run(&[check[0], "--rev", "HEAD", "--again"])
            .passes()
            .tail(),
        "evil\n"
    );
}

fn tracked_files_never_count_as_dependencies(world: &World) {
    install_modules(world);
    world.sh("git add -f node_modules/left/index.js");
    let ran = world
        .run(&[
            "echo x > node_modules/left/index.js",
            "mkdir node_modules/.temp",
        ])
        .has("/snapshot/files", 6);
    ran.outcomes(&["failed", "succeeded"]);
}

fn a_deleted_folder_does_not_hide_dependencies(world: &World) {
    world.sh("mkdir many && cd many && touch $(seq 100)");
    install_modules(world);
    let check = ["cat packages/p/node_modules/nested/index.js"];
    world.run(&check).passes();
    world.sh("rm packages/p/package.json");
    world.run(&check).passes();
}

fn include_carries_an_ignored_file_and_a_failure_names_it(world: &World) {
    world.sh("printf '_version.py\\ngen/\\n' > .gitignore && echo v1 > src/_version.py && mkdir -p gen/a && echo g > gen/a/kept && touch gen/other");
    world.commit();
    world
        .run(&["cat src/_version.py"])
        .exits(1)
        .finds("ignored_files")
        .says("src/_version.py.");
    world.write("proctor.toml", "[environment]\ninclude = ['gen/a']");
    let ran = world
        .run(&[
            "cat src/_version.py gen/a/kept && test ! -e gen/other",
            "--include",
            "_version.py",
        ])
        .passes();
    let id = ran
        .has(
            "/snapshot/included",
            json!(["gen/a/kept", "src/_version.py"]),
        )
        .has("/applicability", "unchanged")
        .id();
    world.sh("echo v2 > src/_version.py");
    world
        .proctor(&["show", &id])
        .has("/applicability", "changed");
}

fn declared_outputs_are_kept_from_failed_checks_too(world: &World) {
    let script = "mkdir -p out/deep && echo report > a-first && ln a-first out/deep/r.xml && echo run > out/tool && chmod +x out/tool && ln -s /etc/passwd out/link; exit 1";
    let ran = world
        .run(&[script, "--output", "out"])
        .exits(1)
        .finds("artifacts_omitted")
        .says("out/link (a link)");
    let ran = ran.has(
        "/checks/0/artifacts/0/sha256",
        &world.sh("echo report | sha256sum")[..64],
    );
    world
        .proctor(&["artifacts", &ran.id(), "--out", "../got"])
        .has("/files", json!(["out/deep/r.xml", "out/tool"]))
        .exits(0);
    assert_eq!(
        world.sh("cd ../got && test -x out/tool && cat out/deep/r.xml"),
        "report"
    );
    world.sh("echo mine > ../got/out/tool");
    world
        .proctor(&["artifacts", &ran.id(), "--out", "../got"])
        .invalid("invalid_path");
    world
        .proctor(&["receipt", "export", &ran.id(), "--out", "../bundle"])
        .exits(0);
    let digest = ran.text("/checks/0/artifacts/0/sha256");
    world.sh(&format!(
        "cut -d'\"' -f8 ../bundle/receipt.json | base64 -d | grep -c {digest}"
    ));
}

fn artifacts_are_bounded_and_hold_no_credential(world: &World) {
    world.set("DEPLOY_TOKEN", SECRET);
    let (start, end) = SECRET.split_at(9);
    let script = format!(
        "mkdir out; seq 1000 > out/large; echo ok > out/small; a={start}; echo ${{a}}{end} > out/leak"
    );
    let ran = world
        .run(&[
            &script,
            "--output",
            "out",
            "--policy",
            &world.policy("[limits]\nartifacts = 100"),
        ])
        .passes();
    let ran = ran
        .says("out/large (past `limits.artifacts`)")
        .says("out/leak (holds a protected value)");
    assert_eq!(
        ran.has("/checks/0/artifacts/0/path", "out/small").json["checks"][0]["artifacts"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(world.stored_files_with(SECRET), "");
}

fn a_shell_opens_in_the_requests_environment_and_makes_no_evidence(world: &World) {
    let id = world
        .run(&["true :: :: src", "--env", "WHICH=this-one"])
        .id();
    world.sh("echo two > src/a.txt");
    let mut shell = world
        .command(&world.binary)
        .args(["shell", &id])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let typed = "test -t 0 && echo $WHICH-$(cat a.txt); echo x > a.txt || echo refused-$((6 * 7)); exit 9\n";
    shell
        .stdin
        .as_ref()
        .unwrap()
        .write_all(typed.as_bytes())
        .unwrap();
    let _keyboard = shell.stdin.take();
    Ran::from(shell.wait_with_output().unwrap())
        .says("this-one-one")
        .says("refused-42")
        .never_says("\x1e")
        .exits(9);
    assert_eq!(
        world.proctor(&["list"]).json["requests"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}
