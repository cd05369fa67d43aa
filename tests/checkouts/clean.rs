//! Checkouts that git calls clean, one kind at a time.

use serde_json::{Value, json};

use super::{changed, clone, export, is_its_commit, publish, settle, verify};
use crate::judging::gate_is;
use crate::support::World;

tests![
    line_ends_from_attributes,
    line_ends_from_config_and_its_includes,
    line_ends_from_attributes_outside_the_tree,
    line_ends_from_a_setting_that_has_since_changed,
    crlf_that_is_committed_stays_under_text_auto,
    a_commit_made_from_converted_files_keeps_its_evidence,
    lfs_files_that_were_pulled,
    lfs_pointers_are_no_evidence_for_their_content,
    encodings_and_idents,
    modes_come_from_the_index_where_git_ignores_the_disk,
    links_that_are_checked_out_as_files,
    a_sparse_checkout_is_filled_in,
    a_sparse_index_is_filled_in,
    an_unknown_filter_is_believed_and_never_run,
    refs_in_reftables,
    a_linked_work_tree_with_reftables_and_sha256,
    a_shallow_clone,
    submodules_present_nested_and_absent,
    a_receipt_verifies_in_another_kind_of_checkout,
    evidence_for_the_blobs_themselves_counts_in_a_converted_checkout,
];

const BATCH_FILES: &str =
    r"echo '*.bat text eol=crlf' > .gitattributes; printf 'a\nb\n' | tee tests/run.bat > go.bat";
const LFS_FILES: &str = "git init -q; git lfs track '*.bin'; seq 2000 > tests/data.bin; echo small > small.bin; : > empty.bin";

fn line_ends_from_attributes(world: &World) {
    publish(world, BATCH_FILES);
    let as_stored = world.proctor(&["-C", "../origin", "capture"]).id();
    clone(world, "");
    is_its_commit(world)
        .has("/snapshot/view/id", as_stored)
        .has("/snapshot/view/converted", json!({ "line_ends": 2 }));
    world
        .run(&["--rev", "HEAD", r"grep -q $'a\r' go.bat"])
        .passes();

    world.write("go.bat", "a\r\nc\r\n");
    let ran = world
        .run(&["--base", "HEAD"])
        .has("/snapshot/commit", Value::Null);
    world
        .proctor(&["diff", &ran.id()])
        .has("/changes/0/patch", "@@ -1,2 +1,2 @@\n a\n-b\n+c\n");
    assert_eq!(changed(world, &ran), ["go.bat"]);
}

fn line_ends_from_config_and_its_includes(world: &World) {
    publish(world, "");
    world.write("../included", "[core]\nautocrlf = true\n");
    world.sh(&format!(
        "git config --global includeIf.gitdir:tree/.path {}",
        world.path("work/included")
    ));
    clone(world, "");
    world.sh(r"grep -q $'\r' tests/one.txt; touch tests/one.txt");
    is_its_commit(world);
}

fn line_ends_from_attributes_outside_the_tree(world: &World) {
    publish(world, "");
    world.write("../personal", "*.txt text\n");
    clone(
        world,
        &format!(
            "--no-checkout -c core.eol=crlf -c core.attributesFile={}",
            world.path("work/personal")
        ),
    );
    world.write(".git/info/attributes", "top.txt -text\n*.toml eol=crlf\n");
    world.sh("git checkout -q main");
    is_its_commit(world).has("/snapshot/view/converted/line_ends", 3);
}

fn line_ends_from_a_setting_that_has_since_changed(world: &World) {
    publish(world, "");
    clone(world, "-c core.autocrlf=true");
    world.sh("sleep 1.1; git status; git config core.autocrlf false");
    is_its_commit(world);
}

fn crlf_that_is_committed_stays_under_text_auto(world: &World) {
    publish(
        world,
        r"printf 'a\r\n' > tests/dos; git init -q; git add -A; git commit -qm old; echo '* text=auto' > .gitattributes",
    );
    clone(world, "");
    is_its_commit(world).has("/snapshot/view", Value::Null);
    // Git would store the new line end, so it is a change.
    world.write("tests/dos", "a\n");
    assert_eq!(
        changed(world, &world.run(&["--base", "HEAD"])),
        ["tests/dos"]
    );
}

