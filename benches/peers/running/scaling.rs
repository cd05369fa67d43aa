//! What ten times the work costs. In these rows the peer is proctor itself, on a tenth of the work.

use std::fs;

use crate::bench::{Bench, Cost, PROCTOR, append_line, median, ratio_row};

const ROUNDS: usize = 5;
const TARGET: f64 = 10.0;

pub fn tenfold(_: &Bench) -> bool {
    compare("files, 30,000", 3000, files)
        & compare("output, 1 GB", 100_000_000, output)
        & compare("checks, 30", 3, checks)
        & compare("history, 1,000 requests", 100, history)
}

/// `prepare` sets up this much work, and returns the arguments of a run.
fn compare(what: &str, amount: usize, prepare: fn(&Bench, usize) -> Vec<String>) -> bool {
    let sides = [amount * 10, amount].map(|amount| {
        let bench = Bench::new();
        fs::write(bench.tree.join("edited"), "").unwrap();
        let arguments = prepare(&bench, amount);
        bench.commit();
        (bench, arguments)
    });
    let run = |round| {
        sides.each_ref().map(|(bench, arguments)| {
            append_line(&bench.tree.join("edited"), round);
            bench.cost(&arguments.iter().map(String::as_str).collect::<Vec<_>>())
        })
    };
    run(0);
    let rounds: Vec<_> = (1..=ROUNDS).map(run).collect();
    let row = |measure: &str, unit, of: fn(&Cost) -> f64| {
        let [more, less] = [0, 1].map(|side| {
            median(
                &mut rounds
                    .iter()
                    .map(|costs| of(&costs[side]))
                    .collect::<Vec<_>>(),
            )
        });
        ratio_row(
            &format!("Ten times the {what}: {measure}"),
            more,
            less,
            unit,
            TARGET,
        )
    };
    row("time", "ms", |cost| cost.milliseconds) & row("memory", "MB", |cost| cost.megabytes)
}

fn files(bench: &Bench, count: usize) -> Vec<String> {
    for number in 0..count {
        let folder = bench
            .tree
            .join(format!("part{}/module{}", number / 1000, number / 20));
        fs::create_dir_all(&folder).unwrap();
        fs::write(
            folder.join(format!("file{number}.rs")),
            format!("// File {number}\n"),
        )
        .unwrap();
    }
    vec!["true".to_owned()]
}

fn output(_: &Bench, bytes: usize) -> Vec<String> {
    vec![format!("yes 'a line of output' | head -c {bytes}; true")]
}

fn checks(_: &Bench, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("true {number}")).collect()
}

fn history(bench: &Bench, requests: usize) -> Vec<String> {
    for _ in 0..requests {
        bench.time(&[PROCTOR, "run", "--again", "true"]);
    }
    vec!["true".to_owned()]
}
