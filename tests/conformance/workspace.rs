//! What a check can see and change of the source.

use crate::support::World;

tests![
    the_captured_bytes_are_the_tested_bytes,
    no_captured_file_can_be_changed_replaced_or_removed,
    the_root_file_system_is_read_only,
    new_entries_can_be_made_where_tools_need_them,
    a_folder_with_only_a_placeholder_takes_new_files,
    a_refused_write_names_the_flag_that_allows_it,
    overlay_writes_are_all_listed_and_lower_the_verdict,
    a_folder_made_anew_counts_as_deleted,
    rewriting_the_same_bytes_is_no_change,
    a_link_or_rename_between_mounts_works_or_is_named_as_the_cause,
    a_policy_can_exempt_a_path,
    the_list_of_writes_is_bounded,
    unreadable_and_deep_scratch_is_still_removed,
    each_edit_of_a_large_tree_reaches_the_sandbox,
];

fn the_captured_bytes_are_the_tested_bytes(world: &World) {
    world.sh("echo ignored.txt > .gitignore && echo x > ignored.txt");
    world.commit();
    let script = format!(
        "cat src/a.txt; echo $(ls -A); ls {}/ignored.txt 2>/dev/null; echo new > made",
        world.tree.display()
    );
    let id = world.create(&[&script, "--allow-changed"]).id();
    world.sh("echo two > src/a.txt && echo late > late.txt");
    let ran = world
        .proctor(&["request", "run", &id])
        .passes()
        .has("/applicability", "changed");
    assert_eq!(ran.tail(), "one\n.git .gitignore src top.txt\n");
    assert_eq!(world.sh("git status --short"), " M src/a.txt\n?? late.txt");
}

pub fn no_captured_file_can_be_changed_replaced_or_removed(world: &World) {
    world.add_probe();
    world.sh("ln -s top.txt link && mkdir -p packages/p && echo {} > packages/p/package.json");
    let script = r#"
        attempt() { ! (eval "$1") 2>/dev/null || echo "allowed: $1"; }
        for file in top.txt src/a.txt packages/p/package.json; do
            attempt "echo x >> $file"; attempt "rm -f $file"; attempt "chmod +x $file"; attempt "./probe rename $file $file.moved"
            attempt "echo x > $file.new && ./probe rename $file.new $file"; attempt "ln $file $file.hard && echo x >> $file.hard"
        done
        attempt "rm link"; attempt "ln -s src l && ./probe rename l link"
        for folder in src packages packages/p "$PWD" "${PWD%/*}" "${PWD%/*/*}"; do attempt "./probe rename $folder $folder.moved"; done
        attempt "mount -o remount,rw ."; attempt "umount top.txt"
        cat top.txt src/a.txt packages/p/package.json; readlink link"#;
    let ran = world
        .run(&[script])
        .passes()
        .has("/environment/enforced/read_only_source", true);
    assert_eq!(ran.tail(), "top\none\n{}\ntop.txt\n");
}

fn the_root_file_system_is_read_only(world: &World) {
    let script = r#"for folder in / /etc /bin /usr; do ! touch $folder/new 2>/dev/null || echo $folder; done
        while read -r _ path _ options _; do [ "$path" != / ] || echo "${options%%,*}"; done < /proc/mounts"#;
    assert_eq!(world.run(&[script]).passes().tail(), "ro\n");
}

fn new_entries_can_be_made_where_tools_need_them(world: &World) {
    world.sh("mkdir -p a/b app/reports/old && echo {} > a/b/package.json && touch app/main app/reports/old/keep");
    let script = "mkdir -p ../target/x/y && touch ../Cargo.lock ../a/b/dist here reports/r.xml reports/old/r && mkdir -p out/cov :: :: app";
    let expected = [
        "added Cargo.lock",
        "added a/b/dist",
        "added app/here",
        "added app/out *",
        "added app/reports/old/r *",
        "added app/reports/r.xml *",
        "added target",
    ];
    world
        .run(&[script, "--output", "reports", "--output", "out/cov"])
        .passes()
        .writes(&expected);
}

fn a_folder_with_only_a_placeholder_takes_new_files(world: &World) {
    world.sh("mkdir -p var/log var/out && touch var/log/.gitkeep var/out/README.txt");
    world
        .run(&["touch var/log/a var/out/b && ! rm -f var/log/.gitkeep"])
        .passes()
        .writes(&["added var/log/a", "added var/out/b"]);
}

fn a_refused_write_names_the_flag_that_allows_it(world: &World) {
    world
        .run(&["echo x > src/a.txt"])
        .exits(1)
        .finds("write_refused")
        .says("--workspace overlay");
}

