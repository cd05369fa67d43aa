//! Every route of the API. The router and the OpenAPI document are both made from this table.

use std::num::{NonZeroU32, NonZeroUsize};

use axum::http::StatusCode;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::call::{Call, Reply};
use super::reply;
use crate::model::{Action, Digest, Error, InputCode, Result, Review};
use crate::service::hosted::pulls::{NewRepository, Pulls, Registry};
use crate::service::hosted::{RunOrder, Submission, TokenKeeper as _, TokenOrder};
use crate::service::judging::GateQuestion;
use crate::service::ranges::HoldOrder;
use crate::service::{Api as _, ListQuery, Report, Service};

const MAX_LIST: u32 = 1000;

pub struct Route {
    /// Beneath the team, unless it begins with a slash.
    pub path: &'static str,
    pub input: Input,
    pub output: Output,
    pub summary: &'static str,
    /// What the caller must be allowed to do. A request may narrow that further.
    pub action: Action,
    pub parameters: &'static [Parameter],
    pub answer: fn(&mut Call) -> Result<Reply>,
}

pub enum Input {
    Get,
    Nothing,
    Json(fn(&mut SchemaGenerator) -> Schema),
    Upload,
}

pub enum Output {
    Document,
    /// A request's result.
    Result,
    Bytes,
}

/// A name, a type and a description.
type Parameter = (&'static str, Kind, &'static str);

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Number,
    Flag,
}

impl Route {
    const fn with(self, parameters: &'static [Parameter]) -> Self {
        Self { parameters, ..self }
    }

    const fn giving(self, output: Output) -> Self {
        Self { output, ..self }
    }

    pub fn full_path(&self) -> String {
        if self.path.starts_with('/') {
            format!("/api/v1{}", self.path)
        } else {
            format!("/api/v1/teams/{{team}}/{}", self.path)
        }
    }

    pub fn is_post(&self) -> bool {
        !matches!(self.input, Input::Get)
    }
}

/// Declares a body with a few fields.
macro_rules! body {
    ($name:ident { $($fields:tt)+ }) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        struct $name { $($fields)+ }
    };
}

