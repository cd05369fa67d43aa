//! The ledger: what it records, what others make of its proofs, and that no change to it goes unseen.

use rusqlite::Connection;
use serde_json::Value;
use signed_note::{Note, StandardVerifier, VerifierList};
use tlog_tiles::{Hash, node_hash, record_hash};

use super::{bundled, database, export, start_waiting, stop};
use crate::support::{Ran, World};

tests![
    an_independent_implementation_accepts_checkpoints_and_proofs,
    a_start_is_in_the_ledger_while_its_check_runs,
    every_removed_swapped_or_edited_entry_is_detected,
    an_attempt_that_was_hidden_from_a_receipt_is_detected,
    a_store_that_was_rolled_back_or_replaced_is_detected,
    a_checkpoint_is_read_as_people_save_it_and_a_damaged_one_is_named,
];

fn keep_checkpoint(world: &World) -> Ran {
    let checkpoint = world.proctor(&["ledger", "checkpoint"]).exits(0);
    world.write("../kept", checkpoint.text("/note"));
    checkpoint
}

fn verify_since(world: &World) -> Ran {
    world.proctor(&["ledger", "verify", "--since", "../kept"])
}

fn an_independent_implementation_accepts_checkpoints_and_proofs(world: &World) {
    world.run(&["true", "false"]).exits(1);
    let kept = keep_checkpoint(world);
    let verifiers = VerifierList::new(vec![Box::new(
        StandardVerifier::new(kept.text("/verifier_key")).unwrap(),
    )]);
    let open = |note: &[u8]| {
        let note = Note::from_bytes(note).unwrap();
        assert_eq!(note.verify(&verifiers).unwrap().0.len(), 1);
        let checkpoint = tlog_tiles::Checkpoint::from_bytes(note.text()).unwrap();
        (checkpoint.size(), *checkpoint.hash())
    };
    let hashes = |proof: &Value| -> Vec<_> {
        let hashes = proof["hashes"].as_array().unwrap().iter();
        hashes
            .map(|hash| {
                Hash(
                    hex::decode(hash.as_str().unwrap())
                        .unwrap()
                        .try_into()
                        .unwrap(),
                )
            })
            .collect()
    };
    export(world, &["test -e src", "test -e top.txt", "test -e ."]);
    let (size, root) = open(&bundled(world, "checkpoint"));
    let proofs: Value = serde_json::from_slice(&bundled(world, "proof.json")).unwrap();
    assert_eq!((size, proofs["entries"].as_array().unwrap().len()), (7, 4));
    for proof in proofs["entries"].as_array().unwrap() {
        let leaf = record_hash(proof["entry"].as_str().unwrap().as_bytes());
        tlog_tiles::check_record(
            &hashes(proof),
            size,
            root,
            proof["index"].as_u64().unwrap(),
            leaf,
        )
        .unwrap();
    }

    let growth = world
        .plain(&["ledger", "prove", "--since", "../kept"])
        .exits(0);
    let old = open(kept.text("/note").as_bytes());
    let new = open(growth.text("/checkpoint").as_bytes());
    tlog_tiles::check_tree(&hashes(&growth.json), new.0, new.1, old.0, old.1).unwrap();

    world.sh("rm -r ../../store");
    let offline = [
        "ledger",
        "verify",
        "--since",
        "../kept",
        "--proof",
        "../proof",
        "--key",
        "../key.pem",
    ];
    world.write("../proof", &growth.stdout);
    world
        .proctor(&offline)
        .has("/size", 7)
        .has("/since", 3)
        .exits(0);
    world.write(
        "../proof",
        growth
            .stdout
            .replace(growth.text("/hashes/0"), growth.text("/hashes/1")),
    );
    world.proctor(&offline).exits(8);
    assert!(!world.store.exists());
}

