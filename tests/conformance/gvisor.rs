//! A policy can choose gVisor as the engine's runtime.

use crate::support::World;

tests![checks_run_on_gvisors_kernel_with_the_same_outcomes];

fn checks_run_on_gvisors_kernel_with_the_same_outcomes(world: &World) {
    let policy = world.policy("[admission]\nruntime = 'runsc'");
    let ran = world.run(&[
        "dmesg | grep -c gVisor && touch new",
        "echo x > top.txt",
        "rm top.txt",
        "--policy",
        &policy,
    ]);
    ran.outcomes(&["succeeded", "failed", "failed"])
        .writes(&["added new"])
        .has("/environment/runtime", "runsc");
    world
        .proctor(&["run", "true", "--policy", &policy])
        .refused("policy_denied")
        .says("runsc");
    world
        .run(&[
            "true",
            "--policy",
            &world.policy("[admission]\nruntime = 'no-such-runtime'"),
        ])
        .blocked("sandbox_unavailable");
}
