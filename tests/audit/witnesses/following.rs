//! A store that sends its checkpoints to witnesses, and verifiers who require their cosignatures.

use std::io::{ErrorKind, Read as _};
use std::net::TcpListener;

use super::{Witness, entry, publish_keys};
use crate::hosting::server::Server;
use crate::support::{Ran, World, eventually};

tests![
    a_restored_server_whose_ledger_forks_is_refused,
    a_store_that_a_disk_snapshot_rolled_back_is_refused,
    a_quorum_counts_each_witness_once,
    a_witness_that_never_answers_holds_up_no_run_or_gate,
    a_witness_follows_a_rotation_and_a_revocation,
];

fn list(world: &World, entries: &str) {
    world.write(world.store.join("witnesses.toml"), entries);
}

fn verify(world: &World, arguments: &[&str]) -> Ran {
    let command = ["receipt", "verify", "../bundle", "--key", "../followed.pem"];
    world.proctor(&[&command, arguments].concat())
}

fn export(world: &World, server: &Server, id: &str) -> Ran {
    world.sh("rm -rf ../bundle");
    let command = ["receipt", "export", id, "--out", "../bundle"];
    server.cli("aud", &command).exits(0)
}

fn metrics(server: &Server) -> String {
    server.get("aud", "/metrics").stdout
}

fn a_restored_server_whose_ledger_forks_is_refused(world: &World) {
    let server = Server::start(world, &[]);
    let run = |check: &str| server.cli("ann", &["run", check]).passes().id();
    let checkpoint = || server.cli("aud", &["ledger", "checkpoint"]).exits(0);
    publish_keys(world);
    let origin = checkpoint().text("/origin").to_owned();
    let witness = Witness::start(world, "w", &["--ledger", &origin]);
    let required = ["--witness", &witness.key];
    list(world, &(witness.entry() + "teams = ['a']\n"));

    let first = run("echo before the backup");
    world.write("../early", checkpoint().text("/note"));
    world
        .proctor(&["store", "backup", "--out", "../backup"])
        .exits(0);
    run("echo lost");
    run("echo lost too");
    // Nobody has asked for this one.
    let size = world.proctor(&["ledger", "verify", "--team", "a"]).json["size"].clone();
    eventually("the witness to catch up", || {
        (witness.status().json["ledgers"][0]["size"] == size).then_some(())
    });
    witness.status().exits(0);
    export(world, &server, &first).never_says("unwitnessed");
    verify(world, &required).exits(0).says("cosigned by w at");
    let whole_ledger = [&["ledger", "verify", "--team", "a"], &required[..]].concat();
    world
        .proctor(&whole_ledger)
        .exits(0)
        .has("/cosignatures/0/witness", "w");

    server.stop();
    witness.restart(&["--ledger", &origin]);
    world.sh("cd ../.. && rm -rf store && mv work/backup store");
    server.restart();
    let stages = [
        (std::cmp::Ordering::Less, "is now shorter", "shorter"),
        (std::cmp::Ordering::Equal, "does not extend", "fork"),
        (
            std::cmp::Ordering::Greater,
            "does not extend",
            "inconsistent",
        ),
    ];
    let mut id = String::new();
    for (length, refusal, cause) in stages {
        id = run(&format!("echo {cause}"));
        let now = checkpoint().says(refusal);
        assert_eq!(now.json["size"].as_u64().cmp(&size.as_u64()), length);
        export(world, &server, &id).says(refusal);
        verify(world, &[]).exits(0);
        verify(world, &required)
            .exits(8)
            .has("/witnesses/status", "failed");
        world.proctor(&whole_ledger).exits(8).says(refusal);
        assert!(witness.causes().iter().any(|kept| kept == cause), "{cause}");
    }
    eventually("the refusal in the metrics", || {
        let metrics = metrics(&server);
        let is_shown = metrics.contains("proctor_witness_answers_total{answer=\"refused\"}")
            && !metrics.contains("proctor_unwitnessed_entries 0");
        is_shown.then_some(())
    });
    assert!(server.log().contains("The witness w refuses"));
    let status = witness
        .status()
        .exits(8)
        .has("/ledgers/0/size", size.clone());
    let refusals = status.json["refusals"].as_array().unwrap();
    let fork = refusals.iter().rfind(|one| one["cause"] == "fork").unwrap();
    let refused = fork["request"]
        .as_str()
        .unwrap()
        .split_once("\n\n")
        .unwrap()
        .1;
    let [refused, cosigned] =
        [refused, fork["cosigned"].as_str().unwrap()].map(|note| Vec::from_iter(note.lines()));
    assert_eq!(refused[..2], cosigned[..2]);
    assert_ne!(refused[2], cosigned[2]);

    // A new name hides nothing, and counts only once the auditor has agreed to it.
    let renamed = world
        .proctor(&[
            "ledger",
            "rename",
            "--team",
            "a",
            "--reason",
            "The disk failed.",
        ])
        .has("/previous", origin.as_str());
    export(world, &server, &id).says("does not follow this ledger");
    verify(world, &required).exits(8);
    assert!(witness.causes().contains(&"unknown_ledger".to_owned()));
    witness.restart(&["--ledger", renamed.text("/origin")]);
    server.stop();
    server.restart();
    export(world, &server, &id).never_says("unwitnessed");
    verify(world, &required).exits(0);
    verify(world, &["--ledger", &origin])
        .exits(8)
        .says("--ledger does not name");
    server
        .cli("aud", &["ledger", "changes", "--subject", "ledger"])
        .has("/changes/0/details/reason", "The disk failed.");
    world
        .proctor(&[&whole_ledger[..], &["--since", "../early"]].concat())
        .exits(0);
    world.proctor(&["store", "check"]).exits(0);
}

