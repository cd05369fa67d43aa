//! While the signer is down, nothing is lost or run again, and nothing unsigned opens a gate.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::vault::Vault;
use crate::hosting::gitea::Gitea;
use crate::hosting::server::Server;
use crate::judging::{fix, gate_is, project, publish};
use crate::support::{Ran, World, eventually, processes_with_argument, unique_sleep};

tests![
    a_local_run_gets_its_receipt_from_the_next_command,
    a_server_signs_what_ran_while_vault_was_sealed_stopped_or_hanging,
    a_judgement_waits_out_a_revocation_and_members_are_told_to_wait,
    a_forge_is_told_neither_success_nor_failure_until_the_opening_is_signed,
];

/// A check that passes once `end` has been called.
struct Waiting(String);

impl Waiting {
    fn command(&self) -> String {
        format!("sleep {} || true", self.0)
    }

    fn started(&self) {
        eventually("the check", || processes_with_argument(&self.0).pop());
    }

    fn end(&self) {
        for sleep in processes_with_argument(&self.0) {
            let _ = kill(Pid::from_raw(sleep), Signal::SIGTERM);
        }
    }
}

#[track_caller]
fn is_unsigned(report: Ran) {
    report
        .has("/checks/0/outcome", "succeeded")
        .has("/state", "running")
        .has("/verdict", Value::Null)
        .has("/receipt", Value::Null);
}

#[track_caller]
fn is_outage(ran: Ran) -> Ran {
    ran.has("/error/code", "signer_unavailable")
}

fn a_local_run_gets_its_receipt_from_the_next_command(world: &World) {
    let vault = Vault::start(world, "ecdsa-p256");
    let check = Waiting(unique_sleep());
    world.write(
        "proctor.toml",
        format!("[checks.unit]\ncommand = '{}'\n", check.command()),
    );
    publish(world);
    world.write("top.txt", "changed");

    let runner = world.spawn_run(&[]);
    check.started();
    vault.seal();
    check.end();
    is_outage(runner.wait_with_output().unwrap().into())
        .says("Vault is sealed")
        .exits(3);
    let id = world.proctor(&["list"]).text("/requests/0/id").to_owned();
    is_unsigned(world.proctor(&["show", &id]).says("has no receipt yet"));
    is_outage(world.run(&[])).exits(3);
    gate_is(world, &[], &["no_evidence"]);
    world
        .proctor(&["doctor", "--backend", "native"])
        .has("/signer/usable", false)
        .exits(3);

    vault.unseal();
    world.proctor(&["show", &id]).has("/verdict", "pass");
    vault.seal();
    is_outage(world.proctor(&["gate"])).exits(3);
    vault.unseal();
    gate_is(world, &[], &[]);
    world
        .proctor(&["ledger", "verify"])
        .has("/entries/starts", 1)
        .has("/entries/receipts", 1)
        .exits(0);
    world.proctor(&["store", "check"]).exits(0);
}

