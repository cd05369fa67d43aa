//! Keeping a range's evidence from being pruned.

use super::{branch, land, pass, squash, start};
use crate::support::World;

tests![a_hold_keeps_its_ranges_evidence_until_it_is_lifted];

fn a_hold_keeps_its_ranges_evidence_until_it_is_lifted(world: &World) {
    start(world);
    let [held, other] = ["held", "other"].map(|name| {
        branch(world, name, &format!("echo > {name}"));
        let id = pass(world, &[]);
        land(world, &squash(name));
        id
    });
    let place =
        |range: &str| world.proctor(&["hold", "place", "case-7", range, "--reason", "An inquiry."]);
    place("start..main~1")
        .exits(0)
        .has("/holds/0/requests", 1)
        .has("/already_pruned", 0);
    place("start..main").says("conflict");
    // Even a store that is too large keeps it.
    let prune = || {
        world
            .proctor(&["prune", "--older-than", "0", "--max-size", "1B"])
            .exits(0)
    };
    let is_kept = |id: &str| {
        world.sh("rm -rf ../bundle");
        let exported = world.proctor(&[
            "receipt",
            "export",
            id,
            "--out",
            "../bundle",
            "--with-source",
        ]);
        let has_log = world.plain(&["logs", id]).stdout.contains("ok 1");
        assert_eq!(exported.status == 0, has_log, "{exported}");
        has_log
    };
    prune();
    assert!(is_kept(&held) && !is_kept(&other));

    world
        .proctor(&["hold", "lift", "case-8", "--reason", "Over."])
        .invalid("not_found");
    world
        .proctor(&["hold", "lift", "case-7", "--reason", " "])
        .invalid("invalid_usage");
    world
        .proctor(&["hold", "list"])
        .has("/holds/0/reason", "An inquiry.");
    world
        .proctor(&["hold", "lift", "case-7", "--reason", "Over."])
        .exits(0);
    prune();
    assert!(!is_kept(&held));
    world
        .proctor(&["ledger", "changes", "--subject", "hold"])
        .has("/changes/0/verb", "placed")
        .has("/changes/1/verb", "lifted")
        .has("/changes/1/details/reason", "Over.");
    world.proctor(&["ledger", "verify"]).exits(0);

    // An audit needs only what is never pruned.
    assert!(
        super::export(world, &["start.."])
            .iter()
            .all(|row| row["gate"] == "open")
    );
    place("start..main").has("/already_pruned", 2);
}
