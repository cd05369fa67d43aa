//! The cost of a long history. `PROCTOR_BENCH_RECEIPTS` sets its length.

use std::fs;
use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::pkcs8::DecodePrivateKey as _;
use ed25519_dalek::{Signer as _, SigningKey};
use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};
use sha2::{Digest as _, Sha256};
use tlog_tiles::{Hash, node_hash, record_hash};

use crate::bench::{Bench, PROCTOR, append_line, median, memory_row, yes_or_no};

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
        copy_first_request(&home, receipts);
        setting
    });
    bench.sh("sync");

    // It exits with 0 only if every copy is a true receipt, in a true ledger.
    let report = bench.folder.path().join("peak");
    let measure = ["/usr/bin/time", "-f", "%M", "-o", report.to_str().unwrap()];
    let verifying = bench.time(
        &[
            &measure[..],
            &["env", &homes[0], PROCTOR, "ledger", "verify"],
        ]
        .concat(),
    );
    let megabytes = fs::read_to_string(&report)
        .unwrap()
        .trim()
        .parse::<f64>()
        .unwrap()
        * 1024.0
        / 1e6;
    let case = format!(
        "`ledger verify` of {long} receipts, in {:.1} s",
        verifying / 1000.0
    );
    let mut is_met = memory_row(&case, megabytes, 100.0);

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

/// Running them all would take an hour. So the store's one request is copied, each time with another id and
/// snapshot, a receipt signed anew, and its own entries in the ledger.
fn copy_first_request(home: &Path, receipts: u32) {
    let key =
        SigningKey::from_pkcs8_pem(&fs::read_to_string(home.join("signing-key.pem")).unwrap())
            .unwrap();
    let database = Connection::open(home.join("proctor.db")).unwrap();
    let tables = [
        "snapshots",
        "captures",
        "requests",
        "checks",
        "progress",
        "ledger",
    ]
    .map(|table| {
        let mut query = database.prepare(&format!("SELECT * FROM {table}")).unwrap();
        let columns: Vec<_> = query.column_names().map(str::to_owned).collect();
        let rows = query.query_map([], |row| (0..columns.len()).map(|at| row.get(at)).collect());
        let rows: Vec<Vec<Value>> = rows.unwrap().map(Result::unwrap).collect();
        (table, columns, rows)
    });
    let first = "SELECT id, snapshot, lower(hex(attempt_key)), receipt, CAST(envelope AS TEXT) FROM requests, checks, progress";
    let (id, snapshot, attempt, receipt, envelope): (String, String, String, String, String) =
        database.query_row(first, [], |row| row.try_into()).unwrap();
    let mut envelope: serde_json::Value = serde_json::from_str(&envelope).unwrap();
    let statement = String::from_utf8(
        STANDARD
            .decode(envelope["payload"].as_str().unwrap())
            .unwrap(),
    )
    .unwrap();
    let mut tree = Tree::default();
    database
        .execute_batch("BEGIN; PRAGMA cache_size = -200000; DELETE FROM ledger")
        .unwrap();

    for number in 1..=receipts {
        let made_up = |what: &str| Sha256::digest(format!("{what} {number}")).to_vec();
        let [new_id, new_snapshot, new_attempt] =
            ["id", "snapshot", "attempt"].map(|what| hex::encode(made_up(what)));
        let renamed = |text: &str| {
            text.replace(&id, &new_id[..32])
                .replace(&snapshot, &new_snapshot)
                .replace(&attempt, &new_attempt)
        };
        let payload = renamed(&statement);
        let signature = key.sign(
            format!(
                "DSSEv1 28 application/vnd.in-toto+json {} {payload}",
                payload.len()
            )
            .as_bytes(),
        );
        envelope["payload"] = STANDARD.encode(payload).into();
        envelope["signatures"][0]["sig"] = STANDARD.encode(signature.to_bytes()).into();
        let signed = envelope.to_string().into_bytes();
        let new_receipt = hex::encode(Sha256::digest(&signed));

        for (table, columns, row) in tables
            .iter()
            .flat_map(|(table, columns, rows)| rows.iter().map(move |row| (table, columns, row)))
        {
            let mut entry = String::new();
            let values = columns.iter().zip(row).map(|(column, value)| {
                match (*table, column.as_str(), value) {
                    ("ledger", "position", _) => Value::Integer(tree.size.cast_signed()),
                    (_, "position" | "request", Value::Integer(_)) => number.into(),
                    (_, "created_at", Value::Integer(time)) => {
                        (time - i64::from(receipts - number) * 60_000_000).into()
                    }
                    (_, "hashes", _) => tree.push(&entry).into(),
                    (_, "envelope", _) => signed.clone().into(),
                    (_, "reuse_key" | "attempt_key", _) => {
                        made_up(column.trim_end_matches("_key")).into()
                    }
                    (.., Value::Text(text)) => {
                        entry = renamed(text).replace(&receipt, &new_receipt);
                        entry.clone().into()
                    }
                    _ => value.clone(),
                }
            });
            let insert = format!(
                "INSERT OR REPLACE INTO {table} VALUES ({})",
                vec!["?"; columns.len()].join(", ")
            );
            database
                .prepare_cached(&insert)
                .unwrap()
                .execute(params_from_iter(values))
                .unwrap();
        }
    }
    database
        .execute_batch("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
}

#[derive(Default)]
struct Tree {
    size: u64,
    /// Its perfect subtrees, largest first.
    peaks: Vec<Hash>,
}

impl Tree {
    /// Returns the hashes that the store keeps with the entry.
    fn push(&mut self, entry: &str) -> Vec<u8> {
        let mut top = record_hash(entry.as_bytes());
        let mut stored = top.0.to_vec();
        for _ in 0..self.size.trailing_ones() {
            top = node_hash(self.peaks.pop().unwrap(), top);
            stored.extend(top.0);
        }
        self.peaks.push(top);
        self.size += 1;
        stored
    }
}
