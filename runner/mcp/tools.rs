//! The tools of each mode.

use std::time::{Duration, Instant};

use rmcp::model::{CallToolResult, ToolAnnotations};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Mode, Session, replies};
use crate::model::{CheckDraft, Error, IdPrefix, InputCode, RepoPath, Result, Review, Span, WorkspaceMode};
use crate::service::judging::CriterionDraft;
use crate::service::{Ask, LogQuery, Repeat, Report, parse_json};

/// How long a call waits for checks, which leaves time to answer.
const PATIENCE: Duration = Duration::from_secs(38);

pub struct Tool {
    pub name: &'static str,
    description: &'static str,
    only_reads: bool,
    schema: fn(&mut SchemaGenerator) -> Schema,
    pub call: fn(&Session, Value) -> Result<CallToolResult>,
}

impl Tool {
    pub fn describe(&self) -> rmcp::model::Tool {
        let mut generator =
            SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator();
        let mut schema = (self.schema)(&mut generator);
        let schema = schema.ensure_object();
        schema.entry("properties").or_insert(serde_json::json!({}));
        rmcp::model::Tool::new(self.name, self.description, schema.clone())
            .with_annotations(ToolAnnotations::new().read_only(self.only_reads).destructive(false).open_world(false))
    }
}

pub fn of(mode: &Mode) -> &'static [Tool] {
    match mode {
        Mode::Requester { .. } => &REQUESTER,
        Mode::Specialist(_) => &REVIEWER[..2],
        Mode::Reviewer(_) => &REVIEWER,
    }
}

static REQUESTER: [Tool; 4] = [
    Tool {
        name: "verify",
        description: "Capture the source as it is now, run checks on it once each in read-only sandboxes, and get a verdict with a signed receipt. If it is still running, call get_result with the id. Repeating a call joins the same run.",
        only_reads: false,
        schema: Verify::json_schema,
        call: verify,
    },
    Tool {
        name: "get_result",
        description: "A request's result. It waits up to 38 seconds for one that is running.",
        only_reads: true,
        schema: ById::json_schema,
        call: |session, arguments| {
            Ok(replies::result(
                &session.api.wait(&IdPrefix::parse(&read::<ById>(arguments)?.id)?, None, PATIENCE)?,
                "get_result",
            ))
        },
    },
    Tool {
        name: "read_log",
        description: "A page of a check's output. With no offset, its last lines.",
        only_reads: true,
        schema: ReadLog::json_schema,
        call: read_log,
    },
    Tool {
        name: "cancel",
        description: "Stop a request's running checks, and cancel the rest.",
        only_reads: false,
        schema: ById::json_schema,
        call: |session, arguments| {
            Ok(replies::result(&session.api.cancel(&IdPrefix::parse(&read::<ById>(arguments)?.id)?)?, "get_result"))
        },
    },
];

