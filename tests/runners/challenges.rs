//! What a challenge makes of a check that could not run, or of code that no longer builds.

use crate::support::World;

tests![
    a_program_that_cannot_start_notices_nothing,
    a_broken_build_is_told_from_a_failing_test
];

#[track_caller]
fn challenge(world: &World, check: &str, result: &str) {
    let id = world.run(&[check, "--base", "HEAD"]).passes().id();
    world
        .proctor(&["challenge", &id])
        .has("/files/0/result", result)
        .exits(if result == "noticed" { 0 } else { 7 });
}

fn a_program_that_cannot_start_notices_nothing(world: &World) {
    world.write("check.sh", "./tool\n");
    world.write("Makefile", "test:\n\t./tool\n");
    world.commit();
    world.sh("printf '#!/bin/sh\\n' > tool && chmod +x tool");
    challenge(world, "sh check.sh", "not_measured");
    challenge(world, "make test", "not_measured");
    world.sh("chmod -x tool");
    world.commit();
    world.sh("chmod +x tool");
    challenge(world, "sh check.sh", "not_measured");
}

fn a_broken_build_is_told_from_a_failing_test(world: &World) {
    world.write(
        "test_shop.c",
        "int total(void);\nint main(void) { return total() != 90; }\n",
    );
    world.write(
        "test_shop.py",
        "from shop import TOTAL\ndef test_total(): assert TOTAL == 90\n",
    );
    for (file, source, check) in [
        (
            "shop.c",
            "int total(void) { return 90; }\n",
            "gcc -o /tmp/t shop.c test_shop.c && /tmp/t",
        ),
        (
            "shop.py",
            "TOTAL = 90\n",
            "/usr/bin/python3 -m pytest -q -p no:cacheprovider",
        ),
    ] {
        for (before, result) in [
            (String::new(), "broken_build"),
            (source.replace("90", "80"), "noticed"),
        ] {
            world.write(file, before);
            world.commit();
            world.write(file, source);
            challenge(world, check, result);
        }
    }
}
