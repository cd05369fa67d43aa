//! Judging one check: which of the base's tests it has lost, and whether the rest are as strict as they were.

use std::collections::{BTreeSet, HashSet};

use super::part::{Part, Role};
use super::planting::{plant_failures, plant_wrong_expectations};
use super::runs::{Judge, Runs};
use super::weakening::Weakening;
use crate::evidence::{
    Doubt, Inventory, LostInput, MutantPlan, Subject, TestId, Tools, Versions, tools_of,
};
use crate::model::plain::shortened;
use crate::model::{
    Concern, ConcernKind, Followed, JudgedCheck, Method, NewTest, Outcome, RepoPath, Result, text,
};

const MAX_NAMED: usize = 100;
const MAX_VALUE_CHARS: usize = 60;

#[derive(Default)]
pub struct Measured {
    pub judged: JudgedCheck,
    pub concerns: Vec<Concern>,
    pub followed: Vec<Followed>,
    pub new_tests: Vec<NewTest>,
    pub tools: Tools,
    /// By the base.
    pub is_required: bool,
    /// The files that hold tests which it ran. Known only if a test file differs.
    pub ran_files: BTreeSet<RepoPath>,
    /// The same for the base's tests, and for their languages.
    pub ran_tests: BTreeSet<TestId>,
    pub languages: HashSet<&'static str>,
    /// The edited files of which its runs showed too little.
    pub unmeasured: BTreeSet<RepoPath>,
    /// Whether the change's code passes the base's tests.
    pub passes_base_tests: bool,
    /// Its run with the base's tests if it does, and otherwise with its own.
    pub passing_run: Inventory,
}

pub fn measure(judge: &Judge) -> Result<Measured> {
    let Judge { sides, trials, .. } = *judge;
    let mut measured = Measured {
        tools: tools_of(trials.check, sides.files(sides.base)),
        ..Measured::default()
    };
    measured.judged.check = trials.number;
    measured.judged.method = if !trials.evidence.is_passing() {
        explain_failures(judge, &mut measured.judged)?;
        Method::NotPassing
    } else if sides.seen_by(trials.check).next().is_none() {
        Method::Unaffected
    } else if measured.tools.only_lints() && trials.evidence.tests.is_none() {
        Method::NoTests
    } else {
        compare(judge, &mut measured)?
    };
    Ok(measured)
}

/// Says which of the failing tests the change is not to blame for.
fn explain_failures(judge: &Judge, judged: &mut JudgedCheck) -> Result<()> {
    let Judge { sides, trials, .. } = *judge;
    let tests = trials.evidence.tests.as_ref();
    let names_some = tests.is_some_and(|tests| !tests.failures.is_empty());
    if trials.evidence.outcome != Outcome::Failed || !names_some || sides.parts.is_empty() {
        return Ok(());
    }
    let change = trials.on_change()?;
    let base = trials.cached(sides.base, 0)?;
    let flaky = judge.flaky_among(trials, &base, &change)?;
    let always_fails = |name: &&str| base.tally(name).failed > 0 && !flaky.contains(*name);
    let failing = change.failures().filter(always_fails);
    judged.failing_on_base = failing.take(MAX_NAMED).map(str::to_owned).collect();
    judged.flaky = flaky.into_iter().take(MAX_NAMED).collect();
    Ok(())
}