/// A specialist has the first two.
static REVIEWER: [Tool; 5] = [
    Tool {
        name: "read_request",
        description: "The request: its checks with their indexes and outcomes, its specification and its criteria.",
        only_reads: true,
        schema: Nothing::json_schema,
        call: |session, arguments| {
            read::<Nothing>(arguments).and_then(|_| Ok(replies::request(&session.api.show(session.request()?)?)))
        },
    },
    Tool {
        name: "run_check",
        description: "Run one declared check, exactly as declared. It runs once: a repeated call waits for that run, or returns its outcome.",
        only_reads: false,
        schema: RunCheck::json_schema,
        call: run_check,
    },
    Tool {
        name: "read_file",
        description: "A page of a captured file, or a folder's entries.",
        only_reads: true,
        schema: ReadFile::json_schema,
        call: read_file,
    },
    Tool {
        name: "read_diff",
        description: "A page of the change against its base.",
        only_reads: false,
        schema: ReadDiff::json_schema,
        call: read_diff,
    },
    Tool {
        name: "submit_review",
        description: "Sign and store your review. Judge every criterion in your scope, with evidence.",
        only_reads: false,
        schema: Review::json_schema,
        call: |session, arguments| {
            Ok(replies::result(&session.api.submit_review(session.request()?, read(arguments)?)?, "read_request"))
        },
    },
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ById {
    id: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct Verify {
    /// Each is `command [:: purpose [:: cwd [:: timeout]]]`. With none: those in proctor.toml, or else the detected one.
    #[serde(deserialize_with = "crate::model::checks_from_json")]
    #[schemars(with = "Vec<crate::model::WrittenCheck>")]
    checks: Vec<CheckDraft>,
    /// The same key always gives the same request.
    idempotency_key: Option<String>,
    /// Names of checks in proctor.toml.
    only: Vec<String>,
    /// Run anew, even if an identical request has a result. The receipt lists earlier attempts.
    again: bool,
    timeout: Option<Span>,
    /// overlay lets checks write anywhere, in a throwaway layer.
    #[schemars(with = "Option<String>", extend("enum" = ["read-only", "overlay", null]))]
    workspace: Option<WorkspaceMode>,
    image: Option<String>,
    /// The revision that the change started from.
    base: Option<String>,
    /// Also run each check on the base, where it must fail.
    fails_on_base: bool,
    must_change: bool,
    junit: Option<String>,
    min_tests: Option<u64>,
    criteria: Vec<CriterionDraft>,
    spec: Option<String>,
    /// Counts the request against this task's budget of attempts.
    task: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadLog {
    id: String,
    /// Numbered from 1.
    check: Option<usize>,
    /// Only the lines that match this regular expression.
    grep: Option<String>,
    tail: Option<usize>,
    /// In bytes. 0 is the start.
    offset: Option<usize>,
    /// The log of the setup step, or of the run on the base.
    #[serde(default)]
    setup: bool,
    #[serde(default)]
    base: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunCheck {
    /// Numbered from 1.
    index: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadFile {
    /// From the root of the tree, which is `.`.
    #[schemars(with = "String")]
    path: RepoPath,
    /// As the base has it.
    #[serde(default)]
    base: bool,
    #[serde(default)]
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadDiff {
    /// Only this file or folder.
    #[schemars(with = "Option<String>")]
    path: Option<RepoPath>,
    #[serde(default)]
    offset: usize,
    /// What you expect the change to do. A policy may ask for this before it shows the diff.
    expectation: Option<String>,
}

fn read<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    parse_json(&arguments.to_string(), "The arguments", InputCode::Usage)
}

impl Session {
    fn request(&self) -> Result<&IdPrefix> {
        match &self.mode {
            Mode::Specialist(id) | Mode::Reviewer(id) => Ok(id),
            Mode::Requester { .. } => {
                Err(Error::invalid(InputCode::Usage, "This mode is bound to no request.", "Use verify."))
            }
        }
    }
}

fn verify(session: &Session, arguments: Value) -> Result<CallToolResult> {
    let Verify {
        checks,
        idempotency_key,
        only,
        again,
        timeout,
        workspace,
        image,
        base,
        fails_on_base,
        must_change,
        junit,
        min_tests,
        criteria,
        spec,
        task,
    } = read(arguments)?;
    let ask = Ask {
        checks,
        only,
        timeout,
        workspace,
        image,
        base,
        fails_on_base,
        must_change,
        junit,
        min_tests,
        criteria,
        spec,
        task,
        ..Ask::default()
    };
    let (started, policy) =
        (Instant::now(), if let Mode::Requester { policy } = &session.mode { policy.as_deref() } else { None });
    let report = session.api.start(policy, &ask, &Repeat { again, key: idempotency_key })?;
    let report = match report.id {
        Some(id) => Report {
            reused: report.reused,
            ..session.api.wait(&id.into(), None, PATIENCE.saturating_sub(started.elapsed()))?
        },
        None => report,
    };
    Ok(replies::result(&report, "get_result"))
}

fn read_log(session: &Session, arguments: Value) -> Result<CallToolResult> {
    let ReadLog { id, check, grep, tail, offset, setup, base } = read(arguments)?;
    let query = LogQuery {
        check,
        grep,
        tail: tail.or(Some(100)),
        offset,
        setup,
        base,
        stream: None,
        limit: Some(replies::PAGE),
    };
    Ok(replies::log(&session.api.log_page(&IdPrefix::parse(&id)?, &query)?))
}

fn run_check(session: &Session, arguments: Value) -> Result<CallToolResult> {
    let (id, RunCheck { index }) = (session.request()?, read(arguments)?);
    session.api.start_check(id, index)?;
    Ok(replies::result(&session.api.wait(id, Some(index), PATIENCE)?, "run_check"))
}

fn read_file(session: &Session, arguments: Value) -> Result<CallToolResult> {
    let ReadFile { path, base, offset } = read(arguments)?;
    let file = session.api.read_file(session.request()?, &path, base)?;
    let heading = format!("{path}, in the {}", if file.from_base { "base" } else { "change" });
    Ok(replies::page(&heading, file.text.as_deref().unwrap_or("(binary or large)"), offset))
}

fn read_diff(session: &Session, arguments: Value) -> Result<CallToolResult> {
    let (id, ReadDiff { path, offset, expectation }) = (session.request()?, read(arguments)?);
    if let Some(expectation) = expectation {
        session.api.record_expectation(id, &expectation)?;
    }
    let diff = session.api.diff(id, false).map_err(|error| match error {
        Error::Refused(blocker) if blocker.remedy.contains("review expect") => Error::refused(
            blocker.code,
            blocker.message,
            "Read the base and the criteria, then call read_diff with `expectation`.",
        ),
        other => other,
    })?;
    let files = diff.changes.iter().filter(|file| path.as_ref().is_none_or(|path| file.path.is_within(path)));
    let text: String = files
        .map(|file| {
            format!(
                "{} {}\n{}",
                file.change,
                crate::model::plain::plain_line(&file.path),
                file.patch.as_deref().unwrap_or("(binary or large)\n")
            )
        })
        .collect();
    Ok(replies::page(&format!("{} changed", crate::model::text::count(diff.changes.len(), "file")), &text, offset))
}
