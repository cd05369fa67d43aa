//! No protected credential is stored, shown or handed to a sandbox.

use serde_json::json;

use crate::support::{SECRET, World, github_token, private_key};

tests![
    a_credential_in_a_request_refuses_it_and_stores_nothing,
    a_protected_value_in_a_file_refuses_the_capture,
    credential_files_and_remotes_reach_nothing,
    lookalikes_are_not_refused,
    output_is_redacted_however_it_is_printed,
];

fn a_credential_in_a_request_refuses_it_and_stores_nothing(world: &World) {
    world.set("DEPLOY_TOKEN", SECRET);
    let token = github_token();
    let in_command = format!("echo {SECRET}");
    let in_purpose = format!("true :: {SECRET}");
    let as_hex = format!("echo {}", hex::encode(SECRET));
    let as_value = format!("X={SECRET}");
    for arguments in [
        &[&*in_command][..],
        &[&in_purpose],
        &[&as_hex],
        &["true", "--env", &as_value],
        &["true", "--env", "DEPLOY_TOKEN"],
    ] {
        let ran = world
            .run(arguments)
            .refused("protected_credential")
            .outcomes(&["blocked"]);
        ran.says("DEPLOY_TOKEN")
            .says("allow_variables")
            .never_says(SECRET)
            .never_says(&hex::encode(SECRET));
    }
    world
        .run(&["--", "echo", &token])
        .refused("protected_credential")
        .says("GitHub token")
        .never_says(&token);
    world
        .run(&[&format!("echo {SECRET} :: :: :: soon")])
        .invalid("invalid_check")
        .never_says(SECRET);
    world
        .plain(&["run", "--timeout", SECRET])
        .exits(2)
        .never_says(SECRET);
    world.proctor(&["list"]).has("/requests", json!([]));
    assert!(!world.store.join("objects").exists() && world.stored_files_with(SECRET).is_empty());

    let policy = world.policy("[credentials]\nallow_variables = ['DEPLOY_*']");
    world
        .run(&[
            "test -n \"$DEPLOY_TOKEN\"",
            "--env",
            "DEPLOY_TOKEN",
            "--policy",
            &policy,
        ])
        .passes();
}

fn a_protected_value_in_a_file_refuses_the_capture(world: &World) {
    world.write("src/settings.py", format!("key = '{SECRET}'"));
    world.set("DEPLOY_TOKEN", SECRET);
    world
        .run(&["true"])
        .refused("protected_credential")
        .says("src/settings.py")
        .says("DEPLOY_TOKEN")
        .never_says(SECRET);
    assert_eq!(world.stored_files_with(SECRET), "");

    // Neither the stat cache nor an earlier capture lets a value through once it is protected.
    world.unset("DEPLOY_TOKEN");
    world.sh("sleep 0.1");
    let earlier = world.create(&["cat src/settings.py"]).id();
    world.set("DEPLOY_TOKEN", SECRET);
    world.proctor(&["capture"]).blocked("protected_credential");
    world
        .proctor(&["request", "run", &earlier])
        .blocked("protected_credential")
        .never_says(SECRET);
}

fn credential_files_and_remotes_reach_nothing(world: &World) {
    let token = github_token();
    world.commit();
    world.sh(&format!(
        "git remote add origin https://x:{token}@example.invalid/r.git && echo TOKEN={token} > .env"
    ));
    world.write(
        "web/.npmrc",
        format!("//example.invalid/:_authToken={token}"),
    );
    world.write("deploy_key", private_key());
    let ran = world
        .run(&["grep -r -e ghp_ -e PRIVATE . ; cat .env"])
        .exits(1)
        .never_says(&token);
    let ran = ran
        .has(
            "/snapshot/withheld",
            json!([".env", "deploy_key", "web/.npmrc"]),
        )
        .finds("files_withheld");
    assert!(!ran.tail().contains("redacted"));
    assert_eq!(
        world.stored_files_with(&token) + &world.stored_files_with("MC4CAQAwBQYDK2VwMC4C"),
        ""
    );
}

fn lookalikes_are_not_refused(world: &World) {
    world.set("GIT_AUTHOR_NAME", "Build Account");
    world.set("TOKEN_FILE", "/var/tmp/token");
    world.set("DB_PASSWORD", "postgres");
    world.write("tests/server.pem", private_key());
    world.write(
        "Cargo.lock",
        format!(
            "name = \"postgres\"\nchecksum = \"{}\"\n# Build Account",
            "9f86d081884c7d65".repeat(4)
        ),
    );
    world.commit();
    world.write(".env.example", "API_TOKEN=changeme");
    let ran = world
        .run(&["ls tests/server.pem .env.example Cargo.lock && echo pytest -k token postgres"])
        .passes();
    ran.has("/snapshot/withheld", json!([]))
        .never_says("redacted");
}

fn output_is_redacted_however_it_is_printed(world: &World) {
    world.set("DEPLOY_TOKEN", SECRET);
    let (start, end) = SECRET.split_at(9);
    let script = format!(
        "a={start}; b={end}; printf $a; sleep 0.3; echo $b; printf $a$b | base64; sleep 0.3; echo $a$b >&2; touch $a$b"
    );
    let ran = world
        .run(&[&script])
        .passes()
        .never_says(SECRET)
        .writes(&["added [redacted]"]);
    assert_eq!(ran.tail(), "[redacted]\n[redacted]\n[redacted]\n");
    assert_eq!(world.stored_files_with(SECRET), "");
}