fn a_store_that_a_disk_snapshot_rolled_back_is_refused(world: &World) {
    let id = world.run(&["true"]).passes().id();
    publish_keys(world);
    let witness = Witness::start(world, "w", &["--any-ledger"]);
    let required = ["--witness", &witness.key];
    list(world, &witness.entry());
    world.write("../early", world.plain(&["ledger", "checkpoint"]).stdout);
    world.sh("cp -a ../../store ../snapshot");
    world.run(&["echo hidden"]).passes();
    let audit = || world.proctor(&[&["ledger", "verify"], &required[..]].concat());
    audit().exits(0);

    let roll_back = || world.sh("rm -r ../../store && cp -a ../snapshot ../../store");
    let export = || world.proctor(&["receipt", "export", &id, "--out", "../bundle"]);
    roll_back();
    audit().exits(8).says("is now shorter");
    roll_back();
    world
        .proctor(&["ledger", "prove", "--since", "../early"])
        .says("is now shorter");
    roll_back();
    export().exits(0).says("is now shorter");
    verify(world, &required).exits(8);

    witness.kill();
    export().exits(0).says("gave no cosignature");
    verify(world, &required).exits(8);
    roll_back();
    audit().exits(8).says("gave no cosignature");
}

fn a_quorum_counts_each_witness_once(world: &World) {
    world.sh("cd ../.. && mkdir held && openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out held/key");
    world.set("PROCTOR_SIGNING_KEY", &world.path("held/key"));
    let id = world.run(&["true"]).passes().id();
    publish_keys(world);
    world.write("../early", world.plain(&["ledger", "checkpoint"]).stdout);
    let [one, two] = ["one", "two"].map(|name| Witness::start(world, name, &["--any-ledger"]));
    list(world, &(one.entry() + &two.entry()));
    two.kill();
    let export = || world.plain(&["receipt", "export", &id, "--out", "../bundle"]);
    export()
        .exits(0)
        .says("The witness two gave no cosignature");
    world.write(
        "../both",
        format!("# Ours\r\n{}\r\n\r\n{}\r\n", one.key, two.key),
    );
    verify(world, &["--witness", "../both"])
        .exits(8)
        .says("none by two");
    verify(world, &["--witness", "../both", "--quorum", "1"]).exits(0);
    verify(
        world,
        &[
            "--witness",
            &one.key,
            "--witness",
            &one.key,
            "--quorum",
            "2",
        ],
    )
    .invalid("invalid_usage");
    world.write("../none", "# Nobody yet\n");
    verify(world, &["--witness", "../none"]).invalid("invalid_key");
    verify(world, &["--witness", &one.key.replacen("one", "won", 1)]).invalid("invalid_key");
    let alone = [
        "receipt",
        "verify",
        "../bundle/receipt.json",
        "--key",
        "../followed.pem",
    ];
    world
        .proctor(&[&alone[..], &["--witness", &one.key]].concat())
        .exits(8);

    let prove = || {
        let proof = world.plain(&["ledger", "prove", "--since", "../early"]);
        world.write("../proof", proof.exits(0).stdout);
        let files = [
            "--since",
            "../early",
            "--proof",
            "../proof",
            "--key",
            "../followed.pem",
        ];
        world.proctor(&[&["ledger", "verify", "--witness", "../both"], &files[..]].concat())
    };
    prove().exits(8);
    // What a witness has cosigned is kept, for an export while it is away.
    two.restart(&["--any-ledger"]);
    one.kill();
    export().exits(0).never_says("warning");
    verify(world, &["--witness", "../both"]).exits(0);
    prove().exits(8);
    one.restart(&["--any-ledger"]);
    prove().exits(0);

    list(world, "[[witness]]\nurl = 'witness.example'\n");
    export().exits(0).says("witnesses.toml cannot be read");
    world
        .proctor(&["serve", "--listen", "127.0.0.1:0"])
        .invalid("invalid_config");
}

