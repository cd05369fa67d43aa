//! The audit of a history that a real Gitea made.

use serde_json::{Value, json};

use super::shop::Shop;
use super::{BROKEN, HONEST, WORKFLOW, accept, branch, edit, request_of};
use crate::ranges::{export_with, look_at_report, rows};
use crate::support::{World, eventually};

tests![
    the_report_names_exactly_the_exceptions,
    a_replaced_head_and_a_commit_that_the_forge_never_had_are_not_gated,
    a_closed_pull_request_gates_nothing,
    a_check_that_was_added_while_the_server_was_down_is_missed,
    each_of_two_repositories_has_its_own_gate,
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

    allow_pushes(&shop);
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
    let alone = export_with(world, &auditor, &["HEAD~2..HEAD~1"]);
    assert_eq!(alone, after[8..]);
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
    await_closing(&shop, &shop.shows(number, &green, "open"));
    allow_pushes(&shop);
    shop.push("root", &format!("{green}:main"));
    assert_eq!(
        export_with(world, &auditor, &[&format!("main..{green}")])[0]["gate"],
        "closed"
    );
}

fn allow_pushes(shop: &Shop) {
    let rule = json!({ "enable_push": true });
    shop.call("root", "PATCH branch_protections/main", rule)
        .exits(200);
}

fn await_closing(shop: &Shop, commit: &Value) {
    eventually("the closing", || {
        let shown = shop.server.cli("aud", &["show", request_of(commit)]);
        shown.stdout.contains("gate_closed").then_some(())
    });
}

fn a_closed_pull_request_gates_nothing(world: &World) {
    let shop = Shop::open(world);
    let (number, head) = shop.propose("ann", "work", HONEST);
    let green = shop.shows(number, &head, "open");
    let closed = json!({ "state": "closed" });
    shop.call("ann", &format!("PATCH pulls/{number}"), closed)
        .exits(201);
    await_closing(&shop, &green);
    allow_pushes(&shop);
    shop.push("root", "work:main");
    let auditor = |arguments: &[&str]| shop.server.cli("aud", arguments);
    let row = &export_with(world, &auditor, &["main..work"])[0];
    assert!(
        row["gate"] == "closed" && row["why"].contains("pull_closed"),
        "{row:?}"
    );
}

fn a_check_that_was_added_while_the_server_was_down_is_missed(world: &World) {
    let shop = Shop::open(world);
    let (number, head) = shop.propose("ann", "work", "echo > work");
    shop.shows(number, &head, "open");
    shop.server.stop();
    allow_pushes(&shop);
    world.sh("git checkout -q main");
    edit(
        world,
        r#"printf '\n[checks.idle]\ncommand = "test ! -e work"\n' >> proctor.toml"#,
    );
    shop.push("root", "main");
    shop.merge(number).exits(200);
    shop.server.restart();
    world.sh(&format!("git pull -q {} main", shop.remote("ann", "root")));
    let auditor = |arguments: &[&str]| shop.server.cli("aud", arguments);
    let row = &export_with(world, &auditor, &["HEAD~1.."])[0];
    assert!(
        row["gate"] == "missing" && row["why"].contains("another proctor.toml"),
        "{row:?}"
    );
}

fn each_of_two_repositories_has_its_own_gate(world: &World) {
    let shop = Shop::open(world);
    let (gitea, server) = (&shop.gitea, &shop.server);
    gitea
        .call("bot", "POST user/repos", json!({ "name": "shop" }))
        .exits(201);
    let copy = shop.remote("bot", "bot");
    world.sh(&format!("git push -q {copy} main"));
    let url = format!("{}/bot/shop", gitea.url);
    let add = [
        "repository",
        "add",
        "copy",
        &url,
        "--token-file",
        "../token",
    ];
    server.cli("root", &add).exits(0);
    let answer_in_a_clone_of = |remote: &str| {
        world.sh(&format!("git remote set-url origin {remote}"));
        let auditor = |arguments: &[&str]| server.cli("aud", arguments);
        export_with(world, &auditor, &["HEAD~1.."])[0]["gate"].clone()
    };
    let original = shop.remote("ann", "root");
    let merge = |name: &str| {
        let (number, head) = shop.propose("ann", name, &format!("echo > {name}"));
        shop.shows(number, &head, "open");
        shop.merge(number).exits(200);
        world.sh(&format!(
            "git checkout -q main && git pull -q {original} main"
        ));
    };

    merge("one");
    world.sh(&format!("git push -q {copy} main"));
    assert_eq!(answer_in_a_clone_of(&copy), "missing");
    assert_eq!(answer_in_a_clone_of(&original), "open");

    // One that is gone keeps nobody from auditing the other.
    gitea
        .call("bot", "DELETE repos/bot/shop", Value::Null)
        .exits(204);
    merge("two");
    assert_eq!(answer_in_a_clone_of(&original), "open");
}
