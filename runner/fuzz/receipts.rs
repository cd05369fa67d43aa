//! Bundles, checkpoints and proofs, which an auditor takes from strangers.

use std::fs;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{fuzz, mutate, pick};
use crate::model::Digest;
use crate::receipt::ledger::{Checkpoint, merkle};
use crate::receipt::{Expectations, PublicKey, Trust, verify};
use crate::text_file;

/// A released bundle, in `bundle`, and its keys.
fn released() -> (tempfile::TempDir, Vec<PublicKey>) {
    let archive = include_bytes!("../../tests/fixtures/released/0.1.0.tar.gz");
    let folder = tempfile::tempdir().unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(&archive[..]))
        .unpack(&folder)
        .unwrap();
    let keys = PublicKey::read_all([folder.path().join("keys.pem")]).unwrap();
    (folder, keys)
}

fn payload_of(envelope: &[u8]) -> Option<Vec<u8>> {
    let text = text_file::decode(envelope).ok()?;
    STANDARD
        .decode(serde_json::from_str::<Value>(&text).ok()?["payload"].as_str()?)
        .ok()
}

#[test]
fn no_altered_bundle_verifies() {
    let (folder, keys) = released();
    let bundle = folder.path().join("bundle");
    let verifies = || {
        verify(
            &bundle,
            &Expectations {
                trust: &Trust::new(keys.clone(), &Default::default()),
                source: None,
                checks: None,
            },
        )
        .unwrap()
        .verified
    };
    assert!(verifies());
    let names = [
        "receipt.json",
        "manifest.json",
        "proof.json",
        "checkpoint",
        "policy.json",
        "subject",
        "logs/1.log",
    ];
    fuzz(8, |random| {
        let name = pick(random, &names);
        let file = bundle.join(name);
        let donor = fs::read(bundle.join(pick(random, &names))).unwrap();
        let honest = fs::read(&file).unwrap();
        let altered = match payload_of(&honest).filter(|_| random.bool()) {
            Some(payload) => {
                let new = STANDARD.encode(mutate(random, &payload, &payload));
                String::from_utf8_lossy(&honest)
                    .replace(&STANDARD.encode(payload), &new)
                    .into_bytes()
            }
            None => mutate(random, &honest, &donor),
        };
        fs::write(&file, &altered).unwrap();
        // Nothing holds the digest of the manifest's envelope, so its layout is free.
        let is_same = altered == honest
            || name == "manifest.json" && payload_of(&altered) == payload_of(&honest);
        assert!(!verifies() || is_same, "{name}: {}", altered.escape_ascii());
        fs::write(&file, honest).unwrap();
    });
}

#[test]
fn a_checkpoint_opens_as_what_was_signed_or_not_at_all() {
    let (folder, keys) = released();
    let file = folder.path().join("kept");
    let note = fs::read_to_string(folder.path().join("bundle/checkpoint")).unwrap();
    let honest = Checkpoint::open(&note, &keys).unwrap();
    let wide = [0xfeff]
        .into_iter()
        .chain(note.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    let forms = [
        note.clone().into_bytes(),
        serde_json::to_vec(&honest).unwrap(),
        wide,
    ];
    fuzz(40, |random| {
        let form = pick(random, &forms);
        fs::write(&file, mutate(random, &form, note.as_bytes())).unwrap();
        if let Ok(opened) = Checkpoint::read(&file, &keys) {
            assert_eq!((opened.tree(), opened.note), (honest.tree(), note.clone()));
        }
    });
}

#[test]
fn no_made_up_proof_leads_to_a_root() {
    let numbers = [
        0,
        1,
        2,
        3,
        7,
        8,
        1 << 32,
        (1 << 63) - 1,
        1 << 63,
        (1 << 63) + 1,
        u64::MAX - 1,
        u64::MAX,
    ];
    let old_root = Digest::of("old");
    let root = Digest::of("new");
    fuzz(50, |random| {
        let first = pick(random, &numbers);
        let size = pick(random, &numbers);
        let hashes: Vec<_> = (0..pick(random, &[0, 1, 2, 3, 63, 64, 65]))
            .map(|_| pick(random, &[old_root, root]))
            .collect();
        assert!(
            !merkle::is_included(b"entry", first, &hashes, (size, root)),
            "{first} of {size}"
        );
        // Every ledger extends the empty one.
        assert!(
            !merkle::is_consistent((first, old_root), (size, root), &hashes) || first == 0,
            "{first} to {size}"
        );
    });
}
