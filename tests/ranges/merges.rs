//! Honest ways in which a change reaches a branch.

use super::{assert_answers, branch, commit, export, land, pass, squash, start};
use crate::judging::{as_user, review, submit};
use crate::support::World;

tests![
    every_honest_way_of_merging_is_gated,
    a_branch_that_was_merged_before_has_its_base_off_the_line,
    a_row_has_its_reviewers_waivers_and_failed_attempts,
    a_checkout_with_other_line_ends_is_the_same_commit,
    a_hook_may_ask_the_gate_after_git_has_dated_the_commit,
];

fn every_honest_way_of_merging_is_gated(world: &World) {
    start(world);
    // All start from one base, and edit one file.
    for (name, line) in [("forward", 1), ("merge", 4), ("squash", 7), ("rebase", 10)] {
        branch(world, name, &format!("sed -i '{line}s/$/ {name}/' lines"));
        commit(
            world,
            &format!("{name}-more"),
            &format!("mkdir -p deep/er && echo > deep/er/{name}"),
        );
        pass(world, &[]);
    }
    land(world, "git merge -q --ff-only forward");
    land(world, "git merge -q --no-ff -m merge merge");
    land(world, &squash("squash"));
    land(world, "git cherry-pick start..rebase");
    // Its own commits are gone, as on a forge that deletes the branch.
    world.sh("git branch -qD squash rebase && git reflog expire --expire=now --all && git gc -q --prune=now");

    branch(world, "fresh", "echo > fresh");
    commit(world, "nothing", "true");
    pass(world, &[]);
    land(world, "git merge -q --ff-only fresh");
    world.sh("echo > uncommitted");
    pass(world, &[]);
    land(world, "git add -A && git commit -q -m uncommitted");

    let expected = [
        "forward open later_commit",
        "forward-more open these_files",
        "merge open same_change",
        "squash open same_change",
        "rebase open later_commit",
        "rebase-more open same_change",
        "fresh open these_files",
        "nothing open these_files",
        "uncommitted open these_files",
    ];
    assert_answers(&export(world, &["start..main"]), &expected);
    // A range may begin after its changes' bases, but a release that ends within a change was never tested.
    assert_answers(
        &export(world, &["main~6..main~4"]),
        &["squash open same_change", "rebase missing"],
    );
    assert_answers(
        &export(world, &["main~4..main~3"]),
        &["rebase-more open same_change"],
    );
}

fn a_branch_that_was_merged_before_has_its_base_off_the_line(world: &World) {
    start(world);
    world.sh("git branch stable");
    for (round, merge) in [
        "git merge -q -m stable stable",
        "git merge -q -m stable stable",
        &squash("stable"),
    ]
    .into_iter()
    .enumerate()
    {
        branch(
            world,
            "other",
            &format!("sed -i '{}s/$/ other/' lines", 1 + 2 * round),
        );
        pass(world, &[]);
        land(world, &squash("other"));
        world.sh(&format!(
            "git checkout -q stable && sed -i '{}s/$/ fix/' lines",
            10 + 2 * round
        ));
        world.sh(&format!(
            "GIT_AUTHOR_NAME=fixer{round} git commit -q -am fix"
        ));
        pass(world, &[]);
        land(world, merge);
    }
    let rows = export(world, &["start.."]);
    assert_answers(
        &rows,
        &["other open these_files", "stable open same_change"].repeat(3),
    );
    assert!(
        rows[3]["authors"].contains("fixer1") && !rows[3]["authors"].contains("fixer0"),
        "{rows:?}"
    );
    assert_answers(&export(world, &["main~1.."]), &["stable open same_change"]);
}

fn a_row_has_its_reviewers_waivers_and_failed_attempts(world: &World) {
    start(world);
    branch(world, "work", "echo uno > tests/one");
    let failed = world.run(&["--task", "rename"]).exits(1).id();
    commit(world, "mend", "echo uno > src/a.txt");
    let id = world.run(&["--task", "rename", "--base", "main"]).id();
    submit(world, "rae", &id, &review("approve", &[])).id();
    as_user(
        world,
        "pat",
        &["accept", &id, "--reason", "It is Spanish now."],
    );
    world.proctor(&["gate"]).exits(0);
    land(
        world,
        "GIT_AUTHOR_NAME=Merger git merge -q --no-ff -m merge work",
    );

    let rows = export(world, &["start.."]);
    assert_answers(&rows, &["merge open these_files"]);
    let row = &rows[0];
    assert_eq!(row["commit"], world.sh("git rev-parse HEAD"));
    assert_eq!(row["checks"], "unit: succeeded");
    assert_eq!(row["reviewers"], "rae: approve");
    assert_eq!(row["waivers"], "pat: It is Spanish now.");
    assert_eq!(row["requests"], id);
    assert!(
        row["failed_attempts"].starts_with(&failed[..12])
            && row["failed_attempts"].ends_with("unit failed"),
        "{row:?}"
    );
    for author in [
        world.sh("git log -1 --format=%an work"),
        "Merger".to_owned(),
    ] {
        assert!(row["authors"].contains(&author), "{row:?}");
    }
}

fn a_checkout_with_other_line_ends_is_the_same_commit(world: &World) {
    world.write(".gitattributes", "lines text eol=crlf\n");
    start(world);
    world.sh("rm lines && git checkout -q lines");
    for (name, line) in [("one", 1), ("other", 9)] {
        branch(world, name, &format!("sed -i '{line}s/^/{name} /' lines"));
        pass(world, &[]);
    }
    land(world, &format!("{} && {}", squash("one"), squash("other")));
    assert_answers(
        &export(world, &["start.."]),
        &["one open these_files", "other open same_change"],
    );
}

fn a_hook_may_ask_the_gate_after_git_has_dated_the_commit(world: &World) {
    start(world);
    let proctor = env!("CARGO_BIN_EXE_proctor");
    world.write(
        ".git/hooks/pre-commit",
        format!("#!/bin/sh\nsleep 1.1 && {proctor} run && {proctor} gate\n"),
    );
    world.sh("chmod +x .git/hooks/pre-commit && echo > work && git add work");
    land(world, "git commit -q -m work && rm .git/hooks/pre-commit");

    // Outside a hook, such a commit may be one that somebody else had pushed already.
    world.sh("echo > theirs && git add theirs");
    pass(world, &[]);
    land(
        world,
        "GIT_COMMITTER_DATE=$(date -R -d '1 minute ago') git commit -q -m theirs",
    );
    assert_answers(
        &export(world, &["start.."]),
        &["work open these_files", "theirs late"],
    );
}
