//! The gate on a server, which has only its clients' word about a repository.

use serde_json::{Value, json};

use super::{fix, project, publish, review};
use crate::hosting::server::Server;
use crate::support::{Ran, World};

tests![
    a_claimed_base_counts_for_no_other_base_and_no_other_member,
    a_gatekeeper_keeps_its_own_opening_after_the_merge,
    a_rejection_follows_its_change_and_leaves_other_work_alone,
    the_tip_of_the_trusted_ref_says_what_a_server_requires,
    an_auditor_reads_the_gates_answer_and_leaves_nothing,
    the_pages_show_what_stands_against_a_pass,
    a_receipt_from_a_server_verifies_with_its_checks,
];

#[track_caller]
fn gate_is(server: &Server, member: &str, arguments: &[&str], reasons: &[&str]) -> Ran {
    super::has_reasons(
        server.cli(member, &[&["gate"], arguments].concat()),
        reasons,
    )
}

fn reject(world: &World, server: &Server, id: &str) {
    world.write("../review.json", review("reject", &[]).to_string());
    server
        .cli("rae", &["review", "submit", id, "../review.json"])
        .exits(0);
}

fn signed_off(server: &Server, base: &str) {
    server.set_policy("[gate]\nsign_off = true");
    let id = server.cli("ann", &["run", "--base", base]).passes().id();
    server
        .cli("pat", &["accept", &id, "--reason", "Harmless."])
        .exits(0);
}

fn a_claimed_base_counts_for_no_other_base_and_no_other_member(world: &World) {
    let server = &Server::start(world, &[]);
    project(world);
    world.sh("echo ... > tests/one && git commit -qam gut && echo harmless >> top.txt && git commit -qam harmless");
    signed_off(server, "HEAD~1");
    gate_is(
        server,
        "bob",
        &[],
        &["protected_path_changed", "sign_off_required"],
    );
    world.sh("git update-ref refs/remotes/origin/main HEAD~1");
    gate_is(server, "ann", &[], &[]);
    world.sh("git push -q origin main");
    for member in ["bob", "ann"] {
        gate_is(server, member, &[], &["sign_off_required"]);
    }
}

fn a_gatekeeper_keeps_its_own_opening_after_the_merge(world: &World) {
    let server = &Server::start(world, &[]);
    project(world);
    fix(world);
    signed_off(server, "HEAD");
    gate_is(server, "ann", &[], &[]);
    gate_is(server, "bob", &[], &[]);
    publish(world);
    gate_is(server, "bob", &[], &[]);
    gate_is(server, "root", &[], &["sign_off_required"]);
}

fn a_rejection_follows_its_change_and_leaves_other_work_alone(world: &World) {
    let server = &Server::start(world, &[]);
    project(world);
    let attempt = |edit: &str, arguments: &[&str]| {
        world.sh(edit);
        server.cli("ann", &[&["run"], arguments].concat()).passes()
    };
    reject(
        world,
        server,
        &attempt("echo backdoor >> top.txt", &["--task", "first"]).id(),
    );

    attempt(
        "git restore . && echo other >> top.txt",
        &["--task", "other"],
    )
    .has("/task/name", "other");
    gate_is(server, "bob", &[], &[]);
    attempt("git restore . && echo unnamed >> top.txt", &[]).has("/task", Value::Null);
    gate_is(server, "bob", &[], &[]);
    world.sh(
        "git clone -q --bare ../origin ../till.git && git clone -q -b main ../till.git ../till",
    );
    attempt(
        "echo till >> ../till/top.txt",
        &["-C", "../till", "--task", "first"],
    )
    .has("/task/attempt", 1);
    gate_is(server, "bob", &["-C", "../till"], &[]);

    attempt("git restore . && printf '\\nbackdoor\\n' >> top.txt", &[]);
    gate_is(server, "bob", &[], &["rejected"]);
    let renamed = attempt("echo padding >> src/a.txt", &["--task", "renamed"]).id();
    gate_is(server, "bob", &[], &["rejected"]);
    server
        .cli(
            "pat",
            &["accept", &renamed, "--overrule", "--reason", "We ship."],
        )
        .exits(0);
    gate_is(server, "bob", &[], &[]);
}

fn the_tip_of_the_trusted_ref_says_what_a_server_requires(world: &World) {
    let server = &Server::start(world, &[]);
    project(world);
    world.sh(
        "git branch work && printf '[checks.lint]\\ncommand = \"cat top.txt\"\\n' >> proctor.toml",
    );
    publish(world);
    world.sh("git switch -q work");
    server.cli("ann", &["run"]).passes();
    for member in ["bob", "aud"] {
        gate_is(server, member, &[], &["no_evidence"]).says("`lint`");
    }
}

fn an_auditor_reads_the_gates_answer_and_leaves_nothing(world: &World) {
    let server = &Server::start(world, &[]);
    project(world);
    world.sh("echo only-in-the-base > gone.txt");
    publish(world);
    world.sh("git rm -q gone.txt && echo never-uploaded > new.txt");
    world.commit();
    gate_is(server, "aud", &["--rev", "HEAD"], &["no_evidence"]);
    assert_eq!(world.stored_files_with("never-uploaded"), "");

    let id = server.cli("ann", &["run"]).passes().id();
    gate_is(server, "aud", &["--rev", "HEAD"], &[]).has("/evidence/0/request", &*id);
    assert_eq!(world.stored_files_with("only-in-the-base"), "");
    server.cli("aud", &["show", &id]).has("/remarks", json!([]));
    server.cli("aud", &["capture"]).says("forbidden").exits(3);
    server.cli("rae", &["gate"]).says("forbidden").exits(3);
}

fn the_pages_show_what_stands_against_a_pass(world: &World) {
    let server = &Server::start(world, &[]);
    world.write(
        "proctor.toml",
        "[checks.unit]\ncommand = 'test -z \"$FLAKE\"'",
    );
    publish(world);
    let origin = format!("http://{}", server.address);
    let form = format!("token={}", server.tokens["aud"]);
    let headers = server
        .send(
            None,
            "POST /sign-in",
            &[("origin", &origin)],
            form.as_bytes(),
        )
        .stderr;
    let cookie = &headers[headers.find("proctor_session=").unwrap()..][..80];
    let page = |path: &str| {
        server
            .send(
                None,
                &format!("GET /teams/a{path}"),
                &[("cookie", cookie)],
                b"",
            )
            .exits(200)
    };
    let id = server.cli("ann", &["run"]).passes().id();
    page("").says("badge good");
    page(&format!("/requests/{id}")).never_says("keeps the gate closed");

    reject(world, server, &id);
    page("").says(">rejected<").never_says("badge good");
    server.cli("ann", &["run", "--env", "FLAKE=1"]).exits(1);
    page(&format!("/requests/{id}"))
        .says("keeps the gate closed")
        .says(">unsuccessful attempt<")
        .says("rae rejected");
}

fn a_receipt_from_a_server_verifies_with_its_checks(world: &World) {
    let server = &Server::start(world, &[]);
    project(world);
    let id = server.cli("ann", &["run"]).passes().id();
    world.write(
        "../key.pem",
        server.cli("aud", &["key", "show"]).text("/pem"),
    );
    let verify = || {
        server
            .cli("aud", &["receipt", "export", &id, "--out", "../bundle"])
            .exits(0);
        world.proctor(&[
            "receipt",
            "verify",
            "../bundle",
            "--key",
            "../key.pem",
            "--checks-from",
            "proctor.toml",
        ])
    };
    verify().exits(0);
    reject(world, server, &id);
    verify().has("/objections/0/reviewer", "rae").exits(1);
}
