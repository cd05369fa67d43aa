use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::fake::{SECRET, World, checks, id, outcomes, wait_until};
use crate::model::Outcome::{
    Blocked, Cancelled, Failed, NotRun, Skipped, Succeeded, TimedOut, Unknown,
};
use crate::model::{Applicability, BlockerCode, State, Verdict};
use crate::service::executing::Unobserved;
use crate::service::{Api as _, LogQuery, RunSpec, Source};

#[test]
fn each_ending_keeps_its_own_outcome_and_only_a_failure_fails() {
    let world = World::new();
    let cases = [
        ("pass", Succeeded, Verdict::Pass),
        ("fail", Failed, Verdict::Fail),
        ("time-out", TimedOut, Verdict::Inconclusive),
        ("vanish", Unknown, Verdict::Inconclusive),
        ("refuse", Blocked, Verdict::Inconclusive),
        ("panic", Unknown, Verdict::Inconclusive),
    ];
    for (command, outcome, verdict) in cases {
        let report = world.run(&checks(&[command]));
        assert_eq!(
            (outcomes(&report), report.verdict),
            (vec![outcome], Some(verdict)),
            "{command}"
        );
        assert!(report.receipt.is_some(), "{command}");
    }
}

#[test]
fn an_identical_run_is_reused_until_the_tree_changes_or_it_is_asked_again() {
    let world = World::new();
    let spec = checks(&["fail"]);
    let first = world.run(&spec);
    let second = world.run(&spec);
    assert!(!first.reused && second.reused && second.id == first.id);
    assert_eq!(world.started().len(), 1);

    assert_eq!(world.try_run(&spec, true).unwrap().attempt, 2);
    world.write("main.c", "int other;");
    assert_eq!(world.run(&spec).attempt, 1);
    assert_eq!(world.started().len(), 3);
    assert_eq!(
        world.agent().show(&id(&first)).unwrap().applicability,
        Applicability::Changed
    );
}

#[test]
fn a_blocked_run_is_never_reused() {
    let world = World::new();
    world.run(&checks(&["refuse"]));
    assert!(!world.run(&checks(&["refuse"])).reused);
}

#[test]
fn no_more_checks_run_at_once_than_there_are_jobs() {
    let world = World::new();
    let spec = checks(&["dawdle 1", "dawdle 2", "dawdle 3", "dawdle 4", "dawdle 5"]);
    assert_eq!(
        outcomes(&world.run(&RunSpec {
            jobs: NonZeroUsize::new(2),
            ..spec
        })),
        [Succeeded; 5]
    );
    assert_eq!(world.started().len(), 5);
    assert!(world.machine.most_at_once.load(SeqCst) <= 2);
}

#[test]
fn a_check_waits_for_what_it_needs_and_is_skipped_if_that_fails() {
    let world = World::new();
    world.write(
        "proctor.toml",
        "[checks.build]\ncommand = 'dawdle'\n[checks.test]\ncommand = 'fail'\nneeds = ['build']\n\
         [checks.pack]\ncommand = 'pass'\nneeds = ['test']\n",
    );
    assert_eq!(
        outcomes(&world.run(&RunSpec::default())),
        [Succeeded, Failed, Skipped]
    );
    assert_eq!(world.started(), ["dawdle", "fail"]);
}

#[test]
fn racing_processes_start_each_check_once() {
    let world = World::new();
    let request = world.create(&checks(&["dawdle 1", "dawdle 2", "dawdle 3"]), None);
    let receipts = std::thread::scope(|scope| {
        [(); 3]
            .map(|()| scope.spawn(|| world.run_request(&request, None)))
            .map(|run| run.join().unwrap().receipt)
    });
    assert!(receipts[0].is_some() && receipts.iter().all(|receipt| *receipt == receipts[0]));
    assert_eq!(world.started().len(), 3);
}

#[test]
fn one_check_can_run_alone() {
    let world = World::new();
    let request = world.create(&checks(&["pass 1", "pass 2"]), None);
    let partial = world.run_request(&request, Some(2));
    assert_eq!(
        (outcomes(&partial), partial.verdict),
        (vec![NotRun, Succeeded], None)
    );
    assert_eq!(
        world.run_request(&request, None).verdict,
        Some(Verdict::Pass)
    );
    assert_eq!(world.started(), ["pass 2", "pass 1"]);
}

