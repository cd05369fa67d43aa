//! The redactor, with values that overlap each other and the prefixes of tokens.

use super::{compose, fuzz, pick};
use crate::credentials::{FileScanner, Redactor, Rules, Secrets};
use crate::model::RepoPath;

fn secrets_of(values: &[String]) -> Secrets {
    Secrets::new(
        [],
        &Rules {
            values: values.to_vec(),
            ..Rules::default()
        },
    )
    .unwrap()
}

#[test]
fn no_value_survives_however_the_stream_is_split() {
    let parts = [
        "x",
        "y",
        "xyx",
        "ghp_",
        "gh",
        "AKIA",
        "glpat-",
        "Z9Z9Z9Z9Z9",
        "-",
        " ",
        "\n",
        "é",
    ];
    fuzz(5, |random| {
        let values: Vec<_> = (0..3).map(|_| compose(random, &parts, 6)).collect();
        let secrets = secrets_of(&values);
        let encoded = hex::encode(&values[0]);
        let pieces: Vec<_> = values
            .iter()
            .chain([&encoded])
            .map(String::as_str)
            .chain(parts)
            .collect();
        for _ in 0..20 {
            let text = compose(random, &pieces, 14);
            let mut redactor = Redactor::new(&secrets);
            let mut safe = Vec::new();
            let mut rest = text.as_bytes();
            while !rest.is_empty() {
                let most = pick(random, &[1, 3, 30]);
                let (chunk, tail) = rest.split_at(random.usize(1..=rest.len().min(most)));
                redactor.push(chunk, &mut safe);
                rest = tail;
            }
            redactor.finish(&mut safe);
            let safe = String::from_utf8(safe).unwrap();
            assert!(
                values.iter().all(|value| !safe.contains(value)),
                "{values:?} in {text:?}: {safe:?}"
            );
            // Inside a word `AKIA` is no token, and a marker may stand for that word's start.
            let unmarked = safe.replace("[redacted]", "\0q");
            assert_eq!(
                secrets.find(unmarked.as_bytes()),
                None,
                "{values:?} in {text:?}: {safe:?}"
            );
            assert_eq!(safe, secrets.redact(&text), "{values:?} in {text:?}");
            assert!(
                secrets.find(text.as_bytes()).is_some() || safe == text,
                "{values:?} in {text:?}: {safe:?}"
            );
        }
    });
}

/// Each prefix begins a token that takes in the next thousands, so reading each anew would take minutes.
#[test]
fn a_flood_of_prefixes_is_read_once() {
    let secrets = secrets_of(&[]);
    let flood = "glpat-".repeat(50_000);
    let path = RepoPath::root().join(b"file");
    assert_eq!(secrets.redact(&flood), "[redacted]");
    let mut scanner = FileScanner::new(&secrets, &path);
    scanner.push(flood.as_bytes());
    assert!(scanner.marks.is_plain());
}