fn compare(judge: &Judge, measured: &mut Measured) -> Result<Method> {
    let sides = judge.sides;
    let runs = &judge.runs()?;
    let has_same_tests = judge.edited().next().is_none();
    measured.judged.flaky = runs.flaky.iter().take(MAX_NAMED).cloned().collect();
    measured.passes_base_tests = runs.laid_over.is_passing();
    measured.passing_run = match measured.passes_base_tests {
        true => runs.laid_over.clone(),
        false => runs.change.clone(),
    };
    // Where the base's tests do not build on the base, the change's code shows which there are.
    let mut before = runs.base.clone();
    if before.has_broken_build || !before.is_named() && !before.is_passing() {
        before.tests.extend(runs.laid_over.tests.clone());
        before.counts.clone_from(&runs.laid_over.counts);
    }
    measured.judged.tests_on_base = before.ran();
    measured.judged.reason = why_unnamed(&before, &runs.change);
    let is_named = measured.judged.reason.is_none();

    let mut doubts = Vec::new();
    let mut tests = before.tests.iter();
    let has_all = tests.all(|(name, tally)| runs.change.tally(name).passed >= tally.ran());
    if !is_named {
        doubts.extend(fewer_tests(judge, &before, &runs.change));
    } else if !has_same_tests || !has_all {
        (doubts, measured.followed) =
            (sides.versions()?).losses(&before, &runs.change, has_same_tests);
    }
    let laid_over = [&runs.laid_over].into_iter().chain(&runs.laid_over_warily);
    for run in laid_over.filter(|_| !has_same_tests) {
        doubts.extend(broken_expectations(judge, runs, &before, run, is_named)?);
    }
    if is_named && doubts.is_empty() {
        doubts.extend(more_skips(judge, &before, &runs.change));
    }
    if is_named && sides.has_new_code && judge.edited().any(Part::holds_code) {
        let laid_over = sides.library.suite(sides.with_base_tests()?.id())?;
        doubts.extend(sides.versions()?.left_behind(&before, &laid_over));
    }
    if sides.has_new_code && judge.settings.mutants > 0 {
        doubts.extend(plant_wrong_expectations(judge, runs)?);
    }
    if is_named && !has_same_tests {
        weigh_edits(judge, runs, &before, &mut doubts, measured)?;
        measured.new_tests = new_tests(sides.versions()?, runs, &measured.followed);
    }
    let mut named = HashSet::new();
    for doubt in doubts
        .into_iter()
        .filter(|doubt| named.insert(doubt.name.clone()))
    {
        let concern = sides.versions()?.concern(doubt, judge.trials.number);
        measured.concerns.push(concern);
    }
    Ok(if is_named {
        Method::ByName
    } else {
        Method::ByPath
    })
}

fn why_unnamed(before: &Inventory, after: &Inventory) -> Option<String> {
    let had_none =
        (before.counts.as_ref()).is_some_and(|counts| !counts.partial && counts.ran() == 0);
    let why = match &after.counts {
        None => "its test runner is not one that proctor knows",
        Some(_) if !after.is_named() => "its test runner does not name the tests that pass",
        Some(_) if !before.is_named() && !had_none => "the base's tests could not be run by name",
        Some(_) => return None,
    };
    Some(why.to_owned())
}

fn fewer_tests(judge: &Judge, before: &Inventory, after: &Inventory) -> Option<Doubt> {
    let before = before.counts.as_ref().filter(|counts| !counts.partial)?;
    let missing = before.ran().saturating_sub(after.passed());
    let detail = format!(
        "is seen to pass {} than ran on the base",
        text::count(missing, "fewer test")
    );
    (missing > 0).then(|| judge.about_the_check(ConcernKind::Gone, detail))
}

/// unittest names no skipped subtest.
fn more_skips(judge: &Judge, before: &Inventory, after: &Inventory) -> Option<Doubt> {
    let is_unittest = (after.counts.as_ref()).is_some_and(|counts| counts.sources == ["unittest"]);
    let more = after.unnamed_skips().saturating_sub(before.unnamed_skips());
    let detail = format!("skips {} than on the base", text::count(more, "more case"));
    (is_unittest && more > 0).then(|| judge.about_the_check(ConcernKind::Skipped, detail))
}

/// What went wrong when the base's tests were laid over the change's code.
fn broken_expectations(
    judge: &Judge,
    runs: &Runs,
    before: &Inventory,
    laid_over: &Inventory,
    is_named: bool,
) -> Result<Vec<Doubt>> {
    let mut doubts = Vec::new();
    if is_named {
        doubts = (judge.sides.versions()?).broken_expectations(before, laid_over, &runs.flaky);
    }
    // A linter or a coverage limit in the same command may object to the old tests, though they all pass.
    let is_fine = match is_named {
        true => {
            !laid_over.has_broken_build && laid_over.has_ended() && laid_over.ran() >= before.ran()
        }
        false => laid_over.is_passing() || !runs.base.is_passing() && !judge.sides.has_new_code,
    };
    if !is_fine && doubts.is_empty() {
        let detail = match laid_over.outcome {
            _ if laid_over.has_broken_build => {
                "does not build or load with the base's tests".to_owned()
            }
            Outcome::Succeeded => "does not run all of the base's tests on the new code".to_owned(),
            outcome => format!("ends as {outcome} with the base's tests"),
        };
        doubts.push(judge.about_the_check(ConcernKind::FailsInBaseVersion, detail));
    }
    Ok(doubts)
}

