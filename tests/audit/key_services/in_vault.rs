//! A key in Vault's transit engine.

use serde_json::{Value, json};

use super::vault::Vault;
use super::{keeps_from_checks, signs_everything};
use crate::audit::{export_request, verify};
use crate::hosting::server::Server;
use crate::support::World;

tests![
    both_kinds_of_key_sign_and_old_receipts_outlive_a_rotation,
    a_server_follows_a_renewed_token_and_a_rotation_and_calls_only_to_sign,
    each_wrong_setting_is_named_and_the_token_is_never_shown,
];

fn both_kinds_of_key_sign_and_old_receipts_outlive_a_rotation(world: &World) {
    let vault = Vault::start(world, "ed25519");
    world.write("../expected.pem", vault.public_key());
    let first = signs_everything(world);

    vault.call("POST transit/keys/proctor/rotate", json!({}));
    world.write("../expected.pem", vault.public_key());
    signs_everything(world);

    vault.call(
        "POST transit/keys/proctor/config",
        json!({ "deletion_allowed": true }),
    );
    vault.call("DELETE transit/keys/proctor", json!({}));
    vault.call("POST transit/keys/proctor", json!({ "type": "ecdsa-p256" }));
    world.write("../expected.pem", vault.public_key());
    signs_everything(world);

    export_request(world, &first);
    world.write("../key.pem", world.plain(&["key", "show", "--all"]).stdout);
    verify(world, &[]).exits(0);
    world
        .proctor(&["ledger", "verify"])
        .has("/entries/receipts", 3)
        .exits(0);
    world.proctor(&["key", "rotate"]).invalid("invalid_key");

    // The store does not fall back on a key file until it is told to.
    world.unset("PROCTOR_SIGNING_KEY");
    world.proctor(&["key", "rotate"]).invalid("invalid_key");
    world
        .run(&["test -e top.txt"])
        .invalid("invalid_key")
        .says("keys/service.json");
    assert_eq!(world.stored_files_with("PRIVATE KEY"), "");
    world.sh("rm ../../store/keys/service.json");
    world
        .run(&["test -e top.txt"])
        .has("/reused", true)
        .passes();
}

fn a_server_follows_a_renewed_token_and_a_rotation_and_calls_only_to_sign(world: &World) {
    let vault = Vault::start(world, "ecdsa-p256");
    let first_token = vault.new_token();
    world.write(world.path("vault/token"), format!("{first_token}\n"));
    world.set("VAULT_TOKEN_FILE", &world.path("vault/token"));
    world.set("VAULT_NAMESPACE", "root");
    world.unset("VAULT_TOKEN");
    let server = Server::start(world, &[]);
    let snapshot = server.capture("ann");
    let run = |member| {
        let id = server.submit(member, &snapshot, "true").exits(201).id();
        server.settled(&id).has("/verdict", "pass").id()
    };

    vault.call(
        "POST sys/config/auditing/request-headers/x-vault-namespace",
        json!({ "hmac": false }),
    );
    let device = json!({ "type": "file", "options": { "file_path": world.path("vault/calls") } });
    vault.call("POST sys/audit/file", device);
    let first = run("ann");
    run("ann");
    let calls = |operation: &str| {
        let filter = format!(
            r#"select(.type == "request" and .request.path == "transit/{operation}/proctor") | .request.headers["x-vault-namespace"][0]"#
        );
        world.sh(&format!("jq -r '{filter}' ../../vault/calls"))
    };
    assert_eq!(calls("sign"), "root\nroot");
    // One may come of the key's age, on a slow machine.
    assert!(calls("keys").lines().count() <= 1);

    let second_token = vault.new_token();
    world.write(world.path("vault/token"), &second_token);
    vault.call("POST auth/token/revoke", json!({ "token": first_token }));
    vault.call("POST transit/keys/proctor/rotate", json!({}));
    vault.call(
        "POST transit/keys/proctor/config",
        json!({ "min_encryption_version": 2 }),
    );
    let second = run("ann");

    world.write("../key.pem", vault.public_key());
    server
        .cli("aud", &["receipt", "export", &second, "--out", "../bundle"])
        .exits(0);
    verify(world, &[]).exits(0);
    world.sh("rm -r ../bundle");
    server
        .cli("aud", &["receipt", "export", &first, "--out", "../bundle"])
        .exits(0);
    verify(world, &[]).exits(8);
    world.write(
        "../key.pem",
        server.cli("aud", &["key", "show", "--all"]).stdout,
    );
    verify(world, &[]).exits(0);

    assert!(server.stop());
    for token in [first_token, second_token] {
        assert!(!server.log().contains(&token));
        assert_eq!(world.stored_files_with(&token), "");
    }
}

fn each_wrong_setting_is_named_and_the_token_is_never_shown(world: &World) {
    let vault = Vault::start(world, "ecdsa-p256");
    let doctor = || world.proctor(&["doctor", "--backend", "native"]);
    doctor()
        .has("/signer/place", "hashivault://proctor")
        .has("/signer/algorithm", "ecdsa-p256")
        .has("/signer/id", world.proctor(&["key", "show"]).id())
        .exits(0);

    let token = world.sh("echo $VAULT_TOKEN");
    let faults = [
        ("VAULT_TOKEN", "hvs.not-a-real-token", "permission denied"),
        ("VAULT_TOKEN", "hvs.not-a-real\u{7}token", "HTTP forbids"),
        ("VAULT_TOKEN_FILE", "/nowhere", "cannot be read"),
        ("VAULT_CACERT", "", "certificate"),
        ("VAULT_CACERT", "top.txt", "holds no certificate"),
        ("VAULT_ADDR", "", "VAULT_ADDR"),
        ("TRANSIT_SECRET_ENGINE_PATH", "other", "permission denied"),
        (
            "PROCTOR_SIGNING_KEY",
            "hashivault://transit/proctor",
            "not the name",
        ),
        (
            "PROCTOR_SIGNING_KEY",
            "awskms:///alias/proctor",
            "does not know",
        ),
        ("PROCTOR_SIGNING_TIMEOUT", "0", "number of seconds"),
    ];
    for (name, value, cause) in faults {
        let before = world.sh(&format!("echo ${{{name}-}}"));
        world.set(name, value);
        let found = doctor()
            .says(cause)
            .never_says(&token)
            .never_says("not-a-real");
        assert!([2, 3].contains(&found.status), "{found}");
        world.set(name, &before);
    }

    // As `vault login` and the config file leave them.
    world.unset("VAULT_TOKEN");
    world.unset("PROCTOR_SIGNING_KEY");
    world.set("VAULT_ADDR", &vault.plain_address);
    world.write(world.path("home/.vault-token"), &token);
    world.write(
        world.path("home/.config/proctor/config.toml"),
        "signing_key = 'hashivault://proctor'",
    );
    world.write("deploy.env", "PROCTOR_SIGNING_KEY=hashivault://proctor");
    keeps_from_checks(world, &token, &world.path("home/.vault-token"));

    vault.call(
        "POST transit/keys/proctor/config",
        json!({ "deletion_allowed": true }),
    );
    vault.call("DELETE transit/keys/proctor", Value::Null);
    doctor().says("no transit key").exits(3);
    vault.call("POST transit/keys/proctor", json!({ "type": "ecdsa-p384" }));
    doctor().says("neither ed25519 nor ecdsa-p256").exits(3);
}
