//! `POST /graphql`: one answer as JSON, or a stream of them as graphql-sse.

use std::time::Duration;

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};

use super::room::Taken;
use super::{Door, KEEP_ALIVE};
use crate::service::Credentials;
use crate::service::problem::{Code, Problem};

const BODY_BYTES: usize = 16 << 20;
const BODY_TIME: Duration = Duration::from_secs(30);

pub(super) async fn graphql(State(door): State<Door>, request: Request) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let caller = door.executor.gate.identify(Credentials(parts.headers)).await?;
    let lists = |name: header::HeaderName, media: &str| {
        let listed = caller.credentials.header(name.as_str()).unwrap_or_default().split(',');
        listed.filter_map(|entry| entry.split(';').next()).any(|entry| entry.trim().eq_ignore_ascii_case(media))
    };
    // A form on another site cannot send this type, whatever cookies it has.
    let content_type =
        caller.credentials.header(header::CONTENT_TYPE.as_str()).and_then(|value| value.split(';').next());
    if !content_type.is_some_and(|media| media.trim().eq_ignore_ascii_case("application/json")) {
        return Err(
            Code::UnsupportedMediaType.because("send `Content-Type: application/json`; uploads are not supported")
        );
    }
    let wants_events = lists(header::ACCEPT, "text/event-stream");

    let late = |_| Code::BodyReadTimeout.because(format_args!("the body took longer than {BODY_TIME:?}"));
    let mut room = door.room.enter()?;
    let bytes = tokio::time::timeout(BODY_TIME, read(body, &mut room)).await.map_err(late)??;
    let request = serde_json::from_slice(&bytes).map_err(|cause| {
        Code::BadRequest.because(format_args!("the body is no GraphQL request: {:.256}", cause.to_string()))
    })?;
    drop(bytes);
    if !wants_events {
        return Ok(Json(door.executor.clone().answer(caller, request).await).into_response());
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