fn overlay_writes_are_all_listed_and_lower_the_verdict(world: &World) {
    world.sh("mkdir -p gone/deep && touch gone/deep/f mode src/b src/c was-file && ln -s src link");
    let script = "echo uno > src/a.txt; rm -r gone src/b src/c was-file link; mkdir was-file; ln -s top.txt link; chmod +x mode; mv top.txt src/new";
    let expected = [
        "deleted gone",
        "modified link",
        "modified mode",
        "modified src/a.txt *",
        "deleted src/b *",
        "deleted src/c *",
        "added src/new *",
        "deleted top.txt",
        "modified was-file",
    ];
    let ran = world
        .run(&[script, "--workspace", "overlay", "--output", "src"])
        .outcomes(&["succeeded"])
        .writes(&expected);
    ran.has("/findings/0/code", "source_modified")
        .has("/findings/0/effect", "lowers")
        .has("/verdict", "inconclusive")
        .exits(7);
    assert_eq!(world.sh("cat src/a.txt top.txt"), "one\ntop");
}

fn a_folder_made_anew_counts_as_deleted(world: &World) {
    world.sh("mkdir src/inner && touch src/inner/test");
    let ran = world.run(&["rm -r src && mkdir -p src/inner", "--workspace", "overlay"]);
    ran.writes(&["deleted src/a.txt", "deleted src/inner/test"])
        .exits(7);
}

fn rewriting_the_same_bytes_is_no_change(world: &World) {
    world.sh("touch src/b");
    let script = "touch src/a.txt && echo top > top.txt && ln top.txt hard && chgrp $(id -g) src && mkdir src/__pycache__";
    world
        .run(&[script, "--workspace", "overlay"])
        .passes()
        .writes(&["added hard", "added src/__pycache__"]);
}

fn a_link_or_rename_between_mounts_works_or_is_named_as_the_cause(world: &World) {
    world.add_probe();
    world.sh("mkdir -p node_modules/p && touch node_modules/p/index.js");
    let possible = "touch new && ln new hard && ln node_modules/p/index.js linked && mkdir d && ./probe rename d e";
    let mut checks = vec![
        possible,
        "touch /tmp/f && ln /tmp/f f",
        "touch /tmp/f && ./probe rename /tmp/f $HOME/f",
        "./probe rename node_modules/p node_modules/q",
    ];
    // On an engine, it is the file's owner that forbids this.
    checks.extend(world.is_native().then_some("ln top.txt hard"));
    let ran = world
        .run(&checks)
        .has("/checks/0/outcome", "succeeded")
        .finds("cross_device");
    for (number, check) in (1..).zip(ran.json["checks"].as_array().unwrap()) {
        let mut findings = ran.json["findings"].as_array().unwrap().iter();
        let is_explained =
            findings.any(|finding| finding["check"] == number && finding["code"] == "cross_device");
        assert_eq!(
            check["outcome"] == "failed",
            is_explained,
            "check {number}\n{ran}"
        );
    }
}

fn a_policy_can_exempt_a_path(world: &World) {
    let policy = world.policy("[workspace]\nexempt = ['src/']");
    world
        .run(&[
            "echo x > src/a.txt",
            "--workspace",
            "overlay",
            "--policy",
            &policy,
        ])
        .passes()
        .writes(&["modified src/a.txt"]);
}

fn the_list_of_writes_is_bounded(world: &World) {
    let ran = world
        .run(&[
            "touch $(seq 1000 2000) && rm top.txt",
            "--workspace",
            "overlay",
        ])
        .exits(7);
    ran.has("/checks/0/writes/999/path", "top.txt")
        .has("/checks/0/writes_omitted", 2);
}

fn unreadable_and_deep_scratch_is_still_removed(world: &World) {
    let script = "deep=$(seq -s/ 1 900); mkdir -p /tmp/$deep locked/in && touch locked/in/f src/new && chmod 0 locked/in locked src /tmp/1 .";
    world
        .run(&[script, "--workspace", "overlay"])
        .passes()
        .writes(&["added locked", "added src/new"]);
}

/// Such a tree is a cached base and a layer of changes.
pub fn each_edit_of_a_large_tree_reaches_the_sandbox(world: &World) {
    world.sh("for d in a b c d; do mkdir -p $d/in; for f in $(seq 20); do echo $d$f > $d/in/$f; done; done; ln -s a/in/1 link");
    let listing = "find . -type f | LC_ALL=C sort | xargs sha256sum | sha256sum; find . -type f -perm -100; find . -type d | wc -l; readlink link";
    let long = "n".repeat(120);
    let edits = [
        ":".to_owned(),
        "echo edited > a/in/1; chmod +x a/in/2; rm a/in/3; rm -r b; rm -r c; echo file > c"
            .to_owned(),
        format!(
            "rm top.txt; mkdir top.txt; echo x > top.txt/{long}; mkdir -p b/in; echo back > b/in/1; ln -sfn .//{long}/ link"
        ),
    ];
    for edit in edits {
        world.sh(&edit);
        assert_eq!(
            world.run(&[listing]).passes().tail().trim_end(),
            world.sh(listing)
        );
    }
    // A pod gets a whole copy.
    assert_eq!(
        world.sh("shopt -s nullglob; set -- ../../store/bases/*/*; echo $#"),
        if world.is_on_cluster() { "0" } else { "1" }
    );
}
