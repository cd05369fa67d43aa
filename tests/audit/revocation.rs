//! Revoking a key from a point in the ledger.

use std::fs;

use crate::hosting::server::Server;
use crate::judging::{gate_is, project, review};
use crate::support::{Ran, World, eventually};

tests![
    a_key_counts_before_its_point_and_not_from_there_on,
    a_thiefs_own_ledger_proves_nothing,
    what_a_revoked_key_signed_opens_no_gate,
    a_revoked_key_waives_nothing_and_its_objections_stand,
    a_supplied_key_never_signs_again,
    each_team_of_a_server_has_its_own_point,
    a_point_moves_back_under_every_name_that_the_ledger_has_had,
    a_restored_team_knows_of_a_revocation_before_a_server_starts,
    a_running_server_learns_of_a_revocation_that_was_cut_short,
    what_came_before_a_rename_outlives_a_later_revocation,
    a_restore_keeps_earlier_exports_and_gives_a_thief_no_room,
];

pub const WITH_COSIGN: &[crate::Test] = tools::TESTS;

mod tools {
    use super::{World, export, key_id, revoke};

    tests![other_tools_read_the_current_key_beside_a_revoked_one];

    fn other_tools_read_the_current_key_beside_a_revoked_one(world: &World) {
        revoke(world, &key_id(world), &["now"]).exits(0);
        export(world, &world.run(&["true"]).id());
        let current = world.plain(&["key", "show"]).stdout;
        let read = world.sh("openssl pkey -pubin -in ../all.pem");
        assert_eq!(read.trim(), current.trim());
        world.sh(
            "cosign verify-blob-attestation --key ../all.pem --insecure-ignore-tlog --type urn:proctor:receipt:v1 \
             --bundle ../bundle/receipt.sigstore.json ../bundle/subject",
        );
    }
}

fn key_id(world: &World) -> String {
    world.proctor(&["key", "show"]).id()
}

fn revoke(world: &World, id: &str, points: &[&str]) -> Ran {
    let mut arguments = vec!["key", "revoke", &id[..12], "--reason", "It leaked."];
    arguments.extend(points.iter().flat_map(|point| ["--from", point]));
    world.proctor(&arguments)
}

/// Leaves `../bundle`, and every key in `../all.pem`.
fn export(world: &World, id: &str) {
    super::export_request(world, id);
    world.write(
        "../all.pem",
        world.plain(&["key", "show", "--all"]).exits(0).stdout,
    );
}

fn verify(world: &World, bundle: &str) -> Ran {
    world.proctor(&["receipt", "verify", bundle, "--key", "../all.pem"])
}

