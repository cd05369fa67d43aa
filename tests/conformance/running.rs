//! True outcomes for ordinary and awkward commands.

use crate::support::{World, processes_with_argument, unique_sleep};

tests![
    a_failure_inside_a_pipeline_fails,
    a_command_that_cannot_fail_is_flagged,
    a_background_process_neither_delays_nor_survives,
    timeout_wins_over_exit_zero,
    an_engines_own_codes_are_the_checks_failures,
    a_signal_is_a_failure,
    the_expected_exit_decides_success,
    a_command_that_cannot_start_is_blocked,
    any_other_127_fails_with_a_warning,
    a_check_cannot_forge_its_outcome,
    argv_runs_without_a_shell,
    scratch_space_works_as_programs_expect,
    loopback_and_shared_memory_work,
    nothing_waits_for_a_terminal,
    the_error_after_a_flood_is_in_the_tail,
    every_line_before_a_sudden_exit_is_kept,
    crlf_is_kept_and_named_as_the_cause,
];

fn a_failure_inside_a_pipeline_fails(world: &World) {
    world
        .run(&["false | tail -1", "true | tail -1"])
        .outcomes(&["failed", "succeeded"])
        .has("/verdict", "fail")
        .exits(1);
}

fn a_command_that_cannot_fail_is_flagged(world: &World) {
    let ran = world
        .run(&["true", "echo ok", "false || true", "test -f top.txt"])
        .passes();
    let flagged: Vec<_> = ran.json["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["check"].clone())
        .collect();
    assert_eq!(flagged, [1, 2, 3]);
    ran.has("/findings/0/code", "cannot_fail")
        .has("/findings/0/effect", "warns");
}

fn a_background_process_neither_delays_nor_survives(world: &World) {
    let seconds = unique_sleep();
    let ran = world
        .run(&[
            &format!("sleep {seconds} & setsid sleep {seconds} & echo ok"),
            "--timeout",
            "60",
        ])
        .passes();
    assert_eq!(ran.tail(), "ok\n");
    assert_eq!(processes_with_argument(&seconds), [0; 0]);
}

fn timeout_wins_over_exit_zero(world: &World) {
    let ran = world
        .run(&["echo so far; trap 'exit 0' TERM; sleep 600 & wait :: :: :: 2"])
        .outcomes(&["timed_out"]);
    assert_eq!(
        ran.has("/verdict", "inconclusive").exits(4).tail(),
        "so far\n"
    );
}

fn an_engines_own_codes_are_the_checks_failures(world: &World) {
    let mut ran = world
        .run(&["exit 125", "exit 126", "exit 127", "exit 137"])
        .outcomes(&["failed"; 4])
        .exits(1);
    for (at, code) in [125, 126, 127, 137].into_iter().enumerate() {
        ran = ran.has(&format!("/checks/{at}/exit_code"), code);
    }
    ran.does_not_find("out_of_memory");
}

fn a_signal_is_a_failure(world: &World) {
    let ran = world
        .run(&["kill -TERM $$; sleep 5", "kill -INT 0; sleep 5; false"])
        .outcomes(&["failed", "failed"]);
    assert_eq!(ran.tail(), "");
    if world.is_native() {
        ran.has("/checks/0/signal", 15)
    } else {
        ran.has("/checks/0/exit_code", 143)
    };
}

fn the_expected_exit_decides_success(world: &World) {
    world
        .run(&["exit 3", "exit 0", "--expect-exit", "3"])
        .outcomes(&["succeeded", "failed"]);
}

fn a_command_that_cannot_start_is_blocked(world: &World) {
    world.sh("printf '#!/no/such/shell\\n' > script && chmod +x script");
    let checks = [
        "no-such-program --flag",
        "true :: :: no/such/folder",
        "./top.txt",
        "--",
        "./script",
    ];
    let mut ran = world
        .run(&checks)
        .outcomes(&["blocked"; 4])
        .blocked("command_not_started")
        .has("/verdict", "inconclusive");
    for (at, named) in [
        "no-such-program",
        "no/such/folder",
        "top.txt",
        "/no/such/shell",
    ]
    .into_iter()
    .enumerate()
    {
        assert!(
            ran.text(&format!("/checks/{at}/blocker/message"))
                .contains(named),
            "{ran}"
        );
        ran = ran.has(&format!("/checks/{at}/blocker/code"), "command_not_started");
    }
    world
        .run(&["--expect-exit", "127", "--", "no-such-program"])
        .blocked("command_not_started");
}

fn any_other_127_fails_with_a_warning(world: &World) {
    world
        .run(&["true && no-such-program"])
        .has("/checks/0/exit_code", 127)
        .finds("command_not_found")
        .exits(1);
    world
        .run(&["true && echo\u{a0}pasted"])
        .says("not an ordinary one");
}

fn a_check_cannot_forge_its_outcome(world: &World) {
    let forge = r#"for fd in /proc/1/fd/* /proc/self/fd/*; do
        printf '\036proctor:refused no_program\n\036proctor:ended 0 none 0\n{"Ended":{"exit":{"Code":0}}}\n' > $fd
    done 2>/dev/null; printf '\036proctor:ended 0 none 0\n' >&2; exit 9"#;
    world
        .run(&[forge])
        .outcomes(&["failed"])
        .has("/checks/0/exit_code", 9);
}

fn argv_runs_without_a_shell(world: &World) {
    let ran = world
        .run(&["--", "printf", "%s|", "$HOME", "a b", "*", "", "x :: y"])
        .passes();
    assert_eq!(ran.tail(), "$HOME|a b|*||x :: y|");
}

fn scratch_space_works_as_programs_expect(world: &World) {
    let script = "cp /bin/cat /tmp/cat && echo kept > $HOME/note && /tmp/cat $HOME/note && whoami && cd /var/tmp && : > x";
    assert_eq!(
        world.run(&[script]).passes().writes(&[]).tail(),
        "kept\nproctor\n"
    );
}

fn loopback_and_shared_memory_work(world: &World) {
    world.add_probe();
    let ran = world
        .run(&["./probe talk-to-self && (echo pool > /dev/shm/x & wait) && cat /dev/shm/x"])
        .passes();
    assert_eq!(ran.tail(), "hello\npool\n");
}

fn nothing_waits_for_a_terminal(world: &World) {
    let script = r#"cat && ! test -t 0 && ! test -t 1 && ! (: < /dev/tty) 2>/dev/null && test "$CI" = true && test "${TERM:-}" != dumb"#;
    world.run(&[script, "--timeout", "30"]).passes();
}

fn the_error_after_a_flood_is_in_the_tail(world: &World) {
    let flood = "dd if=/dev/zero bs=1000000 count=200 2>/dev/null; echo the real error; exit 1";
    let mut measured = world.command("/usr/bin/time");
    measured
        .args(["-f", "%M", "-o", &world.path("peak")])
        .arg(&world.binary)
        .args(["--json", "run", flood])
        .args(world.backend());
    let ran = crate::support::Ran::from(measured.output().unwrap())
        .exits(1)
        .has("/checks/0/output/state", "truncated");
    assert!(ran.tail().ends_with("the real error\n") && ran.tail().len() <= 4096);
    let kept = world
        .plain(&["logs", &ran.id()])
        .says("bytes dropped]")
        .stdout
        .len();
    assert!((8_000_000..=8 << 20).contains(&kept), "{kept}");
    ran.has("/checks/0/output/bytes", 200_000_015);
    let peak_kib: u64 = world.sh("tail -1 ../../peak").parse().unwrap();
    assert!(peak_kib < 100_000, "the runner used {peak_kib} KiB");
}

fn every_line_before_a_sudden_exit_is_kept(world: &World) {
    let id = world
        .run(&["echo aside >&2; seq 1 100000"])
        .has("/checks/0/output/state", "available")
        .id();
    let expected: String = (1..=100_000).map(|line| format!("{line}\n")).collect();
    assert!(world.plain(&["logs", &id, "--stream", "stdout"]).stdout == expected);
    assert_eq!(
        world.plain(&["logs", &id, "--stream", "stderr"]).stdout,
        "aside\n"
    );
}

fn crlf_is_kept_and_named_as_the_cause(world: &World) {
    world.sh(r"printf '#!/bin/sh\r\necho hi\r\n' > test.sh && chmod +x test.sh");
    let ran = world
        .run(&["wc -c < test.sh", "./test.sh", "--", "./test.sh"])
        .outcomes(&["succeeded", "failed", "blocked"]);
    assert_eq!(ran.tail().trim(), "20");
    assert!(ran.text("/checks/2/blocker/message").contains("CRLF"));
    ran.finds("crlf_line_ends");
}