#[test]
fn another_process_can_cancel_what_runs_and_what_waits() {
    let world = World::new();
    let request = world.create(
        &RunSpec {
            jobs: NonZeroUsize::new(1),
            ..checks(&["hang", "pass"])
        },
        None,
    );
    std::thread::scope(|scope| {
        let run = scope.spawn(|| world.run_request(&request, None));
        wait_until(|| !world.started().is_empty());
        assert_eq!(
            world.agent().cancel(&request).unwrap().state,
            State::Settled
        );
        assert_eq!(outcomes(&run.join().unwrap()), [Cancelled, Cancelled]);
    });
    assert_eq!(world.started(), ["hang"]);
}

#[test]
fn an_interrupt_cancels_the_run_and_still_signs_it() {
    let world = World::new();
    let service = world.agent();
    let spec = RunSpec {
        jobs: NonZeroUsize::new(1),
        ..checks(&["hang", "pass"])
    };
    std::thread::scope(|scope| {
        let run = scope.spawn(|| {
            service
                .run(&Source::Tree, None, &spec, false, &Unobserved)
                .unwrap()
        });
        wait_until(|| !world.started().is_empty());
        service.context.interrupted.store(true, SeqCst);
        let report = run.join().unwrap();
        assert_eq!(outcomes(&report), [Cancelled, Cancelled]);
        assert!(report.receipt.is_some());
    });
}

#[test]
fn a_claim_whose_runner_died_is_unknown_and_never_started_again() {
    let world = World::new();
    let request = world.create(&checks(&["pass"]), None);
    let doomed = world.agent();
    let requests = doomed.requests().unwrap();
    let whole = requests.store.find(&request).unwrap().request.id;
    requests
        .commit(whole, |transaction, record| {
            requests.claim(transaction, record, None).map(drop)
        })
        .unwrap();
    world.agent().recover().unwrap();
    assert_eq!(world.agent().show(&request).unwrap().state, State::Running);

    drop(doomed);
    world.agent().recover().unwrap();
    assert_eq!(outcomes(&world.run_request(&request, None)), [Unknown]);
    assert!(world.started().is_empty());
}

#[test]
fn a_stored_request_is_blocked_once_its_tree_or_its_environment_has_moved() {
    let world = World::new();
    let blocker = |request| world.run_request(&request, None).blocker.unwrap().code;
    let request = world.create(&checks(&["pass"]), None);
    world.write("main.c", "int other;");
    assert_eq!(blocker(request), BlockerCode::SourceChanged);

    let request = world.create(&checks(&["pass"]), None);
    world.machine.is_upgraded.store(true, SeqCst);
    assert_eq!(blocker(request), BlockerCode::EnvironmentMismatch);
    assert!(world.started().is_empty());
}

#[test]
fn a_held_request_runs_only_after_someone_else_approves() {
    let world = World::new();
    let policy = world.policy("[admission]\napproval = \"always\"\nself_approval = false\n");
    let request = world.create(&checks(&["pass"]), Some(&policy));
    assert_eq!(
        world
            .agent()
            .approve(&request)
            .unwrap()
            .blocker
            .unwrap()
            .code,
        BlockerCode::PolicyDenied
    );
    assert_eq!(
        world.run_request(&request, None).state,
        State::AwaitingApproval
    );
    assert!(world.started().is_empty());

    world.process("approver").approve(&request).unwrap();
    assert_eq!(
        world.run_request(&request, None).verdict,
        Some(Verdict::Pass)
    );
}

#[test]
fn a_credential_in_the_tree_is_refused_and_one_in_the_output_is_redacted() {
    let world = World::new();
    let log = world
        .agent()
        .log_page(&id(&world.run(&checks(&["leak"]))), &LogQuery::default())
        .unwrap()
        .text;
    assert!(log.starts_with("token=") && !log.contains(SECRET), "{log}");

    world.write("notes.txt", SECRET);
    let refused = world.run(&checks(&["pass"]));
    assert_eq!(
        (refused.id, refused.blocker.unwrap().code),
        (None, BlockerCode::ProtectedCredential)
    );
    assert_eq!(world.started(), ["leak"]);
}