fn a_witness_that_never_answers_holds_up_no_run_or_gate(world: &World) {
    crate::judging::project(world);
    let server = Server::start(world, &[]);
    publish_keys(world);
    let sound = Witness::start(world, "sound", &["--any-ledger"]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let key = world.proctor(&["witness", "key", "--state", "../silent", "--name", "silent"]);
    let address = silent.local_addr().unwrap().to_string();
    list(world, &(entry(&address, key.text("/key")) + &sound.entry()));

    // Both end while the server's call is still open. On a busy machine, that may take another call.
    let id = eventually("a run and a gate during one call", || {
        let mut call = silent.accept().unwrap().0;
        let id = server.cli("ann", &["run", "--again"]).passes().id();
        server.cli("ann", &["gate"]).exits(0);
        call.set_nonblocking(true).unwrap();
        let end = call.read_to_end(&mut Vec::new());
        end.is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock)
            .then_some(id)
    });
    eventually("both teams at the other witness", || {
        (sound.status().json["ledgers"].as_array()?.len() == 2).then_some(())
    });
    export(world, &server, &id).says("The witness silent gave no cosignature");
    verify(world, &["--witness", &sound.key]).exits(0);
    eventually("the metrics", || {
        metrics(&server)
            .contains("answer=\"unavailable\"")
            .then_some(())
    });
}

fn a_witness_follows_a_rotation_and_a_revocation(world: &World) {
    let old = world.run(&["true"]).passes().id();
    publish_keys(world);
    let witness = Witness::start(world, "w", &["--any-ledger"]);
    list(world, &witness.entry());
    let checkpoint = || world.plain(&["ledger", "checkpoint"]).exits(0);
    checkpoint().says("— w ");

    // The witness knows only the old key, and a bundle of that key's is cosigned too.
    let rotated = world.proctor(&["key", "rotate"]);
    world.run(&["echo later"]).passes();
    checkpoint().says("— w ");
    world
        .proctor(&["receipt", "export", &old, "--out", "../bundle"])
        .exits(0);
    verify(world, &["--witness", &witness.key]).exits(0);

    world.sh("cp -a ../../store ../stolen && cp ../stolen/keys/*.key ../stolen/signing-key.pem");
    let retired = rotated.text("/retired");
    world
        .proctor(&[
            "key", "revoke", retired, "--from", "now", "--reason", "Lost.",
        ])
        .exits(0);
    checkpoint()
        .never_says("— w ")
        .says("proctor key show --all");
    publish_keys(world);
    checkpoint().says("— w ");

    world.set("PROCTOR_HOME", &world.path("work/stolen"));
    world.run(&["echo forged"]).passes();
    checkpoint().says("does not trust the signing key");
}
