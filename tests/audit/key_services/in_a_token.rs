//! A key in a PKCS #11 token.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{keeps_from_checks, signs_everything};
use crate::hosting::server::Server;
use crate::judging::{gate_is, publish};
use crate::support::{Ran, World, eventually, processes_with_argument, unique_sleep};

tests![
    both_kinds_of_key_sign_and_the_pin_reaches_no_check,
    each_wrong_setting_is_named_and_the_pin_is_never_shown,
    a_server_logs_in_once_and_waits_for_a_token_that_is_away,
    a_module_that_hangs_is_given_up_on,
    a_failure_that_is_not_yet_signed_closes_an_open_gate,
    a_revoked_key_signs_nothing_and_is_shown_as_revoked,
];

const MODULE: &str = "/usr/lib/softhsm/libsofthsm2.so";
const PIN: &str = "Tq7-vault-of-pins";

fn make_token(world: &World) {
    let config = format!("directories.tokendir = {}\n", world.path("hsm/tokens"));
    world.write(world.path("hsm/config"), config);
    world.write(world.path("hsm/pin"), format!("{PIN}\n"));
    world.set("SOFTHSM2_CONF", &world.path("hsm/config"));
    world.sh(&format!("mkdir ../../hsm/tokens && softhsm2-util --init-token --free --label 'CI keys' --pin {PIN} --so-pin 0000"));
}

fn make_key(world: &World, curve: &str, id: &str) {
    world.sh(&format!("pkcs11-tool --module {MODULE} --login --pin {PIN} --keypairgen --key-type EC:{curve} --label {curve} --id {id} 2>&1"));
}

fn use_key(world: &World, naming: &str, login: &str) {
    world.set(
        "PROCTOR_SIGNING_KEY",
        &format!("pkcs11:token=CI%20keys;{naming}?module-path={MODULE}&{login}"),
    );
}

fn pin_source(world: &World) -> String {
    format!("pin-source=file:{}", world.path("hsm/pin"))
}