fn a_start_is_in_the_ledger_while_its_check_runs(world: &World) {
    let waiting = start_waiting(world);
    let audit = world
        .proctor(&["ledger", "verify"])
        .has("/size", 1)
        .exits(0);
    audit
        .has("/entries/without_receipt/0/request", &*waiting.1)
        .has("/entries/without_receipt/0/executor", "tester");
    world.plain(&["ledger", "verify"]).says("has no receipt");
    stop(world, waiting);
    world
        .proctor(&["ledger", "verify"])
        .has("/size", 2)
        .has("/entries/without_receipt", Value::Array(Vec::new()));
}

/// A row's request, entry and hashes.
type Row = (i64, String, Vec<u8>);

fn replace_ledger(database: &Connection, rows: impl IntoIterator<Item = (i64, Row)>) {
    database
        .execute_batch("PRAGMA synchronous = OFF; DELETE FROM ledger; UPDATE ledger_head SET size = 0, root = NULL")
        .unwrap();
    for (position, (request, entry, hashes)) in rows {
        database
            .execute(
                "INSERT INTO ledger VALUES (?, ?, ?, ?)",
                (position, request, entry, hashes),
            )
            .unwrap();
    }
}

/// As a careful forger would.
fn rehash(rows: &mut [Row]) {
    for index in 0..rows.len() {
        let mut hashes = vec![record_hash(rows[index].1.as_bytes())];
        for height in 0..index.trailing_ones() as usize {
            hashes.push(node_hash(
                Hash(rows[index - (1 << height)].2.as_chunks().0[height]),
                hashes[height],
            ));
        }
        rows[index].2 = hashes.iter().flat_map(|hash| hash.0).collect();
    }
}

fn every_removed_swapped_or_edited_entry_is_detected(world: &World) {
    for checks in [
        &["true", "false"][..],
        &["false", "--again"],
        &["test -e src"],
        &["true", "test -e .", "exit 3"],
    ] {
        world.run(checks);
    }
    keep_checkpoint(world);
    let database = database(world);
    let mut random = fastrand::Rng::with_seed(7);
    let mut query = database
        .prepare("SELECT request, entry, hashes FROM ledger ORDER BY position")
        .unwrap();
    let honest: Vec<Row> = query
        .query_map([], |row| row.try_into())
        .unwrap()
        .map(Result::unwrap)
        .collect();
    let mut rehashed = honest.clone();
    rehash(&mut rehashed);
    assert_eq!((honest.len(), &rehashed), (11, &honest));

    for (at, change) in
        (0..honest.len()).flat_map(|at| ["remove", "swap", "edit"].map(|change| (at, change)))
    {
        let mut rows = honest.clone();
        match change {
            "remove" => drop(rows.remove(at)),
            "swap" => rows.swap(at, (at + random.usize(1..honest.len())) % honest.len()),
            _ => {
                let digits: Vec<_> = rows[at]
                    .1
                    .match_indices(char::is_numeric)
                    .map(|(place, _)| place)
                    .collect();
                let place = random.choice(digits).unwrap();
                let other = if rows[at].1[place..].starts_with('1') {
                    "2"
                } else {
                    "1"
                };
                rows[at].1.replace_range(place..=place, other);
            }
        }
        replace_ledger(&database, (0..).zip(rows.clone()));
        world
            .proctor(&["ledger", "verify"])
            .has("/verified", false)
            .exits(8);
        rehash(&mut rows);
        replace_ledger(&database, (0..).zip(rows));
        verify_since(world).says("the given checkpoint").exits(8);
    }
    replace_ledger(
        &database,
        (0..)
            .zip(honest.clone())
            .filter(|(position, _)| *position != 4),
    );
    verify_since(world).says("Entry 4 was removed").exits(8);
    replace_ledger(&database, (0..).zip(honest));
    verify_since(world).has("/verified", true).exits(0);
    database
        .execute(
            "UPDATE progress SET envelope = (SELECT envelope FROM progress WHERE request = 3) WHERE request = 2",
            [],
        )
        .unwrap();
    verify_since(world).says("was removed or altered").exits(8);
}

