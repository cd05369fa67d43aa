//! Judging one settled request, once.

use super::check::{self, Measured};
use super::clearing::cleared;
use super::held_out::HeldOutTests;
use super::lines::challenge_lines;
use super::runs::Judge;
use super::sides::Sides;
use super::trials::Trials;
use crate::machine::locked;
use crate::model::{
    Concern, Digest, Error, IdPrefix, InputCode, Judgement, Method, Record, Remark, Request,
    Result, Said, State, text,
};
use crate::service::deferred::readmit_as_captured;
use crate::service::executing::{Batch, Execution, Observer};
use crate::service::judging::project_in;
use crate::service::steps::Service;
use crate::service::warm_base::bases_of;
use crate::syntax::ParsedFiles;

const MAX_CONCERNS: usize = 500;
const MAX_CONCERNS_WITH_TEXT: usize = 100;
/// Of each list that only informs.
const MAX_LISTED: usize = 100;

/// Returns the request, which then has its judgement among its remarks.
pub fn judge_request(service: &Service, id: &IdPrefix, observer: &dyn Observer) -> Result<Record> {
    let record = service.inspector()?.find_unveiled(id)?;
    let request = &record.request;
    refuse_unfit(&record)?;
    let store = service.store()?;
    // Whoever asks meanwhile waits, and then finds the judgement. No request names the derived snapshots.
    let turn = Digest::of_json(&("judgement", request.id));
    let _turn = store.lock_setup(turn, &service.context.interrupted)?;
    let held_out = HeldOutTests::of(service, request)?;
    let remarks = store.read(|transaction| transaction.unrevoked_remarks(request.id))?;
    let is_current = |made: &Judgement| {
        let mut results = made
            .checks
            .iter()
            .filter_map(|one| Some((one.check, one.held_out?)));
        results.all(|(number, result)| held_out.version(number) == Some(result.version))
    };
    if remarks
        .iter()
        .rev()
        .find_map(Remark::judgement)
        .is_some_and(is_current)
    {
        return Ok(record);
    }

    let ready = readmit_as_captured(service, request)?;
    let bases = bases_of(service.capturer(&ready.terms), request);
    let execution = &Execution {
        warm_bases: bases.as_deref(),
        ..service.execution(
            &ready.terms,
            &*ready.backend,
            &ready.project_folders,
            observer,
        )?
    };
    let judgement = measure(service, execution, &record, &held_out)?;
    let said = Said::Judgement { judgement };
    (service.remarks()?).add(|_| Ok(Some((record.clone(), said.clone()))))?;
    drop(bases);
    Ok(record)
}

/// Parsing is most of what a judgement adds to a run, and can be done while the checks run. A fault shows later.
pub fn parse_ahead(service: &Service, execution: &Execution, request: &Request) {
    // The checks come first. Only Linux gives each thread a priority of its own.
    let idle = rayon::ThreadPoolBuilder::new()
        .start_handler(|_| _ = crate::platform::is_linux().then(|| rustix::process::nice(19)));
    let parse = || Sides::new(execution, request, ParsedFiles::new());
    if let Ok(Ok(sides)) = idle.build().map(|pool| pool.install(parse)) {
        *locked(&service.parsed_ahead) = std::mem::take(&mut *locked(&sides.library.parsed));
    }
}

fn refuse_unfit(record: &Record) -> Result<()> {
    let judging = &record.request.judging;
    let is_fit = judging.names_tests && judging.base.is_some() && record.state() == State::Settled;
    is_fit.then_some(()).ok_or_else(|| {
        let id = record.request.id;
        Error::invalid(
            InputCode::Usage,
            format!("The request {id:.12} is not settled, or lacks `base` or `names_tests`."),
            "Run `proctor judge`, which makes its own request.",
        )
    })
}

fn measure(
    service: &Service,
    execution: &Execution,
    record: &Record,
    held_out: &HeldOutTests,
) -> Result<Judgement> {
    let settings = &execution.terms.policy.settings.judging;
    let parsed = std::mem::take(&mut *locked(&service.parsed_ahead));
    let sides = &Sides::new(execution, &record.request, parsed)?;
    let of_base = project_in(execution.terms.sources(sides.files(sides.base)));
    let required = of_base
        .map(|project| project.required())
        .unwrap_or_default();
    let mut all: Vec<(Trials, Measured)> = Vec::new();
    for number in 1..=record.results.len() {
        let trials = Trials::of(execution, record, number);
        let judge = Judge {
            service,
            sides,
            trials: &trials,
            settings,
            batch: Batch::of(service),
        };
        let mut measured = check::measure(&judge)?;
        measured.is_required = trials
            .check
            .name
            .as_ref()
            .is_some_and(|name| required.contains(name));
        measured.judged.held_out = held_out.run(&judge, &measured)?;
        all.push((trials, measured));
    }
    let is_passing = (all.iter()).all(|(_, one)| one.judged.method != Method::NotPassing);
    let mut judgement = Judgement {
        terms: settings.terms(),
        cleared: cleared(sides, &all)?,
        ..Judgement::default()
    };
    // A check of the author's own could be made to notice anything.
    let tests = |one: &Measured| {
        matches!(one.judged.method, Method::ByName | Method::ByPath)
            && (one.is_required || required.is_empty())
    };
    let testing: Vec<_> = (all.iter().filter(|(_, one)| tests(one)))
        .map(|(trials, _)| trials)
        .collect();
    if is_passing && !testing.is_empty() {
        let batch = Batch::of(service).within(settings.mutant_time);
        (judgement.lines, judgement.lines_not_tried) =
            challenge_lines(sides, &testing, settings.challenge_lines, batch)?;
    }
    if let Some(first) = testing.first() {
        judgement.concerns = sides.signs_of_testing(first.number);
    }
    for (_, measured) in all {
        judgement.checks.push(measured.judged);
        judgement.concerns.extend(measured.concerns);
        judgement.followed.extend(measured.followed);
        judgement.new_tests.extend(measured.new_tests);
    }
    judgement.followed.truncate(MAX_LISTED);
    judgement.new_tests.truncate(MAX_LISTED);
    bound(&mut judgement.concerns);
    Ok(judgement)
}

/// Past the limit, one concern for each kind and check stands for the rest.
fn bound(concerns: &mut Vec<Concern>) {
    let mut rest = concerns.split_off(concerns.len().min(MAX_CONCERNS));
    rest.sort_by_key(|concern| (concern.kind, concern.check));
    let groups = rest.chunk_by(|a, b| (a.kind, a.check) == (b.kind, b.check));
    concerns.extend(groups.map(|group| Concern {
        test: format!(
            "{} and {}",
            group[0].test,
            text::count(group.len() - 1, "more test")
        ),
        ..group[0].clone()
    }));
    for concern in concerns.iter_mut().skip(MAX_CONCERNS_WITH_TEXT) {
        concern.mutant = None;
        for excerpt in [&mut concern.old, &mut concern.new].into_iter().flatten() {
            excerpt.text = "…".to_owned();
        }
    }
}
