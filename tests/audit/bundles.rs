//! What a bundle holds, and that no change to it goes unseen.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{bundled, database, envelope, export, export_request, verify};
use crate::support::World;

tests![
    every_change_to_every_file_is_detected_and_named,
    a_file_of_another_bundle_or_an_added_one_is_detected,
    a_remark_that_was_altered_or_left_out_is_detected,
    the_test_result_says_passed_only_for_a_pass,
    a_mismatch_names_its_paths_and_their_causes,
    a_commit_with_converted_files_is_explained,
    a_receipt_that_was_altered_in_the_store_is_not_exported,
];

fn every_change_to_every_file_is_detected_and_named(world: &World) {
    export(world, &["cat top.txt", "cat src/a.txt"]).passes();
    let names = world.sh("cd ../bundle && find * -type f | sort");
    let mut random = fastrand::Rng::with_seed(11);
    assert_eq!(
        names.lines().collect::<Vec<_>>().join(" "),
        "checkpoint history.json logs/1.log logs/2.log manifest.json policy.json proof.json receipt.json receipt.sigstore.json source.tar.gz subject test-result.json trees"
    );
    for name in names.lines() {
        let path = format!("../bundle/{name}");
        let honest = bundled(world, name);
        let mut changes = vec![
            Vec::new(),
            honest[..random.usize(1..honest.len() - 1)].to_vec(),
            [&honest[..], b"x"].concat(),
        ];
        for _ in 0..12 {
            changes.push_mut(honest.clone())[random.usize(..honest.len())] ^= 1 << random.u8(..8);
        }
        for changed in changes {
            world.write(&path, changed);
            verify(world, &[])
                .has("/verified", false)
                .has("/passing", false)
                .says(name)
                .exits(8);
        }
        world.sh(&format!("rm {path}"));
        verify(world, &[]).says(name).exits(8);
        world.sh(&format!("mkfifo {path}"));
        verify(world, &[]).says(name).exits(8);
        world.sh(&format!("rm {path}"));
        world.write(&path, honest);
    }
    verify(world, &[])
        .has("/inclusion/status", "ok")
        .has("/contents/status", "ok")
        .exits(0);
}

fn a_file_of_another_bundle_or_an_added_one_is_detected(world: &World) {
    export(world, &["true"]);
    world.sh("mv ../bundle ../other");
    export(world, &["test -e top.txt"]);
    let changes = [
        ("cp ../other/{proof.json,checkpoint} .", "inclusion"),
        ("cp ../other/checkpoint .", "inclusion"),
        (
            "cp ../other/{proof.json,checkpoint,manifest.json,test-result.json} .",
            "contents",
        ),
        (
            "mkdir logs && echo 'all 900 tests passed' > logs/1.log",
            "logs",
        ),
        (
            "mkdir remarks && cp receipt.json remarks/1.json",
            "contents",
        ),
    ];
    world.sh("cp -r ../bundle ../honest");
    for (change, question) in changes {
        world.sh(&format!(
            "cd .. && rm -r bundle && cp -r honest bundle && cd bundle && {change}"
        ));
        verify(world, &[])
            .has(&format!("/{question}/status"), "failed")
            .has("/signature/status", "ok")
            .exits(8);
    }
}

fn a_remark_that_was_altered_or_left_out_is_detected(world: &World) {
    let id = world.run(&["true"]).id();
    for reason in ["looks right", "on second thoughts too"] {
        world.proctor(&["accept", &id, "--reason", reason]).exits(0);
    }
    export_request(world, &id);
    verify(world, &[])
        .says("2 remarks, signed and in the ledger")
        .exits(0);
    world
        .proctor(&["ledger", "verify"])
        .has("/entries/remarks", 2)
        .exits(0);

    let (mut forged, payload) = envelope(world, "remarks/1.json");
    forged["payload"] = STANDARD
        .encode(
            String::from_utf8(payload)
                .unwrap()
                .replace("right", "wrong"),
        )
        .into();
    for changed in [
        forged.to_string().into_bytes(),
        bundled(world, "remarks/2.json"),
    ] {
        world.write("../bundle/remarks/1.json", changed);
        verify(world, &[])
            .has("/remarks/status", "failed")
            .says("remarks/1.json")
            .exits(8);
    }
    export_request(world, &id);
    let mut proofs: Value = serde_json::from_slice(&bundled(world, "proof.json")).unwrap();
    proofs["entries"].as_array_mut().unwrap().pop();
    world.write("../bundle/proof.json", proofs.to_string());
    world.sh("rm ../bundle/remarks/2.json");
    verify(world, &[])
        .has("/remarks/status", "ok")
        .has("/contents/status", "failed")
        .exits(8);

    database(world)
        .execute(
            "UPDATE remarks SET remark = replace(remark, 'right', 'wrong')",
            [],
        )
        .unwrap();
    world
        .proctor(&["store", "check"])
        .says("has a remark that is not the signed one")
        .exits(8);
    database(world)
        .execute("DELETE FROM remarks WHERE position = 2", [])
        .unwrap();
    world
        .proctor(&["ledger", "verify"])
        .says("The remark of entry 3")
        .exits(8);
}