fn an_attempt_that_was_hidden_from_a_receipt_is_detected(world: &World) {
    world
        .run(&["test $FLAKY = yes", "--env", "FLAKY=no"])
        .exits(1);
    export(world, &["test $FLAKY = yes", "--env", "FLAKY=yes"]).passes();
    world
        .plain(&["receipt", "verify", "../bundle", "--key", "../key.pem"])
        .says("1 earlier attempt, 1 unsuccessful");
    world.proctor(&["ledger", "verify"]).exits(0);
    database(world)
        .execute("UPDATE checks SET outcome = 'succeeded'", [])
        .unwrap();
    world
        .run(&["test $FLAKY = yes", "--env", "FLAKY=yes", "--again"])
        .passes();
    world
        .proctor(&["ledger", "verify"])
        .says("counts 0 unsuccessful attempts of check 1, and the ledger has 1")
        .exits(8);
    database(world)
        .execute("UPDATE checks SET attempt_key = NULL", [])
        .unwrap();
    world
        .run(&["test $FLAKY = yes", "--env", "FLAKY=yes", "--again"])
        .has("/attempt", 1);
    world
        .proctor(&["ledger", "verify"])
        .says("counts 0 earlier attempts of check 1, and the ledger has 3")
        .exits(8);
}

fn a_store_that_was_rolled_back_or_replaced_is_detected(world: &World) {
    world.run(&["true"]).passes();
    world
        .proctor(&["store", "backup", "--out", &world.path("earlier")])
        .exits(0);
    world.run(&["false"]).exits(1);
    keep_checkpoint(world);
    database(world)
        .execute("DELETE FROM ledger WHERE position > 1", [])
        .unwrap();
    world
        .proctor(&["ledger", "checkpoint"])
        .invalid("invalid_checkpoint")
        .says("its own last checkpoint");

    world.set("PROCTOR_HOME", &world.path("earlier"));
    verify_since(world)
        .says("has 2 entries, and the given checkpoint signs 4")
        .exits(8);
    world.run(&["test -e src"]).passes();
    world.proctor(&["ledger", "verify"]).exits(0);
    verify_since(world)
        .says("The first 4 entries are not those")
        .exits(8);
    world
        .proctor(&["ledger", "prove", "--since", "../kept"])
        .invalid("invalid_checkpoint");

    world.sh("rm ../../earlier/proctor.db*");
    verify_since(world).says("another ledger").exits(8);
}

fn a_checkpoint_is_read_as_people_save_it_and_a_damaged_one_is_named(world: &World) {
    keep_checkpoint(world);
    world.run(&["true"]).passes();
    verify_since(world).has("/since", 0).exits(0);
    let kept = keep_checkpoint(world);
    let note = kept.text("/note");
    let wide = format!("\u{feff}{}", note.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let ansi = note
        .split('—')
        .map(str::as_bytes)
        .collect::<Vec<_>>()
        .join(&0x97);
    for saved in [
        wide,
        ansi,
        note.trim_end().into(),
        note.replace('\n', " \n").into(),
        kept.stdout.clone().into(),
    ] {
        world.write("../kept", saved);
        verify_since(world).has("/since", 2).exits(0);
    }
    let faults = [
        (note.replace("\n2\n", "\n1\n"), "does not fit its signature"),
        (note.replace("\n2\n", "\ntwo\n"), "has no size"),
        (
            note.split('—').next().unwrap().to_owned(),
            "has no signature",
        ),
        (
            note.replace("proctor/", "other/"),
            "is not signed by a trusted key",
        ),
        (String::new(), "is empty"),
    ];
    for (damaged, fault) in faults {
        world.write("../kept", damaged);
        verify_since(world)
            .invalid("invalid_checkpoint")
            .says(&format!("kept {fault}"));
    }
}
