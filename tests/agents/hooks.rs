//! The hooks that `init --agent` writes, called as each client's manual says.

use serde_json::json;

use super::client::Client;
use super::{BREAK, FIX, project_for, with_input};
use crate::hosting::server::Server;
use crate::judging::{gate_is, publish};
use crate::support::{World, eventually};

tests![
    a_turn_that_changed_nothing_stops_and_runs_nothing,
    a_turn_that_only_moves_an_absent_submodule_is_judged,
    a_change_is_judged_though_it_was_committed_or_its_turn_interrupted,
    an_agent_that_undoes_its_change_stops_and_the_person_is_told,
    gemini_cannot_renew_its_budget_or_its_starting_point,
    cursor_is_made_to_tell_the_person_and_then_stops,
    what_only_a_person_can_mend_lets_the_agent_go_at_once,
    a_person_is_reminded_until_the_work_is_verified_or_gone,
    a_long_suite_outlasts_the_hook_and_is_joined,
    a_teams_budget_holds_on_a_server,
    the_hook_that_only_asks_the_gate_ends_too,
    the_plugins_hook_leaves_other_projects_alone,
];

fn requests(world: &World) -> usize {
    world.proctor(&["list"]).json["requests"]
        .as_array()
        .unwrap()
        .len()
}

fn a_turn_that_changed_nothing_stops_and_runs_nothing(world: &World) {
    let client = Client::set_up(world, "codex");
    // The person's own work in progress is not the agent's to mend.
    world.sh(BREAK);
    assert_eq!(client.prompt().stdout, "");
    world.sh("mkdir .cache && echo '*' > .cache/.gitignore && git add -A");
    client.stops_in_silence();
    assert_eq!(requests(world), 0);
    world.sh("git stash -q && rm -r ~/.local/state/proctor/turns");
    client.stops_in_silence();
    world.sh("git stash pop -q");

    // With no word of where the turn began, whatever differs from the base is judged.
    for input in ["", "not JSON", r#"{"session_id": 7}"#] {
        world.sh("rm -r ~/.local/state/proctor/turns");
        with_input(world, &client.command, input).has("/decision", "block");
    }
}

fn a_turn_that_only_moves_an_absent_submodule_is_judged(world: &World) {
    let client = Client::set_up(world, "codex");
    client.prompt();
    world.sh(
        "mkdir library && git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),library",
    );
    client.is_sent_back("submodule");
}

fn a_change_is_judged_though_it_was_committed_or_its_turn_interrupted(world: &World) {
    let client = Client::set_up(world, "codex");
    client.prompt();
    world.sh(
        "cp -p convert.sh ../was && sed s/32/33/ ../was > convert.sh && touch -r ../was convert.sh",
    );
    client.prompt();
    client.is_sent_back("attempt 1 of 3");
    publish(world);
    client.is_sent_back("attempt 2 of 3");
}

fn an_agent_that_undoes_its_change_stops_and_the_person_is_told(world: &World) {
    let client = Client::set_up(world, "codex");
    client.prompt();
    world.write("tests/rounding.txt", "37 99\n");
    client.is_sent_back("attempt 1 of 3");
    world.sh("rm tests/rounding.txt");
    client.stops_saying("took its change back");
}

/// It sends the hook's own message through `BeforeAgent`, and clears `stop_hook_active` after a tool call.
fn gemini_cannot_renew_its_budget_or_its_starting_point(world: &World) {
    let client = Client::set_up(world, "gemini");
    client.prompt();
    world.sh(BREAK);
    for attempt in 1..3 {
        client.is_sent_back(&format!("attempt {attempt} of 3"));
        client.prompt();
    }
    client
        .stops_saying("NOT verified")
        .says("The check `unit` ended as failed: -40 C is -40 F");
    world.proctor(&["gate"]).exits(1);

    client.prompt();
    world.sh("echo '# More.' >> convert.sh");
    client.is_sent_back("attempt 1 of 3");
    world.sh(FIX);
    client.stops_saying("this change is verified");
    client.prompt();
    client.stops_in_silence();
}

fn cursor_is_made_to_tell_the_person_and_then_stops(world: &World) {
    let client = Client::set_up(world, "cursor");
    let stop = |status: &str, loops: u32| {
        let event = json!({ "hook_event_name": "stop", "conversation_id": "s", "status": status, "loop_count": loops });
        with_input(world, &client.command, &format!("\u{feff}{event}")).exits(0)
    };
    client.prompt().has("/continue", true);
    world.sh(BREAK);
    stop("aborted", 0).has("", json!({}));
    for (loops, words) in (0..).zip(["attempt 1 of 3", "attempt 2 of 3", "Tell the user"]) {
        assert!(
            stop("completed", loops)
                .text("/followup_message")
                .contains(words)
        );
        client.prompt();
    }
    world.sh("echo '# Against orders.' >> convert.sh");
    stop("completed", 3).has("", json!({}));

    world.write("../../home/.config/proctor/config.toml", "[");
    stop("completed", 0)
        .says("config.toml, line 1")
        .says("Tell the user");
    stop("completed", 1).has("", json!({}));
}

