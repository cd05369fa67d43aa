//! Why a request's result may differ from the host's. It reads the logs beside the tree, and runs nothing.

mod log;
mod variables;

use serde::Serialize;

use super::api::Api;
use super::capturing::{Change, Source};
use super::reading::{ListQuery, LogQuery, Report};
use super::steps::Service;
use crate::model::{
    Applicability, Error, FindingCode, IdPrefix, InputCode, RequestId, Result, named_enum,
};
use crate::snapshot::Location;

/// Of each kind, for each check.
const MAX_DIFFERENCES: usize = 5;

named_enum! {
    DifferenceKind {
        Blocked = "blocked",
        RefusedWrite = "refused_write",
        FileLeftOut = "file_left_out",
        OutsideTree = "outside_tree",
        ToolMissing = "tool_missing",
        Network = "network",
        VariableMissing = "variable_missing",
        Other = "other",
        TreeChanged = "tree_changed",
    }
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    pub kind: DifferenceKind,
    pub check: Option<usize>,
    pub message: String,
    pub remedy: String,
}

#[derive(Serialize)]
pub struct Explanation {
    schema: &'static str,
    pub request: Option<RequestId>,
    /// The likeliest first.
    pub differences: Vec<Difference>,
}

impl Difference {
    fn new(kind: DifferenceKind, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            kind,
            check: None,
            message: message.into(),
            remedy: remedy.into(),
        }
    }
}

/// With no id, the latest request's. The host is this machine, and the tree is the one that the user stands in.
pub fn explain(service: &Service, api: &dyn Api, id: Option<IdPrefix>) -> Result<Explanation> {
    let id = id.map_or_else(|| latest(api), Ok)?;
    let report = api.show(&id)?;
    let context = &service.context;
    let location = Location::of(&context.folder)?;
    let terms = service.policies().chosen_terms(None, Change::default())?;
    let staged = service
        .capturer(&terms)
        .stage(&location, &Source::Tree, &[])?;

    let mut differences = stated_in(&report);
    let mut all_output = String::new();
    for check in report.checks.iter().filter(|check| check.has_run()) {
        let output = output_of(api, &id, check.index)?;
        let reading = log::Reading {
            report: &report,
            check,
            root: &location.root,
            files: staged.files(),
            host: &context.variables,
        };
        let mut found = reading.differences(&output);
        found.sort();
        found.dedup();
        for same in found.chunk_by_mut(|a, b| a.kind == b.kind) {
            same.iter_mut()
                .take(MAX_DIFFERENCES)
                .for_each(|one| one.check = Some(check.index));
        }
        differences.extend(found.into_iter().filter(|one| one.check.is_some()));
        all_output += &output;
    }
    if let Some(environment) = &report.environment {
        let read = variables::missing(
            &context.variables,
            &environment.variables,
            &staged,
            &all_output,
            &terms.secrets,
        );
        differences.extend(read?);
    }
    differences.sort();
    for Difference {
        message, remedy, ..
    } in &mut differences
    {
        *message = terms.secrets.redact(message);
        *remedy = terms.secrets.redact(remedy);
    }
    Ok(Explanation {
        schema: "proctor.explain/1",
        request: report.id,
        differences,
    })
}

fn latest(api: &dyn Api) -> Result<IdPrefix> {
    let query = ListQuery {
        filter: Default::default(),
        before: None,
        limit: 1,
    };
    let latest = api
        .list(&query)?
        .requests
        .pop()
        .map(|request| request.id.into());
    latest.ok_or_else(|| {
        Error::invalid(
            InputCode::NotFound,
            "There is no request to explain.",
            "Make one with `proctor run`.",
        )
    })
}

fn output_of(api: &dyn Api, id: &IdPrefix, check: usize) -> Result<String> {
    let mut query = LogQuery {
        check: Some(check),
        limit: Some(1 << 20),
        ..LogQuery::default()
    };
    let mut output = String::new();
    loop {
        let page = api.log_page(id, &query)?;
        output += &page.text;
        if page.next >= page.total {
            return Ok(output);
        }
        query.offset = Some(page.next);
    }
}

/// What the result itself already knows.
fn stated_in(report: &Report) -> Vec<Difference> {
    let mut differences = Vec::new();
    let mut blockers: Vec<_> = report
        .checks
        .iter()
        .filter_map(|check| check.blocker.as_ref())
        .collect();
    blockers.extend(&report.blocker);
    blockers.dedup();
    for blocker in blockers {
        differences.push(Difference::new(
            DifferenceKind::Blocked,
            &blocker.message,
            &blocker.remedy,
        ));
    }
    let causes = [
        FindingCode::CrlfLineEnds,
        FindingCode::CrossDevice,
        FindingCode::DependenciesMissing,
        FindingCode::FilesWithheld,
        FindingCode::OutOfDisk,
        FindingCode::OutOfMemory,
        FindingCode::SourceModified,
    ];
    for finding in report
        .findings
        .iter()
        .filter(|finding| causes.contains(&finding.code))
    {
        differences.push(Difference {
            check: finding.check,
            ..Difference::new(DifferenceKind::Other, &finding.message, "")
        });
    }
    if report.applicability == Applicability::Changed {
        let remedy = "See how with `proctor diff ID --live`, or run the checks again.";
        differences.push(Difference::new(
            DifferenceKind::TreeChanged,
            "The tree has changed since it was captured.",
            remedy,
        ));
    }
    differences
}
