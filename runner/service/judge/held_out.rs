//! Tests that authors cannot read. Only whether they passed leaves this file; the rest goes to a log of its own.

use std::collections::BTreeMap;
use std::path::Path;

use super::check::Measured;
use super::library::MAX_FILE_SIZE;
use super::runs::Judge;
use super::trials::Tree;
use crate::evidence::{Inventory, Suite, wrong_values_in};
use crate::model::{
    BlockerCode, Digest, Error, HeldOut, InputCode, Method, Request, Result, Stream,
};
use crate::policy::Policy;
use crate::service::capturing::{Source, Staged};
use crate::service::executing::{derive, held_out_log};
use crate::service::steps::Service;
use crate::snapshot::{Files, Location};

/// The stored tree of each check that has some, by the check's number. No capture names it, so nobody can ask for it.
pub struct HeldOutTests(BTreeMap<usize, Digest>);

impl HeldOutTests {
    pub fn of(service: &Service, request: &Request) -> Result<Self> {
        let settings = Policy::as_admitted(&request.policy).settings.judging;
        let mut trees = BTreeMap::new();
        for (number, check) in (1..).zip(&request.checks) {
            let Some(folder) = settings.held_out_for(check) else {
                continue;
            };
            if service.actor.is_member() && request.judging.task.is_none() {
                let message = "Held-out tests answer only within a task's budget, and the request has no task.";
                return Err(Error::invalid(
                    InputCode::Usage,
                    message,
                    "Run `proctor judge`.",
                ));
            }
            let stored = || {
                let staged = stage_folder(service, service.policies().governing(request)?, folder)?;
                staged.store_objects(false)?;
                Ok(staged.capture.snapshot.id)
            };
            let tree = stored().map_err(|cause: Error| {
                let label = check.label();
                let remedy =
                    "Set `judging.held_out` to the absolute path of a folder that holds them.";
                let cause = if service.actor.is_member() {
                    tracing::error!(folder, %cause, "held-out tests cannot be read");
                    "The server's log says why.".to_owned()
                } else {
                    cause.to_string()
                };
                let message = format!("The held-out tests of `{label}` cannot be read. {cause}");
                Error::refused(BlockerCode::PolicyDenied, message, remedy)
            })?;
            trees.insert(number, tree);
        }
        Ok(Self(trees))
    }

    pub fn version(&self, number: usize) -> Option<Digest> {
        self.0.get(&number).copied().map(version_of)
    }

    pub fn run(&self, judge: &Judge, measured: &Measured) -> Result<Option<HeldOut>> {
        let Judge { sides, trials, .. } = judge;
        let is_due = !matches!(
            measured.judged.method,
            Method::NotPassing | Method::Unaffected
        );
        let (Some(&tests), Some(version), true) = (
            self.0.get(&trials.number),
            self.version(trials.number),
            is_due,
        ) else {
            return Ok(None);
        };
        trials.announce("running the held-out tests");
        let store = trials.execution.invoker.store;
        let tests = Files::Stored(&store.objects, tests);
        let files = tests.matching(&["*".to_owned()])?;
        // The base's settings and helpers, unless the change means to break its tests.
        let ground = if measured.passes_base_tests {
            sides.with_base_tests()?
        } else {
            sides.change
        };
        let edits = files
            .iter()
            .map(|(path, entry)| (path.clone(), Some(*entry)));
        let tree = ground.with_id(derive(
            trials.execution,
            ground.id(),
            edits.collect(),
            BTreeMap::new(),
        )?);
        let log = held_out_log(trials.number);
        let run = trials.logged(tree, log)?;

        let suite = sides.library.suite_of_tests(&files)?;
        let visible = sides.library.suite(ground.id())?;
        let fault = if !have_all_passed(&suite, &visible, &run, measured) {
            ", in which not all of these were seen to pass"
        } else if run.is_passing() && pass_with_wrong_values(judge, &suite, tree)? {
            ", though one of these also passes when it expects a wrong value"
        } else {
            ""
        };

        let log = || store.log(trials.request.id, log);
        let output = log().read_from(0).unwrap_or_default();
        log().remove();
        let mut writer = log().writer(trials.execution.terms.policy.settings.limits.output);
        for (path, _) in &files {
            writer.push(Stream::Stdout, format!("==> {path} <==\n").as_bytes());
            writer.push(
                Stream::Stdout,
                &tests.small_file(path, MAX_FILE_SIZE)?.unwrap_or_default(),
            );
        }
        writer.push(
            Stream::Stdout,
            format!("\n==> the output{fault} <==\n").as_bytes(),
        );
        writer.push(Stream::Stdout, &output);
        writer.finish();
        let passed = run.is_passing() && fault.is_empty();
        Ok(Some(HeldOut { version, passed }))
    }
}

