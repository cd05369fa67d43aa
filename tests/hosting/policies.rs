//! Which policy holds for a team.

use serde_json::json;

use super::server::Server;
use crate::support::{World, eventually};

tests![
    a_lost_policy_refuses_the_team_until_an_admin_decides,
    a_store_without_notes_tells_which_teams_had_a_policy,
    queued_requests_wait_for_a_lost_policy,
    a_team_can_only_tighten_the_servers_policy,
    a_server_with_no_policy_sets_no_floor,
    the_floor_holds_for_queued_requests,
    an_emptied_floor_refuses_every_team,
];

const APPROVAL: &str = "[admission]\napproval = 'always'";

fn a_lost_policy_refuses_the_team_until_an_admin_decides(world: &World) {
    let server = Server::start(world, &[]);
    let losses = [
        ("rm a.toml", "has gone"),
        ("rm -r ../policies", "has gone"),
        ("ln -sf nowhere a.toml", "link to nothing"),
        (": > a.toml", "states no setting"),
        (
            "printf '# Ours.\\n[admission]\\n' > a.toml",
            "states no setting",
        ),
    ];
    for (loss, problem) in losses {
        server.set_policy(APPROVAL);
        server
            .cli("ann", &["run", "true"])
            .blocked("approval_required");
        world
            .proctor(&["team", "inherit", "--team", "a"])
            .invalid("invalid_policy");
        world.sh(&format!("cd ../../store/policies && {loss}"));
        server.cli("ann", &["run", "true"]).exits(3).says(problem);
        server.stop();
        server.restart();
        server.cli("other", &["run", "true"]).passes();
        assert!(
            server.log().contains("The team a is refused"),
            "{}",
            server.log()
        );
        let refused = server
            .cli("ann", &["run", "true"])
            .exits(3)
            .says(problem)
            .never_says("/store");
        super::follow(world, refused.text("/error/remedy")).exits(0);
        server
            .cli("ann", &["run", "true"])
            .passes()
            .has("/policy/name", "default");
    }
}

fn a_store_without_notes_tells_which_teams_had_a_policy(world: &World) {
    let server = Server::start(world, &[]);
    server.set_policy("[limits]\nchecks = 1");
    for member in ["ann", "other"] {
        server.cli(member, &["run", "true"]).passes();
    }
    server.stop();
    world.sh("cd ../../store && rm -rf policies teams/*/*-policy");
    server.restart();
    server
        .cli("ann", &["run", "true", "false"])
        .exits(3)
        .says("has gone");
    server.cli("other", &["run", "true"]).passes();
}

fn queued_requests_wait_for_a_lost_policy(world: &World) {
    let server = Server::start(world, &["--jobs", "1"]);
    server.set_policy("[limits]\nchecks = 1");
    let waiting = server.queue_and_crash(json!({ "checks": ["true"] }));
    world.sh("mv ../../store/policies ../policies");
    server.restart();
    server.cli("other", &["run", "true"]).passes();
    world
        .proctor(&["--team", "a", "show", &waiting])
        .outcomes(&["not_run"]);
    world.sh("mv ../policies ../../store/policies");
    server.settled(&waiting).has("/verdict", "pass");
}

fn a_team_can_only_tighten_the_servers_policy(world: &World) {
    let server = Server::start(world, &["--policy", "strict"]);
    let lax = "[admission]\nrequire_image = false\n[limits]\nchecks = 99\nmax_timeout = '5s'\n[gate]\nallow_base = true";
    for text in ["[hosting]\nqueued = 5", lax] {
        server.set_policy(text);
        server
            .cli("ann", &["run", "true"])
            .refused("policy_denied")
            .says("require_image");
    }
    server
        .get("ann", "/api/v1/me")
        .has("/policy/settings/limits/checks", 8)
        .has("/policy/settings/gate/allow_base", false);
    server
        .cli("ann", &["run", "true", "--timeout", "6s"])
        .refused("policy_denied")
        .says("max_timeout");
    world
        .plain(&["team", "policy", "--team", "a"])
        .says("above the server's strict")
        .says("limits.checks: was 99, now 8");
}

fn a_server_with_no_policy_sets_no_floor(world: &World) {
    let server = Server::start(world, &[]);
    server.set_policy("[limits]\nmax_timeout = '9h'");
    server
        .cli("ann", &["run", "true", "--timeout", "8h"])
        .passes();
    world.sh("cp ../../store/policies/{a,B}.toml");
    server.stop();
    server.restart();
    eventually("the warning", || {
        server
            .log()
            .contains("B.toml is no team's policy")
            .then_some(())
    });
}

fn the_floor_holds_for_queued_requests(world: &World) {
    let floor = world.policy("[limits]\nprocesses = 500");
    let server = Server::start(world, &["--jobs", "1", "--policy", &floor]);
    let ask = || json!({ "checks": ["true"], "timeout": "1h" });

    // It was admitted under the server's policy, and the team has one of its own by the time that it runs.
    let waiting = server.queue_and_crash(ask());
    server.set_policy("[setup]\nnetwork = 'deny'");
    server.restart();
    server
        .settled(&waiting)
        .outcomes(&["blocked"])
        .says("setup.network");

    let waiting = server.queue_and_crash(ask());
    server.restart();
    server.settled(&waiting).has("/verdict", "pass");

    for (raised, setting) in [
        ("processes = 400", "limits.processes"),
        ("max_timeout = '30m'", "limits.max_timeout"),
    ] {
        let waiting = server.queue_and_crash(ask());
        world.policy(&format!("[limits]\n{raised}"));
        server.restart();
        server
            .settled(&waiting)
            .has("/checks/0/blocker/code", "environment_mismatch")
            .says(setting);
    }

    // The operator's own commands apply the same policy.
    let create = [
        "request",
        "create",
        "--snapshot",
        &server.capture("ann"),
        "true",
    ];
    let [first, second] = [1, 2].map(|_| server.cli("ann", &create).exits(0).id());
    world
        .proctor(&["--team", "a", "request", "run", &first])
        .passes();
    world.policy("[limits]\nprocesses = 300");
    world
        .proctor(&["--team", "a", "request", "run", &second])
        .blocked("environment_mismatch");
}

fn an_emptied_floor_refuses_every_team(world: &World) {
    let floor = world.policy(APPROVAL);
    let server = Server::start(world, &["--policy", &floor]);
    world.policy("");
    let refused = server.cli("other", &["run", "true"]).exits(3);
    super::follow(world, refused.text("/error/remedy"))
        .exits(2)
        .says("states no setting");
    server.stop();
    server.refuses_to_start().says("states no setting");
    world.policy(APPROVAL);
    server.restart();
    eventually("the policy", || {
        (server.get("other", "/api/v1/me").status == 200).then_some(())
    });
}