body!(Ids { #[schemars(with = "Vec<String>")] ids: Vec<Digest> });
body!(Expectation { text: String });
body!(Withdrawal { reason: String });
body!(Acceptance {
    reason: String,
    #[serde(default)]
    overrule: bool
});
body!(Revocation { which: String });
body!(Challenge { budget: Option<NonZeroUsize> });
body!(Extension { task: String, by: Option<NonZeroU32>, reason: Option<String> });

const WAIT: Parameter = ("wait", Kind::Number, "Seconds to wait for it, 60 at most.");

fn document(answer: Result<impl Serialize>) -> Result<Reply> {
    Ok(Reply::Done(reply::json(StatusCode::OK, &answer?)))
}

fn result(report: Result<Report>, only: Option<usize>) -> Result<Reply> {
    Ok(Reply::Result {
        report: Box::new(report?),
        status: StatusCode::OK,
        only,
    })
}

const fn route(
    path: &'static str,
    input: Input,
    action: Action,
    summary: &'static str,
    answer: fn(&mut Call) -> Result<Reply>,
) -> Route {
    Route {
        path,
        input,
        output: Output::Document,
        summary,
        action,
        parameters: &[],
        answer,
    }
}

const LIST: &[Parameter] = &[
    ("outcome", Kind::Text, "Of any of its checks."),
    ("verdict", Kind::Text, "pass, fail or inconclusive."),
    (
        "since",
        Kind::Text,
        "Created at or after this time, in RFC 3339.",
    ),
    ("until", Kind::Text, "Created before this time."),
    ("requester", Kind::Text, "A member's name."),
    ("snapshot", Kind::Text, "The start of an id."),
    ("commit", Kind::Text, "The start of an id."),
    ("before", Kind::Text, "The `next` of the page before."),
    ("limit", Kind::Number, "50 by default, and 1000 at most."),
];

const LOG: &[Parameter] = &[
    ("check", Kind::Number, "Numbered from 1."),
    ("setup", Kind::Flag, "The setup steps' log instead."),
    ("base", Kind::Flag, "The check's run on the base."),
    ("held_out", Kind::Flag, "The held-out tests, and their run."),
    ("stream", Kind::Text, "stdout or stderr."),
    ("grep", Kind::Text, "Only the lines that match."),
    ("tail", Kind::Number, "Start this many lines from the end."),
    ("offset", Kind::Number, "The `next` of the page before."),
    (
        "limit",
        Kind::Number,
        "Bytes: 64 KiB by default, and 1 MiB at most.",
    ),
];

#[rustfmt::skip]
pub static ROUTES: &[Route] = &[
    route("/me", Input::Get, Action::Look, "The token's team, name and roles, and the team's policy.", |call| {
        document(Ok(call.caller.standing()))
    }),

    route("key", Input::Get, Action::Look, "The public key.", |call| {
        document(call.caller.allowed(Action::Look)?.public_key(call.given("all")?.unwrap_or(false)))
    })
    .with(&[("all", Kind::Flag, "Earlier keys too.")]),

    route("tokens", Input::Get, Action::Audit, "The team's tokens, without their secrets.", |call| {
        document(call.caller.list_tokens())
    }),

    route("tokens", Input::Json(TokenOrder::json_schema), Action::Administer,
        "Make a token. Only this answer holds its secret. What it does also counts as done by the caller.", |call| {
        document(call.caller.create_token(call.json()?))
    }),

    route("tokens/revoke", Input::Json(Revocation::json_schema), Action::Administer,
        "Revoke the token with this id, or all of those with this name or address.", |call| {
        document(call.caller.revoke_tokens(&call.json::<Revocation>()?.which))
    }),

    route("ledger/changes", Input::Get, Action::Audit, "The administrative changes in the team's ledger, oldest first.", |call| {
        document(call.caller.allowed(Action::Audit)?.changes(&call.query()?))
    })
    .with(&[
        ("subject", Kind::Text, "token, policy, access, repository, hold, key or ledger."),
        ("after", Kind::Number, "The `next` of the page before."),
        ("limit", Kind::Number, "200 by default, and 1000 at most."),
    ]),

    route("events", Input::Get, Action::Look,
        "The caller's own events. With `Accept: text/event-stream` it is a stream, which `Last-Event-ID` resumes.", events)
    .with(&[("after", Kind::Number, "The id of the last event seen."), WAIT]),

    route("objects/missing", Input::Json(Ids::json_schema), Action::Gate, "Which of these objects the team's store lacks.", |call| {
        document(call.caller.missing_objects(call.json::<Ids>()?.ids).map(|missing| json!({ "missing": missing })))
    }),

    route("snapshots", Input::Upload, Action::Ask, "Upload a snapshot: a tar, or a client's pack of new objects.", upload)
    .with(&[("base", Kind::Flag, "It is only a base, and replaces no earlier upload's description.")]),

    route("requests", Input::Json(Submission::json_schema), Action::Ask,
        "Make a request, and queue it. The same `Idempotency-Key` always gives the same request.", submit)
    .with(&[WAIT])
    .giving(Output::Result),

    route("requests", Input::Get, Action::Read, "The team's requests, latest first.", list)
    .with(LIST),

    route("requests/{id}", Input::Get, Action::ReadResult, "A request's result.", |call| {
        result(call.caller.result(&call.id()?), call.given("check")?)
    })
    .with(&[WAIT, ("check", Kind::Number, "Wait only for this check.")])
    .giving(Output::Result),

    route("requests/{id}/run", Input::Json(RunOrder::json_schema), Action::Run, "Queue what has not run.", |call| {
        let order: RunOrder = call.json()?;
        result(call.caller.run(Action::Run, &call.id()?, &order), order.check)
    })
    .with(&[WAIT])
    .giving(Output::Result),

    route("requests/{id}/checks/{index}/run", Input::Nothing, Action::RunOneCheck, "Queue one declared check, unless it has started.", |call| {
        let order = RunOrder { check: Some(call.path("index")?), ..RunOrder::default() };
        result(call.caller.run(Action::RunOneCheck, &call.id()?, &order), order.check)
    })
    .with(&[WAIT])
    .giving(Output::Result),

    route("requests/{id}/cancel", Input::Nothing, Action::Cancel, "Stop the running checks, and cancel the rest.", |call| {
        document(call.on(Action::Cancel, Service::cancel))
    })
    .giving(Output::Result),

    route("requests/{id}/approve", Input::Nothing, Action::Permit, "Permit a request that the policy holds back.", |call| {
        document(call.caller.approve(&call.id()?))
    })
    .giving(Output::Result),

    route("requests/{id}/log", Input::Get, Action::Read, "A page of a check's output.", |call| {
        document(call.on(Action::Read, |service, id| service.log_page(id, &call.query()?)))
    })
    .with(LOG),

    route("requests/{id}/diff", Input::Get, Action::Read, "The change against its base.", |call| {
        document(call.on(Action::Read, |service, id| service.diff(id, false)))
    }),

    route("requests/{id}/file", Input::Get, Action::Read, "A file's text, or a folder's entries.", |call| {
        let path = call.given("path")?.unwrap_or_default();
        let from_base = call.given("base")?.unwrap_or(false);
        document(call.on(Action::Read, |service, id| service.read_file(id, &path, from_base)))
    })
    .with(&[("path", Kind::Text, "From the root of the tree."), ("base", Kind::Flag, "As the base has it.")]),

    route("requests/{id}/artifacts/{sha256}", Input::Get, Action::Read, "An artifact's bytes.", |call| {
        let file = call.on(Action::Read, |service, id| service.inspector()?.open_artifact(id, call.path("sha256")?))?;
        Ok(Reply::Done(reply::download(file, "artifact")))
    })
    .giving(Output::Bytes),

    route("requests/{id}/bundle", Input::Get, Action::Read, "The receipt's bundle, each file in base64.", |call| {
        document(call.caller.bundle(&call.id()?, call.given("with_source")?.unwrap_or(false)))
    })
    .with(&[("with_source", Kind::Flag, "Add the source.")]),

    route("requests/{id}/reviews", Input::Json(Review::json_schema), Action::Review, "Submit a review.", |call| {
        document(call.on(Action::Review, |service, id| service.submit_review(id, call.json()?)))
    })
    .giving(Output::Result),

    route("requests/{id}/expectation", Input::Json(Expectation::json_schema), Action::Review, "Record what a reviewer expects.", |call| {
        document(call.on(Action::Review, |service, id| service.record_expectation(id, &call.json::<Expectation>()?.text)))
    })
    .giving(Output::Result),

    route("requests/{id}/withdrawal", Input::Json(Withdrawal::json_schema), Action::Review, "Take back one's own reviews.", |call| {
        document(call.on(Action::Review, |service, id| service.withdraw_review(id, &call.json::<Withdrawal>()?.reason)))
    })
    .giving(Output::Result),

    route("requests/{id}/accept", Input::Json(Acceptance::json_schema), Action::Permit, "Record a sign-off or a waiver.", |call| {
        let Acceptance { reason, overrule } = call.json()?;
        document(call.caller.accept(&call.id()?, &reason, overrule))
    })
    .giving(Output::Result),

    route("requests/{id}/challenge", Input::Json(Challenge::json_schema), Action::Challenge, "List what no check notices. It answers when it is done.", |call| {
        document(call.caller.challenge(&call.id()?, call.json::<Challenge>()?.budget))
    }),

    route("requests/{id}/judge", Input::Nothing, Action::Challenge, "Measure the change against its base, once. It answers when it is done.", |call| {
        document(call.caller.judge(&call.id()?))
    })
    .giving(Output::Result),

    route("repositories", Input::Json(NewRepository::json_schema), Action::Administer, "Register a repository. The answer has its webhook's address and secret.", |call| {
        document(Registry(&call.caller).add(call.json()?))
    }),

    route("repositories", Input::Get, Action::Read, "The team's repositories.", |call| {
        document(Registry(&call.caller).list())
    }),

    route("repositories/{name}/remove", Input::Nothing, Action::Administer, "Stop watching a repository, and forget its login.", |call| {
        document(Registry(&call.caller).remove(&call.path::<String>("name")?))
    }),

    route("pulls", Input::Get, Action::Read, "The open pull requests, each with its commits' statuses.", |call| {
        document(Pulls(&call.caller).open())
    }),

    route("inbox", Input::Get, Action::Read, "What waits for the caller's decision.", |call| {
        document(Pulls(&call.caller).inbox())
    }),

    route("repositories/{name}/pulls/{index}", Input::Get, Action::Read, "One pull request, by its number.", |call| {
        document(Pulls(&call.caller).find(&call.path::<String>("name")?, call.path("index")?))
    }),

    route("repositories/{name}/pulls/{index}/again", Input::Nothing, Action::Read,
        "Run a head again that failed or could not run. It takes a requester or an approver.", |call| {
        document(Pulls(&call.caller).run_again(&call.path::<String>("name")?, call.path("index")?))
    }),

    route("tasks/extend", Input::Json(Extension::json_schema), Action::Permit, "Allow a task more attempts.", |call| {
        let Extension { task, by, reason } = call.json()?;
        document(call.caller.allowed(Action::Permit)?.extend_task(&task, by.unwrap_or(NonZeroU32::MIN), reason))
    }),

    route("gate", Input::Json(GateQuestion::json_schema), Action::Gate, "Whether a snapshot has the evidence that its base asks for.", |call| {
        document(call.caller.gate_on_stored(&call.json()?))
    }),

    route("gate/enclosed", Input::Upload, Action::Gate, "The same, for two trees that are sent along and not kept.", |call| {
        let file = call.take_upload()?;
        document(call.caller.gate_on_enclosed(file))
    }),

    route("audits", Input::Upload, Action::Audit,
        "Export a range, as a tar. The body is a line of JSON with `range`, `since`, `until` and `repository`; a client may add git's objects.", |call| {
        let upload = call.take_upload()?;
        Ok(Reply::Done(reply::download(call.caller.export_range(upload)?, "audit.tar")))
    })
    .giving(Output::Bytes),

    route("holds", Input::Upload, Action::Audit, "Keep a range's evidence. The body is as for an export, with `name` and `reason`.", |call| {
        let upload = call.take_upload()?;
        document(call.caller.place_hold(upload))
    }),

    route("holds", Input::Get, Action::Audit, "The holds on the team's evidence.", |call| {
        document(call.caller.allowed(Action::Audit)?.holds())
    }),

    route("holds/lift", Input::Json(HoldOrder::json_schema), Action::Audit, "Lift a hold. It takes whoever placed it, or an admin.", |call| {
        document(call.caller.lift_hold(&call.json()?))
    }),

    route("ledger/checkpoint", Input::Get, Action::Read, "A signed checkpoint of the team's ledger.", |call| {
        document(call.caller.allowed(Action::Read)?.checkpoint())
    }),
];

fn events(call: &mut Call) -> Result<Reply> {
    let resumed = call
        .header("last-event-id")
        .map(|id| id.trim().parse())
        .transpose()
        .map_err(|_| {
            Error::invalid(
                InputCode::Usage,
                "Last-Event-ID is not a number.",
                "Send the id of the last event seen.",
            )
        })?;
    let as_stream = call
        .header("accept")
        .is_some_and(|accept| accept.contains("text/event-stream"));
    Ok(Reply::Events {
        after: resumed.or(call.given("after")?).unwrap_or(0),
        as_stream,
    })
}

fn upload(call: &mut Call) -> Result<Reply> {
    let is_tar = call
        .header("content-type")
        .is_some_and(|kind| kind.contains("tar") || kind.contains("gzip"));
    let file = call.take_upload()?;
    Ok(Reply::Done(reply::json(
        StatusCode::CREATED,
        &call
            .caller
            .receive(file, is_tar, call.given("base")?.unwrap_or(false))?,
    )))
}

fn submit(call: &mut Call) -> Result<Reply> {
    let report = Box::new(
        call.caller
            .submit(call.json()?, call.header("idempotency-key"))?,
    );
    Ok(Reply::Result {
        status: if report.reused {
            StatusCode::OK
        } else {
            StatusCode::CREATED
        },
        report,
        only: None,
    })
}

fn list(call: &mut Call) -> Result<Reply> {
    document(call.caller.allowed(Action::Read)?.list(&ListQuery {
        filter: call.query()?,
        before: call.given("before")?,
        limit: call.given("limit")?.unwrap_or(50).min(MAX_LIST),
    }))
}
