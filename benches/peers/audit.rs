//! The cost of a long history. `PROCTOR_BENCH_RECEIPTS` sets its length.

use sha2::{Digest as _, Sha256};

use crate::bench::{Bench, PROCTOR, append_line, median, memory_row, yes_or_no};
use crate::copies::copy_first_request;

pub const CASES: &[crate::Case] = &[("history", history)];

const SHORT: u32 = 100;
const TARGET: f64 = 1.2;
const ROUNDS: usize = 60;

fn history(bench: &Bench) -> bool {
    let long =
        std::env::var("PROCTOR_BENCH_RECEIPTS").map_or(100_000, |count| count.parse().unwrap());
    let edited = bench.small_repository();
    let homes = [long, SHORT].map(|receipts| {
        let home = bench.folder.path().join(format!("store-{receipts}"));
        let setting = format!("PROCTOR_HOME={}", home.display());
        bench.time(&["env", &setting, PROCTOR, "run", "echo ok"]);
        copy_first_request(&home, receipts, &|_| Vec::new());
        setting
    });
    bench.sh("sync");

    // It exits with 0 only if every copy is a true receipt, in a true ledger.
    let cost = bench.cost_of(&["env", &homes[0], PROCTOR, "ledger", "verify"]);
    let case = format!(
        "`ledger verify` of {long} receipts, in {:.1} s",
        cost.milliseconds / 1000.0
    );
    let mut is_met = memory_row(&case, cost.megabytes, 100.0);

    let early = &hex::encode(Sha256::digest("id 50"))[..12];
    let snapshot = &hex::encode(Sha256::digest("snapshot 50"))[..12];
    let commands: [&[&str]; 8] = [
        &["show", early],
        &["list"],
        &["list", "--outcome", "failed"],
        &["list", "--requester", "nobody"],
        &["list", "--outcome", "succeeded", "--before", early],
        &["list", "--since", "2001-01-01", "--before", early],
        &["list", "--snapshot", snapshot],
        &["run", "true"],
    ];
    for command in commands {
        let (mut slow, mut quick): (Vec<_>, Vec<_>) = (0..ROUNDS)
            .map(|round| {
                if command[0] == "run" {
                    append_line(&edited, round);
                }
                let time = |home: &str| bench.time(&[&["env", home, PROCTOR], command].concat());
                // Whichever goes second finds the tree in the processor's caches.
                let order = if round % 2 == 0 { [0, 1] } else { [1, 0] };
                let times = order.map(|store| time(&homes[store]));
                (times[order[0]], times[order[1]])
            })
            .unzip();
        let slow = median(&mut slow);
        let quick = median(&mut quick);
        let name = command
            .join(" ")
            .replace(early, "ID")
            .replace(snapshot, "ID");
        let ratio = slow / quick;
        println!(
            "| `{name}`, {long} receipts against {SHORT} | {slow:.1} ms | {quick:.1} ms | {ratio:.2} times | {TARGET} | {} |",
            yes_or_no(ratio <= TARGET)
        );
        is_met &= ratio <= TARGET;
    }
    is_met
}
