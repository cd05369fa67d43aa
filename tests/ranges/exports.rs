//! An export's files, and what becomes of one that is altered.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ed25519_dalek::pkcs8::DecodePrivateKey as _;
use ed25519_dalek::{Signer as _, SigningKey};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::{Row, branch, export, land, look_at_report, pass, squash, start, verify};
use crate::judging::as_user;
use crate::support::World;

tests![
    changing_any_file_fails_verification,
    the_keys_holder_cannot_sign_a_table_that_the_evidence_does_not_give,
    only_a_gated_commit_has_an_attestation_and_it_claims_what_was_shown,
];
pub const IN_A_BROWSER: &[crate::Test] = &[(
    module_path!(),
    "names_and_messages_stay_text",
    names_and_messages_stay_text,
)];

/// One gated commit, and one that was pushed.
fn two_commits(world: &World) -> Vec<Row> {
    start(world);
    branch(world, "gated", "echo > gated");
    pass(world, &[]);
    land(world, &squash("gated"));
    land(
        world,
        "echo > pushed && git add -A && git commit -q -m pushed",
    );
    export(world, &["start.."])
}

fn read(world: &World, name: &str) -> Vec<u8> {
    fs::read(world.tree.join("../audit").join(name)).unwrap()
}

fn statement(world: &World, name: &str) -> Value {
    let envelope: Value = serde_json::from_slice(&read(world, name)).unwrap();
    serde_json::from_slice(
        &BASE64_STANDARD
            .decode(envelope["payload"].as_str().unwrap())
            .unwrap(),
    )
    .unwrap()
}

fn changing_any_file_fails_verification(world: &World) {
    two_commits(world);
    world.set("PROCTOR_HOME", "/proc/no-store");
    let names = world.sh("cd ../audit && find . -type f | cut -c3-");
    assert_eq!(names.lines().count(), 8);
    for name in names.lines() {
        let path = format!("../audit/{name}");
        let whole = read(world, name);
        let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat();
        // In an envelope, the last of these is within the key's id, which no signature covers.
        for altered in [
            [&whole[..], b"\n"].concat(),
            Vec::new(),
            flipped(whole.len() / 2),
            flipped(whole.len().saturating_sub(120)),
        ] {
            world.write(&path, altered);
            verify(world, &[])
                .exits(8)
                .says(name)
                .has("/verified", false)
                .never_says("exceptions");
        }
        world.sh(&format!("rm {path}"));
        verify(world, &[]).exits(8).says(name);
        world.write(&path, whole);
    }
    for added in [
        "notes.html",
        ".report.html",
        "attestations/0000.intoto.jsonl",
    ] {
        world.write(format!("../audit/{added}"), "");
        verify(world, &[]).exits(8).says(added);
        world.sh(&format!("rm ../audit/{added}"));
    }
    world.write("../audit/.DS_Store", "");
    verify(world, &[]).exits(1).has("/verified", true);
    world.sh("openssl genpkey -algorithm ed25519 | openssl pkey -pubout > ../key.pem");
    verify(world, &[]).exits(8).says("not trusted");
}

/// As someone who has the store's key would, after editing the files.
fn sign_again(world: &World) {
    let mut manifest = statement(world, "manifest.json");
    let names = world.sh("cd ../audit && find . -type f ! -name manifest.json | cut -c3-");
    manifest["predicate"]["files"] = names
        .lines()
        .map(|name| (name, hex::encode(Sha256::digest(read(world, name)))))
        .collect();
    let key = SigningKey::from_pkcs8_pem(
        &fs::read_to_string(world.store.join("signing-key.pem")).unwrap(),
    )
    .unwrap();
    let payload = manifest.to_string();
    let signature = key.sign(
        format!(
            "DSSEv1 28 application/vnd.in-toto+json {} {payload}",
            payload.len()
        )
        .as_bytes(),
    );
    let envelope: Value = serde_json::from_slice(&read(world, "manifest.json")).unwrap();
    let signature = json!({ "keyid": envelope["signatures"][0]["keyid"], "sig": BASE64_STANDARD.encode(signature.to_bytes()) });
    let payload = BASE64_STANDARD.encode(payload);
    let envelope = format!(
        r#"{{"payloadType":"application/vnd.in-toto+json","payload":"{payload}","signatures":[{signature}]}}"#
    );
    world.write("../audit/manifest.json", envelope + "\n");
}

