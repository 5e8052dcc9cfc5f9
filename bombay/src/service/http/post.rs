//! `POST /graphql`: one answer as JSON, or a stream of them as graphql-sse.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};

use super::room::Taken;
use super::{Door, KEEP_ALIVE};
use crate::service::Credentials;
use crate::service::graphql::cost::Bill;
use crate::service::problem::{Code, Problem};

const BODY_BYTES: usize = 16 << 20;
const BODY_TIME: Duration = Duration::from_secs(30);
const JSON: &str = "application/json";

/// An answer's text, which stays on its bill until the server has written all of it.
struct Billed {
    json: Vec<u8>,
    _bill: Arc<Bill>,
}

impl AsRef<[u8]> for Billed {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

fn is_media(value: &str, media: &str) -> bool {
    value.split(';').next().is_some_and(|essence| essence.trim().eq_ignore_ascii_case(media))
}

pub(super) async fn graphql(State(door): State<Door>, request: Request) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let caller = door.executor.gate.identify(Credentials(parts.headers)).await?;
    let header = |name: header::HeaderName| caller.credentials.header(name.as_str()).unwrap_or_default();
    // A form on another site cannot send this type, whatever cookies it has.
    if !is_media(header(header::CONTENT_TYPE), JSON) {
        return Err(
            Code::UnsupportedMediaType.because("send `Content-Type: application/json`; uploads are not supported")
        );
    }
    let wants_events = header(header::ACCEPT).split(',').any(|entry| is_media(entry, "text/event-stream"));

    let late = |_| Code::BodyReadTimeout.because(format_args!("the body took longer than {BODY_TIME:?}"));
    let mut room = door.room.enter()?;
    let bytes = tokio::time::timeout(BODY_TIME, read(body, &mut room)).await.map_err(late)??;
    let request = serde_json::from_slice(&bytes).map_err(|cause| {
        Code::BadRequest.because(format_args!("the body is no GraphQL request: {:.256}", cause.to_string()))
    })?;
    drop(bytes);
    if !wants_events {
        let (answer, bill) = door.executor.clone().answer(caller, request).await;
        let json = serde_json::to_vec(&answer).map_err(|cause| Problem::internal("an answer", &cause))?;
        return Ok(([(header::CONTENT_TYPE, JSON)], Bytes::from_owner(Billed { json, _bill: bill })).into_response());
    }
    let answers = door.executor.clone().stream(caller, request, door.executor.end());
    let mut room = Some(room);
    let events = answers.map(move |answer| {
        room.take();
        Event::default().event("next").json_data(answer)
    });
    // A browser drops an event that has no data.
    let events = events.chain(stream::iter([Ok(Event::default().event("complete").data("null"))]));
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE)))
        .into_response())
}

async fn read(body: Body, room: &mut Taken) -> Result<Vec<u8>, Problem> {
    let too_large = || Code::BodyTooLarge.because(format_args!("a body may take {} MiB", BODY_BYTES >> 20));
    if body.size_hint().lower() > BODY_BYTES as u64 {
        return Err(too_large());
    }
    let (mut bytes, mut chunks) = (Vec::new(), body.into_data_stream());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Code::BadRequest.because("the body was cut short"))?;
        if bytes.len() + chunk.len() > BODY_BYTES {
            return Err(too_large());
        }
        room.add(&chunk)?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