fn both_kinds_of_key_sign_and_the_pin_reaches_no_check(world: &World) {
    make_token(world);
    let kinds = [
        ("ed25519", "01", pin_source(world)),
        (
            "EC -pkeyopt ec_paramgen_curve:P-256",
            "02",
            format!("pin-value={PIN}"),
        ),
    ];
    for (algorithm, id, login) in kinds {
        // Made outside the token, so that its public half is known without asking proctor's way.
        world.sh(&format!("cd .. && openssl genpkey -algorithm {algorithm} | tee made.pem | openssl pkey -pubout > expected.pem
            softhsm2-util --import made.pem --token 'CI keys' --pin {PIN} --label key-{id} --id {id} && rm made.pem"));
        use_key(world, &format!("id=%{id}"), &login);
        signs_everything(world);
        keeps_from_checks(world, PIN, &world.path("hsm/pin"));
    }
    world
        .run(&["env", "--env", "PROCTOR_SIGNING_KEY"])
        .refused("protected_credential")
        .never_says(PIN);

    world.write("pin", "1234");
    use_key(
        world,
        "object=key-01",
        &format!("pin-source={}", world.path("work/tree/pin")),
    );
    world
        .run(&["true"])
        .refused("protected_credential")
        .says("tree/pin");
}

fn each_wrong_setting_is_named_and_the_pin_is_never_shown(world: &World) {
    make_token(world);
    make_key(world, "edwards25519", "01");
    make_key(world, "secp384r1", "02");
    let doctor = || world.plain(&["doctor", "--backend", "native"]);
    let good =
        format!("pkcs11:token=CI%20keys;object=edwards25519?module-path={MODULE}&pin-value={PIN}");
    world.set("PROCTOR_SIGNING_KEY", &good);
    doctor()
        .says("the ed25519 key")
        .says("object=edwards25519")
        .never_says(PIN)
        .exits(0);
    let faults = [
        (PIN, "9731", "refused the PIN"),
        (PIN, "", "PIN is empty"),
        (&*format!("&pin-value={PIN}"), "", "needs a PIN"),
        (
            &*format!("pin-value={PIN}"),
            "pin-source=/nowhere",
            "cannot be read",
        ),
        ("&pin-value", ";pin-value", "separator"),
        ("pkcs11:", "pkcs11;", "does not know"),
        ("CI%20keys", "other", "no token fits"),
        ("edwards25519", "other", "no private key"),
        (";object=edwards25519", "", "several private keys"),
        (
            "edwards25519",
            "secp384r1",
            "neither Ed25519 nor ECDSA P-256",
        ),
        (MODULE, "/nowhere.so", "`module-path` cannot be read"),
        (MODULE, "/etc/passwd", "not a PKCS #11 module"),
    ];
    for (right, wrong, cause) in faults {
        world.set("PROCTOR_SIGNING_KEY", &good.replace(right, wrong));
        let found = doctor().says(cause).never_says(PIN).never_says("9731");
        assert!([2, 3].contains(&found.status), "{found}");
    }
}

fn a_server_logs_in_once_and_waits_for_a_token_that_is_away(world: &World) {
    make_token(world);
    make_key(world, "prime256v1", "01");
    use_key(world, "object=prime256v1", &pin_source(world));
    world.sh("cd ../../hsm && mv tokens away && mkdir tokens");
    let server = Server::start(world, &[]);
    let snapshot = server.capture("ann");
    let id = server.submit("ann", &snapshot, "true").exits(201).id();
    eventually("the fault", || {
        server
            .log()
            .contains("receipts wait for the signer")
            .then_some(())
    });
    world.sh("cd ../../hsm && mv away/* tokens");
    server.settled(&id).has("/verdict", "pass");

    // Another login would now fail, for this team or the other.
    world.write(world.path("hsm/pin"), "9731");
    server.cli("ann", &["run", "test -e top.txt"]).passes();
    server.cli("other", &["run", "test -e top.txt"]).passes();
    assert!(server.stop());
    assert!(!server.log().contains(PIN));
    server.refuses_to_start().says("refused the PIN");
}

fn a_module_that_hangs_is_given_up_on(world: &World) {
    make_token(world);
    make_key(world, "prime256v1", "01");
    use_key(world, "object=prime256v1", &pin_source(world));
    world.sh("mkfifo ../../hsm/pipe");
    world.set("SOFTHSM2_CONF", &world.path("hsm/pipe"));
    world.set("PROCTOR_SIGNING_TIMEOUT", "1");
    world
        .run(&["true"])
        .has("/error/code", "signer_unavailable")
        .says("no answer within 1 s")
        .exits(3);

    world.set("SOFTHSM2_CONF", &world.path("hsm/config"));
    world.unset("PROCTOR_SIGNING_TIMEOUT");
    world.run(&["true"]).has("/reused", true).passes();
}

fn a_failure_that_is_not_yet_signed_closes_an_open_gate(world: &World) {
    make_token(world);
    make_key(world, "prime256v1", "01");
    use_key(world, "object=prime256v1", &pin_source(world));
    let seconds = unique_sleep();
    world.write(
        "proctor.toml",
        format!("[checks.unit]\ncommand = 'sleep {seconds} || test $? = 143'\n"),
    );
    publish(world);
    world.write("top.txt", "changed");
    let run_until = |signal| {
        let runner = world.spawn_run(&["--again"]);
        let sleep = eventually("the check", || processes_with_argument(&seconds).pop());
        kill(Pid::from_raw(sleep), signal).unwrap();
        Ran::from(runner.wait_with_output().unwrap())
    };
    run_until(Signal::SIGTERM).passes();
    gate_is(world, &[], &[]);

    world.set("SOFTHSM2_CONF", "/nowhere");
    gate_is(world, &[], &[]);
    run_until(Signal::SIGUSR1)
        .says("signer_unavailable")
        .exits(3);
    gate_is(world, &[], &["unsuccessful_attempt"]);
}

fn a_revoked_key_signs_nothing_and_is_shown_as_revoked(world: &World) {
    make_token(world);
    make_key(world, "prime256v1", "01");
    make_key(world, "edwards25519", "02");
    use_key(world, "id=%01", &pin_source(world));
    let key = world.proctor(&["key", "show"]).id();
    world
        .proctor(&["key", "revoke", &key, "--from", "now", "--reason", "Lost."])
        .exits(0);
    world
        .plain(&["key", "show", "--all"])
        .says("REVOKED")
        .exits(0);
    world
        .run(&["true"])
        .invalid("invalid_key")
        .says("is revoked");

    use_key(world, "id=%02", &pin_source(world));
    world.run(&["true"]).has("/reused", true).passes();
}