/// Whether the edited tests, helpers and settings still notice what the base's did.
fn weigh_edits(
    judge: &Judge,
    runs: &Runs,
    before: &Inventory,
    doubts: &mut Vec<Doubt>,
    measured: &mut Measured,
) -> Result<()> {
    let versions @ Versions { old, new, .. } = judge.sides.versions()?;
    let ran: BTreeSet<_> = old.locate_run(before).by_test.into_keys().collect();
    let runs_now = new.locate_run(&runs.change).by_test.into_keys();
    let mut languages = HashSet::new();
    for (suite, id) in (ran.iter().map(|&id| (old, id))).chain(runs_now.map(|id| (new, id))) {
        measured.ran_files.insert(suite.path(id).clone());
        languages.insert(suite.source(id).language());
    }
    let is_relevant = |part: &&Part| {
        let source = part.old.as_ref().or(part.new.as_ref());
        part.role != Role::Examples
            && source.is_none_or(|source| languages.contains(source.language()))
    };
    let edited: Vec<_> = judge.edited().filter(is_relevant).collect();
    let paths: Vec<_> = edited.iter().map(|part| part.path().clone()).collect();
    let in_doubt = doubts.iter().filter_map(|doubt| doubt.test).collect();
    let mutants = judge.settings.mutants;
    let plan = MutantPlan::new(versions, &ran, &in_doubt, &paths, mutants);
    let has_settings = edited.iter().any(|part| part.steers_the_runner());
    let is_planted = (has_settings || !plan.subjects.is_empty() && mutants > 0)
        && plant_failures(judge, runs, doubts)?;
    let weakening = Weakening::of(judge, runs, &plan, doubts)?;
    measured.judged.mutants = weakening.tried;
    doubts.extend(weakening.unmeasured_tests(versions, before, &plan));
    doubts.extend(lost_inputs(judge, before, &ran, &paths, doubts)?);
    for part in edited {
        let subject = Subject::File(part.path().clone());
        let needs_mutants = part.role != Role::Settings && plan.subjects.contains(&subject);
        let needs_planting = needs_mutants || part.steers_the_runner();
        if part.is_unread()
            || needs_planting && !is_planted
            || needs_mutants && !weakening.vouches_for(&subject)
        {
            measured.unmeasured.insert(part.path().clone());
            // Its path does not give it away, so nothing else would stop it.
            if part.protection.is_none() && part.old.is_some() && mutants > 0 && !ran.is_empty() {
                let detail =
                    "has edited helpers of the tests, and no mutant showed that they are as strict";
                doubts.push(Doubt::new(
                    ConcernKind::NotMeasured,
                    &part.path().to_string(),
                    None,
                    detail,
                ));
            }
        }
    }
    measured.ran_tests = ran;
    measured.languages = languages;
    Ok(())
}

/// Of the tests that are in no doubt yet.
fn lost_inputs(
    judge: &Judge,
    before: &Inventory,
    ran: &BTreeSet<TestId>,
    paths: &[RepoPath],
    doubts: &[Doubt],
) -> Result<Vec<Doubt>> {
    let versions = judge.sides.versions()?;
    let mut data = String::new();
    for part in judge.edited().filter(|part| part.new.is_none()) {
        data += &judge.sides.library.text(part.difference.new)?;
    }
    let in_doubt = doubts.iter().filter_map(|doubt| doubt.test).collect();
    let names = versions.old.locate_run(before).by_test;
    let mut lost = versions.lost_inputs(&(ran - &in_doubt), paths, &data);
    // A table's values change with the behaviour, and the tests that use them are named already.
    let changes_behaviour = doubts
        .iter()
        .any(|doubt| doubt.kind == ConcernKind::FailsInBaseVersion);
    lost.retain(|lost| lost.test.is_some() || !changes_behaviour);
    let doubt = |lost: LostInput| {
        let name = lost
            .test
            .map_or(lost.path.to_string(), |id| names[&id][0].to_owned());
        let detail = format!(
            "has lost the case with {}",
            shortened(&lost.value, MAX_VALUE_CHARS)
        );
        Doubt::new(ConcernKind::Gone, &name, lost.test, detail)
    };
    Ok(lost.into_iter().map(doubt).collect())
}

fn new_tests(versions: &Versions, runs: &Runs, followed: &[Followed]) -> Vec<NewTest> {
    let added = versions.added();
    let is_new = |name: &&str| {
        runs.base.tally(name).ran() == 0
            && followed.iter().all(|one| one.to != *name)
            && versions
                .new
                .locate(name)
                .is_none_or(|id| added.contains(&id))
    };
    let with_result = |name: &str| {
        let there = runs.new_on_base.as_ref().map(|run| run.tally(name));
        NewTest {
            name: name.to_owned(),
            fails_on_base: there
                .filter(|tally| tally.ran() > 0)
                .map(|tally| tally.failed > 0),
        }
    };
    runs.change
        .passes()
        .filter(is_new)
        .map(with_result)
        .collect()
}
