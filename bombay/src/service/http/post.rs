//! `POST /graphql`: one answer as JSON, or a stream of them as graphql-sse.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};

use super::budget::RequestReservation;
use super::{HttpState, KEEP_ALIVE};
use crate::service::Credentials;
use crate::service::graphql::cost::ResponseReservation;
use crate::service::problem::{Code, Problem};

const MAX_BODY_BYTES: usize = 16 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const JSON: &str = "application/json";

/// A response body that keeps its memory reserved until the server has written all of it.
struct ReservedBody {
    json: Vec<u8>,
    _reservation: Arc<ResponseReservation>,
}

impl AsRef<[u8]> for ReservedBody {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

fn is_media(value: &str, media: &str) -> bool {
    value.split(';').next().is_some_and(|essence| essence.trim().eq_ignore_ascii_case(media))
}

pub(super) async fn graphql(State(http): State<HttpState>, request: Request) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let caller = http.executor.auth.authenticate(Credentials(parts.headers)).await?;
    let header = |name: header::HeaderName| caller.credentials.header(name.as_str()).unwrap_or_default();
    // Requiring a JSON content type prevents cross-site request forgery: a form on another site cannot send that type.
    if !is_media(header(header::CONTENT_TYPE), JSON) {
        return Err(
            Code::UnsupportedMediaType.because("send `Content-Type: application/json`; uploads are not supported")
        );
    }
    let wants_events = header(header::ACCEPT).split(',').any(|entry| is_media(entry, "text/event-stream"));

    let late = |_| Code::BodyReadTimeout.because(format_args!("the body took longer than {BODY_TIMEOUT:?}"));
    let mut request_memory = http.request_budget.reserve()?;
    let bytes = tokio::time::timeout(BODY_TIMEOUT, read(body, &mut request_memory)).await.map_err(late)??;
    let request = serde_json::from_slice(&bytes).map_err(|cause| {
        Code::BadRequest.because(format_args!("the body is no GraphQL request: {:.256}", cause.to_string()))
    })?;
    drop(bytes);
    if !wants_events {
        let (answer, reservation) = http.executor.clone().answer(caller, request).await;
        let json = serde_json::to_vec(&answer).map_err(|cause| Problem::internal("an answer", &cause))?;
        let body = Bytes::from_owner(ReservedBody { json, _reservation: reservation });
        return Ok(([(header::CONTENT_TYPE, JSON)], body).into_response());
    }
    let answers = http.executor.clone().stream(caller, request, http.executor.session_end());
    let mut request_memory = Some(request_memory);
    let events = answers.map(move |answer| {
        request_memory.take();
        Event::default().event("next").json_data(answer)
    });
    // The last event carries `null`, because a browser drops an event that has no data.
    let events = events.chain(stream::iter([Ok(Event::default().event("complete").data("null"))]));
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE)))
        .into_response())
}

async fn read(body: Body, request_memory: &mut RequestReservation) -> Result<Vec<u8>, Problem> {
    let too_large = || Code::BodyTooLarge.because(format_args!("a body may take {} MiB", MAX_BODY_BYTES >> 20));
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let (mut bytes, mut chunks) = (Vec::new(), body.into_data_stream());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Code::BadRequest.because("the body was cut short"))?;
        if bytes.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        request_memory.add(&chunk)?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
