//! `/graphql`, by `POST` or `GET`: one answer as JSON, or a stream of them as graphql-sse.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use serde_json::json;
use tokio::time::timeout;

use super::accept::{Accepted, EVENTS, Events, JSON, is_media};
use super::connection::Connection;
use super::is_cross_site;
use super::multipart::{self, MULTIPART};
use super::{HttpState, KEEP_ALIVE, admit, request};
use crate::service::Credentials;
use crate::service::graphql::answer::Answer;
use crate::service::graphql::text::Text;
use crate::service::graphql::{Executor, Transport};
use crate::service::problem::{Code, Problem};

pub(in crate::service) const PATH: &str = "/graphql";

/// Marks a request from a page that is not trusted with its user's cookies.
#[derive(Clone)]
struct FromForeignPage {
    /// Whether the page can have set a bearer token. If it cannot, a proxy has made that token of a cookie.
    may_have_token: bool,
}

/// The handler for a router, which the application may serve itself.
pub(super) async fn routed(State(http): State<HttpState>, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    if is_cross_site(&parts.headers) && !http.origins.trust(&parts.headers) {
        parts.extensions.insert(FromForeignPage { may_have_token: http.origins.allows_any });
    }
    graphql(&http.executor, Connection::of(&parts.extensions).cloned().as_ref(), parts, body).await
}

/// `GET` has no route, so that an application can have one of its own there, as for a playground.
pub(super) async fn unrouted(http: State<HttpState>, request: Request) -> Response {
    match *request.method() {
        Method::GET | Method::HEAD => routed(http, request).await,
        _ => (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET,HEAD,POST")]).into_response(),
    }
}

pub(in crate::service) async fn graphql(
    executor: &Arc<Executor>,
    connection: Option<&Arc<Connection>>,
    parts: Parts,
    body: Body,
) -> Response {
    let (accepted, is_post) = (Accepted::by(&parts.headers), parts.method == Method::POST);
    let mut response = respond(executor, connection, parts, body, accepted)
        .await
        .unwrap_or_else(|problem| ([(header::CONTENT_TYPE, accepted.json_type())], problem).into_response());
    if !is_post {
        // A cache must not give one principal's answer to another, nor an old one to anybody.
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    response
}

async fn respond(
    executor: &Arc<Executor>,
    connection: Option<&Arc<Connection>>,
    Parts { method, uri, headers, extensions, .. }: Parts,
    body: Body,
    accepted: Accepted,
) -> Result<Response, Problem> {
    let (caller, is_post) = (executor.auth.authenticate(Credentials(headers)).await?, method == Method::POST);
    let content_type = caller.credentials.header(header::CONTENT_TYPE.as_str()).unwrap_or_default();
    let is_multipart = is_post && executor.takes_uploads && is_media(content_type, MULTIPART);
    // Requiring a JSON content type prevents cross-site request forgery: a form on another site cannot send that type.
    // It can send a multipart request, but not with a bearer token.
    let may_be_forged = |page: &FromForeignPage| !page.may_have_token || caller.credentials.bearer().is_none();
    if is_multipart && extensions.get().is_some_and(may_be_forged) {
        return Err(
            Code::Forbidden.because("a page may send files if its origin is named or, under `*`, with a bearer token")
        );
    } else if is_post && !is_multipart && !is_media(content_type, JSON) {
        let other = if executor.takes_uploads { " or `multipart/form-data`" } else { "; uploads are not supported" };
        return Err(Code::UnsupportedMediaType.because(format_args!("send `Content-Type: application/json`{other}")));
    }
    let memory = admit(&executor.budget, Some(&caller.principal), connection, &caller.credentials.0)?;
    let (request, memory) = match (is_post, is_multipart) {
        (false, _) => request::from_url(uri, memory).await?,
        (true, false) => request::from_body(body, memory).await?,
        (true, true) => Box::pin(multipart::from_body(content_type, body, memory)).await?,
    };
    let end = (accepted.events != Events::Nothing).then(|| executor.session_end());
    let transport = Transport { end, takes_mutations: is_post };
    if accepted.events == Events::Everything {
        return Ok(events(executor.clone().stream(caller, request, memory, transport)));
    }
    Ok(match executor.clone().start(caller, request, memory, transport).await {
        (Some(answer), None) => single(answer, accepted),
        (first, rest) => events(stream::iter(first).chain(stream::iter(rest).flatten()).boxed()),
    })
}

fn single(answer: Answer, accepted: Accepted) -> Response {
    match answer {
        Answer::Errors(errors, status @ StatusCode::METHOD_NOT_ALLOWED) => {
            (status, [(header::ALLOW, "POST")], json(Text::of(&json!({ "errors": errors })), accepted)).into_response()
        }
        Answer::Errors(errors, status) if accepted.has_status => {
            (status, json(Text::of(&json!({ "errors": errors })), accepted)).into_response()
        }
        answer => json(answer.into_text(), accepted),
    }
}

fn json(text: Text, accepted: Accepted) -> Response {
    let content_type = [(header::CONTENT_TYPE, accepted.json_type())];
    let (length, mut chunks) = (text.len(), text.into_chunks());
    if chunks.len() == 1 {
        return (content_type, Body::from(chunks.next().unwrap_or_default())).into_response();
    }
    let body = Body::from_stream(stream::iter(chunks.map(Ok::<_, Infallible>)));
    (content_type, [(header::CONTENT_LENGTH, length)], body).into_response()
}

/// Frames the answers as server-sent events. axum's `Sse` is not used, since it would copy each one whole.
fn events(answers: BoxStream<'static, Answer>) -> Response {
    let events = stream::unfold(Some(answers), async |answers| {
        let mut answers = answers?;
        Some(match timeout(KEEP_ALIVE, answers.next()).await {
            Ok(Some(answer)) => (answer.into_text().between("event: next\ndata: ", "\n\n"), Some(answers)),
            // A browser drops an event that has no `data` field, and urql takes any content of that for an answer.
            Ok(None) => (Text::default().between("event: complete\ndata:", "\n\n"), None),
            Err(_) => (Text::default().between(":", "\n\n"), Some(answers)),
        })
    });
    let body = Body::from_stream(events.flat_map(|event| stream::iter(event.into_chunks())).map(Ok::<_, Infallible>));
    ([("content-type", EVENTS), ("cache-control", "no-cache"), ("x-accel-buffering", "no")], body).into_response()
}
