//! Times proctor's whole process against its peers, in the same run. `benches/run` prepares the machine.
//!
//! Each round runs proctor and the peer once each, so that drift hits both alike.

#![allow(clippy::unwrap_used)]

mod agents;
mod audit;
mod bench;
mod cluster;
mod copies;
mod editing;
mod hosting;
mod judging;
mod ranges;
mod running;

use std::process::ExitCode;

use bench::Bench;

/// A name, and a function that runs in its own folder, prints its rows, and returns whether every target was met.
type Case = (&'static str, fn(&Bench) -> bool);

fn main() -> ExitCode {
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    println!("| Case | proctor | Peer | Result | Target | Met |\n|---|---|---|---|---|---|");
    let cases = [
        running::CASES,
        editing::CASES,
        judging::CASES,
        agents::CASES,
        audit::CASES,
        ranges::CASES,
        hosting::CASES,
        cluster::CASES,
    ]
    .concat();
    let cases = cases
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name));
    let missed = cases.filter(|(_, case)| !case(&Bench::new())).count();
    ExitCode::from(u8::from(missed > 0))
}
