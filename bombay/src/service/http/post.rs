//! `POST /graphql`: one answer as JSON, or a stream of them as graphql-sse.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::time::timeout;

use super::connection::Connection;
use super::{HttpState, KEEP_ALIVE, LIGHT_JSON_BYTES, MAX_BODY_BYTES, admit};
use crate::service::Credentials;
use crate::service::budget::Reservation;
use crate::service::budget::cpu::heavy;
use crate::service::graphql::Executor;
use crate::service::graphql::answer::Answer;
use crate::service::graphql::cost::parsed_bytes;
use crate::service::graphql::text::Text;
use crate::service::problem::{Code, Problem};

pub(in crate::service) const PATH: &str = "/graphql";
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

fn is_media(value: &str, media: &str) -> bool {
    value.split(';').next().is_some_and(|essence| essence.trim().eq_ignore_ascii_case(media))
}

/// The handler for a router, which the application may serve itself.
pub(super) async fn routed(State(http): State<HttpState>, request: Request) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    graphql(&http.executor, Connection::of(&parts.extensions), parts.headers, body).await
}

pub(in crate::service) async fn graphql(
    executor: &Arc<Executor>,
    connection: Option<&Arc<Connection>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let caller = executor.auth.authenticate(Credentials(headers)).await?;
    let header = |name: header::HeaderName| caller.credentials.header(name.as_str()).unwrap_or_default();
    // Requiring a JSON content type prevents cross-site request forgery: a form on another site cannot send that type.
    if !is_media(header(header::CONTENT_TYPE), JSON) {
        return Err(
            Code::UnsupportedMediaType.because("send `Content-Type: application/json`; uploads are not supported")
        );
    }
    let wants_events = header(header::ACCEPT).split(',').any(|entry| is_media(entry, EVENTS));

    let late = |_| Code::BodyReadTimeout.because(format_args!("the body took longer than {BODY_TIMEOUT:?}"));
    let mut memory = admit(&executor.budget, Some(&caller.principal), connection, &caller.credentials.0)?;
    let bytes = timeout(BODY_TIMEOUT, read(body, &mut memory)).await.map_err(late)??;
    let (request, memory) = if bytes.len() > LIGHT_JSON_BYTES {
        let account = memory.account.clone();
        let parsing = async move {
            let _heavy = heavy(true).await;
            parse(bytes, memory)
        };
        account.run(parsing).await?
    } else {
        parse(bytes, memory)?
    };
    if wants_events {
        let answers = executor.clone().stream(caller, request, memory, executor.session_end());
        let headers = [("content-type", EVENTS), ("cache-control", "no-cache"), ("x-accel-buffering", "no")];
        return Ok((headers, events(answers)).into_response());
    }
    let text = executor.clone().answer(caller, request, memory).await.into_text();
    Ok(json_response(text))
}

fn json_response(text: Text) -> Response {
    let content_type = [(header::CONTENT_TYPE, HeaderValue::from_static(JSON))];
    let (length, mut chunks) = (text.len(), text.into_chunks());
    if chunks.len() == 1 {
        return (content_type, Body::from(chunks.next().unwrap_or_default())).into_response();
    }
    let body = Body::from_stream(stream::iter(chunks.map(Ok::<_, Infallible>)));
    (content_type, [(header::CONTENT_LENGTH, length)], body).into_response()
}

async fn read(body: Body, memory: &mut Reservation) -> Result<Vec<u8>, Problem> {
    let too_large = || Code::BodyTooLarge.because(format_args!("a body may take {} MiB", MAX_BODY_BYTES >> 20));
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let (mut bytes, mut chunks) = (Vec::new(), body.into_data_stream());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Code::BadRequest.because("the body was cut short"))?;
        let length = bytes.len() + chunk.len();
        if length > MAX_BODY_BYTES {
            return Err(too_large());
        }
        if !bytes.is_empty() {
            drop(memory.account.turn().await);
        }
        if length > bytes.capacity() {
            let capacity = length.next_power_of_two();
            memory.grow(capacity - bytes.capacity())?;
            bytes.reserve_exact(capacity - bytes.len());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// Parses a body. From then on `memory` holds the parsed request in place of its text.
fn parse(bytes: Vec<u8>, mut memory: Reservation) -> Result<(async_graphql::Request, Reservation), Problem> {
    memory.grow(parsed_bytes(&bytes)?)?;
    let request = serde_json::from_slice(&bytes).map_err(|cause| {
        Code::BadRequest.because(format_args!("the body is no GraphQL request: {:.256}", cause.to_string()))
    })?;
    memory.resize(memory.amount() - bytes.capacity())?;
    Ok((request, memory))
}

/// Frames the answers as server-sent events. axum's `Sse` is not used, since it would copy each one whole.
fn events(answers: BoxStream<'static, Answer>) -> Body {
    let events = stream::unfold(Some(answers), async |answers| {
        let mut answers = answers?;
        Some(match timeout(KEEP_ALIVE, answers.next()).await {
            Ok(Some(answer)) => (answer.into_text().between("event: next\ndata: ", "\n\n"), Some(answers)),
            // The last event carries `null`, because a browser drops an event that has no data.
            Ok(None) => (Text::of(&()).between("event: complete\ndata: ", "\n\n"), None),
            Err(_) => (Text::default().between(":", "\n\n"), Some(answers)),
        })
    });
    Body::from_stream(events.flat_map(|event| stream::iter(event.into_chunks())).map(Ok::<_, Infallible>))
}