fn a_server_signs_what_ran_while_vault_was_sealed_stopped_or_hanging(world: &World) {
    let vault = Vault::start(world, "ed25519");
    world.set("PROCTOR_SIGNING_TIMEOUT", "1");
    let server = Server::start(world, &["--jobs", "1"]);
    let snapshot = server.capture("ann");
    let submit = |check: &str| server.submit("ann", &snapshot, check).exits(201).id();
    let waits_unsigned = |id: &str| {
        is_unsigned(eventually("the check to end", || {
            let report = server.get("ann", &format!("requests/{id}"));
            (report.json["checks"][0]["outcome"] == "succeeded").then_some(report)
        }));
    };

    // Sealed during a check. The next request does not wait behind it, and a cancelled one is signed too.
    let check = Waiting(unique_sleep());
    let first = submit(&check.command());
    let second = submit("true");
    let unqueued = json!({ "snapshot": snapshot, "checks": ["false"], "run": false });
    let cancelled = server.post("ann", "requests", unqueued).exits(201).id();
    check.started();
    vault.seal();
    check.end();
    waits_unsigned(&first);
    waits_unsigned(&second);
    is_outage(server.post("ann", &format!("requests/{cancelled}/cancel"), json!({}))).exits(503);
    server
        .get("ann", &format!("requests/{first}/log"))
        .exits(200);
    vault.unseal();
    server.settled(&first).has("/verdict", "pass");
    server.settled(&second).has("/verdict", "pass");
    server
        .settled(&cancelled)
        .has("/checks/0/outcome", "cancelled");

    vault.signal(Signal::SIGSTOP);
    let third = submit("true");
    waits_unsigned(&third);
    eventually("the timeout", || {
        server.log().contains("no answer within 1 s").then_some(())
    });
    vault.signal(Signal::SIGCONT);
    server.settled(&third).has("/verdict", "pass");

    // The server crashes and starts again while Vault is gone.
    vault.stop();
    let fourth = submit("true");
    waits_unsigned(&fourth);
    server.signal(Signal::SIGKILL);
    server.ended();
    server.restart();
    let fifth = submit("true");
    waits_unsigned(&fourth);
    waits_unsigned(&fifth);
    assert!(server.log().contains("Checks run, and their receipts wait"));
    vault.restart();
    server.settled(&fourth).has("/verdict", "pass");
    server.settled(&fifth).has("/verdict", "pass");

    assert!(server.stop());
    world
        .proctor(&["ledger", "verify", "--team", "a"])
        .has("/entries/starts", 5)
        .has("/entries/receipts", 6)
        .exits(0);
    world.proctor(&["store", "check", "--team", "a"]).exits(0);
}

fn a_judgement_waits_out_a_revocation_and_members_are_told_to_wait(world: &World) {
    let vault = Vault::start(world, "ecdsa-p256");
    let server = Server::start(world, &[]);
    let key = world.proctor(&["key", "show"]).id();

    // The check pauses where the judge runs it on the base.
    let check = Waiting(unique_sleep());
    project(world);
    world.sh(&format!(
        "sed -i '1i grep -q two src/a.txt || {{ {}; }}' check.sh && git commit -qam Pause && git push -q origin main",
        check.command()
    ));
    fix(world);
    let id = server.cli("ann", &["run"]).passes().id();
    let mut judge = server.command("ann", &world.binary);
    judge.args(["--json", "judge"]).stdout(Stdio::piped());
    let judge = judge.stderr(Stdio::piped()).spawn().unwrap();
    check.started();
    world
        .proctor(&["key", "revoke", &key, "--from", "now", "--reason", "Lost."])
        .exits(0);
    eventually("the judge's runs", || {
        check.end();
        let log = server.log();
        log.contains("a result waits for the signer").then_some(())
    });

    is_outage(server.get("aud", "ledger/checkpoint"))
        .exits(503)
        .never_says("PROCTOR_SIGNING_KEY");
    world
        .proctor(&["ledger", "checkpoint", "--team", "a"])
        .invalid("invalid_key")
        .says("Rotate it in Vault");

    // Trials that ran again would pause for good.
    vault.call("POST transit/keys/proctor/rotate", json!({}));
    eventually("the judgement", || {
        let audit = world.proctor(&["ledger", "verify", "--team", "a"]).exits(0);
        (audit.json["entries"]["remarks"] != 0).then_some(())
    });
    Ran::from(judge.wait_with_output().unwrap()).exits(0);
    server
        .cli("aud", &["receipt", "export", &id, "--out", "../bundle"])
        .exits(0);
    world.write("../key.pem", world.plain(&["key", "show", "--all"]).stdout);
    crate::audit::verify(world, &[])
        .has("/remarks/status", "ok")
        .exits(0);
}

