//! Stores and bundles that released versions wrote. Every later version must open each of them.

use std::path::{Path, PathBuf};

use crate::judging::gate_is;
use crate::support::World;

tests![
    every_released_store_and_bundle_still_opens,
    a_gate_that_a_release_opened_stays_open_unless_it_was_wrong
];

fn archives_in(folder: &str) -> Vec<PathBuf> {
    let folder = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let archives: Vec<_> = folder
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension() == Some("gz".as_ref()))
        .collect();
    assert!(!archives.is_empty());
    archives
}

fn unpack(world: &World, archive: &Path) {
    world.write("../old.tar.gz", std::fs::read(archive).unwrap());
    world.sh("cd .. && rm -rf old again && mkdir old && tar -xf old.tar.gz -C old");
    world.set("PROCTOR_HOME", &world.path("work/old/store"));
}

fn a_gate_that_a_release_opened_stays_open_unless_it_was_wrong(world: &World) {
    for archive in archives_in("tests/fixtures/released/gates") {
        unpack(world, &archive);
        let gate = |name: &str, reasons: &[&str]| {
            let tree = format!("../old/{name}/tree");
            gate_is(
                world,
                &[
                    "-C",
                    &tree,
                    "--policy",
                    &world.path(&format!("work/old/{name}/policy.toml")),
                ],
                reasons,
            );
        };
        for name in ["plain", "setup", "waived", "reviewed", "merged"] {
            gate(&format!("honest/{name}"), &[]);
        }
        gate("wrong/retried", &["unsuccessful_attempt"]);
        gate("wrong/unset-up", &["no_evidence"]);
        gate("wrong/unshown", &["protected_path_changed"]);

        for (name, status) in [
            ("honest/plain", 0),
            ("honest/setup", 0),
            ("wrong/unset-up", 8),
            ("shaped", 8),
        ] {
            let required = format!("../old/{name}/tree/proctor.toml");
            for form in ["bundle", "bundle/receipt.json"] {
                let path = format!("../old/{name}/{form}");
                world
                    .proctor(&[
                        "receipt",
                        "verify",
                        &path,
                        "--key",
                        "../old/keys.pem",
                        "--checks-from",
                        &required,
                    ])
                    .exits(status);
            }
        }
        world.proctor(&["store", "check"]).exits(0);
        world.proctor(&["ledger", "verify"]).exits(0);
    }
}

fn every_released_store_and_bundle_still_opens(world: &World) {
    for archive in archives_in("tests/fixtures/released") {
        unpack(world, &archive);
        let verify = |bundle: &str, keys: &[&str]| {
            world.proctor(
                &[
                    &[
                        "receipt",
                        "verify",
                        bundle,
                        "--key",
                        "../old/keys.pem",
                        "--source",
                        "../old/tree",
                    ],
                    keys,
                ]
                .concat(),
            )
        };
        let id = verify("../old/bundle", &[])
            .has("/inclusion/status", "ok")
            .exits(0)
            .text("/request")
            .to_owned();
        world.proctor(&["store", "check"]).exits(0);
        world
            .proctor(&["show", &id])
            .has("/verdict", "pass")
            .has("/checks/0/output/tail", "hello\n");
        world
            .proctor(&["artifacts", &id, "--out", "../old/out"])
            .has("/files/0", "made");
        let listed = world
            .proctor(&["list", "--verdict", "fail"])
            .has("/requests/0/checks/1/outcome", "blocked");
        world
            .proctor(&["show", listed.text("/requests/0/id")])
            .has("/checks/1/blocker/code", "command_not_started");

        // The store goes on, under a new key, and its ledger still extends the old checkpoint.
        world
            .proctor(&["replay", "../old/bundle"])
            .has("/reproduced", true)
            .exits(0);
        world
            .proctor(&["ledger", "verify", "--since", "../old/bundle/checkpoint"])
            .exits(0);
        world
            .proctor(&["receipt", "export", &id, "--out", "../again"])
            .exits(0);
        world.write("../new.pem", world.plain(&["key", "show"]).stdout);
        verify("../again", &["--key", "../new.pem"])
            .has("/logs/status", "ok")
            .exits(0);

        // A file that its release did not write counts only once a new manifest lists it.
        world.sh("cp ../again/receipt.sigstore.json ../old/bundle");
        verify("../old/bundle", &[])
            .has("/contents/status", "failed")
            .exits(8);
        world.sh("rm ../old/bundle/receipt.sigstore.json");
        world.sh(&format!("../../proctor receipt export {id} --out ../old/bundle $(test -e ../old/bundle/source.tar.gz && echo --with-source)"));
        world.sh("cmp ../{again,old/bundle}/receipt.sigstore.json");
        verify("../old/bundle", &["--key", "../new.pem"]).exits(0);
    }
}
