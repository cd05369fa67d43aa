//! What an audit makes of each way in which a commit can reach a branch.

use super::{assert_answers, branch, commit, export, land, pass, squash, start};
use crate::judging::{as_user, review, submit};
use crate::support::World;

tests![
    every_honest_way_of_merging_is_gated,
    a_branch_that_was_merged_before_has_its_base_off_the_line,
    evidence_made_afterwards_is_late_whatever_the_dates_say,
    nothing_gets_in_on_another_changes_evidence,
    a_gate_that_closed_again_is_not_open,
    a_commit_that_undoes_later_work_is_not_the_gated_change,
    a_release_branch_gets_nothing_from_being_off_the_trusted_one,
    a_hook_may_ask_the_gate_after_git_has_dated_the_commit,
    a_gate_that_relied_on_what_was_revoked_later_does_not_count,
    a_row_has_its_reviewers_waivers_and_failed_attempts,
    without_a_remote_the_default_branch_is_what_counts,
    a_submodule_moves_only_with_evidence,
    a_checkout_with_other_line_ends_is_the_same_commit,
    dates_choose_a_stretch_that_no_commit_can_leave,
    the_first_releases_records_show_what_they_show,
    what_a_revoked_key_signed_gated_nothing,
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

fn evidence_made_afterwards_is_late_whatever_the_dates_say(world: &World) {
    start(world);
    let push = |name: &str, date: &str| {
        land(
            world,
            &format!("echo > {name} && git add -A && {date} git commit -q -m {name}"),
        );
    };
    push("asked", "");
    pass(world, &[]);
    push("given", "");
    pass(world, &["--base", "HEAD~1"]);
    push("future", "GIT_COMMITTER_DATE=2099-01-01T00:00Z");
    // Another commit of the same files, so that only the tip tells.
    world.sh("git checkout -q -b copy && git commit -q --amend -m copy");
    pass(world, &["--base", "HEAD~1"]);
    push("only-run", "");
    world.run(&[]).passes();

    // Merged on the forge an hour ago, and gated now in a clone that has not heard.
    branch(world, "stale", "echo > stale");
    world.sh(&format!("git checkout -q main && export GIT_COMMITTER_DATE=\"$(date -R -d '1 hour ago')\" && {} && git checkout -q stale", squash("stale")));
    pass(world, &[]);
    land(world, "true");

    // Its clone is set back, but an answer in between had seen it merged.
    push("rewound", "");
    branch(world, "honest", "echo > honest");
    pass(world, &[]);
    world.sh("git checkout -q main && git update-ref refs/remotes/origin/main main~1");
    pass(world, &[]);
    land(world, "git merge -q honest");

    let late = [
        "asked late",
        "given late",
        "future late",
        "only-run late",
        "stale late",
        "rewound late",
    ];
    assert_answers(
        &export(world, &["start.."]),
        &[&late[..], &["honest open these_files"]].concat(),
    );
    // The tip that shows it lies beyond this range.
    world.sh("git checkout -q copy && git commit -q --amend -m again");
    pass(world, &["--base", "HEAD~1"]);
    assert_answers(&export(world, &["main~5..main~4"]), &["future late"]);
}

fn nothing_gets_in_on_another_changes_evidence(world: &World) {
    start(world);
    for (name, line) in [("first", 1), ("padded", 5), ("moved", 9), ("hidden", 13)] {
        branch(world, name, &format!("sed -i '{line}a {name}' lines"));
        pass(world, &[]);
    }
    land(world, &squash("first"));
    land(
        world,
        "git merge -q --no-commit padded && sed -i '18d' lines && git commit -q -am padded",
    );
    land(world, "sed -i '16a moved' lines && git commit -q -am moved");
    land(
        world,
        "sed -i '2a backdoor' lines && git commit -q -am backdoor",
    );
    land(
        world,
        "sed -i /backdoor/d lines && sed -i '/^13$/a hidden' lines && git commit -q -am hidden",
    );

    branch(world, "once", "echo > once");
    pass(world, &[]);
    land(world, &squash("once"));
    branch(world, "revert", "rm once");
    pass(world, &[]);
    land(world, &squash("revert"));
    land(world, "echo > once && git add -A && git commit -q -m twice");
    land(world, "git commit -q --allow-empty -m empty");

    // A base of the author's own, whose check cannot fail.
    branch(
        world,
        "decoy",
        "printf '[checks.unit]\\ncommand = \"true\"\\n' > proctor.toml",
    );
    commit(world, "broken", "echo broken > src/a.txt");
    pass(world, &["--base", "HEAD~1"]);
    land(
        world,
        "git cherry-pick decoy~1 && git revert --no-edit HEAD && git commit -q --amend -m restored && git cherry-pick decoy",
    );

    let rows = export(world, &["start.."]);
    let gated = rows
        .iter()
        .filter(|row| row["gate"] == "open")
        .map(|row| &row["subject"]);
    assert_eq!(
        Vec::from_iter(gated),
        ["first", "once", "revert"],
        "{rows:#?}"
    );
    assert!(
        rows[11]["why"].contains("another proctor.toml"),
        "{rows:#?}"
    );
    let twice = export(world, &["main~5..main~4"]);
    assert!(
        twice[0]["why"].contains(&rows[5]["commit"][..12]),
        "{twice:?}"
    );
}

fn a_gate_that_closed_again_is_not_open(world: &World) {
    start(world);
    land(
        world,
        "sed -i '1i [ -z \"$FLAKE\" ] || exit 1' check.sh && git commit -qam flake && git tag -f start",
    );
    let reject = |id: &str| submit(world, "rae", id, &review("reject", &[])).id();
    let propose = |name: &str| {
        branch(world, name, &format!("seq -f '{name} %g' 3 > {name}"));
        pass(world, &[])
    };
    reject(&propose("rejected"));
    land(world, &squash("rejected"));

    propose("flaky");
    world.run(&["--env", "FLAKE=1"]).exits(1);
    world.proctor(&["gate"]).exits(1);
    land(world, "git merge -q flaky");

    propose("unasked");
    world.run(&["--env", "FLAKE=1"]).exits(1);
    land(world, &squash("unasked"));

    propose("stricter");
    let policy = world.policy("gate.review = true");
    world.proctor(&["gate", "--policy", &policy]).exits(1);
    land(world, &squash("stricter"));

    let id = reject(&propose("withdrawn"));
    world.proctor(&["gate"]).exits(1);
    as_user(
        world,
        "rae",
        &["review", "withdraw", &id, "--reason", "I misread it."],
    )
    .exits(0);
    world.proctor(&["gate"]).exits(0);
    land(world, &squash("withdrawn"));

    let id = propose("regretted");
    land(world, &squash("regretted"));
    propose("next");
    reject(&id);
    land(world, &squash("next"));

    branch(world, "failing", "echo broken > src/a.txt");
    world.run(&[]).exits(1);
    land(
        world,
        "echo > moved && git add -A && git commit -q -m moved && git merge -q -m failing failing",
    );

    let expected = [
        "rejected closed",
        "flaky closed",
        "unasked closed",
        "stricter closed",
        "withdrawn open these_files",
        "regretted open these_files",
        "next open these_files",
        "moved missing",
        "failing closed",
    ];
    let rows = export(world, &["start.."]);
    assert_answers(&rows, &expected);
    assert!(rows[5]["reviewers"].starts_with("after the "), "{rows:?}");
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

fn without_a_remote_the_default_branch_is_what_counts(world: &World) {
    start(world);
    world.sh("git remote remove origin && echo > before");
    pass(world, &["--base", "HEAD"]);
    commit(world, "before", "true");
    commit(world, "after", "echo > after");
    pass(world, &["--base", "HEAD~1"]);
    branch(world, "branch", "echo > branch");
    pass(world, &["--base", "main"]);
    world.sh("git checkout -q main && git merge -q branch");
    assert_answers(
        &export(world, &["start.."]),
        &[
            "before open these_files",
            "after late",
            "branch open these_files",
        ],
    );
    // Nothing can have gated a first commit.
    assert_eq!(export(world, &["start"])[0]["gate"], "missing");
}

fn a_submodule_moves_only_with_evidence(world: &World) {
    world.sh("git init -q ../inner && cd ../inner && for n in 1 2 3; do echo $n > n && git add n && git commit -qm $n && git tag v$n; done");
    world.commit();
    world.sh("git -c protocol.file.allow=always submodule add -q \"$PWD/../inner\" inner && git -C inner checkout -q v1 && echo > inner.txt");
    start(world);
    branch(world, "bump", "git -C inner checkout -q v2");
    pass(world, &[]);
    land(world, &squash("bump"));
    land(
        world,
        "git -C inner checkout -q v3 && git commit -q -am pushed",
    );

    world.sh("git submodule deinit -q -f inner");
    branch(world, "rider", "echo > rider");
    pass(world, &[]);
    land(
        world,
        "git merge -q --squash rider && git update-index --cacheinfo \"160000,$(git -C ../inner rev-parse v1),inner\" && git commit -q -m rider",
    );
    let rows = export(world, &["start.."]);
    assert_answers(
        &rows,
        &["bump open these_files", "pushed missing", "rider missing"],
    );
    assert!(rows[2]["why"].contains("submodule"), "{rows:?}");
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

fn dates_choose_a_stretch_that_no_commit_can_leave(world: &World) {
    start(world);
    for (name, date) in [
        ("december", "2089-12-31"),
        ("january", "2090-01-01"),
        ("backdated", "2001-01-01"),
        ("march", "2090-03-31"),
        ("april", "2090-04-01"),
    ] {
        commit(
            world,
            name,
            &format!("export GIT_COMMITTER_DATE={date}T00:00Z"),
        );
    }
    let rows = export(world, &["--since", "2090-01-01", "--until", "2090-04-01"]);
    assert_answers(
        &rows,
        &["january missing", "backdated missing", "march missing"],
    );
    assert_answers(
        &export(world, &["main~1", "--since", "2090-02-01"]),
        &["march missing"],
    );

    // An audit of nothing must not look like a clean one.
    for range in [
        &["--since", "2095-01-01"][..],
        &["main..main"],
        &["main..start"],
        &["start...main"],
        &["nowhere..main"],
    ] {
        world
            .proctor(&[&["audit", "export", "--out", "../none"], range].concat())
            .invalid("invalid_revision");
    }
    world.sh("git clone -q --depth 2 \"file://$PWD\" ../shallow");
    world
        .proctor(&[
            "-C",
            "../shallow",
            "audit",
            "export",
            "HEAD",
            "--out",
            "../none",
        ])
        .invalid("invalid_revision")
        .says("--unshallow");
    world.sh("test ! -e ../none");
    world
        .proctor(&["audit", "export", "start..", "--out", "../audit"])
        .invalid("invalid_path")
        .says("already holds");
}

fn the_first_releases_records_show_what_they_show(world: &World) {
    world.write(
        "../old.tar.gz",
        include_bytes!("../fixtures/released/gates/0.1.0.tar.gz"),
    );
    world.sh("cd .. && mkdir old && tar -xf old.tar.gz -C old");
    world.set("PROCTOR_HOME", &world.path("work/old/store"));
    let audit = |name: &str, script: &str| {
        world.sh(&format!("cd .. && find {0} -mindepth 1 -delete && cp -a old/{name}/tree/. {0} && cd {0} && {script}", world.tree.display()));
        let mut rows = export(world, &["HEAD~1.."]);
        rows.remove(0)
    };
    // One gate opened before its commit, and another after it.
    let merged = audit("honest/merged", "true");
    assert_eq!(
        [&merged["gate"], &merged["timing"], &merged["waivers"]],
        ["open", "clone", "person: Good."]
    );
    let reviewed = audit("honest/reviewed", "git commit -qam now");
    assert_eq!(
        [&reviewed["gate"], &reviewed["reviewers"]],
        ["open", "reviewer: approve"]
    );
    // Its checks passed, and nobody asked the gate.
    assert_eq!(audit("shaped", "git commit -qam now")["gate"], "missing");
    assert_eq!(
        audit(
            "honest/plain",
            "echo more >> greeting && git commit -qam now"
        )["gate"],
        "missing"
    );
}

fn what_a_revoked_key_signed_gated_nothing(world: &World) {
    start(world);
    let merge = |name: &str| {
        branch(world, name, &format!("echo > {name}"));
        pass(world, &[]);
        land(world, &squash(name));
    };
    merge("before");
    let point = world.proctor(&["ledger", "checkpoint"]).json["size"].to_string();
    merge("after");
    export(world, &["start.."]);
    let key = world
        .proctor(&["key", "rotate"])
        .text("/retired")
        .to_owned();
    world
        .proctor(&[
            "key",
            "revoke",
            &key,
            "--from",
            &point,
            "--reason",
            "It leaked.",
        ])
        .exits(0);
    world.write("../key.pem", world.plain(&["key", "show", "--all"]).stdout);
    super::verify(world, &[]).exits(8).says("revoked");
    merge("again");
    assert_answers(
        &export(world, &["start.."]),
        &[
            "before open these_files",
            "after missing",
            "again open these_files",
        ],
    );
}

fn a_commit_that_undoes_later_work_is_not_the_gated_change(world: &World) {
    start(world);
    for (name, line) in [("copied", 3), ("merged", 7), ("fix", 18), ("stacked", 11)] {
        branch(world, name, &format!("sed -i '{line}s/$/ {name}/' lines"));
        if name != "stacked" {
            pass(world, &[]);
        }
    }
    land(world, &squash("fix"));
    land(
        world,
        "git merge -q --no-commit merged && sed -i 's/ fix//' lines && git commit -q -am merged",
    );
    land(
        world,
        "git checkout -q copied -- lines && git commit -q -m copied",
    );
    assert_answers(
        &export(world, &["start.."]),
        &["fix open these_files", "merged missing", "copied missing"],
    );

    // The lower half of a stack was squashed with no gate, before a clone that had not heard of it gated the whole.
    branch(world, "lower", "echo > lower");
    commit(world, "upper", "echo > upper");
    world.sh("git checkout -q main && git merge -q --squash lower~1 && GIT_COMMITTER_DATE=2020-01-01T00:00Z git commit -q -m early && git checkout -q lower");
    pass(world, &[]);
    land(world, "git cherry-pick lower");
    assert_eq!(export(world, &["main~2..main~1"])[0]["gate"], "missing");
    assert_ne!(export(world, &["main~2.."])[0]["gate"], "open");
}

fn a_release_branch_gets_nothing_from_being_off_the_trusted_one(world: &World) {
    start(world);
    branch(world, "release", "echo > pushed");
    world.sh("git push -q origin release");
    pass(world, &[]);
    assert_answers(&export(world, &["start..release"]), &["release late"]);

    // With its own trusted ref it is like any other branch.
    commit(world, "fix", "echo > fix");
    world.set(
        "PROCTOR_POLICY",
        &world.policy("gate.trusted_ref = 'origin/release'"),
    );
    pass(world, &[]);
    assert_answers(
        &export(world, &["start..release"]),
        &["release late", "fix open these_files"],
    );
}

fn a_hook_may_ask_the_gate_after_git_has_dated_the_commit(world: &World) {
    start(world);
    world.sh("echo > work && git add work");
    pass(world, &[]);
    land(
        world,
        "GIT_COMMITTER_DATE=$(date -R -d '1 minute ago') git commit -q -m work",
    );
    assert_answers(&export(world, &["start.."]), &["work open these_files"]);
}

fn a_gate_that_relied_on_what_was_revoked_later_does_not_count(world: &World) {
    start(world);
    let waive = |name: &str| {
        branch(
            world,
            name,
            &format!("mkdir -p .github/workflows && echo > .github/workflows/{name}.yml"),
        );
        let id = world.run(&["--base", "main"]).id();
        (
            id,
            world.proctor(&["ledger", "checkpoint"]).json["size"].to_string(),
        )
    };
    let (kept, _) = waive("again");
    let (id, point) = waive("forged");
    for id in [&id, &kept] {
        as_user(world, "pat", &["accept", id, "--reason", "Fine."]);
    }
    let key = world
        .proctor(&["key", "rotate"])
        .text("/retired")
        .to_owned();
    world.proctor(&["gate"]).exits(0);
    land(world, &squash("forged"));
    world
        .proctor(&[
            "key",
            "revoke",
            &key,
            "--from",
            &point,
            "--reason",
            "It leaked.",
        ])
        .exits(0);

    // A gate that knows of the revocation has not relied on it.
    as_user(world, "pat", &["accept", &kept, "--reason", "Fine."]);
    world.proctor(&["gate", "--rev", "again"]).exits(0);
    land(world, &squash("again"));
    let rows = export(world, &["start.."]);
    assert_answers(&rows, &["forged missing", "again open same_change"]);
    assert!(rows[0]["why"].contains("revoked"), "{rows:?}");
}
