//! The audit of a long range. Each commit edits one of 1,000 files, and every other one was squashed onto a later base.

use std::fmt::Write as _;
use std::fs;

use sha2::{Digest as _, Sha256};

use crate::bench::{Bench, Cost, PROCTOR, median, memory_row, ratio_row, yes_or_no};
use crate::copies::{Renames, copy_first_request};

pub const CASES: &[crate::Case] = &[("range", range)];

const LONG: u32 = 10_000;
const SHORT: u32 = 1_000;
const ROUNDS: usize = 3;

struct Costs {
    export: Cost,
    verify: Cost,
    /// Of `git log --raw`, which reads the same commits and trees.
    peer: f64,
}

fn range(_: &Bench) -> bool {
    let [long, short] = [LONG, SHORT].map(|commits| measure(&Bench::new(), commits));
    let mut is_met = true;
    for (name, cost, small, limit) in [
        ("export", &long.export, &short.export, 60.0),
        ("verify", &long.verify, &short.verify, 30.0),
    ] {
        let case = format!("`audit {name}` of {LONG} commits");
        let seconds = cost.milliseconds / 1000.0;
        let peer = long.peer / 1000.0;
        println!(
            "| {case}, against `git log --raw` | {seconds:.2} s | {peer:.2} s | {:.1} times | {limit} s | {} |",
            seconds / peer,
            yes_or_no(seconds <= limit)
        );
        is_met &= seconds <= limit;
        is_met &= ratio_row(
            &format!("{case}, against {SHORT}"),
            cost.milliseconds,
            small.milliseconds,
            "ms",
            12.0,
        );
        is_met &= memory_row(&case, cost.megabytes, 200.0);
    }
    is_met
}

fn measure(bench: &Bench, commits: u32) -> Costs {
    gated_history(bench, commits);
    // Each exits with 0 only if every commit is gated.
    let rounds = Vec::from_iter((0..ROUNDS).map(|_| {
        bench.sh("rm -rf ../audit && sync");
        Costs {
            export: bench.cost_of(&[
                PROCTOR,
                "audit",
                "export",
                "start..line",
                "--out",
                "../audit",
            ]),
            verify: bench.cost_of(&[
                PROCTOR,
                "audit",
                "verify",
                "../audit",
                "--key",
                "../key.pem",
            ]),
            peer: bench.time(&["git", "log", "--raw", "start..line"]),
        }
    }));
    let middle =
        |value: &dyn Fn(&Costs) -> f64| median(&mut Vec::from_iter(rounds.iter().map(value)));
    let cost = |of: fn(&Costs) -> &Cost| Cost {
        milliseconds: middle(&|round| of(round).milliseconds),
        megabytes: middle(&|round| of(round).megabytes),
    };
    Costs {
        export: cost(|round| &round.export),
        verify: cost(|round| &round.verify),
        peer: middle(&|round| round.peer),
    }
}

fn path_of(change: u32) -> String {
    let number = 10 + change % 990;
    format!("part{}/module{}/file{number}.rs", number % 5, number % 9)
}

fn base_of(change: u32) -> u32 {
    change - 2 + change % 2
}

/// Mark `n + 1` is the line's commit `n`, and each change has a commit on its own base too.
fn import_stream(commits: u32) -> String {
    let mut stream = String::new();
    for change in 1..=commits {
        let text = "// A line of the file\n".repeat(200) + &format!("// Edit {change}\n");
        for (branch, mark, parent) in [
            ("line", change + 1, change - 1),
            ("side", commits + change + 1, base_of(change)),
        ] {
            let from = if parent == 0 {
                "refs/tags/start".to_owned()
            } else {
                format!(":{}", parent + 1)
            };
            let committer = format!(
                "committer Bench <bench@example.invalid> {} +0000",
                4_000_000_000 + u64::from(change)
            );
            let file = format!(
                "M 100644 inline {}\ndata {}\n{text}",
                path_of(change),
                text.len()
            );
            writeln!(stream, "commit refs/heads/{branch}\nmark :{mark}\n{committer}\ndata <<END\nThe change {branch} {change}\nEND\nfrom {from}\n{file}").unwrap();
        }
    }
    stream
}

/// For each mark, from 1, its commit and its tree.
fn import(bench: &Bench, folder: &str) -> Vec<(String, String)> {
    bench.sh(&format!(
        "cd {folder} && git fast-import --quiet --force --export-marks=../marks < ../stream
        (git rev-parse start; tr -d : < ../marks | sort -n | cut -d' ' -f2) | git log --stdin --no-walk=unsorted --format='%H %T' > ../ids"
    ));
    let ids = fs::read_to_string(bench.folder.path().join("ids")).unwrap();
    ids.lines()
        .map(|line| line.split_once(' ').unwrap())
        .map(|(commit, tree)| (commit.to_owned(), tree.to_owned()))
        .collect()
}

fn gated_history(bench: &Bench, commits: u32) {
    fs::write(
        bench.tree.join("proctor.toml"),
        "[checks.unit]\ncommand = 'echo ok'\n",
    )
    .unwrap();
    bench.small_repository();
    // A snapshot's id is its tree's in a SHA-256 repository.
    bench.sh("git tag start && git update-ref refs/remotes/origin/main HEAD && git init -q --object-format=sha256 ../twin
        git fast-export refs/tags/start | git -C ../twin fast-import --quiet");
    fs::write(bench.folder.path().join("stream"), import_stream(commits)).unwrap();
    let ids = import(bench, ".");
    let snapshots = import(bench, "../twin");

    // One change is really run and gated.
    let values = |change: u32| {
        let own = (commits + change) as usize;
        let base = base_of(change) as usize;
        let paths = hex::encode(Sha256::digest(path_of(change)));
        [
            &ids[own].0,
            &ids[own].1,
            &snapshots[own].1,
            &ids[base].0,
            &snapshots[base].1,
            &paths,
        ]
        .map(String::clone)
    };
    let real = values(1);
    bench.sh(&format!("git checkout -q {} && {PROCTOR} run -q && {PROCTOR} gate && {PROCTOR} key show > ../key.pem", real[0]));
    // The base is renamed last, since a later change's base is this one's snapshot.
    let renames = |change| -> Renames { real.clone().into_iter().zip(values(change)).collect() };
    copy_first_request(&bench.folder.path().join("store"), commits, &renames);
    bench.sh("git branch -qD side && git update-ref refs/remotes/origin/main line && git checkout -q line && git reflog expire --expire=now --all && git gc -q --prune=now");
}
