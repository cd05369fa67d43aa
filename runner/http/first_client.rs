//! The first release's client cannot read an answer that holds a code which it does not know. It gets the nearest one
//! that it does, with the same effect and the same message.

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, header};
use axum::middleware::Next;
use axum::response::Response;

/// Inside a JSON string, these quotes would be escaped.
const NEAREST: [(&str, &str); 14] = [
    (
        r#""kind":"gate_closed""#,
        r#""kind":"expectation","text":"The gate closed again.""#,
    ),
    (r#""kind":"control""#, r#""kind":"listed""#),
    (
        r#""kind":"judgement""#,
        r#""kind":"expectation","text":"A judgement, which a later client can show.""#,
    ),
    (
        r#""code":"judgement_required""#,
        r#""code":"challenge_required""#,
    ),
    (
        r#""code":"test_lost""#,
        r#""code":"protected_path_changed""#,
    ),
    (
        r#""code":"expectation_changed""#,
        r#""code":"protected_path_changed""#,
    ),
    (
        r#""code":"evidence_weakened""#,
        r#""code":"protected_path_changed""#,
    ),
    (
        r#""code":"held_out_failed""#,
        r#""code":"unsuccessful_attempt""#,
    ),
    (
        r#""code":"network_attempted""#,
        r#""code":"dependencies_missing""#,
    ),
    (r#""code":"runner_unfinished""#, r#""code":"too_few_tests""#),
    (
        r#""code":"flaky_tests""#,
        r#""code":"earlier_attempt_failed""#,
    ),
    (r#""code":"cross_device""#, r#""code":"write_refused""#),
    (r#""code":"empty_folders""#, r#""code":"ignored_files""#),
    (r#""result":"broken_build""#, r#""result":"not_measured""#),
];

pub async fn translate(request: Request, next: Next) -> Response {
    // It is known by its HTTP library's name. Later clients give their own.
    let is_first_client = begins(request.headers(), header::USER_AGENT, "ureq/");
    let response = next.run(request).await;
    if !is_first_client || !begins(response.headers(), header::CONTENT_TYPE, "application/json") {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    parts.headers.remove(header::CONTENT_LENGTH);
    let bytes = axum::body::to_bytes(body, usize::MAX)
        .await
        .unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes).into_owned();
    let text = NEAREST
        .iter()
        .fold(text, |text, (new, known)| text.replace(new, known));
    Response::from_parts(parts, text.into())
}

fn begins(headers: &HeaderMap, name: HeaderName, start: &str) -> bool {
    headers
        .get(name)
        .is_some_and(|value| value.as_bytes().starts_with(start.as_bytes()))
}
