//! What auditors' own tools make of a bundle.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{bundled, envelope, export};
use crate::support::{Ran, World};

tests![
    cosign_accepts_a_sigstore_bundle_and_rejects_an_altered_one,
    securesystemslib_accepts_a_receipt_and_rejects_an_altered_one,
    every_kind_of_receipt_fits_the_schema
];

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const ALGORITHMS: [&str; 2] = ["ed25519", "EC -pkeyopt ec_paramgen_curve:P-256"];

fn python(world: &World, arguments: &[&str]) -> Ran {
    world
        .command("audit-python")
        .arg(format!("{ROOT}/tests/audit/outside_tools.py"))
        .args(arguments)
        .output()
        .unwrap()
        .into()
}

/// Runs the documented recipe, in a network namespace where it can reach nothing.
fn cosign(world: &World) -> Ran {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/receipts.md")).unwrap();
    let mut blocks = page.split("```");
    let recipe = blocks.find_map(|block| block.strip_prefix("sh\ncosign "));
    world
        .command("unshare")
        .args(["--map-root-user", "--net", "sh", "-c"])
        .arg(format!(
            "cd .. && cp key.pem runner.pem && cosign {}",
            recipe.unwrap()
        ))
        .output()
        .unwrap()
        .into()
}

fn with_payload_edited(envelope: &Value, truth: &str, lie: &str) -> Value {
    let payload = STANDARD.decode(envelope["payload"].as_str().unwrap());
    let payload = String::from_utf8(payload.unwrap()).unwrap();
    assert!(payload.contains(truth));
    let mut forged = envelope.clone();
    forged["payload"] = STANDARD.encode(payload.replace(truth, lie)).into();
    forged
}

fn export_with_a_key_of(world: &World, algorithm: &str) {
    world.set("PROCTOR_SIGNING_KEY", &world.path("home/key.pem"));
    world.sh(&format!(
        "openssl genpkey -algorithm {algorithm} > $PROCTOR_SIGNING_KEY"
    ));
    export(world, &["false", "--again"]);
}

fn cosign_accepts_a_sigstore_bundle_and_rejects_an_altered_one(world: &World) {
    const FILE: &str = "../bundle/receipt.sigstore.json";
    for algorithm in ALGORITHMS {
        export_with_a_key_of(world, algorithm);
        cosign(world)
            .says("Verified OK")
            .never_says("deprecated")
            .exits(0);

        let honest = bundled(world, "receipt.sigstore.json");
        let mut forged: Value = serde_json::from_slice(&honest).unwrap();
        forged["dsseEnvelope"] =
            with_payload_edited(&forged["dsseEnvelope"], "\"fail\"", "\"pass\"");
        world.write(FILE, forged.to_string());
        cosign(world).says("signature").exits(1);

        world.write(FILE, honest);
        world.write("../bundle/subject", "tree 0\0");
        cosign(world).says("digest").exits(1);
    }
}

fn securesystemslib_accepts_a_receipt_and_rejects_an_altered_one(world: &World) {
    for algorithm in ALGORITHMS {
        export_with_a_key_of(world, algorithm);
        let key = world.proctor(&["key", "show"]).id();
        for (name, truth, lie) in [
            ("receipt.json", "\"fail\"", "\"pass\""),
            ("test-result.json", "FAILED", "PASSED"),
        ] {
            let file = format!("../bundle/{name}");
            python(world, &["signature", &file, "../key.pem", &key]).exits(0);
            let forged = with_payload_edited(&envelope(world, name).0, truth, lie);
            world.write(&file, forged.to_string());
            python(world, &["signature", &file, "../key.pem", &key])
                .says("VerificationError")
                .exits(1);
        }
    }
}

fn every_kind_of_receipt_fits_the_schema(world: &World) {
    let schema = format!("{ROOT}/docs/receipt.schema.json");
    let setup = "[setup]\ncommand = 'mkdir deps && touch deps/a'\ninputs = []\noutputs = ['deps']\nnetwork = false";
    world.write("proctor.toml", setup);
    world.commit();
    let checks = [
        "echo out > made :: a purpose",
        "no-such-program",
        "sleep 9 :: :: src :: 0.05",
        "false",
    ];
    let report =
        "echo '<testsuite><testcase name=\"a\"><failure/></testcase></testsuite>' > junit.xml";
    world.write(
        "../criteria.toml",
        "[criteria.c1]\ntext = 'It works.'\ncommand = 'test -e tests/new.sh'",
    );
    world.write("tests/new.sh", "true");
    world.write("top.txt", "changed");
    let kinds = [
        &[&checks[..], &["--output", "made", "--require", "sh"]].concat()[..],
        &[
            "false",
            "true",
            "--fail-fast",
            "--jobs",
            "1",
            "--rev",
            "HEAD",
            "--workspace",
            "overlay",
            "--",
            "cat",
            "top.txt",
        ],
        &[
            "false",
            report,
            "--junit",
            "junit.xml",
            "--base",
            "HEAD",
            "--fails-on-base",
            "--task",
            "t",
            "--spec",
            "top.txt",
            "--criteria",
            "../criteria.toml",
        ],
    ];
    for arguments in kinds {
        export(world, arguments);
        world.write("../statement.json", envelope(world, "receipt.json").1);
        python(world, &["schema", "../statement.json", &schema]).exits(0);
    }
    world.sh("sed -i 's/\"verdict\":\"fail\"/\"verdict\":1/' ../statement.json");
    python(world, &["schema", "../statement.json", &schema])
        .says("ValidationError")
        .exits(1);
}
