//! Bad input gets status 2, a cause, a place and a remedy, and stores nothing.

use serde_json::json;

use crate::support::World;

tests![
    bad_arguments_are_named,
    bad_files_are_named_with_their_line,
    a_store_inside_the_tree_is_refused
];

fn bad_arguments_are_named(world: &World) {
    world.commit();
    let cases: &[(&[&str], &str, &str)] = &[
        (&["run"], "invalid_check", "no check"),
        (&["run", "# only a comment"], "invalid_check", "check 1"),
        (&["run", "true :: :: :: soon"], "invalid_check", "soon"),
        (&["run", "true :: :: ../out"], "invalid_path", "../out"),
        (&["run", "true", "--output", "/etc"], "invalid_path", "/etc"),
        (
            &["run", "true", "--timeot", "1"],
            "invalid_usage",
            "--timeout",
        ),
        (
            &["run", "true", "--memory", "lots"],
            "invalid_usage",
            "lots",
        ),
        (&["run", "true", "--jobs", "0"], "invalid_usage", "--jobs"),
        (
            &["run", "true", "--expect-exit", "256"],
            "invalid_usage",
            "256",
        ),
        (
            &["run", "true", "--backend", "lxc"],
            "invalid_usage",
            "native",
        ),
        (
            &["run", "true", "--require", "node>20"],
            "invalid_usage",
            "node>=20",
        ),
        (&["run", "true", "--env", "A B=1"], "invalid_usage", "A B"),
        (&["run", "true", "--env", "UNSET"], "invalid_usage", "UNSET"),
        (
            &["run", "true", "--policy", "stirct"],
            "invalid_policy",
            "Did you mean `strict`?",
        ),
        (
            &["run", "true", "--policy", "/dev/zero"],
            "invalid_policy",
            "1 MiB",
        ),
        (
            &["run", "true", "--rev", "nowhere"],
            "invalid_revision",
            "nowhere",
        ),
        (&["-C", "nowhere", "run", "true"], "invalid_path", "nowhere"),
        (&["-C", "top.txt", "run", "true"], "invalid_path", "top.txt"),
        (&["capture", "--tar", "nowhere"], "invalid_tar", "nowhere"),
        (&["capture", "--tar", "src"], "invalid_tar", "src"),
        (&["show", "%' OR 1"], "invalid_id", "not an id"),
        (&["show", "abc"], "not_found", "abc"),
        (&["image", "import", "top.txt"], "invalid_image", "top.txt"),
        (&["image", "remove", "nothing"], "not_found", "nothing"),
        (&["logs", "abc", "--grep", "("], "invalid_usage", "--grep"),
        (
            &["request", "create", "--snapshot", "abc", "true"],
            "not_found",
            "abc",
        ),
        (
            &["receipt", "verify", ".", "--key", "top.txt"],
            "invalid_key",
            "top.txt",
        ),
    ];
    for (arguments, code, named) in cases {
        world.proctor(arguments).invalid(code).says(named);
        assert_eq!(world.plain(arguments).exits(2).stdout, "");
    }
    world.proctor(&["list"]).has("/requests", json!([]));
    assert!(!world.store.join("objects").exists());
}

fn bad_files_are_named_with_their_line(world: &World) {
    let projects: [(&[u8], &str); 6] = [
        (b"[checks.a]\ncommand = 'true'\ntimeout = 'soon'", "line 3"),
        (b"\n[checks.a]\npurpose = 'no command'", "line 2"),
        (b"[checks.a]\ncommand = 5", "line 2"),
        (b"[checks.a]\n# caf\xe9\n", "line 2"),
        ("[checks.a]\ncommand = “true”".as_bytes(), "curly quotes"),
        (
            b"[checks.build]\ncommand = 'true'\nneeds = ['biuld']",
            "Did you mean `build`?",
        ),
    ];
    for (text, named) in projects {
        world.write("proctor.toml", text);
        world
            .run(&[])
            .invalid("invalid_config")
            .says("proctor.toml")
            .says(named);
    }
    let policy = world.policy("[limits]\n\nmemroy = '1G'");
    world
        .run(&["true", "--policy", &policy])
        .invalid("invalid_policy")
        .says("policy.toml, line 3")
        .says("Did you mean `memory`?");
}

fn a_store_inside_the_tree_is_refused(world: &World) {
    world.set("PROCTOR_HOME", "state/proctor");
    world
        .run(&["true"])
        .invalid("invalid_path")
        .says("PROCTOR_HOME");
    assert!(!world.tree.join("state").exists());
}
