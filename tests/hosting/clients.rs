//! Real clients: the MCP SDK, schemathesis and Chromium. The scripts beside this file drive them.

use std::process::Command;

use super::server::Server;
use crate::judging::{fix, project};
use crate::support::{Ran, World};

tests![
    a_long_check_outlives_an_mcp_client_that_gives_up,
    the_mcp_sdk_drives_every_mode_on_the_local_store,
    the_mcp_sdk_drives_every_mode_on_a_server,
    schemathesis_finds_no_server_error,
    the_pages_work_in_a_browser,
];

#[track_caller]
fn script(mut python: Command, world: &World, name: &str, arguments: &[&str]) {
    python
        .arg(format!(
            "{}/tests/hosting/{name}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .args(arguments)
        .env("PROCTOR", &world.binary);
    Ran::from(python.output().unwrap()).exits(0);
}

fn with_tokens(server: &Server) -> Command {
    let mut python = server.command("ann", "python3");
    python.envs(
        server
            .tokens
            .iter()
            .map(|(name, token)| (format!("TOKEN_OF_{name}"), token)),
    );
    python
}

fn a_long_check_outlives_an_mcp_client_that_gives_up(world: &World) {
    script(
        world.command("python3"),
        world,
        "mcp_client.py",
        &["patience"],
    );
}

fn the_mcp_sdk_drives_every_mode_on_the_local_store(world: &World) {
    project(world);
    fix(world);
    world.set(
        "PROCTOR_POLICY",
        &world.policy("[judging]\nblind_review = true"),
    );
    script(world.command("python3"), world, "mcp_client.py", &["modes"]);
}

fn the_mcp_sdk_drives_every_mode_on_a_server(world: &World) {
    project(world);
    fix(world);
    let server = Server::start(world, &[]);
    server.set_policy("[judging]\nblind_review = true");
    script(with_tokens(&server), world, "mcp_client.py", &["modes"]);
}

fn schemathesis_finds_no_server_error(world: &World) {
    project(world);
    fix(world);
    let server = Server::start(world, &["--drain", "1s"]);
    // Whatever it makes up must stay in a native sandbox.
    server.set_policy("[admission]\nbackends = ['native']\n[limits]\nmax_timeout = '2s'\n[setup]\nnetwork = 'deny'");
    let ran = server
        .cli("ann", &["run", "--base", "HEAD", "--task", "t"])
        .passes();
    // With real names, its calls get past the lookups. A wait would only slow it.
    let parameters = format!(
        "[parameters]\nteam = 'a'\n'path.id' = '{}'\nwait = 0\n'body.snapshot' = '{}'\n",
        ran.id(),
        ran.text("/snapshot/id")
    );
    world.write("../schemathesis.toml", parameters);
    let mut schemathesis = world.command("schemathesis");
    schemathesis
        .current_dir(world.tree.parent().unwrap())
        .args([
            "run",
            &format!("http://{}/api/v1/openapi.json", server.address),
        ]);
    schemathesis.args([
        "--header",
        &format!("Authorization: Bearer {}", server.tokens["root"]),
    ]);
    schemathesis.args([
        "--checks",
        "not_a_server_error,response_schema_conformance,content_type_conformance,status_code_conformance",
    ]);
    let examples = std::env::var("PROCTOR_TEST_EXAMPLES").unwrap_or_else(|_| "12".to_owned());
    schemathesis.args([
        "--phases",
        "coverage,fuzzing",
        "--seed",
        "1",
        "--max-examples",
        &examples,
        "--suppress-health-check",
        "all",
    ]);
    Ran::from(schemathesis.output().unwrap()).exits(0);
    let log = server.log();
    assert!(
        log.contains(r#""status":201"#)
            && log.lines().count() > 300
            && !log.contains(r#""status":5"#),
        "{:.3000}",
        log
    );
}

fn the_pages_work_in_a_browser(world: &World) {
    world.set(
        "PATH",
        &format!(
            "/usr/bin:/bin:{}",
            world.sh("dirname $(command -v schemathesis)")
        ),
    );
    world.sh(concat!(
        "rm -r ./* && cp -r '",
        env!("CARGO_MANIFEST_DIR"),
        "'/examples/coupon/shop/. ."
    ));
    world.commit();
    let server = Server::start(world, &["--drain", "1s"]);
    let mut python = server.command(
        "ann",
        world.sh("dirname $(command -v schemathesis)") + "/python3",
    );
    python.envs(
        with_tokens(&server)
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    python.envs(std::env::var("PROCTOR_TEST_SCREENSHOTS").map(|folder| ("SCREENSHOTS", folder)));
    script(
        python,
        world,
        "browser.py",
        &[&world.path("store/policies/a.toml")],
    );
}
