//! A long history, made by copying one request. Running them all would take an hour.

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

/// Texts to replace, in order, each with its replacement.
pub type Renames = Vec<(String, String)>;

fn renamed(text: &str, renames: &Renames) -> String {
    renames
        .iter()
        .fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
}

/// Adds the rename of its digest.
fn sign_anew(envelope: &[u8], renames: &mut Renames, key: &SigningKey) -> Vec<u8> {
    let mut fields: serde_json::Value = serde_json::from_slice(envelope).unwrap();
    let statement = STANDARD
        .decode(fields["payload"].as_str().unwrap())
        .unwrap();
    let payload = renamed(str::from_utf8(&statement).unwrap(), renames);
    let signature = key.sign(
        format!(
            "DSSEv1 28 application/vnd.in-toto+json {} {payload}",
            payload.len()
        )
        .as_bytes(),
    );
    fields["payload"] = STANDARD.encode(payload).into();
    fields["signatures"][0]["sig"] = STANDARD.encode(signature.to_bytes()).into();
    let signed = fields.to_string().into_bytes();
    renames.push((
        hex::encode(Sha256::digest(envelope)),
        hex::encode(Sha256::digest(&signed)),
    ));
    signed
}

/// Each copy has another id and snapshot, its receipt and its remark signed anew, and its own entries in the ledger.
/// `more` gives further renames for the copy of a number, from 1.
pub fn copy_first_request(home: &Path, receipts: u32, more: &dyn Fn(u32) -> Renames) {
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
        "remarks",
        "ledger",
    ]
    .map(|table| {
        let mut query = database.prepare(&format!("SELECT * FROM {table}")).unwrap();
        let columns: Vec<_> = query.column_names().map(str::to_owned).collect();
        let rows = query.query_map([], |row| (0..columns.len()).map(|at| row.get(at)).collect());
        let rows: Vec<Vec<Value>> = rows.unwrap().map(Result::unwrap).collect();
        (table, columns, rows)
    });
    let first = "SELECT id, snapshot, lower(hex(attempt_key)) FROM requests, checks";
    let (id, snapshot, attempt): (String, String, String) =
        database.query_row(first, [], |row| row.try_into()).unwrap();
    let mut tree = Tree::default();
    database
        .execute_batch("BEGIN; PRAGMA cache_size = -200000; DELETE FROM ledger")
        .unwrap();

    for number in 1..=receipts {
        let made_up = |what: &str| Sha256::digest(format!("{what} {number}")).to_vec();
        let mut renames = more(number);
        renames.push((id.clone(), hex::encode(&made_up("id")[..16])));
        if renames.iter().all(|(old, _)| *old != snapshot) {
            renames.push((snapshot.clone(), hex::encode(made_up("snapshot"))));
        }
        renames.push((attempt.clone(), hex::encode(made_up("attempt"))));

        for (table, columns, row) in tables
            .iter()
            .flat_map(|(table, columns, rows)| rows.iter().map(move |row| (table, columns, row)))
        {
            let envelope = columns
                .iter()
                .zip(row)
                .find_map(|(column, value)| match value {
                    Value::Blob(bytes) if column == "envelope" => {
                        Some(sign_anew(bytes, &mut renames, &key))
                    }
                    _ => None,
                });
            let mut entry = String::new();
            let values = columns.iter().zip(row).map(|(column, value)| {
                match (*table, column.as_str(), value) {
                    ("ledger", "position", _) => Value::Integer(tree.size.cast_signed()),
                    (_, "position" | "request", Value::Integer(_)) => number.into(),
                    (_, "created_at", Value::Integer(time)) => {
                        (time - i64::from(receipts - number) * 60_000_000).into()
                    }
                    (_, "hashes", _) => tree.push(&entry).into(),
                    (_, "envelope", _) => envelope.clone().into(),
                    (_, "reuse_key" | "attempt_key", _) => {
                        made_up(column.trim_end_matches("_key")).into()
                    }
                    (.., Value::Text(text)) => {
                        entry = renamed(text, &renames);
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