fn a_key_counts_before_its_point_and_not_from_there_on(world: &World) {
    let before = world.run(&["true"]).passes().id();
    export(world, &before);
    world.sh("mv ../bundle ../stale && cp ../key.pem ../old.pem");
    world.write("../kept", world.plain(&["ledger", "checkpoint"]).stdout);
    let after = world.run(&["echo after"]).passes().id();
    world.write("../late", world.plain(&["ledger", "checkpoint"]).stdout);
    let key = key_id(world);

    revoke(world, &key, &["5"]).invalid("invalid_usage");
    revoke(world, &key, &["../absent"]).invalid("invalid_checkpoint");
    revoke(world, &"0".repeat(12), &["now"])
        .invalid("not_found")
        .says(&key[..12]);
    assert_eq!(key_id(world), key);
    let revoked = revoke(world, &key, &["now"]).has("/ledgers/0/from", 4);
    assert_eq!(key_id(world), revoked.text("/replaced_by"));
    assert_eq!(world.sh("find ../../store/keys -name '*.key'"), "");
    world.proctor(&["store", "check"]).exits(0);
    export(world, &after);
    verify(world, "../bundle").exits(0);

    // A point can move back, and never on.
    revoke(world, &key, &["../kept"]).has("/ledgers/0/from", 2);
    revoke(world, &key, &["now"]).has("/ledgers/0/from", 2);
    let changes = world
        .proctor(&["ledger", "changes", "--subject", "key"])
        .has("/changes/1/details/from", 2)
        .has("/changes/1/name", key.as_str());
    assert_eq!(changes.json["changes"].as_array().unwrap().len(), 2);
    export(world, &after);
    verify(world, "../bundle")
        .exits(8)
        .has("/signer/status", "failed")
        .says("It leaked.");
    verify(world, "../stale").exits(8).says("export it again");
    export(world, &before);
    verify(world, "../bundle").exits(0).says("before index 2");
    verify(world, "../bundle/receipt.json").exits(8);
    world
        .proctor(&[
            "receipt",
            "verify",
            "../stale",
            "--key",
            "../old.pem",
            "--key",
            "../all.pem",
        ])
        .exits(8);
    world
        .proctor(&["replay", "../stale", "--key", "../all.pem"])
        .invalid("invalid_bundle");

    for command in [
        &["store", "check"][..],
        &[
            "ledger",
            "verify",
            "--since",
            "../kept",
            "--key",
            "../all.pem",
        ],
        &["ledger", "verify", "--key", "../old.pem"],
    ] {
        let audit = world.proctor(command).exits(8).says("revoked from index 2");
        assert_eq!(audit.json["problems"].as_array().unwrap().len(), 1);
    }
    world
        .proctor(&["ledger", "verify", "--since", "../late"])
        .invalid("invalid_checkpoint");

    world
        .proctor(&["ledger", "rename", "--reason", "Restored."])
        .exits(0);
    export(world, &before);
    verify(world, "../bundle").exits(0);
    export(world, &after);
    verify(world, "../bundle").exits(8);
    world.sh("sed -i '/BEGIN PROCTOR/d' ../all.pem");
    verify(world, "../bundle").invalid("invalid_key");
}

fn a_thiefs_own_ledger_proves_nothing(world: &World) {
    let key = key_id(world);
    world.write("../empty", world.plain(&["ledger", "checkpoint"]).stdout);
    world.sh("cp -a ../../store ../../stolen");
    world.run(&["true"]).passes();
    world.run(&["echo honest"]).passes();
    revoke(world, &key, &["now"]).exits(0);
    let keys = world.plain(&["key", "show", "--all"]).stdout;

    // It has the same name, and the forged receipt comes before the point.
    world.set("PROCTOR_HOME", &world.path("stolen"));
    export(world, &world.run(&["echo forged"]).id());
    verify(world, "../bundle").exits(0);
    world.write("../all.pem", keys);
    verify(world, "../bundle")
        .exits(8)
        .has("/inclusion/status", "failed");
    world
        .proctor(&["ledger", "verify", "--key", "../all.pem"])
        .exits(8);
    world.run(&["echo forged too"]).passes();
    world
        .proctor(&["ledger", "verify", "--key", "../all.pem"])
        .exits(8)
        .says("not those that a key's revocation signs");
    world.write(
        "../proof",
        world
            .plain(&["ledger", "prove", "--since", "../empty"])
            .stdout,
    );
    world
        .proctor(&[
            "ledger",
            "verify",
            "--since",
            "../empty",
            "--proof",
            "../proof",
            "--key",
            "../all.pem",
        ])
        .invalid("invalid_checkpoint")
        .says("proves nothing");
}

fn what_a_revoked_key_signed_opens_no_gate(world: &World) {
    world.write(
        "proctor.toml",
        "[checks.unit]\ncommand = 'grep one src/a.txt'\ninputs = ['/src/']\n",
    );
    crate::judging::publish(world);
    world.write("top.txt", "changed\n");
    let first = world.run(&[]).passes().id();
    gate_is(world, &[], &[]);
    revoke(world, &key_id(world), &["now"]).exits(0);
    gate_is(world, &[], &[]);

    world.write("src/b.txt", "new\n");
    let void = world.run(&[]).passes().id();
    assert_ne!(void, first);
    revoke(world, &key_id(world), &["0"]).exits(0);
    gate_is(world, &[], &["no_evidence"]).says("signed by a revoked key");
    // Neither the request nor its result is taken over.
    let starts = || {
        world.proctor(&["ledger", "verify"]).json["entries"]["starts"]
            .as_u64()
            .unwrap()
    };
    let before = starts();
    let again = world.run(&[]).passes();
    assert_ne!(again.id(), void);
    assert_eq!(starts(), before + 1);
    gate_is(world, &[], &[]);
}

