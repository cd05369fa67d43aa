//! Exporting receipts, and verifying them without a store.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{envelope, export, verify};
use crate::support::World;

tests![
    a_receipt_verifies_offline_and_with_openssl,
    a_true_record_of_anything_else_is_not_a_pass,
    an_altered_or_foreign_receipt_does_not_verify,
    a_receipt_is_tied_to_its_source_and_its_checks,
    no_unsigned_self_signed_foreign_or_failing_receipt_passes,
    exporting_never_overwrites_another_receipt,
    the_store_is_private,
];

fn a_receipt_verifies_offline_and_with_openssl(world: &World) {
    let ran = export(world, &["cat top.txt"]);
    let digests = world.sh("cd ../bundle && sha256sum subject receipt.json | cut -c1-64");
    assert_eq!(
        digests,
        format!("{}\n{}", ran.text("/snapshot/id"), ran.text("/receipt"))
    );

    let (envelope, payload) = envelope(world, "receipt.json");
    let statement: Value = serde_json::from_slice(&payload).unwrap();
    assert_eq!(statement["predicateType"], "urn:proctor:receipt:v1");
    assert_eq!(
        statement["subject"][0]["digest"],
        json!({ "sha256": ran.text("/snapshot/id"), "gitTree": ran.text("/snapshot/id") })
    );
    world.write(
        "../signed",
        [
            format!("DSSEv1 28 application/vnd.in-toto+json {} ", payload.len()).as_bytes(),
            &payload,
        ]
        .concat(),
    );
    world.write(
        "../signature",
        STANDARD
            .decode(envelope["signatures"][0]["sig"].as_str().unwrap())
            .unwrap(),
    );
    world.sh("cd .. && openssl pkeyutl -verify -pubin -inkey key.pem -rawin -in signed -sigfile signature");

    world.sh("rm -r ../../store");
    verify(world, &[])
        .has("/logs/status", "ok")
        .has("/passing", true)
        .exits(0);
    world
        .plain(&[
            "receipt",
            "verify",
            "../bundle/receipt.json",
            "--key",
            "../key.pem",
        ])
        .says("cat top.txt")
        .exits(0);
    assert!(!world.store.exists());
}

fn a_true_record_of_anything_else_is_not_a_pass(world: &World) {
    for (check, verdict) in [("false", "fail"), ("no-such-program", "inconclusive")] {
        export(world, &[check]);
        verify(world, &[])
            .has("/verified", true)
            .has("/verdict", verdict)
            .has("/checks/0/command", check)
            .exits(1);
    }
}

fn an_altered_or_foreign_receipt_does_not_verify(world: &World) {
    export(world, &["echo out; false"]);
    let (honest, payload) = envelope(world, "receipt.json");
    let with = |field: &str, value: Value| {
        let mut envelope = honest.clone();
        envelope[field] = value;
        envelope.to_string()
    };
    let forged = String::from_utf8(payload)
        .unwrap()
        .replace("\"fail\"", "\"pass\"")
        .replace("\"failed\"", "\"succeeded\"");
    let alterations = [
        (
            "receipt.json",
            with("payload", STANDARD.encode(forged).into()),
            "signature",
        ),
        ("receipt.json", with("signatures", json!([])), "signature"),
        (
            "receipt.json",
            with("payloadType", "text/plain".into()),
            "signature",
        ),
        (
            "receipt.json",
            honest.to_string()[..200].to_owned(),
            "signature",
        ),
        ("subject", "tree 0\0".to_owned(), "subject"),
        ("logs/1.log", "all good\n".to_owned(), "logs"),
    ];
    for (file, content, question) in alterations {
        let file = world.tree.join("../bundle").join(file);
        let original = std::fs::read(&file).unwrap();
        world.write(&file, content);
        verify(world, &[])
            .has(&format!("/{question}/status"), "failed")
            .exits(8);
        world.write(&file, original);
    }
    verify(world, &[]).exits(1);
    world.set("PROCTOR_HOME", &world.path("other-store"));
    world.write("../key.pem", world.plain(&["key", "show"]).stdout);
    verify(world, &[]).has("/signer/status", "failed").exits(8);
}

fn a_receipt_is_tied_to_its_source_and_its_checks(world: &World) {
    export(world, &["test -f top.txt"]);
    world.commit();
    verify(world, &["--source", "."])
        .has("/source/status", "ok")
        .exits(0);
    world.write("top.txt", "edited");
    verify(world, &["--source", "."])
        .has("/source/status", "failed")
        .has("/signature/status", "ok")
        .exits(8);
    verify(world, &["--rev", "HEAD"])
        .has("/source/status", "ok")
        .exits(0);
    for (required, status) in [("test -f top.txt", 0), ("make test", 8)] {
        world.write(
            "../required.toml",
            format!("[checks.unit]\ncommand = '{required}'"),
        );
        verify(world, &["--checks-from", "../required.toml"]).exits(status);
    }
}

fn no_unsigned_self_signed_foreign_or_failing_receipt_passes(world: &World) {
    let answers = |arguments: &[&str], expected: [&str; 4], status| {
        let ran = verify(world, &[&["--source", "."], arguments].concat())
            .has("/passing", false)
            .exits(status);
        let found = [
            "/signature/status",
            "/signer/status",
            "/source/status",
            "/verdict",
        ]
        .map(|at| ran.text(at));
        assert_eq!(found, expected, "{ran}");
    };
    export(world, &["false"]);
    answers(&[], ["ok", "ok", "ok", "fail"], 1);

    export(world, &["test -e top.txt"]);
    world.write("other.txt", "another tree");
    answers(&[], ["ok", "ok", "failed", "pass"], 8);
    world.sh("rm other.txt");

    let (mut unsigned, _) = envelope(world, "receipt.json");
    unsigned["signatures"] = json!([]);
    world.write("../bundle/receipt.json", unsigned.to_string());
    answers(&[], ["failed", "failed", "ok", "pass"], 8);

    // The bundle of another runner is whole, and its manifest carries that runner's key.
    world.set("PROCTOR_HOME", &world.path("other-store"));
    world.sh("mv ../key.pem ../trusted.pem");
    export(world, &["test -e top.txt"]);
    world.sh("mv ../key.pem ../bundle/key.pem && mv ../trusted.pem ../key.pem");
    answers(&[], ["failed", "failed", "ok", "pass"], 8);
}

fn exporting_never_overwrites_another_receipt(world: &World) {
    let first = export(world, &["true"]).id();
    world.run(&["test -e top.txt"]).passes();
    world
        .proctor(&[
            "receipt",
            "export",
            &first,
            "--out",
            "../bundle",
            "--with-source",
        ])
        .exits(0);
    world
        .proctor(&[
            "receipt",
            "export",
            &world.run(&["false"]).id(),
            "--out",
            "../bundle",
        ])
        .invalid("invalid_path");
    world
        .proctor(&["receipt", "export", &first, "--out", "../bundle"])
        .invalid("invalid_path")
        .says("source.tar.gz");
    verify(world, &[]).exits(0);
    world
        .proctor(&[
            "receipt",
            "export",
            &world.create(&["true"]).id(),
            "--out",
            "../pending",
        ])
        .exits(2)
        .says("settled");
}

fn the_store_is_private(world: &World) {
    world.run(&["echo out >&2"]).passes();
    assert_eq!(world.sh("find ../../store -perm /077"), "");
}