/// A visible test of the same name must not pass in its stead.
fn have_all_passed(hidden: &Suite, visible: &Suite, run: &Inventory, measured: &Measured) -> bool {
    let passes = |run: &Inventory, is_counted: &dyn Fn(&str) -> bool| {
        let names = hidden
            .locate_all(run.passes().filter(|name| is_counted(name)))
            .by_test;
        let count = |names: Vec<&str>| names.iter().map(|name| run.tally(name).passed).sum();
        BTreeMap::<_, u64>::from_iter(names.into_iter().map(|(id, names)| (id, count(names))))
    };
    let is_replaced = |name: &str| {
        (visible.locate(name)).is_some_and(|id| hidden.files.contains_key(visible.path(id)))
    };
    let without = passes(&measured.passing_run, &|name| !is_replaced(name));
    let with = passes(run, &|_| true);
    let mut own = hidden
        .ids()
        .filter(|&id| !hidden.test(id).is_doc)
        .peekable();
    match run.is_named() && own.peek().is_some() {
        true => own.all(|id| with.get(&id) > without.get(&id)),
        false => has_more_tests(run, measured),
    }
}

/// Code can answer every input that it does not know with a value that equals anything. The base is the control.
fn pass_with_wrong_values(judge: &Judge, hidden: &Suite, tree: Tree) -> Result<bool> {
    let Judge { sides, trials, .. } = judge;
    let is_due = sides.has_new_code && judge.settings.mutants > 0;
    let rounds = wrong_values_in(hidden, &sides.changed_names());
    let Some(planted) = rounds.into_iter().next().filter(|_| is_due) else {
        return Ok(false);
    };
    let run = trials.seen(sides.with_texts(tree, planted.files.clone())?)?;
    let failing = hidden.locate_all(run.failures()).by_test;
    let mut survivors = hidden.locate_all(run.passes()).by_test;
    survivors.retain(|id, _| planted.tests.contains(id) && !failing.contains_key(id));
    if survivors.is_empty() {
        return Ok(false);
    }
    let control = trials.seen(sides.with_texts(sides.base, planted.files)?)?;
    let mut names = survivors.values().flatten();
    Ok(names.any(|name| control.tally(name).failed > 0))
}

/// With no counts, there is nothing but the exit code.
fn has_more_tests(run: &Inventory, measured: &Measured) -> bool {
    let counts = run.counts.as_ref().filter(|counts| !counts.partial);
    counts.is_none_or(|counts| {
        counts.passed > measured.judged.tests_on_base || !measured.passes_base_tests
    })
}

fn version_of(tree: Digest) -> Digest {
    Digest::of_json(&("held-out tests", tree))
}

/// As they are now, by the name of their check. `None` where they cannot be read.
pub fn held_out_versions(service: &Service, policy: &Policy) -> BTreeMap<String, Option<Digest>> {
    let version = |folder| {
        let staged = stage_folder(service, policy.clone(), folder).ok()?;
        Some(version_of(staged.capture.snapshot.id))
    };
    let folders = policy.settings.judging.held_out.iter();
    folders
        .map(|(name, folder)| (name.clone(), version(folder)))
        .collect()
}

fn stage_folder(service: &Service, policy: Policy, folder: &str) -> Result<Staged> {
    let unfit = |problem: &str| Error::invalid(InputCode::Path, format!("{folder} {problem}."), "");
    if !Path::new(folder).is_absolute() || !Path::new(folder).is_dir() {
        return Err(unfit("is not the absolute path of a folder"));
    }
    let terms = service.policies().strict_terms(policy)?;
    let location = Location::exactly(Path::new(folder))?;
    let staged = service
        .capturer(&terms)
        .stage(&location, &Source::Tree, &[])?;
    if staged.capture.snapshot.files == 0 {
        return Err(unfit("holds no file"));
    }
    Ok(staged)
}
