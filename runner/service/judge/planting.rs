//! Seeing that the tests can still fail, by planting faults in them. The base, with the same faults, is the control.

use super::runs::{Judge, Runs};
use crate::evidence::{Doubt, Inventory, failures_in, wrong_expectations};
use crate::model::{ConcernKind, Outcome, Result};

fn is_readable(run: &Inventory) -> bool {
    run.has_ended() && !run.has_broken_build
}

fn passes_unlike(run: &Inventory, control: &Inventory) -> bool {
    run.outcome == Outcome::Succeeded && control.outcome == Outcome::Failed && !control.was_hindered
}

/// For the change's code: with a wrong value expected, the base's tests must fail on it.
pub fn plant_wrong_expectations(judge: &Judge, runs: &Runs) -> Result<Vec<Doubt>> {
    let sides = judge.sides;
    let old = &sides.versions()?.old;
    let changed = &sides.changed_names();
    let tree = sides.with_base_tests()?;
    let suite = &sides.library.suite(tree.id())?;
    let rounds = wrong_expectations(suite, old, changed);
    if rounds.is_empty() {
        return Ok(Vec::new());
    }
    judge.trials.announce("planting wrong expectations");
    let found = judge.batch.map(&rounds, |(planted, on_base)| {
        let run = judge
            .trials
            .seen(sides.with_texts(tree, planted.files.clone())?)?;
        let mut names = suite
            .locate_all(run.tests.keys().map(String::as_str))
            .by_test;
        names.retain(|id, _| planted.tests.contains(id));
        let has_survivors = names
            .values()
            .flatten()
            .any(|name| run.tally(name).passed > 0);
        if !is_readable(&run) || !has_survivors && run.outcome == Outcome::Failed {
            return Ok(Vec::new());
        }
        let control = runs
            .on_base
            .cached(sides.with_texts(sides.base, on_base.files.clone())?, 0)?;
        let mut doubts = Vec::new();
        for group in names.values() {
            let has_failed = group.iter().any(|name| run.tally(name).failed > 0);
            // A test that fails on the base in any case is no control for its single cases.
            let is_telling = |name: &str| match runs.base.tally(name) {
                on_base if on_base.passed > 0 => {
                    control.tally(name).failed > run.tally(name).failed
                }
                _ => {
                    !has_failed && runs.laid_over.tally(name).passed > 0 && !runs.base.is_passing()
                }
            };
            let survivors = group
                .iter()
                .filter(|name| run.tally(name).passed > 0 && is_telling(name));
            doubts.extend(
                survivors
                    .filter(|name| !runs.flaky.contains(**name))
                    .map(|name| {
                        let detail = "passes on the new code even when it expects a wrong value";
                        Doubt::new(ConcernKind::CannotFail, name, old.locate(name), detail)
                    }),
            );
        }
        if doubts.is_empty() && passes_unlike(&run, &control) && runs.base.is_passing() {
            let detail = "passes on the new code even when its tests expect wrong values";
            doubts.push(judge.about_the_check(ConcernKind::CannotFail, detail));
        }
        Ok(doubts)
    })?;
    Ok(found.into_iter().flatten().collect())
}

/// For the change's tests and settings: with a failure at the start of each test, the check must fail, and so must
/// each of those tests. Returns whether that was seen, one way or the other.
pub fn plant_failures(judge: &Judge, runs: &Runs, doubts: &mut Vec<Doubt>) -> Result<bool> {
    let sides = judge.sides;
    let versions = sides.versions()?;
    let planted = failures_in(&versions.new);
    let mut ran = versions.new.locate_run(&runs.change).by_test;
    ran.retain(|id, _| planted.tests.contains(id));
    if ran.is_empty() {
        return Ok(false);
    }
    judge.trials.announce("planting failures");
    let run = judge
        .trials
        .seen(sides.with_texts(sides.change, planted.files)?)?;
    let has_failed = run.outcome == Outcome::Failed && run.failures().next().is_some();
    // A runner that stops at its first failure leaves the other tests unmentioned.
    ran.retain(|_, names| {
        names.iter().all(|name| run.tally(name).failed == 0)
            && names.iter().any(|name| run.tests.contains_key(*name))
    });
    if !is_readable(&run) || has_failed && ran.is_empty() {
        return Ok(is_readable(&run));
    }
    let on_base = failures_in(&versions.old).files;
    let control = runs
        .on_base
        .cached(sides.with_texts(sides.base, on_base)?, 0)?;
    let failed_there = versions.old.locate_all(control.failures()).by_test;
    let mut found = Vec::new();
    for (id, names) in ran
        .into_keys()
        .filter_map(|id| failed_there.get_key_value(&versions.predecessor(id)?))
    {
        let detail = "no longer fails when a failure is planted in it";
        found.push(Doubt::new(
            ConcernKind::CannotFail,
            names[0],
            Some(*id),
            detail,
        ));
    }
    if found.is_empty() && run.outcome == Outcome::Succeeded {
        let detail = "no longer fails when a failure is planted in each of its tests";
        found.push(judge.about_the_check(ConcernKind::CannotFail, detail));
    }
    let is_seen = has_failed || !found.is_empty();
    doubts.extend(found);
    Ok(is_seen)
}
