//! Which came first, and which commits a range has.

use super::{assert_answers, branch, commit, export, land, pass, squash, start};
use crate::support::World;

tests![
    evidence_made_afterwards_is_late_whatever_the_dates_say,
    without_a_remote_the_default_branch_is_what_counts,
    a_release_branch_gets_nothing_from_being_off_the_trusted_one,
    dates_choose_a_stretch_that_no_commit_can_leave,
    the_first_releases_records_show_what_they_show,
];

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
