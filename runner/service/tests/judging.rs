use std::num::NonZeroU32;
use std::sync::atomic::Ordering::SeqCst;

use super::fake::{World, checks, id, wait_until};
use crate::evidence::GateCode;
use crate::model::{BaseResult, BlockerCode, Notice, Verdict};
use crate::service::judging::GateQuery;
use crate::service::{Api as _, RunSpec};

/// Returns the base, which requires one check.
fn changed_project(world: &World) -> String {
    world.write("proctor.toml", "[checks.test]\ncommand = 'pass'\n");
    world.write("tests/old.c", "assert(1);");
    let base = world.capture();
    world.write("main.c", "int changed;");
    base
}

fn reasons(world: &World, base: &str) -> Vec<GateCode> {
    let gate = world
        .agent()
        .gate(
            &GateQuery {
                revision: None,
                base: Some(base.to_owned()),
            },
            None,
        )
        .unwrap();
    assert_eq!(gate.open, gate.reasons.is_empty());
    gate.reasons.iter().map(|reason| reason.code).collect()
}

#[test]
fn the_gate_opens_only_for_the_bytes_that_passed() {
    let world = World::new();
    let base = changed_project(&world);
    assert!(!reasons(&world, &base).is_empty());
    world.run(&RunSpec::default());
    assert_eq!(reasons(&world, &base), []);
    world.write("main.c", "int changed_again;");
    assert!(!reasons(&world, &base).is_empty());
}

#[test]
fn a_retry_until_green_leaves_the_gate_closed() {
    let world = World::new();
    let base = changed_project(&world);
    world.machine.fails_next.store(true, SeqCst);
    world.run(&RunSpec::default());
    assert_eq!(
        world.try_run(&RunSpec::default(), true).unwrap().verdict,
        Some(Verdict::Pass)
    );
    assert!(!reasons(&world, &base).is_empty());
}

#[test]
fn the_gate_waits_for_a_start_that_may_yet_fail() {
    let world = World::new();
    let base = changed_project(&world);
    let stuck = world.create(&RunSpec::default(), None);
    world.machine.hangs_next.store(true, SeqCst);
    std::thread::scope(|scope| {
        scope.spawn(|| world.run_request(&stuck, None));
        wait_until(|| !world.machine.hangs_next.load(SeqCst));
        world.try_run(&RunSpec::default(), true).unwrap();
        let meanwhile = reasons(&world, &base);
        world.agent().cancel(&stuck).unwrap();
        assert_eq!(meanwhile, [GateCode::UnsuccessfulAttempt]);
    });
}

#[test]
fn an_edited_test_needs_a_waiver() {
    let world = World::new();
    let base = changed_project(&world);
    world.write("tests/old.c", "");
    let request = id(&world.run(&RunSpec {
        base: Some(base.clone()),
        ..RunSpec::default()
    }));
    assert_eq!(reasons(&world, &base).len(), 1);
    world
        .process("lead")
        .accept(&request, "The test was wrong.", false)
        .unwrap();
    assert_eq!(reasons(&world, &base), []);
}

#[test]
fn a_check_that_passes_on_the_base_shows_nothing() {
    let world = World::new();
    let base = world.capture();
    world.write("feature.c", "int feature;");
    let report = world.run(&RunSpec {
        base: Some(base),
        fails_on_base: true,
        ..checks(&["needs feature.c", "needs main.c"])
    });
    let on_base: Vec<_> = report
        .checks
        .iter()
        .map(|check| check.base.as_ref().unwrap().result)
        .collect();
    assert_eq!(
        on_base,
        [BaseResult::Demonstrated, BaseResult::AlreadyPassing]
    );
    assert_ne!(report.verdict, Some(Verdict::Pass));
}

#[test]
fn a_challenge_names_the_file_that_no_check_needs() {
    let world = World::new();
    let base = world.capture();
    world.write("needed.c", "int needed;");
    world.write("unused.c", "int unused;");
    let request = id(&world.run(&RunSpec {
        base: Some(base),
        ..checks(&["needs needed.c"])
    }));
    let files = world
        .agent()
        .challenge(&request, None)
        .unwrap()
        .challenge
        .files;
    assert_eq!(
        files.iter().map(|file| file.result).collect::<Vec<_>>(),
        [Notice::Noticed, Notice::Unnoticed]
    );
}

#[test]
fn a_task_stops_at_its_budget_until_it_is_extended() {
    let world = World::new();
    let attempt = || {
        world
            .try_run(
                &RunSpec {
                    task: Some("fix".into()),
                    ..checks(&["fail"])
                },
                true,
            )
            .unwrap()
    };
    let budget = attempt().account.task.unwrap().budget;
    for _ in 1..budget {
        assert!(attempt().blocker.is_none());
    }
    assert_eq!(
        attempt().blocker.unwrap().code,
        BlockerCode::BudgetExhausted
    );
    assert_eq!(
        world
            .process("lead")
            .extend_task("fix", NonZeroU32::MIN, None)
            .unwrap()
            .budget,
        budget + 1
    );
    assert_eq!(attempt().verdict, Some(Verdict::Fail));
}