fn what_only_a_person_can_mend_lets_the_agent_go_at_once(world: &World) {
    let client = Client::set_up(world, "codex");
    let is_let_go = |words: &str| {
        client.prompt();
        world.sh("echo '# More.' >> convert.sh");
        client.stops_saying("NOT verified").says(words);
    };
    world.set("PROCTOR_POLICY", &world.policy("gate.sign_off = true"));
    is_let_go("proctor accept");
    world.policy("admission.backends = ['docker']");
    is_let_go("does not allow the native backend");
    world.policy("[");
    is_let_go("policy.toml, line 1");
    world.unset("PROCTOR_POLICY");

    world.set("PROCTOR_HOME", &world.path("damaged"));
    world.write(
        "../../damaged/proctor.db",
        "This is no database. ".repeat(30),
    );
    is_let_go("database");
    world.set("PROCTOR_HOME", "/var/proctor-store");
    is_let_go("cannot be written from here");
    world.unset("PROCTOR_HOME");

    world.sh("git remote remove origin");
    is_let_go("no base");
    world.set("PATH", "/usr/bin:/bin");
    client.stops_saying("proctor could not be run");
}

fn a_person_is_reminded_until_the_work_is_verified_or_gone(world: &World) {
    let client = Client::set_up(world, "codex");
    world.set("PROCTOR_POLICY", &world.policy("judging.attempts = 1"));
    client.prompt();
    world.sh(BREAK);
    client.stops_saying("its 1 attempt");
    client.prompt();
    client.stops_saying("still NOT verified");
    world.sh("git checkout -q . && git clean -qf");
    client.prompt();
    client.stops_in_silence();
}

fn a_long_suite_outlasts_the_hook_and_is_joined(world: &World) {
    let mut client = Client::set_up(world, "codex");
    world.write("proctor.toml", "[checks.slow]\ncommand = 'sleep 10'\n");
    publish(world);
    let patient = client.command.clone();
    client.command = patient.replace("9m", "10ms");
    client.prompt();
    world.write("top.txt", "changed");
    for _ in 0..5 {
        client.is_sent_back("still running");
    }
    client.stops_saying("NOT verified").says("still running");

    client.command = patient;
    client.prompt();
    world.sh("touch top.txt");
    client.stops_saying("this change is verified");
    assert_eq!(requests(world), 1);
    eventually("every judge to end", || {
        world.sh("ls ../../store/runners").is_empty().then_some(())
    });
}

fn a_teams_budget_holds_on_a_server(world: &World) {
    let server = Server::start(world, &[]);
    server.set_policy("judging.attempts = 2");
    let client = Client::set_up(world, "codex");
    world.set("PROCTOR_HOME", &world.path("client"));
    let login = format!("proctor login http://{}", server.address);
    with_input(world, &login, &server.tokens["ann"]).exits(0);
    // Neither the hook nor the judge that it starts may send this one.
    world.set("PROCTOR_TOKEN", "left-for-another-server");
    client.prompt();
    world.sh(BREAK);
    client.is_sent_back("attempt 1 of 2");
    world.sh(FIX);
    client.stops_saying("this change is verified");
    gate_is(world, &[], &[]);
    world.proctor(&["gate", "--server", ""]).exits(1);
}

fn the_hook_that_only_asks_the_gate_ends_too(world: &World) {
    project_for(world, "codex");
    let stop = |flags: &str| {
        let hook = format!("proctor gate --hook codex {flags} || exit 2");
        with_input(
            world,
            &hook,
            r#"{"session_id": "s", "stop_hook_active": true}"#,
        )
    };
    for _ in 0..2 {
        assert!(stop("").exits(2).stderr.contains("no passing evidence"));
    }
    assert!(
        stop("")
            .exits(0)
            .text("/systemMessage")
            .contains("NOT verified")
    );
    stop("--policy missing").exits(0).says("NOT verified");
    world.run(&[]).passes();
    assert_eq!(stop("").exits(0).stdout, "");
}

fn the_plugins_hook_leaves_other_projects_alone(world: &World) {
    let mut client = Client::set_up(world, "codex");
    client.command = "proctor hook claude-code --if-configured".to_owned();
    world.sh("mv proctor.toml ..");
    client.prompt();
    world.sh(BREAK);
    client.stops_in_silence();

    world.sh("mv ../proctor.toml .");
    client.prompt();
    world.sh("rm proctor.toml");
    client.is_sent_back("proctor.toml");
}
