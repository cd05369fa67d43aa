//! What auditors' own tools make of a bundle.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::{envelope, export};
use crate::support::{Ran, World};

tests![
    cosign_and_securesystemslib_accept_a_receipt_and_reject_an_altered_one,
    every_kind_of_receipt_fits_the_schema
];

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn python(world: &World, arguments: &[&str]) -> Ran {
    world
        .command("audit-python")
        .arg(format!("{ROOT}/tests/audit/outside_tools.py"))
        .args(arguments)
        .output()
        .unwrap()
        .into()
}

fn cosign(world: &World, kind: &str, file: &str) -> Ran {
    let flags = [
        "verify-blob-attestation",
        "--key",
        "../key.pem",
        "--insecure-ignore-tlog",
        "--new-bundle-format=false",
    ];
    let files = ["--type", kind, "--signature", file, "../bundle/subject"];
    world
        .command("cosign")
        .args(flags)
        .args(files)
        .output()
        .unwrap()
        .into()
}

fn cosign_and_securesystemslib_accept_a_receipt_and_reject_an_altered_one(world: &World) {
    export(world, &["false"]);
    let key = world.proctor(&["key", "show"]).id();
    let statements = [
        (
            "receipt.json",
            "urn:proctor:receipt:v1",
            "\"fail\"",
            "\"pass\"",
        ),
        (
            "test-result.json",
            "https://in-toto.io/attestation/test-result/v0.1",
            "FAILED",
            "PASSED",
        ),
    ];
    for (name, kind, truth, lie) in statements {
        let file = format!("../bundle/{name}");
        let (mut forged, payload) = envelope(world, name);
        cosign(world, kind, &file).exits(0);
        python(world, &["signature", &file, "../key.pem", &key]).exits(0);

        forged["payload"] = STANDARD
            .encode(String::from_utf8(payload).unwrap().replace(truth, lie))
            .into();
        world.write("../forged.json", forged.to_string());
        cosign(world, kind, "../forged.json")
            .says("signature")
            .exits(1);
        python(world, &["signature", "../forged.json", "../key.pem", &key])
            .says("VerificationError")
            .exits(1);
    }
    world.write("../bundle/subject", "tree 0\0");
    cosign(world, "urn:proctor:receipt:v1", "../bundle/receipt.json").exits(1);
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
