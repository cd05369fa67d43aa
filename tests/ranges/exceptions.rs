//! Commits that have an opening near them, and were not gated.

use super::{assert_answers, branch, commit, export, land, pass, squash, start};
use crate::judging::{as_user, review, submit};
use crate::support::World;

tests![
    nothing_gets_in_on_another_changes_evidence,
    a_gate_that_closed_again_is_not_open,
    a_submodule_moves_only_with_evidence,
    what_a_revoked_key_signed_gated_nothing,
    a_commit_that_undoes_later_work_is_not_the_gated_change,
    a_gate_that_relied_on_what_was_revoked_later_does_not_count,
];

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
    assert!(rows[2]["why"].contains("moves a submodule"), "{rows:?}");

    world.sh("rm -rf .git/modules");
    let bump = &export(world, &["start.."])[0];
    assert!(bump["why"].contains("git submodule update"), "{bump:?}");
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
