//! What a check can reach of the machine, of the store and of other checks.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::support::{World, eventually, processes_with_argument, unique_sleep};

tests![
    there_is_no_network_but_loopback,
    the_environment_is_clean,
    a_check_has_no_privilege,
    a_check_is_never_the_hosts_root,
    the_host_and_the_store_are_out_of_sight,
    nothing_reaches_a_later_check,
    the_tree_has_no_authority,
];

fn there_is_no_network_but_loopback(world: &World) {
    world.add_probe();
    let listener = world.listener();
    let name = format!("proctor-test-{}", fastrand::u64(..));
    let _abstract_listener =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let connect = [
        format!("./probe connect {}", listener.local_addr().unwrap()),
        format!("./probe connect-abstract {name}"),
    ];
    connect
        .iter()
        .for_each(|on_the_host| drop(world.sh(on_the_host)));

    let ran = world.run(&[
        "tail -n +3 /proc/net/dev | cut -d: -f1",
        &connect[0],
        &connect[1],
    ]);
    // A pod keeps its interface, and a NetworkPolicy closes it.
    assert_eq!(
        ran.tail().split_whitespace().collect::<Vec<_>>().join(" "),
        if world.is_on_cluster() {
            "lo eth0"
        } else {
            "lo"
        }
    );
    ran.outcomes(&["succeeded", "failed", "failed"])
        .says("ConnectionRefused");
}

fn the_environment_is_clean(world: &World) {
    world.set("ON_THE_HOST", "1");
    world.set("PASSED", "by name");
    let ran = world
        .run(&[
            "env; cat /proc/[0-9]*/environ 2>/dev/null; true",
            "--env",
            "PASSED",
            "--env",
            "SET=a=b",
        ])
        .passes();
    ran.says("PASSED=by name")
        .says("SET=a=b")
        .never_says("ON_THE_HOST")
        .never_says("PROCTOR_HOME")
        .never_says("DOCKER_HOST");
}

fn a_check_has_no_privilege(world: &World) {
    world.add_probe();
    let script = format!(
        "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f2 | sort -u; id -u; id -G; ./probe errno {} 0 0",
        libc::SYS_bpf
    );
    let ran = world.run(&[&script]).passes();
    assert!(
        ["1\n", "38\n"]
            .map(|errno| format!("0000000000000000\n1\n2\n61000\n61000\n{errno}"))
            .contains(&ran.tail().to_owned()),
        "{ran}"
    );
}

fn a_check_is_never_the_hosts_root(world: &World) {
    let seconds = unique_sleep();
    let runner = world.spawn_run(&[&format!("echo ready; sleep {seconds}; true")]);
    let process = eventually("the check's process", || {
        processes_with_argument(&seconds).pop()
    });
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    world
        .proctor(&["request", "cancel", &world.when_ready()])
        .exits(0);
    runner.wait_with_output().unwrap();
    for line in status.lines().filter(|line| {
        ["Uid:", "Gid:", "Groups:"]
            .iter()
            .any(|name| line.starts_with(name))
    }) {
        assert!(!line.split_whitespace().any(|id| id == "0"), "{line}");
    }
}

fn the_host_and_the_store_are_out_of_sight(world: &World) {
    world.sh("echo private > ~/notes && echo private > ../sibling");
    let seconds = unique_sleep();
    let mut on_the_host = world.command("sleep").arg(&seconds).spawn().unwrap();
    let paths = ["home/notes", "work/sibling", "store"]
        .map(|name| world.path(name))
        .join(" ");
    let (first, rest) = seconds.split_at(1);
    let script = format!(
        "for path in {paths} /var/run/docker.sock /run/podman /etc/shadow /proc/1/root/var/run/docker.sock /proc/1/fd/*/proctor.db; do
            [ ! -e $path ] || echo $path
        done
        cat /proc/[0-9]*/cmdline | grep -c '[{first}]{rest}'; ls -A $HOME; ls /proc/self/fd | wc -l"
    );
    let ran = world.run(&[&script]);
    on_the_host.kill().unwrap();
    on_the_host.wait().unwrap();
    // The fourth descriptor is the one that ls reads.
    assert_eq!(ran.passes().tail(), "0\n4\n");
}

fn nothing_reaches_a_later_check(world: &World) {
    world.sh("mkdir many && cd many && touch $(seq 100)");
    let leave = "for folder in . /tmp /var/tmp $HOME /dev/shm; do touch $folder/left; done; echo changed > src/a.txt";
    let look = r#"for folder in . /tmp /var/tmp $HOME /dev/shm; do [ ! -e $folder/left ] || exit 1; done; [ "$(cat src/a.txt)" = one ]"#;
    world
        .run(&[leave, look, "--jobs", "1", "--workspace", "overlay"])
        .outcomes(&["succeeded", "succeeded"]);
}

fn the_tree_has_no_authority(world: &World) {
    world.sh("mkdir -p ../private/bin && echo x > ../private/bin/tool");
    let private = world.path("work/private/bin");
    let project = |text: &str| world.write("proctor.toml", text);
    project(&format!(
        "[environment]\nenv = ['PATH={private}:/bin', 'RUSTUP_HOME={private}']"
    ));
    world.write("default", "[admission]\napproval = 'always'");
    world
        .run(&[&format!("test ! -e {private}"), "--policy", "default"])
        .passes();
    world
        .run(&["true", "--policy", "./default"])
        .refused("policy_denied");

    for asks_too_much in [
        "policy = 'x'",
        "[environment]\nnetwork = true",
        "[environment]\nmounts = ['/']",
    ] {
        project(asks_too_much);
        world.run(&["true"]).invalid("invalid_config");
    }
    project("[environment]\nenv = ['SHELLOPTS=noexec']");
    world.run(&["false"]).exits(2);
    world.set("ON_THE_HOST", "1");
    for asks_too_much in ["env = ['ON_THE_HOST']", "processes = 100000"] {
        project(&format!("[environment]\n{asks_too_much}"));
        world.run(&["true"]).refused("policy_denied");
    }
}
