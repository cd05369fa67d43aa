//! What only the native backend has: the host's toolchains, its fingerprint, and our own seccomp filter.

use crate::support::{Ran, Target, World, eventually, processes_with_argument, unique_sleep};

tests![
    the_workspace_keeps_its_path,
    toolchains_on_the_path_are_visible_and_nothing_beside_them,
    a_changed_host_blocks_and_names_the_field,
    dangerous_system_calls_are_denied,
    pid_1_is_closed_to_the_check,
    a_sandbox_killed_from_outside_is_unknown,
    denied_user_namespaces_block_with_a_remedy,
    a_limit_that_is_not_demanded_is_reported_if_unenforced,
    a_variable_too_long_for_the_kernel_blocks,
];

fn install_tool(world: &World) {
    world.sh(r"mkdir -p ~/.local/bin ~/.local/lib/python3.11/site-packages/old ~/.local/share ~/venv/bin && cd ~
        echo private > .local/share/history && echo data > .local/lib/data && chmod 600 .local/lib/data && touch venv/pyvenv.cfg
        printf '#!/bin/sh\ncat ~/.local/lib/data\n' > venv/bin/tool && chmod 700 venv/bin/tool && ln -s ~/venv/bin/tool .local/bin/");
    world.set(
        "PATH",
        &format!("{0}/.local/bin:{0}:/usr/bin:/bin", world.path("home")),
    );
}

fn the_workspace_keeps_its_path(world: &World) {
    assert_eq!(
        world.run(&["pwd"]).passes().tail().trim_end(),
        world.tree.to_str().unwrap()
    );
}

fn toolchains_on_the_path_are_visible_and_nothing_beside_them(world: &World) {
    install_tool(world);
    let ran = world
        .run(&["tool && ! touch ~/.local/bin/x ~/venv/x 2>/dev/null && echo $(ls -A ~ ~/.local | grep -v :)"])
        .passes();
    assert_eq!(ran.tail(), "data\n.local venv bin lib\n");
}

fn a_changed_host_blocks_and_names_the_field(world: &World) {
    install_tool(world);
    for (change, field) in [
        ("echo >> ~/venv/bin/tool", "host.tools.tool"),
        (
            "mkdir ~/.local/lib/python3.11/site-packages/new",
            "host.toolchains.",
        ),
    ] {
        let before = world.run(&["tool"]).passes();
        let id = world.create(&["tool"]).id();
        world.sh(change);
        world
            .proctor(&["request", "run", &id])
            .blocked("environment_mismatch")
            .outcomes(&["blocked"])
            .says(field);
        assert_ne!(
            world
                .run(&["tool"])
                .has("/reused", false)
                .text("/environment/digest"),
            before.text("/environment/digest")
        );
    }
}

fn dangerous_system_calls_are_denied(world: &World) {
    world.add_probe();
    let calls = [
        (libc::SYS_keyctl, 0, 0, libc::EPERM),
        (libc::SYS_io_uring_setup, 0, 0, libc::EPERM),
        (libc::SYS_unshare, libc::CLONE_NEWUSER, 0, libc::EPERM),
        (
            libc::SYS_clone,
            libc::CLONE_NEWUSER | libc::CLONE_FS,
            0,
            libc::EPERM,
        ),
        (libc::SYS_clone3, 0, 0, libc::ENOSYS),
        (
            libc::SYS_socket,
            libc::AF_VSOCK,
            libc::SOCK_STREAM,
            libc::EPERM,
        ),
        (libc::SYS_getpid | 0x4000_0000, 0, 0, libc::ENOSYS),
        (libc::SYS_socket, libc::AF_UNIX, libc::SOCK_STREAM, 0),
    ];
    let script: String = calls
        .iter()
        .map(|(call, first, second, _)| format!("./probe errno {call} {first} {second}\n"))
        .collect();
    assert_eq!(
        world.run(&[&script]).passes().tail(),
        calls
            .iter()
            .map(|call| format!("{}\n", call.3))
            .collect::<String>()
    );
}

fn pid_1_is_closed_to_the_check(world: &World) {
    world.add_probe();
    let script = format!(
        "kill -KILL 1; kill -STOP 1; ! readlink /proc/1/fd/0 /proc/1/exe && ! (: < /proc/1/mem) 2>/dev/null && ./probe errno {} {} 1",
        libc::SYS_ptrace,
        libc::PTRACE_ATTACH
    );
    assert_eq!(
        world.run(&[&script, "--timeout", "20"]).passes().tail(),
        "1\n"
    );
}

fn a_sandbox_killed_from_outside_is_unknown(world: &World) {
    let seconds = unique_sleep();
    let runner = world.spawn_run(&["--expect-exit", "137", "--", "sleep", &seconds]);
    let is_the_check = |id: &i32| {
        std::fs::read_to_string(format!("/proc/{id}/comm")).is_ok_and(|name| name == "sleep\n")
    };
    let check = eventually("the check", || {
        processes_with_argument(&seconds)
            .into_iter()
            .find(is_the_check)
    });
    world.sh(&format!("kill -KILL $(cut -d' ' -f4 /proc/{check}/stat)"));
    Ran::from(runner.wait_with_output().unwrap())
        .outcomes(&["unknown"])
        .exits(5);
}

fn denied_user_namespaces_block_with_a_remedy(world: &World) {
    // The limit is set inside a namespace of the test's own.
    let deny = r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$0" --json run true"#;
    let ran = Ran::from(
        world
            .command("unshare")
            .args(["--map-root-user", "sh", "-c", deny])
            .arg(&world.binary)
            .output()
            .unwrap(),
    );
    let ran = ran.blocked("sandbox_unavailable").outcomes(&["blocked"]);
    if world.target == Target::NativeUser {
        ran.says("creating the user namespace").says("AppArmor")
    } else {
        ran.says("host's root")
    };
}

fn a_limit_that_is_not_demanded_is_reported_if_unenforced(world: &World) {
    let ran = world
        .run(&[
            "true",
            "--policy",
            &world.policy("[limits]\nmemory = '1GiB'"),
        ])
        .passes();
    let enforced = &ran.json["environment"]["enforced"];
    assert_eq!(
        enforced["memory"].is_null(),
        enforced["not_enforced"][0] == "memory",
        "{ran}"
    );
    let demanded = world.run(&[
        "true",
        "--policy",
        &world.policy("[limits]\nmemory = '1GiB'\nenforce = true"),
    ]);
    if enforced["memory"].is_null() {
        demanded.blocked("sandbox_unavailable")
    } else {
        demanded.passes()
    };
}

fn a_variable_too_long_for_the_kernel_blocks(world: &World) {
    world.write(
        "proctor.toml",
        format!("[environment]\nenv = ['LONG={}']", "x".repeat(140_000)),
    );
    world
        .run(&["cat top.txt"])
        .blocked("sandbox_unavailable")
        .outcomes(&["blocked"])
        .says("128 KiB");
}
