//! Pruning: what goes, what stays, and what still works afterwards.

use std::io::Write as _;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{database, start_waiting, stop, verify};
use crate::support::{Ran, World, eventually};

tests![
    a_pruned_result_says_so_and_its_receipt_still_verifies,
    what_a_live_request_needs_stays,
    a_request_that_was_never_run_expires,
    past_the_size_the_oldest_go_first,
    gate_evidence_and_a_longer_policy_keep_their_output,
    pruning_beside_captures_breaks_no_run,
    no_object_goes_while_a_capture_is_at_work,
    pruning_happens_once_a_day_by_itself,
];

pub const LAYER_TESTS: &[crate::Test] = &[(
    module_path!(),
    "layers_and_volumes_go_and_are_made_again",
    layers_and_volumes_go_and_are_made_again,
)];

fn prune_all(world: &World) -> Ran {
    world.proctor(&["prune", "--older-than", "0"]).exits(0)
}

fn output_of(world: &World, id: &str) -> String {
    world
        .proctor(&["show", id])
        .text("/checks/0/output/state")
        .to_owned()
}

fn a_pruned_result_says_so_and_its_receipt_still_verifies(world: &World) {
    let ran = world
        .run(&["cat src/a.txt | tee made", "--output", "made"])
        .passes();
    let id = ran.id();
    let files = || world.sh("cd ../../store && find logs artifacts objects -type f | wc -l");
    world
        .proctor(&["prune"])
        .has("/logs/count", 0)
        .has("/snapshots/bytes", 0)
        .exits(0);
    let foreseen = world
        .proctor(&["prune", "--older-than", "0", "--dry-run"])
        .has("/artifacts/bytes", 4);
    assert_eq!(files(), "6");
    prune_all(world)
        .has("/logs/count", 1)
        .has("/snapshots/count", 1)
        .has("/snapshots", foreseen.json["snapshots"].clone());
    assert_eq!(
        (files(), output_of(world, &id)),
        ("0".to_owned(), "pruned".to_owned())
    );

    world
        .proctor(&["logs", &id])
        .blocked("evidence_expired")
        .says("no longer available");
    world
        .proctor(&["artifacts", &id, "--out", "../out"])
        .blocked("evidence_expired");
    world
        .proctor(&[
            "request",
            "create",
            "--snapshot",
            ran.text("/snapshot/id"),
            "true",
        ])
        .blocked("evidence_expired");
    world
        .proctor(&[
            "receipt",
            "export",
            &id,
            "--out",
            "../bundle",
            "--with-source",
        ])
        .blocked("evidence_expired");
    world
        .proctor(&["receipt", "export", &id, "--out", "../bundle"])
        .has("/unavailable/0", "logs/1.log")
        .exits(0);
    world.write("../key.pem", world.plain(&["key", "show"]).stdout);
    verify(world, &["--source", "."])
        .has("/inclusion/status", "ok")
        .has("/logs/status", "not_checked")
        .exits(0);
    world.proctor(&["store", "check"]).exits(0);
    // No cache may still promise the objects that have gone.
    world.run(&["grep one src/a.txt"]).passes();
}

fn what_a_live_request_needs_stays(world: &World) {
    let pending = world.create(&["grep top top.txt", "--allow-changed"]).id();
    world.write("top.txt", "second");
    let old = world.run(&["cat top.txt"]).id();
    world.write("top.txt", "third");
    let waiting = start_waiting(world);
    let pruned = world.proctor(&["prune", "--older-than", "0", "--max-size", "1"]);
    pruned
        .has("/snapshots/count", 1)
        .has("/logs/count", 1)
        .has("/deferred", false);
    assert_eq!(output_of(world, &old), "pruned");
    world.plain(&["logs", &waiting.1]).says("ready");
    world.proctor(&["diff", &waiting.1, "--live"]).exits(0);
    world.proctor(&["request", "run", &pending]).passes();
    stop(world, waiting);
}

fn a_request_that_was_never_run_expires(world: &World) {
    let expired = world
        .create(&[
            "true",
            "--policy",
            &world.policy("[retention]\nunexecuted = '1ms'"),
        ])
        .id();
    prune_all(world)
        .has("/expired_requests", 1)
        .has("/snapshots/count", 1);
    world
        .proctor(&["request", "run", &expired])
        .outcomes(&["blocked"])
        .blocked("evidence_expired");

    let bereft = world.create(&["true"]).id();
    world.sh("rm -r ../../store/objects");
    world
        .proctor(&["request", "run", &bereft])
        .blocked("evidence_expired");
}

fn past_the_size_the_oldest_go_first(world: &World) {
    let run = |letter: &str| {
        world.write("top.txt", letter.repeat(100_000));
        world.run(&["cat top.txt"]).id()
    };
    let ids = ["a", "b", "c"].map(run);
    let policy = world.policy("[retention]\nsize = '450KB'");
    world
        .proctor(&["prune", "--policy", &policy])
        .has("/logs/count", 1)
        .has("/snapshots/count", 1);
    assert_eq!(
        ids.map(|id| output_of(world, &id)),
        ["pruned", "available", "available"]
    );
    assert!(
        world
            .sh("cd ../../store && find logs objects -type f -exec cat {} + | wc -c")
            .parse::<u64>()
            .unwrap()
            <= 450_000
    );
}

