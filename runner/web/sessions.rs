//! Signing in with a token. The browser keeps only a random name for the session, which a restart ends.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Extension;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse as _, Redirect, Response};
use maud::html;

use super::layout;
use crate::http::server::{Shared, blocking};
use crate::http::{body, reply};
use crate::machine;
use crate::machine::locked;
use crate::model::{Digest, Size};
use crate::service::hosted::Caller;

const COOKIE: &str = "proctor_session";
const LIFE: Duration = Duration::from_secs(12 * 3600);
const MAX_FOR_A_TOKEN: usize = 20;

/// From the digest of a session's name to the digest of its token, and its start.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Digest, (Digest, Instant)>>);

fn session_of(headers: &HeaderMap) -> Option<Digest> {
    let mut cookies = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(';'));
    cookies
        .find_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='))
        .map(Digest::of)
}

impl Sessions {
    pub fn token_of(&self, headers: &HeaderMap) -> Option<Digest> {
        locked(&self.0)
            .get(&session_of(headers)?)
            .filter(|(_, started)| started.elapsed() < LIFE)
            .map(|(token, _)| *token)
    }

    fn begin(&self, name: &str, token: Digest) {
        let mut all = locked(&self.0);
        let is_crowded =
            all.values().filter(|(known, _)| *known == token).count() >= MAX_FOR_A_TOKEN;
        all.retain(|_, (known, started)| {
            started.elapsed() < LIFE && !(is_crowded && *known == token)
        });
        all.insert(Digest::of(name), (token, Instant::now()));
    }
}

/// `next` is the page to go on to.
pub fn form(status: StatusCode, next: &str, problem: Option<&str>) -> Response {
    let content = html! {
        form.sign-in method="post" action="/sign-in" {
            h1 { "Sign in" }
            @if let Some(problem) = problem { p.bad role="alert" { (problem) } }
            input type="hidden" name="next" value=(next);
            label { "Token" input type="password" name="token" required autofocus autocomplete="current-password"; }
            button.primary { "Sign in" }
            p.faint { "The server's operator makes one with " code { "proctor token create" } "." }
        }
    };
    (status, layout::page("Sign in", None, content)).into_response()
}

pub async fn sign_in(
    State(server): State<Shared>,
    Extension(sessions): Extension<Arc<Sessions>>,
    request: Request,
) -> Response {
    let (parts, sent) = request.into_parts();
    let mut encoded = b"/?".to_vec();
    let is_received = body::receive(sent, Size(4096), &mut encoded).await.is_ok();
    let uri = axum::http::Uri::try_from(encoded)
        .ok()
        .filter(|_| is_received);
    let fields: HashMap<String, String> = uri
        .and_then(|uri| Query::try_from_uri(&uri).ok())
        .map(|fields| fields.0)
        .unwrap_or_default();
    // Only a page of this server, so that no link can send someone elsewhere.
    let is_a_page = |next: &&String| {
        next.starts_with("/teams/")
            && next
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"/-_.".contains(&byte))
            && !next.contains("//")
    };
    let next = fields
        .get("next")
        .filter(is_a_page)
        .map_or("/", String::as_str);
    let host = server.host.clone();
    let token = Digest::of(fields.get("token").map_or("", |token| token.trim()));
    match blocking(move || Caller::new(host, Some(token)).and_then(|_| machine::random::<32>()))
        .await
    {
        Ok(name) => {
            let name = hex::encode(name);
            sessions.begin(&name, token);
            let is_secure = parts
                .headers
                .get(header::ORIGIN)
                .is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
            let cookie = format!(
                "{COOKIE}={name}; Path=/; HttpOnly; SameSite=Lax{}",
                if is_secure { "; Secure" } else { "" }
            );
            ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
        }
        Err(error) => {
            let (status, problem) = reply::status_and_problem(&error, &server.host);
            form(status, next, Some(&problem.message))
        }
    }
}

pub async fn sign_out(
    Extension(sessions): Extension<Arc<Sessions>>,
    headers: HeaderMap,
) -> Response {
    session_of(&headers).and_then(|session| locked(&sessions.0).remove(&session));
    (
        [(header::SET_COOKIE, format!("{COOKIE}=; Path=/; Max-Age=0"))],
        Redirect::to("/"),
    )
        .into_response()
}
