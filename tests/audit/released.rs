//! Stores and bundles that released versions wrote. Every later version must open each of them.

use crate::support::World;

tests![every_released_store_and_bundle_still_opens];

fn every_released_store_and_bundle_still_opens(world: &World) {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/released")).unwrap();
    let archives: Vec<_> =
        folder.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("gz".as_ref())).collect();
    assert!(!archives.is_empty());
    for archive in archives {
        world.write("../old.tar.gz", std::fs::read(archive).unwrap());
        world.sh("cd .. && rm -rf old again && mkdir old && tar -xf old.tar.gz -C old");
        world.set("PROCTOR_HOME", &world.path("work/old/store"));
        let verify = |bundle: &str, keys: &[&str]| {
            world.proctor(
                &[&["receipt", "verify", bundle, "--key", "../old/keys.pem", "--source", "../old/tree"], keys].concat(),
            )
        };
        let id = verify("../old/bundle", &[]).has("/inclusion/status", "ok").exits(0).text("/request").to_owned();
        world.proctor(&["store", "check"]).exits(0);
        world.proctor(&["show", &id]).has("/verdict", "pass").has("/checks/0/output/tail", "hello\n");
        world.proctor(&["artifacts", &id, "--out", "../old/out"]).has("/files/0", "made");
        let listed = world.proctor(&["list", "--verdict", "fail"]).has("/requests/0/checks/1/outcome", "blocked");
        world.proctor(&["show", listed.text("/requests/0/id")]).has("/checks/1/blocker/code", "command_not_started");

        // The store goes on, under a new key, and its ledger still extends the old checkpoint.
        world.proctor(&["replay", "../old/bundle"]).has("/reproduced", true).exits(0);
        world.proctor(&["ledger", "verify", "--since", "../old/bundle/checkpoint"]).exits(0);
        world.proctor(&["receipt", "export", &id, "--out", "../again"]).exits(0);
        world.write("../new.pem", world.plain(&["key", "show"]).stdout);
        verify("../again", &["--key", "../new.pem"]).has("/logs/status", "ok").exits(0);
    }
}
