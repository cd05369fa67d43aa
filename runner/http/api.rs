//! Answering one call to a route: who is calling, may they, what did they send, and the wait for a result.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts as _, Path, Query, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::{get, post};
use serde_json::{Map, Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, timeout_at};

use super::call::{Call, LOOK_AGAIN, Reply, bearer_token, invalid};
use super::routes::{Input, Kind, ROUTES, Route};
use super::server::{Shared, blocking};
use super::{body, events, reply};
use crate::model::{Result, Size, exit_status};
use crate::service::Report;
use crate::service::hosted::{Caller, News};

const MAX_JSON: Size = Size(4 << 20);
pub const MAX_WAIT_SECONDS: u64 = 60;

pub fn router() -> Router<Shared> {
    ROUTES.iter().fold(Router::new(), |router, route| {
        let handler = async move |State(server): State<Shared>, request: Request| {
            let mut member = None;
            let answered = answer(&server, route, request, &mut member).await;
            let mut response = answered.unwrap_or_else(|error| match &member {
                Some(member) => reply::error(&error.on_server(&member.team), &server.host),
                None => reply::error(&error, &server.host),
            });
            member.map(|member| response.extensions_mut().insert(member));
            response
        };
        router.route(
            &route.full_path(),
            if route.is_post() {
                post(handler)
            } else {
                get(handler)
            },
        )
    })
}

/// Nothing of the body is read before the caller is known to be allowed.
async fn answer(
    server: &Shared,
    route: &'static Route,
    request: Request,
    member: &mut Option<crate::model::Member>,
) -> Result<Response> {
    let (mut parts, sent) = request.into_parts();
    let token = bearer_token(&parts.headers);
    let caller = Arc::new(server.caller(token).await?);
    *member = Some(caller.member.clone());

    let path = Path::<HashMap<String, String>>::from_request_parts(&mut parts, &()).await;
    let path = path.map_err(|_| invalid("The path is not UTF-8."))?.0;
    path.get("team")
        .map_or(Ok(()), |team| caller.check_team(team))?;
    caller.allowed(route.action)?;
    let query = typed_query(&parts, route)?;
    let mut call = Call {
        caller: caller.clone(),
        path,
        query,
        headers: parts.headers,
        body: Vec::new(),
        upload: None,
    };
    let deadline = Instant::now()
        + Duration::from_secs(call.given("wait")?.unwrap_or(0).min(MAX_WAIT_SECONDS));
    receive(&mut call, route, sent).await?;

    let news = server.host.news();
    match blocking(move || (route.answer)(&mut call)).await? {
        Reply::Done(response) => Ok(response),
        Reply::Events {
            after,
            as_stream: true,
        } => Ok(events::stream(server.clone(), token, after, news)),
        Reply::Events {
            after,
            as_stream: false,
        } => events::page(server, caller, after, deadline, news).await,
        Reply::Result { report, .. } if report.exit_status == exit_status::REFUSED => {
            let mut document = json!(report);
            document["error"] = json!(report.blocker);
            Ok(reply::json(
                if report.id.is_some() {
                    StatusCode::CONFLICT
                } else {
                    StatusCode::UNPROCESSABLE_ENTITY
                },
                &document,
            ))
        }
        Reply::Result {
            report,
            status,
            only,
        } => Ok(reply::json(
            status,
            &wait(server, caller, *report, only, deadline, news).await?,
        )),
    }
}

fn typed_query(parts: &Parts, route: &Route) -> Result<Map<String, Value>> {
    let pairs = Query::<Vec<(String, String)>>::try_from_uri(&parts.uri)
        .map_err(|_| invalid("The query is malformed."))?;
    let typed = pairs.0.into_iter().map(|(name, text)| {
        let value = match route
            .parameters
            .iter()
            .find(|parameter| parameter.0 == name)
            .map(|parameter| parameter.1)
        {
            None => return Err(invalid(format!("This route has no parameter `{name}`."))),
            Some(Kind::Text) => Some(text.into()),
            Some(Kind::Number) => text.parse::<u32>().ok().map(Value::from),
            Some(Kind::Flag) => text.parse::<bool>().ok().map(Value::from),
        };
        Ok((
            name.clone(),
            value.ok_or_else(|| invalid(format!("The parameter `{name}` is not of its type.")))?,
        ))
    });
    typed.collect()
}

async fn receive(call: &mut Call, route: &Route, sent: Body) -> Result<()> {
    match route.input {
        Input::Get => Ok(()),
        Input::Json(_) => body::receive(sent, MAX_JSON, &mut call.body).await,
        Input::Nothing => {
            body::receive(sent, MAX_JSON, &mut call.body).await?;
            let is_empty = call
                .json::<Map<String, Value>>()
                .is_ok_and(|fields| fields.is_empty());
            is_empty
                .then_some(())
                .ok_or_else(|| invalid("This route takes no body."))
        }
        Input::Upload => {
            let (file, limit) = call.caller.room_for_upload()?;
            body::receive(sent, limit, call.upload.insert(file)).await
        }
    }
}

async fn wait(
    server: &Shared,
    caller: Arc<Caller>,
    mut report: Report,
    only: Option<usize>,
    deadline: Instant,
    mut news: Receiver<News>,
) -> Result<Report> {
    let may_change = || {
        Instant::now() < deadline && !(server.host.is_draining() && server.host.load().running == 0)
    };
    while let Some(id) = report
        .id
        .filter(|_| !report.is_at_rest(only) && may_change())
    {
        let heard = async { while news.recv().await.is_ok_and(|news| news.request != id) {} };
        let _ = timeout_at(deadline.min(Instant::now() + LOOK_AGAIN), heard).await;
        let caller = caller.clone();
        report = Report {
            reused: report.reused,
            ..blocking(move || caller.result(&id.into())).await?
        };
    }
    Ok(report)
}