fn the_keys_holder_cannot_sign_a_table_that_the_evidence_does_not_give(world: &World) {
    let rows = two_commits(world);
    sign_again(world);
    verify(world, &[]).exits(1);
    world.sh("cp -r ../audit ../whole");
    let pushed = &rows[1]["commit"];
    let edit = |script: &str| {
        world.sh(&format!(
            "cd .. && rm -r audit && cp -r whole audit && cd audit && {script}"
        ));
        sign_again(world);
    };
    for (script, problem) in [
        ("sed -i 3d commits.csv", "does not have the row"),
        ("sed -i 2p commits.csv", "does not have the row"),
        ("sed -i 3p commits.csv", "for no commit"),
        ("sed -i '3s/,missing,/,open,/' commits.csv", "the `gate`"),
        (
            "sed -i 's/unit: succeeded/all: succeeded/' commits.csv",
            "the `checks`",
        ),
        ("sed -i 2d evidence.jsonl", "the `gate`"),
        ("sed -i 2p evidence.jsonl", "out of order"),
        (
            "sed -i '2s/\"index\":2/\"index\":3/' evidence.jsonl",
            "not in the ledger",
        ),
        ("sed -i 's/^pushed$/honest/' commits.git", "damaged commit"),
        (
            "jq -c '.first = 9' facts.json > x && mv x facts.json",
            "not about the commits",
        ),
        (
            &format!("cp attestations/* attestations/{pushed}.intoto.jsonl"),
            "not gated has an attestation",
        ),
    ] {
        edit(script);
        verify(world, &[]).exits(8).says(problem);
    }
    // What a commit holds is the exporter's word, until a clone is given.
    edit("jq -c '.contents[2].snapshot = \"00\" * 32' facts.json > x && mv x facts.json");
    verify(world, &[]).exits(1);
    verify(world, &["--source", "."]).exits(8).says(pushed);

    // Nor does the store's database speak for the key.
    let database = rusqlite::Connection::open(world.store.join("proctor.db")).unwrap();
    database
        .execute(
            "UPDATE remarks SET envelope = CAST(envelope || ' ' AS BLOB)",
            [],
        )
        .unwrap();
    world
        .proctor(&["audit", "export", "start..", "--out", "../none"])
        .invalid("invalid_bundle");
    world.sh("test -z \"$(ls ../none)\"");
}

fn only_a_gated_commit_has_an_attestation_and_it_claims_what_was_shown(world: &World) {
    start(world);
    branch(world, "plain", "echo > plain");
    pass(world, &[]);
    branch(world, "waived", "echo o.e > tests/one");
    let id = world.run(&["--base", "main"]).id();
    as_user(world, "pat", &["accept", &id, "--reason", "Fine."]);
    world.proctor(&["gate"]).exits(0);
    land(
        world,
        &format!(
            "{} && {} && git commit -q --allow-empty -m pushed",
            squash("plain"),
            squash("waived")
        ),
    );
    world.sh("git remote set-url origin https://ann:secret@forge.example/acme/shop.git");
    let rows = export(world, &["start.."]);
    assert_eq!(world.sh("ls ../audit/attestations | wc -l"), "2");
    world.sh("! grep -rq secret ../audit/report.html");

    let shown = [
        &["CHANGE_GATED", "FILES_TESTED", "NO_WAIVER"][..],
        &["CHANGE_GATED"],
    ];
    for (row, properties) in rows.iter().zip(shown) {
        let found = statement(
            world,
            &format!("attestations/{}.intoto.jsonl", row["commit"]),
        );
        assert_eq!(
            found["predicateType"],
            "https://slsa.dev/verification_summary/v1"
        );
        assert_eq!(
            found["subject"][0]["digest"],
            json!({ "gitCommit": row["commit"] })
        );
        let predicate = &found["predicate"];
        let properties = properties
            .iter()
            .map(|name| format!("ORG_SOURCE_PROCTOR_{name}"));
        assert_eq!(
            predicate["verifiedLevels"],
            Value::from_iter(
                ["SLSA_SOURCE_LEVEL_1".to_owned()]
                    .into_iter()
                    .chain(properties)
            )
        );
        assert_eq!(
            predicate["resourceUri"],
            "git+https://forge.example/acme/shop.git"
        );
        let receipt = world.proctor(&["show", &row["requests"]]);
        assert_eq!(
            predicate["inputAttestations"][0]["digest"]["sha256"],
            receipt.json["receipt"]
        );
    }
}

fn names_and_messages_stay_text(world: &World) {
    start(world);
    let subject =
        "=1+1;@SUM(A1) <img src=x onerror=\"document.title='run'\"> \x1b[2J\u{202e}, \"é\"";
    branch(world, "work", "echo o.e > tests/one");
    let id = world.run(&["--base", "main"]).id();
    as_user(
        world,
        "-pat",
        &[
            "accept",
            &id,
            "--reason",
            "</td><script>document.title='run'</script>\nNext, line",
        ],
    );
    world.proctor(&["gate"]).exits(0);
    world.write("../message", subject);
    let commit = "git commit -q --allow-empty -F ../message --author '+cmd|calc <b@example.com>'";
    land(
        world,
        &format!("git merge -q --squash work && {commit} && {commit}"),
    );

    for row in export(world, &["start.."]) {
        assert_eq!(
            row["subject"],
            r#"'=1+1;'@SUM(A1) <img src=x onerror="document.title='run'"> \u{1b}[2J\u{202e}, "é""#
        );
        assert_eq!(row["authors"], "'+cmd|calc <b@example.com>");
        assert!(row["waivers"].is_empty() || row["waivers"].starts_with("'-pat: </td>"));
    }
    let page = look_at_report(world)
        .has("/title", "Audit of start..")
        .has("/foreign", 0);
    assert!(
        page.text("/exceptions/0").contains("<img src=x onerror="),
        "{page}"
    );
    assert!(
        page.text("/waived/0").contains("-pat: </td><script>"),
        "{page}"
    );
    world
        .plain(&["audit", "verify", "../audit", "--key", "../key.pem"])
        .exits(1)
        .never_says("\x1b");
}
