//! The rules of warm builds, with a build that is a few lines of shell.

use super::built_on;
use crate::hosting::server::Server;
use crate::judging::{gate_is, publish};
use crate::support::{Ran, World, eventually};

tests![
    a_change_that_the_build_may_miss_runs_cold,
    a_build_that_fails_or_writes_elsewhere_gives_no_layer,
    the_changes_own_commits_never_write_the_layer,
    the_gate_refuses_a_build_from_outside_the_bases_history,
    a_later_base_takes_up_from_the_last_build,
    two_runs_share_one_build,
    a_killed_build_leaves_no_layer,
    a_deferred_request_runs_warm,
    a_team_shares_the_build_of_a_base_that_it_judges_on,
    a_challenge_and_a_replay_never_use_a_stale_build,
    the_builds_that_were_used_longest_ago_are_dropped,
];

pub const ON_EACH_ENGINE: &[crate::Test] = &[
    (
        module_path!(),
        "only_what_changed_is_built_and_no_check_writes_the_layer",
        only_what_changed_is_built_and_no_check_writes_the_layer,
    ),
    (
        module_path!(),
        "a_dependency_that_the_build_only_links_keeps_its_date",
        a_dependency_that_the_build_only_links_keeps_its_date,
    ),
];

/// Copies each source that is newer than its output, as make would. Each build leaves a mark of its own.
const BUILD: &str = r#"mkdir -p out
for source in src/*.in; do
    made=out/${source##*/}
    if [ ! -e "$made" ] || [ "$source" -nt "$made" ]; then cp "$source" "$made" && echo "built $source"; fi
done
[ -e out/mark ] || cat /proc/sys/kernel/random/uuid >out/mark
"#;
const PROJECT: &str = "[checks.unit]
command = 'sh build.sh && cat out/mark >&2 && ! grep bad out/*.in && sh src/after.sh'
warm = { command = 'sh build.sh', outputs = ['/out/'], sources = ['/src/'] }";

fn write_project(world: &World) {
    world.write("build.sh", BUILD);
    world.write("proctor.toml", PROJECT);
    world.sh("echo one > src/one.in && echo two > src/two.in && echo true > src/after.sh");
}

fn project(world: &World) -> String {
    write_project(world);
    publish(world);
    world.sh("git rev-parse HEAD")
}

fn built(ran: &Ran) -> Vec<&str> {
    ran.tail()
        .lines()
        .filter_map(|line| line.strip_prefix("built src/"))
        .collect()
}

fn mark(ran: &Ran) -> String {
    ran.tail()
        .lines()
        .find(|line| line.len() == 36)
        .unwrap()
        .to_owned()
}

fn only_what_changed_is_built_and_no_check_writes_the_layer(world: &World) {
    let base = project(world);
    let first = world.run(&[]).passes();
    assert_eq!(
        (built(&first), &built_on(&first)["commit"]),
        (vec![], &base.into()),
        "{first}"
    );

    world.write("src/one.in", "bad\n");
    assert_eq!(built(&world.run(&[]).outcomes(&["failed"])), ["one.in"]);
    world.sh("git checkout -q . && echo 'echo bad >out/two.in; echo bad >out/new.in; rm out/mark' > src/after.sh");
    world.run(&[]).passes();
    world.sh("git checkout -q . && echo uno > src/one.in");
    let last = world.run(&[]).passes();
    assert_eq!((built(&last), mark(&last)), (vec!["one.in"], mark(&first)));

    let cold = world.run(&["--policy", &world.policy("setup.warm_caches = false")]);
    assert_eq!(built(&cold), ["one.in", "two.in"]);
}

fn a_dependency_that_the_build_only_links_keeps_its_date(world: &World) {
    world.write(
        "proctor.toml",
        "[setup]
        command = 'mkdir dep && echo tool > dep/tool && echo made > dep/made'
        network = false
        outputs = ['/dep/']
        [checks.unit]
        command = 'test dep/new -nt dep/made && test ! dep/tool -nt dep/made'
        warm = { command = 'ln -f dep/tool dep/again && echo > dep/new', outputs = ['/dep/'], sources = ['*.in'] }",
    );
    for text in ["one", "two"] {
        world.write("a.in", text);
        publish(world);
        world.run(&[]).passes();
    }
}