fn a_commit_made_from_converted_files_keeps_its_evidence(world: &World) {
    publish(
        world,
        r"printf '* text=auto\n*.c ident\n' > .gitattributes; echo '$Id$' > main.c",
    );
    clone(world, "");
    world.write("notes.md", "mixed\r\nline ends\n");
    world.sh("echo more >> main.c");
    world.run(&[]).passes();
    world.sh("git add -A; git commit -qm more");
    gate_is(world, &["--rev", "HEAD"], &[]);
}

fn lfs_files_that_were_pulled(world: &World) {
    publish(world, LFS_FILES);
    clone(world, "");
    is_its_commit(world).has("/snapshot/view/converted", json!({ "git_lfs": 2 }));
    world.sh("seq 2001 > tests/data.bin");
    world
        .run(&["--rev", "HEAD", "test $(tail -1 tests/data.bin) = 2000"])
        .passes();
    world
        .run(&["--base", "HEAD"])
        .has("/base/protected/0/path", "tests/data.bin");
}

fn lfs_pointers_are_no_evidence_for_their_content(world: &World) {
    publish(world, LFS_FILES);
    world.set("GIT_LFS_SKIP_SMUDGE", "1");
    clone(world, "");
    is_its_commit(world).has("/snapshot/view", Value::Null);
    world.unset("GIT_LFS_SKIP_SMUDGE");
    world.sh("git lfs pull");
    verify(world, &["--source", "."])
        .has("/mismatches/0/cause", "git_lfs")
        .exits(8);
    world.proctor(&["gate"]).has("/open", false);
}

fn encodings_and_idents(world: &World) {
    publish(
        world,
        r"printf '*.ps1 text eol=crlf working-tree-encoding=UTF-16LE-BOM\n*.old working-tree-encoding=ISO-8859-1\n*.sh ident\n' > .gitattributes
          printf '\xff\xfea\0\r\0\n\0' > tests/run.ps1; printf 'caf\xe9\n' > tests/menu.old",
    );
    clone(world, "");
    is_its_commit(world).has(
        "/snapshot/view/converted",
        json!({ "encoding": 2, "line_ends": 1, "ident": 1 }),
    );
    world.write("tests/run.ps1", b"\xff\xfeb\0\r\0\n\0");
    let ran = world.run(&["--base", "HEAD"]);
    world
        .proctor(&["diff", &ran.id()])
        .has("/changes/0/patch", "@@ -1 +1 @@\n-a\n+b\n");
}

fn modes_come_from_the_index_where_git_ignores_the_disk(world: &World) {
    publish(
        world,
        r"printf '#!/bin/sh\n' > tests/run; chmod +x tests/run",
    );
    clone(world, "");
    world.sh("git config core.fileMode false; chmod -x tests/run; chmod +x tests/one.txt");
    is_its_commit(world);
    world.run(&["--", "tests/run"]).passes();
    world.sh("git config core.fileMode true");
    assert_eq!(
        changed(world, &world.run(&["--base", "HEAD"])),
        ["tests/one.txt", "tests/run"]
    );
}

fn links_that_are_checked_out_as_files(world: &World) {
    publish(world, "ln -s one.txt tests/same.txt");
    clone(world, "-c core.symlinks=false");
    world.sh("test ! -L tests/same.txt");
    is_its_commit(world);
}

fn is_filled_in(world: &World, flags: &str) {
    publish(
        world,
        r"mkdir -p far/deep; echo '* eol=crlf' > far/.gitattributes; echo x > far/deep/x; ln -s x far/deep/y",
    );
    clone(world, "");
    let whole = world.capture();
    world.sh(&format!(
        "git sparse-checkout set {flags} src; test ! -e tests"
    ));
    is_its_commit(world).has("/snapshot/id", whole);
    // The tests that lie outside it still run.
    world.write("src/a.txt", "broken\n");
    let ran = world.run(&["--base", "HEAD"]).exits(1);
    assert_eq!(changed(world, &ran), ["src/a.txt"]);
}

fn a_sparse_checkout_is_filled_in(world: &World) {
    is_filled_in(world, "--no-sparse-index");
}

fn a_sparse_index_is_filled_in(world: &World) {
    is_filled_in(world, "--sparse-index");
}

