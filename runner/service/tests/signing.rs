use std::sync::atomic::Ordering::SeqCst;

use super::fake::{World, checks, id};
use crate::model::{State, Verdict};
use crate::receipt::{self, Expectations};
use crate::service::judging::GateQuery;
use crate::service::{Api as _, Filter, ListQuery, RunSpec, audit};

#[test]
fn while_the_signer_is_down_nothing_passes_and_afterwards_nothing_runs_again() {
    let world = World::new();
    world.write("proctor.toml", "[checks.test]\ncommand = 'pass'\n");
    let query = GateQuery {
        revision: None,
        base: Some(world.capture()),
    };
    let latest = || {
        let query = ListQuery {
            filter: Filter::default(),
            before: None,
            limit: 1,
        };
        world.agent().list(&query).unwrap().requests.remove(0)
    };

    world.machine.signer_is_down.store(true, SeqCst);
    assert!(world.try_run(&RunSpec::default(), false).is_err());
    assert!(world.agent().recover().is_err());
    assert_eq!(
        (latest().state, latest().verdict, latest().receipt),
        (State::Running, None, None)
    );
    assert!(!world.agent().gate(&query, None).unwrap().open);

    world.machine.signer_is_down.store(false, SeqCst);
    world.agent().recover().unwrap();
    assert_eq!(latest().verdict, Some(Verdict::Pass));
    assert!(world.agent().gate(&query, None).unwrap().open);
    assert_eq!(world.started(), ["pass"]);
    assert!(audit::check_store(&world.agent()).unwrap().sound);
}

#[test]
fn a_remark_that_cannot_be_signed_is_not_stored() {
    let world = World::new();
    let request = id(&world.run(&checks(&["pass"])));
    world.machine.signer_is_down.store(true, SeqCst);
    assert!(
        world
            .process("lead")
            .accept(&request, "Read it.", false)
            .is_err()
    );
    assert!(
        world
            .agent()
            .show(&request)
            .unwrap()
            .account
            .remarks
            .is_empty()
    );
}

#[test]
fn remarks_that_race_are_all_kept_in_order() {
    let world = World::new();
    let request = &id(&world.run(&checks(&["pass"])));
    std::thread::scope(|scope| {
        for name in ["one", "two", "three", "four"] {
            let service = world.process(name);
            scope.spawn(move || {
                service
                    .accept(request, "Read it.", false)
                    .map(drop)
                    .unwrap()
            });
        }
    });
    let remarks = world.agent().show(request).unwrap().account.remarks;
    assert_eq!(remarks.len(), 4);
    assert!(remarks.is_sorted_by(|earlier, later| earlier.at < later.at));
    assert!(audit::check_store(&world.agent()).unwrap().sound);
}

#[test]
fn a_bundle_verifies_under_the_key_that_signed_it() {
    let world = World::new();
    let request = id(&world.run(&checks(&["pass"])));
    let service = world.process("lead");
    service.accept(&request, "Read it.", false).unwrap();
    let out = tempfile::tempdir().unwrap();
    service
        .bundle(&request, true)
        .unwrap()
        .write(out.path())
        .unwrap();
    let trust = &service.keys().trust(&[], &Default::default()).unwrap();
    let verification = receipt::verify(
        out.path(),
        &Expectations {
            trust,
            source: None,
            checks: None,
        },
    )
    .unwrap();
    assert_eq!(verification.first_fault(), None);
}