fn a_forge_is_told_neither_success_nor_failure_until_the_opening_is_signed(world: &World) {
    let vault = Vault::start(world, "ecdsa-p256");
    world.write(world.path("vault/token"), vault.new_token());
    world.set("VAULT_TOKEN_FILE", &world.path("vault/token"));
    let gitea = Gitea::start(world, &[]);
    let forge = format!("gitea={}", gitea.url);
    let server = Server::start_on_a_known_port(world, &["--forge", &forge, "--poll", "0.3"]);

    // The check pauses where the judge runs it on the base.
    let check = Waiting(unique_sleep());
    project(world);
    world.sh(&format!(
        "sed -i '1i grep -q two src/a.txt || {{ {}; }}' check.sh && git commit -qam Pause",
        check.command()
    ));
    gitea
        .call("root", "POST user/repos", json!({ "name": "shop" }))
        .exits(201);
    let push = format!(
        "git push -q {}/root/shop.git HEAD 2>&1",
        gitea.url.replace("://", "://root:password@")
    );
    world.sh(&push);
    let scopes =
        json!({ "name": "proctor", "scopes": ["write:repository", "write:issue", "read:user"] });
    world.write(
        "../token",
        gitea
            .call("root", "POST users/root/tokens", scopes)
            .text("/sha1"),
    );
    let url = format!("{}/root/shop.git", gitea.url);
    server
        .cli(
            "root",
            &[
                "repository",
                "add",
                "shop",
                &url,
                "--token-file",
                "../token",
            ],
        )
        .exits(0);

    // Protected, so that the gate waits for a person once all else is signed.
    world.sh("git checkout -qb change && mkdir -p .github/workflows && echo 'on: push' > .github/workflows/ci.yml");
    fix(world);
    let commit = world.sh("git add -A && git commit -qm Change && git rev-parse HEAD");
    world.sh(&push);
    vault.seal();
    eventually("the pull request", || {
        let pull = json!({ "base": "main", "head": "change", "title": "Change" });
        gitea.call("root", "POST repos/root/shop/pulls", pull).json["number"].as_u64()
    });
    let statuses = || {
        let all = gitea
            .call(
                "root",
                &format!("GET repos/root/shop/statuses/{commit}"),
                Value::Null,
            )
            .json;
        Vec::from_iter(
            all.as_array()
                .unwrap()
                .iter()
                .map(|one| one["status"].as_str().unwrap().to_owned()),
        )
    };
    let is_pending = || {
        let all = eventually("a status", || {
            Some(statuses()).filter(|all| !all.is_empty())
        });
        assert!(all.iter().all(|status| status == "pending"), "{all:?}");
    };
    let logs = |text: &str| eventually(text, || server.log().contains(text).then_some(()));

    // The receipt waits.
    logs("receipts wait for the signer");
    is_pending();
    let id = server
        .get("aud", "requests")
        .text("/requests/0/id")
        .to_owned();
    vault.unseal();

    // The judgement waits.
    check.started();
    vault.seal();
    eventually("the judge's runs", || {
        check.end();
        server
            .log()
            .contains("a result waits for the signer")
            .then_some(())
    });
    is_pending();
    vault.unseal();
    eventually("the judgement", || {
        let pull = server.send(
            Some("aud"),
            "GET repositories/shop/pulls/1",
            &[("user-agent", "test")],
            b"",
        );
        (pull.json["commits"][0]["status"]["state"] == "needs_person").then_some(())
    });

    // The opening waits. The token has one use, which the waiver takes.
    let once = vault.call(
        "POST auth/token/create",
        json!({ "policies": ["sign"], "num_uses": 1 }),
    );
    server.cli("pat", &["key", "show"]).exits(0);
    world.write(world.path("vault/token"), once.text("/auth/client_token"));
    server
        .cli("pat", &["accept", &id, "--reason", "I looked."])
        .exits(0);
    logs("a forge is not up to date");
    assert!(!statuses().contains(&"success".to_owned()));
    world.write(world.path("vault/token"), vault.new_token());
    eventually("success", || {
        statuses().contains(&"success".to_owned()).then_some(())
    });
    assert!(!statuses().contains(&"failure".to_owned()));

    assert!(server.stop());
    world
        .proctor(&["ledger", "verify", "--team", "a"])
        .has("/entries/starts", 1)
        .exits(0);
}