fn a_revoked_key_waives_nothing_and_its_objections_stand(world: &World) {
    project(world);
    world.write("top.txt", "changed\n");
    let id = world.run(&[]).passes().id();
    world.write("../kept", world.plain(&["ledger", "checkpoint"]).stdout);
    world.write("../review.json", review("reject", &[]).to_string());
    world.set("USER", "rae");
    world
        .proctor(&["review", "submit", &id, "../review.json"])
        .exits(0);
    world.set("USER", "pat");
    let overrule = || {
        world
            .proctor(&["accept", &id, "--overrule", "--reason", "It is fine."])
            .exits(0)
    };
    overrule();
    gate_is(world, &[], &[]);

    revoke(world, &key_id(world), &["../kept"]).exits(0);
    gate_is(world, &[], &["rejected"]);
    export(world, &id);
    verify(world, "../bundle")
        .exits(1)
        .has("/remarks/status", "not_checked")
        .has("/objections/0/reviewer", "rae");
    overrule();
    gate_is(world, &[], &[]);
    export(world, &id);
    verify(world, "../bundle").exits(0);
}

fn a_supplied_key_never_signs_again(world: &World) {
    world.sh("cd ../.. && mkdir held && for name in old new; do openssl genpkey -algorithm ed25519 -out held/$name; done");
    let stores_own = key_id(world);
    world.set("PROCTOR_SIGNING_KEY", &world.path("held/old"));
    // No new key is made in a store that has stopped using its own.
    revoke(world, &stores_own, &["now"]).has("/replaced_by", serde_json::Value::Null);
    assert_eq!(world.stored_files_with("PRIVATE KEY"), "");
    let key = key_id(world);
    let (runner, id) = super::start_waiting(world);
    revoke(world, &key, &["now"]).has("/replaced_by", serde_json::Value::Null);
    world
        .run(&["true"])
        .invalid("invalid_key")
        .says("is revoked");
    world
        .proctor(&["ledger", "checkpoint"])
        .invalid("invalid_key");

    // The runner read the key before it was revoked.
    let pid = nix::unistd::Pid::from_raw(runner.id().cast_signed());
    nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).unwrap();
    Ran::from(runner.wait_with_output().unwrap()).says("is revoked");
    world.set("PROCTOR_SIGNING_KEY", &world.path("held/new"));
    export(world, &id);
    verify(world, "../bundle").has("/verified", true);
    world.proctor(&["store", "check"]).exits(0);
}

fn each_team_of_a_server_has_its_own_point(world: &World) {
    project(world);
    let server = Server::start(world, &[]);
    let key = key_id(world);
    let early = server.cli("ann", &["run", "true"]).passes().id();
    let others = server.cli("other", &["run", "true"]).passes().id();
    world.write(
        "../kept",
        server.cli("aud", &["ledger", "checkpoint"]).stdout,
    );
    world.write("top.txt", "changed\n");
    let late = server.cli("ann", &["run"]).passes().id();
    server.cli("ann", &["gate"]).exits(0);
    world
        .proctor(&["store", "backup", "--team", "a", "--out", "../backup"])
        .exits(0);

    revoke(world, &key, &["../kept"])
        .invalid("invalid_usage")
        .says("the team b");
    revoke(world, &key, &["c=1", "now"]).invalid("invalid_usage");
    let running = server
        .submit("other", &server.capture("other"), "echo ready; sleep 1")
        .id();
    let of_running = |path: &str| {
        server.get(
            "other",
            &format!("/api/v1/teams/b/requests/{running}{path}"),
        )
    };
    eventually("the check to start", || {
        of_running("/log").stdout.contains("ready").then_some(())
    });
    let revoked = revoke(world, &key, &["../kept", "2999-01-01"]).exits(0);
    // It began under the revoked key, and the new one signs it.
    of_running("?wait=60").has("/verdict", "pass");
    let verify_as = |member, id: &str| {
        world.sh("rm -rf ../bundle");
        server
            .cli(member, &["receipt", "export", id, "--out", "../bundle"])
            .exits(0);
        world.write(
            "../all.pem",
            server.cli(member, &["key", "show", "--all"]).stdout,
        );
        verify(world, "../bundle")
    };
    verify_as("other", &running).exits(0);
    verify_as("other", &others).exits(0);
    let others_keys = fs::read(world.path("work/all.pem")).unwrap();
    verify_as("aud", &late).exits(8);
    verify_as("aud", &early).exits(0);
    // Another team's key file says nothing of this ledger.
    world.write("../all.pem", others_keys);
    verify(world, "../bundle").exits(8);
    server
        .cli("aud", &["ledger", "changes", "--subject", "key"])
        .has(
            "/changes/0/details/from",
            revoked.json["ledgers"][1]["from"].clone(),
        );
    world
        .proctor(&["store", "check"])
        .exits(8)
        .says("Team a")
        .never_says("Team b");
    server.cli("ann", &["gate"]).exits(1).says("revoked key");

    // A team's store from before the revocation is told of it.
    server.stop();
    world.sh("cd ../.. && rm -r store/teams/a && mv work/backup store/teams/a");
    server.restart();
    server.cli("ann", &["gate"]).exits(1).says("revoked key");
    let again = server.cli("ann", &["run"]).passes().id();
    server.cli("ann", &["gate"]).exits(0);
    verify_as("aud", &again).exits(0);
}

