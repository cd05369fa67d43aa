//! Rotating the key, supplying one, and keeping it from checks.

use super::{export, export_request, verify};
use crate::support::World;

tests![
    rotation_keeps_old_receipts_verifiable,
    an_operator_can_supply_the_key,
    an_ecdsa_key_signs_all_that_an_ed25519_key_does,
    a_key_that_a_check_could_read_is_refused,
    a_bad_key_file_is_named,
];

fn rotation_keeps_old_receipts_verifiable(world: &World) {
    let old = world.run(&["true"]).id();
    let old_key = world.plain(&["key", "show"]).stdout;
    world.write("../kept", world.plain(&["ledger", "checkpoint"]).stdout);
    let rotated = world.proctor(&["key", "rotate"]).exits(0);
    world
        .proctor(&["key", "show"])
        .has("/id", rotated.text("/id"))
        .never_says(rotated.text("/retired"));

    export(world, &["test -e top.txt"]);
    verify(world, &[]).exits(0);
    world.write("../key.pem", &old_key);
    verify(world, &[]).has("/signer/status", "failed").exits(8);
    export_request(world, &old);
    verify(world, &[]).has("/signer/status", "failed").exits(8);
    world.write("../key.pem", &old_key);
    verify(world, &[]).exits(0);

    // Once the retired private key is destroyed, the new one signs the proofs.
    world.sh("rm ../../store/keys/*.key");
    export_request(world, &old);
    world.write("../key.pem", world.plain(&["key", "show", "--all"]).stdout);
    verify(world, &[]).exits(0);
    world
        .proctor(&["ledger", "verify", "--since", "../kept"])
        .has("/entries/receipts", 2)
        .exits(0);
    assert_eq!(world.sh("find ../../store -perm /077"), "");
}

fn supply_key(world: &World, file: &str) {
    let file = world.path(file);
    world.sh(&format!(
        "mkdir -p $(dirname {file}) && openssl genpkey -algorithm ed25519 -out {file}"
    ));
    world.set("PROCTOR_SIGNING_KEY", &file);
}

fn an_operator_can_supply_the_key(world: &World) {
    supply_key(world, "home/first.pem");
    export(
        world,
        &[&format!(
            "test ! -e {} && test -z \"${{PROCTOR_SIGNING_KEY-}}\"",
            world.path("home/first.pem")
        )],
    )
    .passes();
    world.sh("openssl pkey -in $PROCTOR_SIGNING_KEY -pubout > ../key.pem");
    verify(world, &[]).exits(0);
    world.proctor(&["key", "rotate"]).invalid("invalid_key");
    assert_eq!(world.stored_files_with("PRIVATE KEY"), "");

    supply_key(world, "home/second.pem");
    world.run(&["true"]).passes();
    world
        .proctor(&["ledger", "verify"])
        .has("/entries/receipts", 2)
        .exits(0);
}

fn an_ecdsa_key_signs_all_that_an_ed25519_key_does(world: &World) {
    world.run(&["true"]).passes();
    world.write("../kept", world.plain(&["ledger", "checkpoint"]).stdout);
    world.set("PROCTOR_SIGNING_KEY", &world.path("home/ec.pem"));
    for command in [
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256",
        "ecparam -name prime256v1 -genkey",
    ] {
        world.sh(&format!("openssl {command} > $PROCTOR_SIGNING_KEY"));
        let id = world.run(&["true", "--again"]).passes().id();
        world.sh(&format!(
            "PROCTOR_USER=pat ../../proctor accept {id} --reason Read"
        ));
        export_request(world, &id);
        world.sh("openssl pkey -in $PROCTOR_SIGNING_KEY -pubout > ../key.pem");
        assert_eq!(
            world.plain(&["key", "show"]).stdout.trim(),
            world.sh("cat ../key.pem").trim()
        );
        verify(world, &[]).has("/remarks/status", "ok").exits(0);
    }
    world
        .proctor(&["ledger", "verify", "--since", "../kept"])
        .has("/entries/receipts", 3)
        .exits(0);

    // As c2sp.org/signed-note has it: four bytes of the SPKI's hash, and then a signature over the text.
    world.sh("cd ..; tail -1 bundle/checkpoint | cut -d' ' -f3 | base64 -d > line
        tail -c +5 line > signature
        head -3 bundle/checkpoint | openssl dgst -sha256 -verify key.pem -signature signature
        openssl pkey -pubin -in key.pem -outform der | openssl dgst -sha256 -binary | cmp -n 4 - line");

    world.sh("openssl ecparam -name prime256v1 -genkey | openssl pkey -pubout > ../key.pem");
    verify(world, &[]).has("/signer/status", "failed").exits(8);
    for curve in ["secp256k1", "secp384r1"] {
        world.sh(&format!(
            "openssl ecparam -name {curve} -genkey | tee $PROCTOR_SIGNING_KEY | openssl pkey -pubout > ../key.pem"
        ));
        world.run(&["false"]).invalid("invalid_key").says("P-256");
        verify(world, &[]).invalid("invalid_key").says("P-256");
    }
}

fn a_key_that_a_check_could_read_is_refused(world: &World) {
    world.sh("mkdir -p ../../tools/{bin,lib}");
    world.set(
        "PATH",
        &format!("{}:/usr/bin:/bin", world.path("tools/bin")),
    );
    supply_key(world, "tools/lib/key.pem");
    world.unset("PROCTOR_SIGNING_KEY");
    let waiting = world.create(&["true"]).id();
    world.set("PROCTOR_SIGNING_KEY", &world.path("tools/lib/key.pem"));
    world
        .run(&["true"])
        .refused("protected_credential")
        .says("tools/lib");
    world
        .proctor(&["request", "run", &waiting])
        .blocked("protected_credential");

    supply_key(world, "work/tree/src/key.pem");
    world.commit();
    world
        .run(&["true"])
        .refused("protected_credential")
        .says("src/key.pem");
    world.proctor(&["capture"]).blocked("protected_credential");
    assert_eq!(
        world.stored_files_with(&world.sh("sed -n 2p src/key.pem")),
        ""
    );
}

fn a_bad_key_file_is_named(world: &World) {
    export(world, &["true"]);
    world.write("../key.pem", world.proctor(&["key", "show"]).stdout);
    verify(world, &[]).exits(0);
    let faults = [
        (
            "cp ../../store/signing-key.pem ../key.pem",
            "holds a private key",
        ),
        (
            "openssl genpkey -algorithm ed448 | openssl pkey -pubout > ../key.pem",
            "does not hold Ed25519",
        ),
        (": > ../key.pem", "does not hold Ed25519"),
        ("rm ../key.pem", "cannot be read"),
    ];
    for (change, fault) in faults {
        world.sh(change);
        verify(world, &[])
            .invalid("invalid_key")
            .says(&format!("key.pem {fault}"));
    }
    world.set("PROCTOR_SIGNING_KEY", &world.path("absent.pem"));
    world
        .run(&["false"])
        .invalid("invalid_key")
        .says("absent.pem cannot be read");
    let pem = world.sh("cat ../../store/signing-key.pem");
    world.set("PROCTOR_SIGNING_KEY", &pem);
    world
        .run(&["false"])
        .invalid("invalid_key")
        .never_says(pem.lines().nth(1).unwrap());
}