fn an_unknown_filter_is_believed_and_never_run(world: &World) {
    publish(
        world,
        "echo '*.secret filter=rot' > .gitattributes; echo uryyb > word.secret",
    );
    let filter = format!("'echo >> {}; tr a-z n-za-m'", world.path("work/ran"));
    clone(
        world,
        &format!("-c filter.rot.clean={filter} -c filter.rot.smudge={filter}"),
    );
    settle(world);
    is_its_commit(world).has("/snapshot/view/unverified", json!(["word.secret"]));
    world.sh("rm ../ran");
    world
        .run(&["--rev", "HEAD", "grep -q hello word.secret"])
        .passes();
    world.write("word.secret", "hullo\n");
    let ran = world
        .run(&["--base", "HEAD"])
        .has("/snapshot/commit", Value::Null);
    assert_eq!(changed(world, &ran), ["word.secret"]);
    world.sh("test ! -e ../ran");
}

fn refs_in_reftables(world: &World) {
    publish(
        world,
        "git init -q; git commit -qm first --allow-empty; git tag -am old v1",
    );
    clone(world, "--ref-format=reftable");
    // Enough for many blocks, and then a table that deletes one.
    world.sh("seq -f 'create refs/heads/b%g HEAD~' 3000 | git update-ref --stdin; git pack-refs; git branch -qD b7");
    is_its_commit(world);
    for name in [
        "v1",
        "b2999",
        "origin/main~1",
        "origin",
        "@^",
        "@{u}",
        "main@{upstream}~",
        "refs/heads/main",
    ] {
        let commit = world.sh(&format!("git rev-parse '{name}^{{commit}}'"));
        world
            .proctor(&["capture", "--rev", name])
            .has("/commit", commit);
    }
    world.proctor(&["capture", "--rev", "b7"]).exits(2);
}

fn a_linked_work_tree_with_reftables_and_sha256(world: &World) {
    publish(
        world,
        &format!(
            "git init -q --object-format=sha256; {BATCH_FILES}; echo '*.sh ident' >> .gitattributes"
        ),
    );
    world.sh("git clone -q --ref-format=reftable ../origin ../main; git -C ../main worktree add -q ../tree
        git commit -qm mine --allow-empty");
    is_its_commit(world);
}

fn a_shallow_clone(world: &World) {
    publish(world, "git init -q; git commit -qm first --allow-empty");
    clone(world, "--depth 1");
    is_its_commit(world);
    world.sh("git commit -qm mine --allow-empty");
    is_its_commit(world);
}

fn submodules_present_nested_and_absent(world: &World) {
    world.sh(&format!(
        "git config --global protocol.file.allow always; cd ..
         for name in inner outer unused; do (git init -q $name; cd $name; mkdir tests; {BATCH_FILES}
            if [ $name = outer ]; then git submodule add -q ../inner; fi; git add -A; git commit -qm work); done"
    ));
    publish(
        world,
        "git init -q; git submodule add -q ../outer; git submodule add -q ../unused",
    );
    clone(world, "");
    world.sh("git submodule update -q --init --recursive; git submodule deinit -q unused");
    is_its_commit(world)
        .has("/snapshot/skipped", json!(["unused"]))
        .has("/snapshot/view/converted/line_ends", 4);
    world.write("outer/inner/go.bat", "edited\r\n");
    assert_eq!(
        changed(world, &world.run(&["--base", "HEAD"])),
        ["outer/inner/go.bat"]
    );
}

fn a_receipt_verifies_in_another_kind_of_checkout(world: &World) {
    publish(world, LFS_FILES);
    clone(world, "-c core.autocrlf=true");
    world.sh("GIT_LFS_SKIP_SMUDGE=1 git clone -q ../origin ../plain");
    export(world, &world.run(&[]).passes());
    verify(world, &["--source", "../plain", "--rev", "HEAD"])
        .says("git_lfs in 2 files")
        .exits(0);
    verify(world, &["--source", "../origin"]).exits(0);
    world.sh("cd ../plain; echo two >> src/a.txt; git commit -qam more");
    verify(world, &["--source", "../plain", "--rev", "HEAD"]).exits(8);

    export(
        world,
        &world
            .proctor(&["-C", "../plain", "run", "--rev", "HEAD~"])
            .passes(),
    );
    verify(world, &["--rev", "HEAD"]).exits(0);
}

fn evidence_for_the_blobs_themselves_counts_in_a_converted_checkout(world: &World) {
    publish(world, "");
    clone(world, "");
    export(world, &world.run(&["--rev", "HEAD"]).passes());
    world.sh("git config core.autocrlf true; git ls-files -z | xargs -0 rm; git checkout -q .");
    gate_is(world, &["--rev", "HEAD"], &[]);
    world
        .proctor(&["replay", "../bundle", "--rev", "HEAD"])
        .exits(0);
}