fn rename(world: &World, team: &[&str]) -> Ran {
    let command = ["ledger", "rename", "--reason", "Moved."];
    world.proctor(&[&command, team].concat()).exits(0)
}

fn back_up_team(world: &World) {
    world
        .proctor(&["store", "backup", "--team", "a", "--out", "../backup"])
        .exits(0);
}

fn restore_team(world: &World) {
    world.sh("cd ../.. && rm -r store/teams/a && cp -a work/backup store/teams/a");
}

fn export_from(server: &Server, id: &str, out: &str) {
    server
        .cli("aud", &["receipt", "export", id, "--out", out])
        .exits(0);
}

fn fetch_keys(world: &World, server: &Server) {
    let keys = server.cli("aud", &["key", "show", "--all"]).exits(0);
    world.write("../all.pem", keys.text("/pem"));
}

/// A server whose team `a` has a passing run of the change. Returns it, and that run.
fn server_with_evidence(world: &World) -> (Server<'_>, String) {
    project(world);
    let server = Server::start(world, &[]);
    world.write("top.txt", "changed\n");
    let id = server.cli("ann", &["run"]).passes().id();
    server.cli("ann", &["gate"]).exits(0);
    (server, id)
}

fn a_point_moves_back_under_every_name_that_the_ledger_has_had(world: &World) {
    let (server, id) = server_with_evidence(world);
    let key = key_id(world);
    revoke(world, &key, &["now"]).exits(0);
    export_from(&server, &id, "../first");
    back_up_team(world);
    rename(world, &["--team", "a"]);
    export_from(&server, &id, "../second");

    // The restored store has never heard of the second name, and its tokens still work.
    server.stop();
    restore_team(world);
    server.restart();
    rename(world, &["--team", "a"]);
    let bundles_exit = |status| {
        fetch_keys(world, &server);
        verify(world, "../first").exits(status);
        verify(world, "../second").exits(status);
    };
    bundles_exit(0);
    revoke(world, &key, &["a=1"]).exits(0);
    bundles_exit(8);

    server.stop();
    restore_team(world);
    server.restart();
    server.cli("ann", &["gate"]).exits(1).says("revoked key");
}

fn a_restored_team_knows_of_a_revocation_before_a_server_starts(world: &World) {
    let (server, id) = server_with_evidence(world);
    server.stop();
    back_up_team(world);
    let gate = || world.proctor(&["gate", "--team", "a"]);
    gate().exits(0);
    let key = key_id(world);
    revoke(world, &key, &["now"]).exits(0);
    world.sh("mv ../../store/teams/a ../away");
    revoke(world, &key, &["0"]).exits(0);
    world.sh("mv ../away ../../store/teams/a");
    gate().exits(1).says("revoked key");

    restore_team(world);
    gate().exits(1).says("revoked key");
    server.restart();
    assert_ne!(server.cli("ann", &["run"]).passes().id(), id);
}

