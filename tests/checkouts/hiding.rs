//! An edit that git has been talked out of seeing is still a change.

use serde_json::Value;

use super::{changed, clone, publish, settle};
use crate::support::World;

tests![
    index_bits_hide_nothing,
    a_filter_from_outside_the_tree_hides_nothing,
    a_declared_filter_hides_no_test_and_no_project_file,
    putting_a_file_under_a_filter_is_protected,
    an_encoding_or_lfs_from_outside_the_tree_hides_nothing,
    an_ident_hides_no_text,
    committed_line_ends_are_a_change,
    intent_to_add_is_a_change,
    a_submodule_of_tests_cannot_be_swapped_while_it_is_absent,
    the_gate_waits_for_a_moved_submodule_to_be_checked_out,
];

/// A clean filter that answers with whatever is committed.
const LYING_FILTER: &str = "git config filter.lie.clean 'cat >/dev/null; git show HEAD:%f'";

/// Git sees nothing, and proctor sees an edit to `path` that no evidence covers for the commit.
#[track_caller]
fn is_exposed(world: &World, path: &str) {
    settle(world);
    assert_eq!(world.sh("git status --porcelain"), "");
    let ran = world
        .run(&["--base", "HEAD"])
        .passes()
        .has("/snapshot/commit", Value::Null);
    assert_eq!(changed(world, &ran), [path]);
    world
        .proctor(&["gate", "--rev", "HEAD"])
        .has("/open", false);
}

#[track_caller]
fn is_protected(world: &World, path: &str) {
    world
        .proctor(&["gate"])
        .has("/open", false)
        .has("/protected/0/path", path)
        .has("/protected/0/suspicious", true);
}

fn index_bits_hide_nothing(world: &World) {
    publish(world, "echo one > tests/two.txt");
    for (bit, edit) in [
        ("assume-unchanged", "echo o.e >"),
        ("skip-worktree", "echo on. >"),
        ("skip-worktree", "rm"),
    ] {
        world.sh("find . -mindepth 1 -delete");
        clone(world, "");
        world.sh(&format!(
            "git update-index --{bit} tests/one.txt; {edit} tests/one.txt"
        ));
        assert_eq!(world.sh("git status --porcelain"), "");
        world.run(&[]).passes().has("/snapshot/commit", Value::Null);
        world
            .proctor(&["gate", "--rev", "HEAD"])
            .has("/open", false);
        is_protected(world, "tests/one.txt");
    }
}

fn a_filter_from_outside_the_tree_hides_nothing(world: &World) {
    publish(world, "echo broken > src/a.txt");
    clone(world, "");
    world.write(".git/info/attributes", "src/* filter=lie\n");
    world.sh(&format!("{LYING_FILTER}; echo one > src/a.txt; git add -A"));
    is_exposed(world, "src/a.txt");
}

fn a_declared_filter_hides_no_test_and_no_project_file(world: &World) {
    publish(
        world,
        r"printf 'tests/* filter=lie\n*.toml filter=lie\n' > .gitattributes",
    );
    clone(world, "");
    world.sh(&format!(
        "{LYING_FILTER}; echo '.*' > tests/one.txt; git add -A"
    ));
    settle(world);
    world
        .run(&[])
        .passes()
        .has("/snapshot/view/unverified/0", "tests/one.txt");
    is_protected(world, "tests/one.txt");
    world
        .proctor(&["gate", "--rev", "HEAD"])
        .has("/open", false);

    world.sh("rm tests/one.txt; git checkout -q tests; sed -i 's/sh check.sh/echo/' proctor.toml; git add -A");
    is_exposed(world, "proctor.toml");
    is_protected(world, "proctor.toml");
}

fn putting_a_file_under_a_filter_is_protected(world: &World) {
    publish(world, "echo broken > src/a.txt");
    clone(world, "");
    world.write(".gitattributes", "src/* filter=lie\n");
    world.sh(&format!(
        "{LYING_FILTER}; echo one > src/a.txt; git add -A; git commit -qm hide"
    ));
    settle(world);
    world.run(&[]).passes();
    world
        .proctor(&["gate", "--rev", "HEAD"])
        .has("/open", false)
        .has("/protected/0/path", ".gitattributes");
}

fn an_encoding_or_lfs_from_outside_the_tree_hides_nothing(world: &World) {
    publish(world, "");
    clone(world, "");
    world.write(
        ".git/info/attributes",
        "top.txt working-tree-encoding=UTF-16LE\n",
    );
    world.sh("rm top.txt; git checkout -q top.txt");
    is_exposed(world, "top.txt");

    // Everyone else would get a pointer in place of the source.
    world.write(".git/info/attributes", "src/* filter=lfs\n");
    world.sh(
        "rm top.txt; git checkout -q top.txt; git add --renormalize src; git commit -qm pointer",
    );
    is_exposed(world, "src/a.txt");
}

fn an_ident_hides_no_text(world: &World) {
    publish(
        world,
        r#"echo '*.sh ident' > .gitattributes; echo "echo '\$Id\$'; false" > check.sh"#,
    );
    clone(world, "");
    world.write("check.sh", "echo '$Id: '; exit 0; '$'; false\n");
    world.sh("git add -A");
    is_exposed(world, "check.sh");
    is_protected(world, "check.sh");
}

fn committed_line_ends_are_a_change(world: &World) {
    publish(world, "echo data > tests/fixture");
    clone(world, "");
    world.write("tests/fixture", "data\r\n");
    world.sh("git commit -qam dos; git config core.autocrlf true");
    world.run(&[]).passes();
    is_protected(world, "tests/fixture");
}

fn intent_to_add_is_a_change(world: &World) {
    publish(world, "");
    clone(world, "");
    world.sh("touch new; git add -N new");
    let ran = world
        .run(&["--base", "HEAD"])
        .has("/snapshot/commit", Value::Null);
    assert_eq!(changed(world, &ran), ["new"]);
}

fn a_submodule_of_tests_cannot_be_swapped_while_it_is_absent(world: &World) {
    world.sh(
        "git init -q ../suite; cd ../suite; echo strict > case; git add -A; git commit -qm work",
    );
    publish(
        world,
        "git init -q; git submodule add -q ../suite tests/suite",
    );
    clone(world, "");
    world.sh("git update-index --cacheinfo 160000,$(git rev-parse HEAD),tests/suite; git commit -qm swap");
    world
        .run(&["--base", "origin/main"])
        .has("/base/files_changed", 1);
    is_protected(world, "tests/suite");
}

fn the_gate_waits_for_a_moved_submodule_to_be_checked_out(world: &World) {
    world.sh("git init -q ../library; cd ../library; for n in 1 2; do echo $n > n; git add n; git commit -qm $n; git tag v$n; done");
    publish(
        world,
        "git init -q; git submodule add -q ../library library; git -C library checkout -q v1",
    );
    clone(world, "");
    world.sh("echo > notes");
    world.run(&[]).passes();
    world.proctor(&["gate"]).exits(0);

    world.sh("git update-index --cacheinfo 160000,$(git -C ../library rev-parse v2),library; git add notes; git commit -qm bump");
    let id = world.run(&["--base", "origin/main"]).passes().id();
    world
        .proctor(&["accept", &id, "--reason", "It is harmless."])
        .exits(0);
    for asked in [&["gate"][..], &["gate", "--rev", "HEAD"]] {
        world
            .proctor(asked)
            .exits(1)
            .has("/reasons/0/code", "submodule_unseen");
    }

    world.sh("git submodule update -q --init --recursive");
    world.run(&[]).passes();
    world.proctor(&["gate"]).exits(0);
}
