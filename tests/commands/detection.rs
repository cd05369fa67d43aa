//! Finding a project's command, and helping to write `proctor.toml`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::World;

tests![
    each_ecosystems_command_is_found_with_its_source,
    the_nearest_project_is_the_one_meant,
    a_project_file_in_a_subfolder_is_not_silently_passed_over,
    a_malformed_manifest_is_named_and_stores_nothing,
    init_declares_what_it_detects_and_offers_the_rest,
    the_schema_has_exactly_the_keys_that_are_read,
    completions_are_a_working_script,
];

const NODE: (&str, &str) = (
    "package.json",
    "\u{feff}{ \"scripts\": { \"test\": \"jest\" } }",
);
const MAKE: (&str, &str) = ("Makefile", "FLAGS := test:x\r\nall check: main\r\n");

fn each_ecosystems_command_is_found_with_its_source(world: &World) {
    let placeholder = (
        "package.json",
        r#"{ "scripts": { "test": "echo \"Error: no test specified\" && exit 1" } }"#,
    );
    // The command comes from the first file.
    let projects: &[(&[(&str, &str)], &str)] = &[
        (&[NODE], "npm test"),
        (&[("pnpm-lock.yaml", ""), NODE], "pnpm test"),
        (&[("yarn.lock", ""), NODE], "yarn test"),
        (&[("Cargo.toml", "[package]"), MAKE], "cargo test"),
        (&[("pyproject.toml", "")], "python3 -m pytest"),
        (&[("uv.lock", ""), ("pyproject.toml", "")], "uv run pytest"),
        (&[("go.mod", "")], "go test ./..."),
        (&[("pom.xml", "")], "mvn --offline test"),
        (
            &[("gradlew", ""), ("build.gradle.kts", "")],
            "./gradlew --offline test",
        ),
        (&[("Shop.sln", "")], "dotnet test"),
        (&[MAKE, placeholder], "make check"),
        (&[("Makefile", "check: lint test\ntest:\n")], "make test"),
        (
            &[("Makefile", "test: test.o\ncheck: test\n\t./test\n")],
            "make check",
        ),
    ];
    for (files, command) in projects {
        world.sh("find . -mindepth 1 -delete");
        files
            .iter()
            .for_each(|(name, text)| world.write(name, text));
        world
            .create(&[])
            .has("/checks/0/command", *command)
            .has("/checks/0/purpose", format!("detected from {}", files[0].0));
    }
}

fn the_nearest_project_is_the_one_meant(world: &World) {
    world.write("Makefile", "test:\n\t@cat top.txt\n");
    world.write("tool/Makefile", "test:\n\t@echo tool\n");
    world.commit();
    assert_eq!(
        world
            .run(&["-C", "src"])
            .passes()
            .has("/checks/0/cwd", ".")
            .tail(),
        "top\n"
    );
    assert_eq!(
        world
            .run(&["-C", "tool"])
            .passes()
            .has("/checks/0/purpose", "detected from tool/Makefile")
            .tail(),
        "tool\n"
    );
}

fn a_malformed_manifest_is_named_and_stores_nothing(world: &World) {
    for (name, text) in [
        ("package.json", "{\n\"scripts\": }"),
        ("Cargo.toml", "[package]\nname = shop"),
    ] {
        world.write(name, text);
        world
            .run(&[])
            .invalid("invalid_manifest")
            .says(name)
            .says("line 2");
    }
    assert!(!world.store.join("objects").exists());
}

fn init_declares_what_it_detects_and_offers_the_rest(world: &World) {
    world.write("Makefile", "test:\n\ttrue\n");
    world.write("AGENTS.md", "Edit `src/test.c`, then:\n```sh\n$ make lint  # style\nmake test\n```\nNever `rm -r tests`. Try `npm run \"type check\"`.");
    world.proctor(&["init"]).exits(0);
    let written = world.sh("cat proctor.toml");
    let offered: Vec<_> = written
        .lines()
        .filter_map(|line| line.strip_prefix("# command = "))
        .collect();
    assert_eq!(offered, ["\"make lint\"", "'npm run \"type check\"'"]);
    world
        .run(&[])
        .passes()
        .outcomes(&["succeeded"])
        .has("/checks/0/name", "test");
    world.proctor(&["init"]).invalid("invalid_path");

    // Every comment that is an offer must work when it is taken up.
    world.sh("sed -i -E 's/^# (\\[|[a-z]+ = )/\\1/; /^image/d' proctor.toml");
    world
        .create(&[])
        .outcomes(&["not_run"; 3])
        .has("/environment/workspace", "overlay");
}

fn the_schema_has_exactly_the_keys_that_are_read(world: &World) {
    let schema: Value =
        serde_json::from_str(include_str!("../../docs/proctor.schema.json")).unwrap();
    let tables = [
        ("", ""),
        ("[environment]", "/properties/environment"),
        ("[setup]", "/properties/setup"),
        ("[checks.a]", "/properties/checks/additionalProperties"),
        (
            "[checks.a.warm]",
            "/properties/checks/additionalProperties/properties/warm",
        ),
    ];
    for (table, pointer) in tables {
        world.write("proctor.toml", format!("{table}\nunknown = 1"));
        let ran = world.run(&[]).invalid("invalid_config");
        let read: BTreeSet<_> = ran
            .text("/error/message")
            .split('`')
            .skip(3)
            .step_by(2)
            .collect();
        assert_eq!(
            read,
            schema.pointer(pointer).unwrap()["properties"]
                .as_object()
                .unwrap()
                .keys()
                .map(String::as_str)
                .collect()
        );
    }
}

fn completions_are_a_working_script(world: &World) {
    world.write(
        "../completions",
        world.plain(&["completions", "bash"]).exits(0).stdout,
    );
    let complete = "set +u; source ../completions; COMP_WORDS=(proctor run --fail); COMP_CWORD=2; _proctor proctor --fail run; echo $COMPREPLY";
    assert_eq!(world.sh(complete), "--fail-fast");
}

fn a_project_file_in_a_subfolder_is_not_silently_passed_over(world: &World) {
    world.write("Makefile", "test:\n\ttrue\n");
    world.write("src/proctor.toml", "[checks.unit]\ncommand = 'false'\n");
    world.commit();
    world
        .proctor(&["-C", "src", "run"])
        .exits(2)
        .says("src/proctor.toml is not read");
    world.proctor(&["-C", "src", "run", "cat a.txt"]).passes();
}