fn a_running_server_learns_of_a_revocation_that_was_cut_short(world: &World) {
    let (server, _) = server_with_evidence(world);
    let key = key_id(world);
    world.proctor(&["key", "rotate"]).exits(0);
    // Only the keyring has it, as when the command dies before it tells the ledgers.
    world
        .proctor(&["store", "backup", "--out", "../copy"])
        .exits(0);
    world.set("PROCTOR_HOME", &world.path("work/copy"));
    revoke(world, &key, &["0"]).exits(0);
    server.cli("ann", &["gate"]).exits(0);
    world.sh("cp ../copy/keys/*.revoked ../../store/keys/");
    server.cli("ann", &["gate"]).exits(1).says("revoked key");
}

fn what_came_before_a_rename_outlives_a_later_revocation(world: &World) {
    let id = world.run(&["true"]).passes().id();
    let key = key_id(world);
    world.write("../jan", world.plain(&["ledger", "checkpoint"]).stdout);
    world.proctor(&["key", "rotate"]).exits(0);
    world.sh("rm ../../store/keys/*.key");
    export(world, &id);
    rename(world, &[]);
    rename(world, &[]);

    let since = [
        "ledger",
        "verify",
        "--since",
        "../jan",
        "--key",
        "../all.pem",
    ];
    let verify_proof = || world.proctor(&[&since[..], &["--proof", "../proof"]].concat());
    let all_verify = || {
        world.write("../all.pem", world.plain(&["key", "show", "--all"]).stdout);
        verify(world, "../bundle").exits(0);
        world.proctor(&since).exits(0);
        let proof = world.plain(&["ledger", "prove", "--since", "../jan"]);
        world.write("../proof", proof.exits(0).stdout);
        verify_proof().exits(0);
    };
    all_verify();
    revoke(world, &key, &["../jan"]).has("/ledgers/0/from", 2);
    all_verify();

    world.sh("jq '.renamed.index += 1' ../proof > ../spoilt && mv ../spoilt ../proof");
    verify_proof().exits(8).says("The proof is of the ledger");
}

fn a_restore_keeps_earlier_exports_and_gives_a_thief_no_room(world: &World) {
    let (server, early) = server_with_evidence(world);
    back_up_team(world);
    server.cli("ann", &["run", "echo room"]).passes();
    let lost = server.cli("ann", &["run", "echo lost"]).passes().id();
    world.sh("cp ../../store/signing-key.pem ../../stolen.pem");
    let key = key_id(world);
    revoke(world, &key, &["now"]).exits(0);
    export_from(&server, &lost, "../kept");
    fetch_keys(world, &server);
    world.sh("cp ../all.pem ../before.pem");
    let origin = || {
        let audit = world.proctor(&["ledger", "verify", "--team", "a"]);
        audit.text("/origin").to_owned()
    };
    let before = origin();
    server.stop();
    restore_team(world);
    assert_ne!(origin(), before);
    revoke(world, &key, &["now"]).exits(0);

    // The stolen key signs at an index that was before the point, while the revocation is out of the way.
    world.sh("mv ../../store/keys/*.revoked .. && cd ../../store && mv signing-key.pem ../honest.pem && cp ../stolen.pem signing-key.pem");
    server.restart();
    let forged = server.cli("ann", &["run", "echo forged"]).passes().id();
    server.stop();
    world.sh("mv ../*.revoked ../../store/keys && mv ../../honest.pem ../../store/signing-key.pem");
    server.restart();
    export_from(&server, &forged, "../forged");
    world
        .proctor(&["receipt", "verify", "../forged", "--key", "../before.pem"])
        .exits(8);

    rename(world, &["--team", "a"]);
    export_from(&server, &early, "../early");
    export_from(&server, &forged, "../forged-again");
    fetch_keys(world, &server);
    verify(world, "../kept").exits(0);
    verify(world, "../early").exits(0);
    verify(world, "../forged").exits(8);
    verify(world, "../forged-again").exits(8);
}
