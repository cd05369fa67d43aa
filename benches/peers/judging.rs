//! Criteria, side by side.

use crate::bench::{Bench, PROCTOR, median, yes_or_no};

pub const CASES: &[crate::Case] = &[("criteria", criteria)];

fn criteria(bench: &Bench) -> bool {
    bench.small_repository();
    let criteria: String = (1..=20)
        .map(|number| {
            format!("[criteria.c{number}]\ntext = 'Waits.'\ncommand = 'sleep 1 # {number}'\n")
        })
        .collect();
    std::fs::write(bench.folder.path().join("criteria.toml"), criteria).unwrap();
    let proctor = [
        PROCTOR,
        "run",
        "--again",
        "--criteria",
        "../criteria.toml",
        "--jobs",
        "20",
    ];
    let peer = [
        "sh",
        "-c",
        "seq 20 | xargs -P 20 -I{} bwrap --unshare-all --ro-bind / / sleep 1",
    ];
    let (mut ours, mut theirs): (Vec<_>, Vec<_>) = (0..5)
        .map(|_| (bench.time(&proctor), bench.time(&peer)))
        .unzip();
    let ours = median(&mut ours);
    let theirs = median(&mut theirs);
    println!(
        "| 20 criteria of 1 s, native | {ours:.0} ms | {theirs:.0} ms | {:.2} times | 2000 ms | {} |",
        ours / theirs,
        yes_or_no(ours < 2000.0)
    );
    ours < 2000.0
}
