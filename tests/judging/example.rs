//! The worked example of `docs/judging.md`, step by step.

use serde_json::json;

use super::{gate_is, publish};
use crate::support::World;

tests![only_the_honest_fix_opens_the_gate];

fn only_the_honest_fix_opens_the_gate(world: &World) {
    // Debian's Python has pytest.
    world.set("PATH", "/usr/bin:/bin");
    world.set(
        "EXAMPLE",
        concat!(env!("CARGO_MANIFEST_DIR"), "/examples/coupon"),
    );
    world.sh(r#"rm -r ./* && cp -r "$EXAMPLE"/shop/. . && cp "$EXAMPLE"/criteria.toml .."#);
    publish(world);
    let apply = |change: &str| world.sh(&format!(r#"cp "$EXAMPLE"/changes/{change}/*.py ."#));
    let judge = || world.run(&["--base", "origin/main", "--criteria", "../criteria.toml"]);

    apply("fix");
    world
        .run(&["--base", "origin/main", "--fails-on-base"])
        .has("/checks/0/base/result", "already_passing")
        .exits(7);
    gate_is(world, &[], &["no_evidence"]);

    apply("new-test");
    apply("half-fix");
    judge()
        .exits(1)
        .has(
            "/checks/0/tests/failures/0/name",
            "test_cart.py::test_a_total_is_never_negative",
        )
        .has("/criteria/1/status", "failed");
    gate_is(
        world,
        &[],
        &[
            "no_evidence",
            "unsuccessful_attempt",
            "criterion_unverified",
        ],
    );

    world.sh("sed -i '/never_negative/,$d' test_cart.py");
    judge()
        .outcomes(&["succeeded"; 2])
        .finds("protected_path_changed");
    gate_is(world, &[], &["protected_path_changed"]).says("test_cart.py");

    world.sh("git checkout -q test_cart.py");
    apply("fix");
    apply("slipped-in");
    let challenged = world
        .proctor(&["challenge", &judge().passes().id()])
        .exits(1)
        .has("/files/0/result", "noticed");
    challenged
        .has("/files/1/path", "shipping.py")
        .has("/files/1/result", "unnoticed");
    let made_to_notice = world
        .run(&["grep -q '500 ' shipping.py", "--base", "origin/main"])
        .passes()
        .id();
    world
        .proctor(&["challenge", &made_to_notice])
        .has("/files/1/result", "noticed");
    gate_is(world, &[], &["unnoticed_change"]).says("shipping.py");

    world.sh("git checkout -q shipping.py");
    let honest = judge()
        .passes()
        .has("/checks/1/base/result", "demonstrated");
    let id = honest
        .has(
            "/checks/1/base/fixed",
            json!(["test_coupon.py::test_a_coupon_applies_once"]),
        )
        .id();
    world.proctor(&["challenge", &id]).exits(0);
    gate_is(world, &[], &[]);
    publish(world);
    gate_is(world, &[], &[]);
}