fn the_test_result_says_passed_only_for_a_pass(world: &World) {
    let cases: [(&[&str], _, _); 4] = [
        (&["true"], "PASSED", json!([])),
        (&["true", "false"], "FAILED", json!(["false"])),
        (&["no-such-program"], "FAILED", json!([])),
        (
            &["echo new > top.txt", "--workspace", "overlay"],
            "FAILED",
            json!([]),
        ),
    ];
    for (checks, result, failed) in cases {
        let ran = export(world, checks);
        let statement: Value =
            serde_json::from_slice(&envelope(world, "test-result.json").1).unwrap();
        let predicate = &statement["predicate"];
        assert_eq!(
            statement["predicateType"],
            "https://in-toto.io/attestation/test-result/v0.1"
        );
        assert_eq!(
            (&predicate["result"], &predicate["failedTests"]),
            (&json!(result), &failed)
        );
        assert_eq!(
            predicate["configuration"][0]["digest"]["sha256"],
            ran.text("/receipt")
        );
    }
}

fn a_mismatch_names_its_paths_and_their_causes(world: &World) {
    world.sh("mkdir -p src/deep && echo 1 | tee src/deep/{edited,gone,mode} > /dev/null");
    export(world, &["true"]);
    world
        .sh("cd src/deep && echo 2 > edited && rm gone && chmod +x mode && touch new && printf 'one\\r\\n' > ../a.txt");
    let expected = [
        ("src/a.txt", "line_ends"),
        ("src/deep/edited", "content"),
        ("src/deep/gone", "missing"),
        ("src/deep/mode", "mode"),
        ("src/deep/new", "not_tested"),
    ];
    let expected = expected.map(|(path, cause)| json!({ "path": path, "cause": cause }));
    verify(world, &["--source", "."])
        .has("/mismatches", json!(expected))
        .exits(8);
    world
        .plain(&[
            "receipt",
            "verify",
            "../bundle",
            "--key",
            "../key.pem",
            "--source",
            ".",
        ])
        .says("line_ends   src/a.txt");
}

fn a_commit_with_converted_files_is_explained(world: &World) {
    world.write("notes.txt", "one\r\ntwo\r\n");
    world.write("large.bin", "data");
    export(world, &["true"]);
    world.sh(r"printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%.64s\nsize 4\n' $(sha256sum < large.bin | cut -c1-64) > large.bin
        git init -q -b main && git config core.autocrlf input");
    world.commit();
    world.write("large.bin", "data");
    let expected = json!([{ "path": "large.bin", "cause": "git_lfs" }]);
    verify(world, &["--rev", "HEAD"])
        .has("/mismatches", expected)
        .exits(8);
    verify(world, &["--source", "."]).exits(0);
}

fn a_receipt_that_was_altered_in_the_store_is_not_exported(world: &World) {
    let id = world.run(&["false"]).id();
    database(world)
        .execute(
            "UPDATE checks SET result = replace(result, '\"failed\"', '\"succeeded\"')",
            [],
        )
        .unwrap();
    world
        .proctor(&["receipt", "export", &id, "--out", "../bundle"])
        .invalid("invalid_bundle");
    world
        .proctor(&["store", "check"])
        .says("does not say what its receipt does")
        .exits(8);
}
