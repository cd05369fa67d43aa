//! What people see.

use crate::support::{Ran, World};

tests![
    a_pipe_gets_plain_lines_and_a_summary,
    a_terminal_gets_live_output_and_honours_no_color,
    a_checks_text_cannot_drive_the_terminal,
    logs_can_be_searched_cut_and_followed,
    a_closed_pipe_does_not_change_the_status,
];

fn on_terminal(world: &World, arguments: &str) -> Ran {
    let command = format!("{} {arguments}", world.binary.display());
    world
        .command("script")
        .args(["--quiet", "--return", "--command", &command, "/dev/null"])
        .output()
        .unwrap()
        .into()
}

fn a_pipe_gets_plain_lines_and_a_summary(world: &World) {
    let ran = world
        .plain(&["run", "expr 40 + 2", "seq 101 130; false", "--jobs", "1"])
        .exits(1)
        .never_says("\x1b");
    let progress = "[1/2] running: expr 40 + 2\n[1/2] succeeded: expr 40 + 2\n[2/2] running: seq 101 130; false\n[2/2] failed: seq 101 130; false\n";
    assert_eq!(ran.stderr, progress);
    let id = world.proctor(&["list"]).text("/requests/0/id")[..12].to_owned();
    let ran = ran
        .says("│ 130\n")
        .never_says("│ 110")
        .never_says("│ 42")
        .says("verdict   fail (1 failed, 1 succeeded)");
    assert!(
        ran.stdout
            .ends_with(&format!("next      proctor logs {id} --check 2\n")),
        "{ran}"
    );
    world
        .plain(&["run", "expr 40 + 2", "--verbose"])
        .says("│ 42\n");
}

fn a_terminal_gets_live_output_and_honours_no_color(world: &World) {
    on_terminal(world, "run 'expr 40 + 2; sleep 0.5'")
        .exits(0)
        .says(" 42\r\n")
        .says("0/1 done")
        .says("\x1b[32mpass");
    world.set("NO_COLOR", "1");
    on_terminal(world, "run --again 'expr 40 + 2'")
        .exits(0)
        .says("│ 42\r\n")
        .never_says("\x1b[32m")
        .never_says("\x1b[0m");
}

fn a_checks_text_cannot_drive_the_terminal(world: &World) {
    world.set("TERM", "dumb");
    world.write(
        "hostile.sh",
        r#"printf '\033]0;title\007\033[2Jtext\n'; touch "$(printf 'a\033[2Jb')"; exit 1"#,
    );
    let id = world.run(&["sh hostile.sh :: \x1b[2J"]).id();
    world.write("new\x1b[2J", "\x1b[2J");
    for arguments in [
        "run 'sh hostile.sh'".to_owned(),
        format!("show {id}"),
        format!("logs {id}"),
        format!("diff {id} --live"),
        "list".to_owned(),
    ] {
        on_terminal(world, &arguments)
            .never_says("\x1b")
            .never_says("\x07")
            .never_says("error");
    }
    assert_eq!(
        world.plain(&["logs", &id]).stdout,
        "\x1b]0;title\x07\x1b[2Jtext\n"
    );
}

fn logs_can_be_searched_cut_and_followed(world: &World) {
    let id = world.run(&["seq 30", "printf second"]).id();
    let logs = |arguments: &[&str]| {
        world
            .plain(&[&["logs", &id], arguments].concat())
            .exits(0)
            .stdout
    };
    assert_eq!(
        logs(&["--check", "1", "--grep", r"^\d5$|^7", "--tail", "2"]),
        "15\n25\n"
    );
    assert_eq!(
        logs(&["--tail", "1"]),
        "==> check 1: seq 30 <==\n30\n==> check 2: printf second <==\nsecond"
    );
    world.proctor(&["logs", &id]).has("/logs/1/text", "second");

    let runner = world.spawn_run(&["echo ready; sleep 1; echo later"]);
    assert_eq!(
        world
            .plain(&["logs", &world.when_ready(), "--follow"])
            .exits(0)
            .stdout,
        "ready\nlater\n"
    );
    runner.wait_with_output().unwrap();
}

fn a_closed_pipe_does_not_change_the_status(world: &World) {
    let script = format!(
        "set +o pipefail; {} run -v 'seq 100000; exit 1' 2>&1 | true; echo ${{PIPESTATUS[0]}}",
        world.binary.display()
    );
    assert_eq!(world.sh(&script), "1");
}
