//! The audit of a history that a real Gitea made.

use serde_json::json;

use super::shop::Shop;
use super::{BROKEN, HONEST, WORKFLOW, accept, branch, edit};
use crate::ranges::{export_with, look_at_report, rows};
use crate::support::{World, eventually};

tests![
    the_report_names_exactly_the_exceptions,
    a_replaced_head_and_a_commit_that_the_forge_never_had_are_not_gated
];

fn the_report_names_exactly_the_exceptions(world: &World) {
    world.sh("seq 20 > lines");
    let shop = Shop::open(world);
    let server = &shop.server;
    let start = world.sh("git tag start && git rev-parse HEAD");
    let pull_main = || {
        world.sh(&format!(
            "git checkout -q main && git pull -q {} main && git rev-parse HEAD",
            shop.remote("ann", "root")
        ))
    };
    let merge = |account, number, how: &str| {
        let order = json!({ "Do": how, "force_merge": account == "root", "delete_branch_after_merge": true });
        shop.merge_as(account, number, order).exits(200);
        pull_main()
    };

    // Its first push fails.
    let (merged, failing) = shop.propose("ann", "merged", BROKEN);
    shop.shows(merged, &failing, "closed");
    let mended = edit(world, &format!("git checkout -q main src && {HONEST}"));
    shop.push("ann", "merged");
    let (squashed, squashed_head) =
        shop.propose("bob", "squashed", "sed -i '3s/$/ squashed/' lines");
    branch(world, "rebased", "sed -i '9s/$/ rebased/' lines");
    let rebased_head = edit(world, "echo > rebased");
    shop.push("ann", "rebased");
    let rebased = shop.open_pull("ann", "rebased");
    let (waived, waived_head) = shop.propose("ann", "waived", WORKFLOW);
    let (overridden, overridden_head) =
        shop.propose("ann", "overridden", "echo Unwanted > overridden");

    shop.review("rae", &shop.shows(merged, &mended, "open"), "approve")
        .exits(200);
    shop.shows(squashed, &squashed_head, "open");
    shop.shows(rebased, &rebased_head, "open");
    accept(
        server,
        "pat",
        &shop.shows(waived, &waived_head, "needs_person"),
    )
    .exits(0);
    shop.shows(waived, &waived_head, "open");
    shop.review(
        "rae",
        &shop.shows(overridden, &overridden_head, "open"),
        "reject",
    )
    .exits(200);
    shop.shows(overridden, &overridden_head, "closed");
    merge("ann", merged, "merge");
    merge("ann", squashed, "squash");
    merge("ann", rebased, "rebase");
    merge("ann", waived, "merge");
    let overridden = merge("root", overridden, "merge");

    shop.call(
        "root",
        "PATCH branch_protections/main",
        json!({ "enable_push": true }),
    )
    .exits(200);
    let pushed = edit(world, "echo > pushed");
    let late = edit(world, "echo > late");
    shop.push("root", "main");
    eventually("the server to hear of the push", || {
        let mirror = world.sh(&format!(
            "git -C {}/teams/a/repositories/* rev-parse origin/trusted",
            world.store.display()
        ));
        (mirror == late).then_some(())
    });
    // This clone's origin/main has not moved, so its own word is that the commit is not merged.
    server.cli("ann", &["judge", "--base", "HEAD~1"]).exits(0);

    let auditor = |arguments: &[&str]| server.cli("aud", arguments);
    let table = export_with(world, &auditor, &["start..main"]);
    let column = |name: &str| Vec::from_iter(table.iter().map(|row| row[name].as_str()));
    assert_eq!(
        column("gate"),
        [
            "open", "open", "open", "open", "open", "closed", "missing", "late"
        ],
        "{table:#?}"
    );
    assert_eq!(
        column("tested")[..5],
        [
            "these_files",
            "same_change",
            "later_commit",
            "same_change",
            "same_change"
        ]
    );
    assert_eq!(column("timing")[..5], ["forge"; 5]);
    assert_eq!(
        column("waivers"),
        ["", "", "", "", "pat: I looked.", "", "", ""]
    );
    assert!(table[0]["reviewers"].ends_with("rae: approve"));
    assert!(
        table[0]["failed_attempts"].ends_with("unit failed"),
        "{table:#?}"
    );
    assert!(table[1]["authors"].contains("bob"), "{table:#?}");

    let page = look_at_report(world).has("/first", "exceptions");
    let named = |section: &str| {
        Vec::from_iter(
            page.json[section]
                .as_array()
                .unwrap()
                .iter()
                .map(|row| &row.as_str().unwrap()[..12]),
        )
    };
    assert_eq!(
        named("exceptions"),
        [&overridden[..12], &pushed[..12], &late[..12]]
    );
    assert_eq!(named("waived"), [&table[4]["commit"][..12]]);
    assert_eq!(named("gated").len(), 4);

    // With no clone, the server reads its own copy.
    world.sh("rm -r ../audit");
    auditor(&[
        "-C",
        "..",
        "audit",
        "export",
        &format!("{start}..main"),
        "--out",
        "audit",
    ])
    .exits(1);
    assert_eq!(rows(world), table);

    // A member's own gate is no evidence here, even before a push, and even with a commit on top that the server lacks.
    edit(world, "echo > own");
    world.sh("git update-ref refs/remotes/origin/main HEAD~1");
    server.cli("ann", &["judge"]).exits(0);
    shop.push("root", "main");
    edit(world, "echo > unpushed");
    let own = &export_with(world, &auditor, &["HEAD~2.."])[0];
    assert!(
        own["gate"] == "missing" && own["why"].contains("member's own"),
        "{own:?}"
    );

    // Nor once the repository is no longer registered.
    server
        .cli("root", &["repository", "remove", "shop"])
        .exits(0);
    let after = export_with(world, &auditor, &["start..HEAD~1"]);
    assert_eq!(after[..8], table);
    assert_eq!(after[8]["gate"], "missing");
}

fn a_replaced_head_and_a_commit_that_the_forge_never_had_are_not_gated(world: &World) {
    let shop = Shop::open(world);
    let auditor = |arguments: &[&str]| shop.server.cli("aud", arguments);
    let (number, green) = shop.propose("ann", "work", HONEST);
    shop.shows(number, &green, "open");
    world.sh("git commit -q --amend -m Forged");
    assert_eq!(
        export_with(world, &auditor, &["main..work"])[0]["gate"],
        "missing"
    );

    let red = edit(world, BROKEN);
    shop.push("ann", "work");
    shop.shows(number, &red, "closed");
    eventually("the closing", || {
        auditor(&[
            "show",
            super::request_of(&shop.shows(number, &green, "open")),
        ])
        .stdout
        .contains("gate_closed")
        .then_some(())
    });
    shop.call(
        "root",
        "PATCH branch_protections/main",
        json!({ "enable_push": true }),
    )
    .exits(200);
    shop.push("root", &format!("{green}:main"));
    assert_eq!(
        export_with(world, &auditor, &[&format!("main..{green}")])[0]["gate"],
        "closed"
    );
}