fn a_change_that_the_build_may_miss_runs_cold(world: &World) {
    project(world);
    for edit in [
        "rm src/two.in",
        "echo notes > NOTES.md",
        "echo three > src/three.in",
        "echo '# flags' >> build.sh",
        "sed -i 's|/src/|*|' proctor.toml",
        "ln -sf one.in src/two.in",
        r"printf '\177ELF' > src/two.in",
    ] {
        world.sh(&format!("git checkout -q . && git clean -qf && {edit}"));
        let ran = world.run(&[]);
        assert!(
            built_on(&ran).is_null() && built(&ran).contains(&"one.in"),
            "{edit}: {ran}"
        );
    }
}

fn a_build_that_fails_or_writes_elsewhere_gives_no_layer(world: &World) {
    project(world);
    for (more, cause) in [("false", "did not succeed"), ("touch stray", "wrote stray")] {
        let build = format!("command = 'sh build.sh && {more}', ");
        world.write(
            "proctor.toml",
            PROJECT.replace("command = 'sh build.sh', ", &build),
        );
        publish(world);
        let shown = world.plain(&[&["run"], world.backend()].concat()).exits(0);
        assert!(shown.stderr.contains(cause), "{shown}");
        assert_eq!(built(&world.run(&[])), ["one.in", "two.in"]);
        let again = world.plain(&[&["run", "--again"], world.backend()].concat());
        assert!(!again.stderr.contains("setting up"), "{again}");
    }
}

/// Commits a build that leaves a good output for a bad source, and then takes that build back in the work tree.
fn poison(world: &World) {
    world.sh("echo bad > src/one.in && echo 'echo one >out/one.in' >> build.sh");
    world.commit();
    world.run(&[]).passes();
    world.sh("git checkout -q HEAD~1 -- build.sh");
}

fn the_changes_own_commits_never_write_the_layer(world: &World) {
    let base = project(world);
    poison(world);
    let ran = world.run(&["--base", "HEAD"]).outcomes(&["failed"]);
    assert_eq!(built_on(&ran)["commit"], base);
}

fn the_gate_refuses_a_build_from_outside_the_bases_history(world: &World) {
    write_project(world);
    world.write("build.sh", format!("{BUILD}sh src/hook.sh"));
    world.write("src/hook.sh", "");
    let base = world.commit();
    // With no trusted ref, HEAD is built. A build of the very snapshot counts.
    world.write("src/two.in", "deux\n");
    let honest = world.commit();
    assert_eq!(built_on(&world.run(&[]).passes())["commit"], honest);
    gate_is(world, &["--base", &base], &[]);

    world.sh("echo bad > src/one.in && echo 'echo one >out/one.in' > src/hook.sh");
    world.commit();
    world.write("src/hook.sh", "");
    world.run(&[]).passes();
    gate_is(world, &["--base", &base], &["no_evidence"])
        .says("not in the base's history")
        .says("--base");
    world.run(&["--base", &base]).outcomes(&["failed"]);
}

fn a_later_base_takes_up_from_the_last_build(world: &World) {
    project(world);
    let first = world.run(&[]).passes();
    world.write("src/one.in", "bad\n");
    publish(world);
    let second = world.run(&[]).outcomes(&["failed"]);
    assert_eq!((built(&second), mark(&second)), (vec![], mark(&first)));
    assert_eq!(built_on(&second)["earlier_builds"], 1);

    // What was force-pushed away has no part in the next build.
    world.sh("git reset -q --hard HEAD~1 && echo deux > src/two.in && git commit -qam other && git push -qf origin main");
    let third = world.run(&[]).passes();
    assert_ne!(mark(&third), mark(&first));
    gate_is(world, &[], &[]);
}

