//! A base is laid out as the checkout would hold it, or else nothing is measured on it.

use serde_json::{Value, json};

use super::{changed, clone, is_its_commit, publish};
use crate::support::{Ran, World};

tests![
    a_moved_submodule_demonstrates_nothing,
    a_submodule_that_the_base_cannot_have_is_not_measured,
    a_base_has_the_line_ends_of_the_checkout,
    a_base_has_its_lfs_content_or_is_not_measured,
    a_challenge_takes_back_only_what_git_calls_changed,
    a_partial_clone_says_how_to_fetch_the_base,
    a_sparse_partial_clone_is_not_its_commit_until_it_is_fetched,
];

fn on_base(world: &World, check: &str) -> Ran {
    world.run(&["--base", "origin/main", "--fails-on-base", check])
}

#[track_caller]
fn follow_remedy(world: &World, ran: Ran) {
    let ran = ran.says("partial clone").exits(2);
    world.sh(ran.text("/error/remedy").split('`').nth(1).unwrap());
}

fn with_submodule(world: &World) {
    world.sh(
        "git init -q ../library; cd ../library; echo code > code; git add -A; git commit -qm work",
    );
    publish(world, "git init -q; git submodule add -q ../library old");
}

fn a_moved_submodule_demonstrates_nothing(world: &World) {
    with_submodule(world);
    clone(world, "--recurse-submodules");
    world.sh("git mv old new");
    let ran = on_base(world, "cat */code").has("/checks/0/base/result", "already_passing");
    assert_eq!(
        changed(world, &ran),
        [".gitmodules", "new/code", "old/code"]
    );
}

fn a_submodule_that_the_base_cannot_have_is_not_measured(world: &World) {
    with_submodule(world);
    clone(world, "");
    world.sh("git rm -q old; mkdir vendored; echo code > vendored/code");
    on_base(world, "cat */code")
        .has("/checks/0/base/result", "not_measured")
        .says("lacks old");
}

fn a_base_has_the_line_ends_of_the_checkout(world: &World) {
    publish(world, "");
    clone(world, "-c core.autocrlf=true");
    world.write("src/a.txt", "one\r\ntwo\r\n");
    on_base(world, r"grep -q $'one\r' src/a.txt").has("/checks/0/base/result", "already_passing");
    on_base(world, "grep -q two src/a.txt").has("/checks/0/base/result", "demonstrated");
    world.write("src/a.txt", "one\ntwo\n");
    on_base(world, "grep -qx one src/a.txt").has("/checks/0/base/result", "already_passing");
}

fn a_base_has_its_lfs_content_or_is_not_measured(world: &World) {
    publish(
        world,
        "git init -q; git lfs track '*.bin'; echo weights > model.bin",
    );
    clone(world, "");
    world.sh("echo more >> model.bin; mv .git/lfs/objects ../objects");
    on_base(world, "grep -q weights model.bin").has("/checks/0/base/result", "not_measured");
    world.sh("rm -rf .git/lfs/objects; mv ../objects .git/lfs/objects");
    on_base(world, "grep -q weights model.bin").has("/checks/0/base/result", "already_passing");
}

fn a_challenge_takes_back_only_what_git_calls_changed(world: &World) {
    publish(world, "");
    clone(world, "-c core.autocrlf=true");
    world.write("src/a.txt", "one\r\nunused\r\n");
    let id = world.run(&["--base", "HEAD"]).passes().id();
    let ran = world
        .proctor(&["challenge", &id])
        .has("/files/0/path", "src/a.txt")
        .has("/files/0/result", "unnoticed");
    assert_eq!(ran.json["files"].as_array().unwrap().len(), 1);
}

fn a_partial_clone_says_how_to_fetch_the_base(world: &World) {
    publish(
        world,
        "git init -q; git add -A; git commit -qm first; echo new > top.txt",
    );
    for filter in ["blob:none", "tree:0"] {
        world.sh("find . -mindepth 1 -delete");
        clone(world, &format!("--filter={filter}"));
        is_its_commit(world);
        follow_remedy(world, world.run(&["--base", "HEAD~"]));
        world
            .run(&["--base", "HEAD~"])
            .passes()
            .has("/base/files_changed", 1);
    }
}

fn a_sparse_partial_clone_is_not_its_commit_until_it_is_fetched(world: &World) {
    publish(world, "");
    clone(world, "--filter=blob:none --sparse");
    world
        .run(&["true"])
        .passes()
        .has("/snapshot/skipped", json!(["src", "tests"]))
        .has("/snapshot/commit", Value::Null);
    follow_remedy(world, world.proctor(&["gate"]));
    is_its_commit(world);
}
