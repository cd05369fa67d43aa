//! Each default limit at its edge and just past it, with proctor's own memory and time capped.

use std::io::{self, Read, Write as _};
use std::process::{Command, Stdio};

use super::{finish, rounds};
use crate::support::{Ran, World};

tests![
    a_request_is_refused_just_past_each_limit,
    a_tree_is_refused_just_past_each_limit,
    a_tar_is_refused_just_past_the_number_of_files,
    a_file_that_is_read_is_refused_just_past_its_size,
    output_writes_and_reports_are_cut_just_past_their_limits,
    an_endless_header_is_not_read_into_memory,
];

const MIB: usize = 1 << 20;

fn command(world: &World, mebibytes: usize, arguments: &[&str]) -> Command {
    let mut capped = world.command("prlimit");
    capped
        .args([
            &format!("--data={}", mebibytes * MIB),
            "--cpu=240",
            "--core=0",
        ])
        .arg(&world.binary);
    // Each thread's stack counts, so the cap must not depend on the number of cores.
    capped
        .env("RAYON_NUM_THREADS", "2")
        .arg("--json")
        .args(arguments);
    capped
}

fn capped(world: &World, arguments: &[&str]) -> Ran {
    command(world, 400, arguments).output().unwrap().into()
}

/// Writes until proctor stops reading.
fn fed(mut command: Command, feed: impl FnOnce(&mut dyn io::Write) -> io::Result<()>) -> Ran {
    let mut process = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = io::BufWriter::new(process.stdin.take().unwrap());
    let _ = feed(&mut input).and_then(|()| input.flush());
    drop(input);
    finish(process)
}

fn header(kind: tar::EntryType, name: &str, size: u64) -> [u8; 512] {
    let mut header = tar::Header::new_gnu();
    header.set_path(name).unwrap();
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_size(size);
    header.set_cksum();
    *header.as_bytes()
}

#[track_caller]
fn names_limit(ran: Ran, setting: &str) {
    ran.says("policy_denied").says(setting).exits(3);
}

fn a_request_is_refused_just_past_each_limit(world: &World) {
    let snapshot = world.capture();
    let create = |more: &[&str]| {
        capped(
            world,
            &[&["request", "create", "--snapshot", &snapshot], more].concat(),
        )
    };
    create(&["true"; 32])
        .has("/checks/31/timeout_ms", 600_000)
        .exits(0);
    names_limit(create(&["true"; 33]), "limits.checks");
    names_limit(
        create(&[&["true"; 9][..], &["--policy=strict", "--image=any"]].concat()),
        "limits.checks",
    );
    create(&[&"x;".repeat(4096)]).exits(0);
    names_limit(
        create(&[&format!("{}x", "x;".repeat(4096))]),
        "limits.command",
    );
    create(&["true", "--timeout=6h"]).exits(0);
    names_limit(create(&["true", "--timeout=6h1ms"]), "limits.max_timeout");
}

fn a_tree_is_refused_just_past_each_limit(world: &World) {
    let capture = || capped(world, &["capture"]);
    world.sh("rm -r * && truncate -s $((2 * 2**30 + 1)) big");
    names_limit(capture(), "snapshot.file_size");
    world.sh("rm big && truncate -s 2G 1 2 3 4 5 && truncate -s 1 6");
    names_limit(capture(), "snapshot.size");
    world.sh("rm *");
    world.write(format!("{}file", "d/".repeat(256)), "");
    capture().exits(0);
    world.write(format!("{}file", "d/".repeat(257)), "");
    names_limit(capture(), "snapshot.depth");
    world.sh("tar -cf ../deep.tar .");
    names_limit(
        capped(world, &["capture", "--tar", "../deep.tar"]),
        "snapshot.depth",
    );
    let too_large = header(tar::EntryType::Regular, "big", (2 << 30) + 1);
    let ran = fed(command(world, 400, &["capture", "--tar", "-"]), |to| {
        to.write_all(&too_large)
    });
    names_limit(ran, "snapshot.file_size");
}

/// The default takes a minute, so only the long run tries that.
fn a_tar_is_refused_just_past_the_number_of_files(world: &World) {
    let (limit, policy) = if rounds(100) >= 500 {
        (1_000_000, "")
    } else {
        (2000, "[snapshot]\nfiles = 2000")
    };
    let capture = command(
        world,
        1024,
        &["capture", "--tar", "-", "--policy", &world.policy(policy)],
    );
    let ran = fed(capture, |to| {
        (0..=limit).try_for_each(|name| {
            to.write_all(&header(tar::EntryType::Regular, &name.to_string(), 0))
        })?;
        to.write_all(&[0; 1024])
    });
    names_limit(ran.says(&format!("limit of {limit}")), "snapshot.files");
}

fn a_file_that_is_read_is_refused_just_past_its_size(world: &World) {
    let id = world.run(&["true"]).id();
    let files: [(_, _, &[&str]); 3] = [
        (
            "../policy.toml",
            "",
            &["run", "true", "--policy", "../policy.toml"],
        ),
        (
            "../review.json",
            r#"{"verdict":"approve","summary":"Sound.","criteria":[]}"#,
            &["review", "submit", &id, "../review.json"],
        ),
        (
            "proctor.toml",
            "[checks.unit]\ncommand = 'true'\n",
            &["run"],
        ),
    ];
    for (file, text, arguments) in files {
        let padded = |size: usize| format!("{text}{}", " ".repeat(size - text.len()));
        world.write(file, padded(MIB));
        capped(world, arguments).never_says("1 MiB");
        world.write(file, padded(MIB + 1));
        let ran = capped(world, arguments).says("1 MiB");
        assert!(matches!(ran.status, 2 | 3), "{ran}");
    }
    capped(world, &["run", "true", "--policy", "/dev/zero"]).exits(2);
    capped(world, &["review", "submit", &id, "/dev/zero"]).exits(2);
}

fn output_writes_and_reports_are_cut_just_past_their_limits(world: &World) {
    let print = |bytes: usize| format!("head -c {bytes} /dev/zero");
    let ran = capped(
        world,
        &[
            "run",
            &print(8 * MIB),
            &print(8 * MIB + 1),
            "touch $(seq 1000)",
            "touch $(seq 1001)",
        ],
    );
    let ran = ran
        .passes()
        .has("/checks/0/output/state", "available")
        .has("/checks/1/output/state", "truncated");
    assert!(
        ran.json["checks"][2]["writes"].get(999).is_some()
            && ran.json["checks"][3]["writes"].get(1000).is_none()
    );
    ran.has("/checks/2/writes_omitted", 0)
        .has("/checks/3/writes_omitted", 1);

    let report = |bytes: usize| {
        capped(
            world,
            &[
                "run",
                &format!("truncate -s {bytes} r.xml"),
                "--junit",
                "r.xml",
            ],
        )
    };
    report(64 * MIB).never_says("limits.report");
    report(64 * MIB + 1)
        .says("limits.report")
        .has("/verdict", "inconclusive");
}

fn an_endless_header_is_not_read_into_memory(world: &World) {
    for kind in [tar::EntryType::GNULongName, tar::EntryType::XHeader] {
        for arguments in [&["capture", "--tar", "-"][..], &["image", "import", "-"]] {
            let mut endless = io::repeat(b'a').take(1 << 30);
            let ran = fed(command(world, 400, arguments), |to| {
                to.write_all(&header(kind, "name", 1 << 30))?;
                io::copy(&mut endless, to).map(drop)
            });
            ran.says("damaged").exits(2);
            assert!(endless.limit() > 1000 << 20, "{arguments:?} read on and on");
        }
    }
}
