//! `proctor explain`.

use crate::support::{Ran, SECRET, World};

tests![
    each_difference_is_named_and_its_flag_mends_it,
    what_no_flag_mends_is_named_too,
    a_plain_failure_is_not_blamed_on_the_sandbox,
];

#[track_caller]
fn only_difference(world: &World, kind: &str) -> Ran {
    let ran = world
        .proctor(&["explain"])
        .exits(0)
        .has("/differences/0/kind", kind);
    assert!(ran.json["differences"][1].is_null(), "{ran}");
    ran
}

fn each_difference_is_named_and_its_flag_mends_it(world: &World) {
    world.sh("echo build > .gitignore && mkdir build && echo data > 'build/a table'");
    world.commit();
    world.set("SHOP_MODE", "full");
    for (script, kind) in [
        ("echo x > src/new.txt", "refused_write"),
        ("echo x > top.txt; echo top > top.txt", "refused_write"),
        ("cat 'build/a table'", "file_left_out"),
        ("test -n \"$SHOP_MODE\"", "variable_missing"),
    ] {
        world.write("check.sh", script);
        world.run(&["bash check.sh"]).outcomes(&["failed"]);
        let explained = only_difference(world, kind);
        let flag = explained
            .text("/differences/0/remedy")
            .split('`')
            .nth(1)
            .unwrap();
        world.sh(&format!(
            "{} run 'bash check.sh' {flag} 2>&1 | grep '^succeeded'",
            world.binary.display()
        ));
    }
}

fn what_no_flag_mends_is_named_too(world: &World) {
    world.sh("echo data > ../outside && printf '#!/bin/sh\\n' > ~/tool && chmod +x ~/tool");
    world.set("PATH", &format!("/usr/bin:/bin:{}", world.path("home")));
    world.set("DEPLOY_TOKEN", SECRET);
    for (script, kind, text) in [
        ("cat ../outside", "outside_tree", "../outside"),
        ("tool", "tool_missing", "tool is in"),
        ("curl -sS http://service.test/", "network", "service.test"),
        (
            "test -n \"$DEPLOY_TOKEN\"",
            "variable_missing",
            "DEPLOY_TOKEN is protected",
        ),
    ] {
        world.write("check.sh", script);
        let failed = world.run(&["bash check.sh"]).outcomes(&["failed"]);
        only_difference(world, kind).says(text).never_says(SECRET);
        world.plain(&["explain", &failed.id()]).exits(0).says(text);
        if kind == "network" {
            failed.finds("network_attempted");
        }
    }
}

fn a_plain_failure_is_not_blamed_on_the_sandbox(world: &World) {
    world.proctor(&["explain"]).invalid("not_found");
    world
        .run(&["cat absent.txt src/absent.txt"])
        .outcomes(&["failed"]);
    world
        .plain(&["explain"])
        .exits(0)
        .says("Nothing in the output points at the sandbox");
}