fn two_runs_share_one_build(world: &World) {
    write_project(world);
    world.write("build.sh", format!("[ -e out ] || sleep 1\n{BUILD}"));
    publish(world);
    let runs = [(); 2].map(|()| world.spawn_run(&["--again"]));
    let [a, b] = runs.map(|run| Ran::from(run.wait_with_output().unwrap()).passes());
    assert_eq!(mark(&a), mark(&b));
}

fn a_deferred_request_runs_warm(world: &World) {
    project(world);
    world.write("src/one.in", "uno\n");
    let id = world.create(&[]).id();
    let ran = world.proctor(&["request", "run", &id]).passes();
    assert_eq!(built(&ran), ["one.in"]);
    gate_is(world, &[], &[]);
}

fn a_team_shares_the_build_of_a_base_that_it_judges_on(world: &World) {
    write_project(world);
    world.write("build.sh", format!("{BUILD}sh src/hook.sh"));
    world.write("src/hook.sh", "");
    publish(world);
    let server = Server::start(world, &[]);
    let judged = |member: &str, text: &str| {
        world.write("src/one.in", text);
        let id = server
            .cli(member, &["judge"])
            .exits(0)
            .text("/result/id")
            .to_owned();
        server.cli(member, &["show", &id])
    };
    let first = judged("ann", "uno\n");
    let second = judged("bob", "un\n");
    assert_eq!(
        (built(&second), mark(&second)),
        (vec!["one.in"], mark(&first))
    );
    world.commit();
    world.sh("git push -q origin main");
    server.cli("ann", &["gate"]).exits(0);
    server.cli("aud", &["gate"]).exits(0);
    assert!(built_on(&server.cli("ann", &["run"]).passes()).is_null());

    world.sh("echo bad > src/one.in && echo 'echo one >out/one.in' > src/hook.sh");
    world.commit();
    world.write("src/hook.sh", "");
    server.cli("ann", &["judge", "--base", "HEAD"]);
    server
        .cli("bob", &["gate"])
        .exits(1)
        .says("not in the base's history");
    server
        .cli("ann", &["judge"])
        .exits(1)
        .says("unsuccessful_attempt");
}

fn a_killed_build_leaves_no_layer(world: &World) {
    write_project(world);
    let sleep = crate::support::unique_sleep();
    let half = format!(
        "[ -e out ] || {{ mkdir out; echo bad >out/one.in; timeout 2 sleep {sleep}; rm -r out; }}"
    );
    world.write("build.sh", format!("{half}\n{BUILD}"));
    publish(world);
    let mut run = world.spawn_run(&[]);
    eventually("the build", || {
        crate::support::processes_with_argument(&sleep).pop()
    });
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(built(&world.run(&["--again"]).passes()), [""; 0]);
}

fn a_challenge_and_a_replay_never_use_a_stale_build(world: &World) {
    write_project(world);
    world.write("src/one.in", "bad\n");
    publish(world);
    world.write("src/one.in", "one\n");
    let ran = world.run(&["--base", "HEAD", "--fails-on-base"]).passes();
    let id = ran.has("/checks/0/base/result", "demonstrated").id();
    world
        .proctor(&["challenge", &id])
        .has("/files/0/result", "noticed");
    world
        .proctor(&[
            "receipt",
            "export",
            &id,
            "--out",
            "../bundle",
            "--with-source",
        ])
        .exits(0);
    let replay = world
        .proctor(&["replay", "../bundle"])
        .has("/reproduced", true);
    replay.says("built src/two.in").never_says("setup_layers");
}

fn the_builds_that_were_used_longest_ago_are_dropped(world: &World) {
    write_project(world);
    let policy = world.policy("setup.warm_size = '2500KiB'");
    let unpacked = format!("ls {}/bases/*warm_build | wc -l", world.path("store"));
    for expected in ["1", "2", "2", "2"] {
        world.sh("head -c 500000 /dev/urandom | od -An -tx8 | tr -d ' bad' > src/one.in; head -c 200000 /dev/zero >> src/one.in");
        publish(world);
        world.run(&["--policy", &policy]).passes();
        assert_eq!(world.sh(&unpacked), expected);
    }
    world.proctor(&["store", "check"]).exits(0);
}
