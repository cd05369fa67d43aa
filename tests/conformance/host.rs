//! What the native backend makes of the machine that it is on.

use crate::support::World;

tests![
    local_names_resolve_in_each_family_that_is_configured,
    doctor_refuses_what_every_run_would,
    a_file_that_is_changed_used_and_restored_counts_as_modified,
    a_file_that_is_only_touched_or_made_again_does_not,
    the_binary_is_position_independent,
];

fn local_names_resolve_in_each_family_that_is_configured(world: &World) {
    let script = r#"
import os, socket as s
families = {s.AF_INET: "127.0.0.1"} | ({s.AF_INET6: "::1"} if os.path.exists("/proc/net/if_inet6") else {})
for name in "localhost", s.gethostname():
    for family, address in families.items():
        found = s.getaddrinfo(name, 0, family, s.SOCK_STREAM, 0, s.AI_ADDRCONFIG)[0][4]
        assert found[0] == address, found
        with s.create_server(found[:2], family=family) as server:
            assert s.create_connection(server.getsockname()[:2]).getsockname()[0] == address
    assert s.getaddrinfo(name, 0, flags=s.AI_ADDRCONFIG)
assert [name for _, name in s.if_nameindex()] == ["lo"]
"#;
    world
        .run(&["--", "/usr/bin/python3", "-c", script])
        .passes();
}

fn doctor_refuses_what_every_run_would(world: &World) {
    let agree_on = |code: &str, flags: &[&str]| {
        world.run(&[&["true"], flags].concat()).refused(code);
        let doctor = world.proctor(&[&["doctor", "--backend", "native"], flags].concat());
        doctor
            .has("/backends/0/usable", false)
            .has("/backends/0/problems/0/code", code)
            .exits(3);
    };
    world.commit();
    agree_on(
        "policy_denied",
        &[
            "--policy",
            &world.policy("[admission]\nrequire_image = true"),
        ],
    );

    world.sh("umask 77 && mkdir ../../bin ../../keys && openssl genpkey -algorithm ed25519 | tee key.pem > ../../bin/key.pem");
    world.set("PATH", &format!("{}:/usr/bin:/bin", world.path("bin")));
    for key in ["bin/key.pem", "work/tree/key.pem"] {
        world.set("PROCTOR_SIGNING_KEY", &world.path(key));
        agree_on("protected_credential", &[]);
    }
    world.sh("rm key.pem && mv ../../bin/key.pem ../../keys");
    world
        .proctor(&["doctor", "--backend", "native"])
        .invalid("invalid_key");
    world.set("PROCTOR_SIGNING_KEY", &world.path("keys/key.pem"));
    world.proctor(&["doctor", "--backend", "native"]).exits(0);
    world.run(&["true"]).passes();
}

fn a_file_that_is_changed_used_and_restored_counts_as_modified(world: &World) {
    world.sh("mkdir tests && for name in a b c; do echo 'exit 1' > tests/$name.sh; done");
    let script = "cp -p tests/a.sh /tmp && echo 'exit 0' > tests/a.sh && sh tests/a.sh && cp -p /tmp/a.sh tests
        sed -i.old s/1/0/ tests/b.sh && sh tests/b.sh && mv tests/b.sh.old tests/b.sh
        : > tests/c.sh && sh tests/c.sh && echo 'exit 1' > tests/c.sh";
    let ran = world
        .run(&[script, "--workspace", "overlay"])
        .outcomes(&["succeeded"])
        .finds("source_modified");
    ran.writes(&[
        "modified tests/a.sh",
        "modified tests/b.sh",
        "modified tests/c.sh",
    ])
    .exits(7);
}

fn a_file_that_is_only_touched_or_made_again_does_not(world: &World) {
    let script = "touch src/a.txt && cat src/a.txt && touch src/a.txt && chmod u+w src/a.txt && cat src/a.txt
        rm top.txt && printf to > top.txt && sleep 0.1 && echo p >> top.txt && cat top.txt";
    world
        .run(&[script, "--workspace", "overlay"])
        .passes()
        .writes(&[]);
}

fn the_binary_is_position_independent(world: &World) {
    const ET_DYN: u16 = 3;
    let mut header = [0; 18];
    std::io::Read::read_exact(
        &mut std::fs::File::open(&world.binary).unwrap(),
        &mut header,
    )
    .unwrap();
    assert_eq!(u16::from_ne_bytes([header[16], header[17]]), ET_DYN);
}
