//! However the output arrives, and however much of it there is, the counts are the same.

use super::*;

fn logs() -> impl Iterator<Item = (String, String)> {
    recorded::all()
        .filter(|(name, _)| name.ends_with(".log"))
        .map(|(name, _)| (recording(&name), name))
}

#[test]
fn chunks_and_the_other_stream_split_no_line() {
    let mut random = fastrand::Rng::with_seed(7);
    for (log, name) in logs() {
        let mut scanner = Scanner::default();
        for chunk in log.as_bytes().chunks(random.usize(1..60)) {
            scanner.push(Stream::Stdout, chunk);
            scanner.push(Stream::Stderr, b"~");
        }
        assert_eq!(
            scanner.finish().as_ref().map(numbers),
            Some(numbers(&summarised(&log))),
            "{name}"
        );
    }
}

#[test]
fn skimming_misses_no_line_that_counts() {
    let noise = "~\n".repeat(40);
    let mut random = fastrand::Rng::with_seed(7);
    for (log, name) in logs().flat_map(|log| [log.clone(), log]) {
        // Indented lines, and those of a list, are only ever read for following another.
        let mut noisy = noise.clone();
        for line in log.split_inclusive('\n') {
            let may_interrupt = !line.starts_with([' ', '\t', '[']) && random.bool();
            noisy.extend([if may_interrupt { noise.as_str() } else { "" }, line]);
        }
        let mut scanner = Scanner::skimming_after(0);
        noisy
            .as_bytes()
            .chunks(random.usize(1..500))
            .for_each(|chunk| scanner.push(Stream::Stdout, chunk));
        let shown = |counted: Counted| (numbers(&counted), counted.unfinished, counted.is_partial);
        assert_eq!(
            scanner.finish().map(shown),
            read_summaries(noisy.as_bytes()).map(shown),
            "{name}"
        );
    }
}

#[test]
fn any_number_of_runs_add_up_and_stay_nested() {
    let inner = "1 failed, 2 passed in 0.01s\n".repeat(1_000);
    assert_eq!(numbers(&summarised(&inner)), (2_000, 1_000, 0));
    let outer =
        format!("{inner}\nrunning 1 test\n{inner}test result: ok. 1 passed; 0 failed; 0 ignored\n");
    assert_eq!(numbers(&summarised(&outer)), (2_001, 1_000, 0));
    assert_eq!(
        summarised(&"\nrunning 1 test\n".repeat(1_000)).unfinished,
        ["cargo test"]
    );
}

#[test]
fn names_are_given_up_before_counts_are() {
    let name = "x".repeat(400);
    let log = format!(
        "1..20001\n{}not ok - the last\n",
        format!("ok - {name}\n").repeat(20_000)
    );
    let counted = summarised(&log);
    assert_eq!(
        (numbers(&counted), names(&counted, Status::Failed)),
        ((20_000, 1, 0), vec!["the last"])
    );
    assert!(counted.cases.len() < 20_000);
}