fn gate_evidence_and_a_longer_policy_keep_their_output(world: &World) {
    let gate = world.run(&["echo gate"]).id();
    let opened = jiff::Timestamp::now().as_microsecond();
    database(world)
        .execute("INSERT INTO gate_evidence VALUES (1, ?)", [opened])
        .unwrap();
    let long = world
        .run(&[
            "echo long",
            "--policy",
            &world.policy("[retention]\noutput = '90d'"),
        ])
        .id();
    let usual = world.run(&["echo usual"]).id();
    let outputs = || [&gate, &long, &usual].map(|id| output_of(world, id));
    world.sh("find ../../store/logs -type f -exec touch -d '30 days ago' {} +");
    world.proctor(&["prune"]).exits(0);
    assert_eq!(outputs(), ["available", "available", "pruned"]);
    prune_all(world).has("/snapshots/count", 0);
    assert_eq!(outputs(), ["available", "pruned", "pruned"]);
    world
        .proctor(&[
            "prune",
            "--policy",
            &world.policy("[retention]\ngate_evidence = '1ms'"),
        ])
        .exits(0);
    assert_eq!(outputs(), ["pruned"; 3]);
}

fn pruning_beside_captures_breaks_no_run(world: &World) {
    world.sh("mkdir many && cd many && for n in $(seq 40); do echo $n > $n; done");
    world.run(&["true"]).passes();
    let mut prune = world.command(&world.binary);
    let is_done = &AtomicBool::new(false);
    prune.args(["prune", "--older-than", "0"]);
    let runs: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(move || {
            while !is_done.load(Ordering::Relaxed) {
                Ran::from(prune.output().unwrap()).exits(0);
            }
        });
        let runs = (0..15)
            .map(|_| world.run(&["test $(cat many/* | wc -l) = 40", "--again"]))
            .collect();
        is_done.store(true, Ordering::Relaxed);
        runs
    });
    runs.into_iter().for_each(|ran| drop(ran.passes()));
    world.proctor(&["store", "check"]).exits(0);
}

fn no_object_goes_while_a_capture_is_at_work(world: &World) {
    let brief = world.policy("[retention]\nsnapshots = '1ms'");
    let old = world
        .run(&["true", "--policy", &brief])
        .text("/snapshot/id")
        .to_owned();
    world.sh("tar -cf ../old.tar . && echo new > top.txt");
    let mut capture = world.command(&world.binary);
    let mut capture = capture
        .args(["capture", "--tar", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let is_at_work =
        || world.sh("flock --nonblock ../../store/objects.lock true || echo held") == "held";
    eventually("the capture to begin", || is_at_work().then_some(()));
    let prune_in_passing = || {
        world.sh("touch -d '2 days ago' ../../store/pruned");
        world.run(&["true", "--policy", &brief]).passes();
        world.sh("grep -rlx top ../../store/objects | wc -l || true")
    };
    assert_eq!(prune_in_passing(), "1");
    capture
        .stdin
        .take()
        .unwrap()
        .write_all(&std::fs::read(world.tree.join("../old.tar")).unwrap())
        .unwrap();
    Ran::from(capture.wait_with_output().unwrap())
        .says(&old)
        .exits(0);
    assert_eq!(prune_in_passing(), "0");
}

fn pruning_happens_once_a_day_by_itself(world: &World) {
    let old = world.run(&["echo old"]).id();
    world.sh("find ../../store/logs -type f -exec touch -d '30 days ago' {} +");
    world.run(&["true"]).passes();
    world.sh("touch -d '2 days ago' ../../store/pruned");
    world
        .run(&[
            "true",
            "--policy",
            &world.policy("[retention]\nautomatic = false"),
        ])
        .passes();
    assert_eq!(output_of(world, &old), "available");
    world.run(&["true", "--again"]).passes();
    assert_eq!(output_of(world, &old), "pruned");
}

fn layers_and_volumes_go_and_are_made_again(world: &World) {
    world.sh("mkdir many && cd many && touch $(seq 60)");
    let setup = "mkdir deps && cat /proc/sys/kernel/random/uuid > deps/id";
    world.write(
        "proctor.toml",
        format!("[setup]\ncommand = '{setup}'\ninputs = []\noutputs = ['deps']\nnetwork = false"),
    );
    let layer = || {
        world
            .run(&["cat deps/id many/60", "--again"])
            .passes()
            .tail()
            .to_owned()
    };
    let first = layer();
    world
        .proctor(&["prune", "--max-size", "1GiB"])
        .has("/cached_layers/count", 0);
    let pending = world.create(&["cat deps/id"]).id();
    prune_all(world).has("/cached_layers/count", 2);
    assert_eq!(world.sh("find ../../store/bases -mindepth 2"), "");
    assert!(world.is_native() || world.on_engine("volume").is_empty());
    assert_eq!(
        world.proctor(&["request", "run", &pending]).passes().tail(),
        first
    );
    prune_all(world);
    assert_ne!(layer(), first);
}
