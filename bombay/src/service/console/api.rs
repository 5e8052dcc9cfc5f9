//! The JSON routes that the console's page calls. They are not a public API, and may change with any release.

use std::time::Duration;

use axum::extract::{FromRequestParts, Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::ConsoleError;
use super::queries::{DeadLetterId, DeadLettersQuery, DeadlinesQuery, HistoryQuery, LogQuery, Map, Queries};
use crate::service::Principal;
use crate::wiring::CommandBus;
use crate::{Bus, DeadLetter, Error, Position};

/// A request fails after this long. Without a limit, one that needs a node that has gone could wait for ever.
const QUERY_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) fn routes<B: CommandBus>(bus: Bus<B>) -> Router {
    let map = Map::of::<B>();
    Router::new()
        .route("/map", get(async move || Json(map)))
        .route("/traffic", get(traffic::<B>))
        .route("/progress", get(progress::<B>))
        .route("/log", get(log::<B>))
        .route("/history", get(history::<B>))
        .route("/causes", get(causes::<B>))
        .route("/deadlines", get(deadlines::<B>))
        .route("/nodes", get(nodes::<B>))
        .route("/letters", get(dead_letters::<B>))
        .route("/letters/retry", post(retry::<B>))
        .route("/letters/discard", post(discard::<B>))
        .route("/consumers/resume", post(resume::<B>))
        .layer(middleware::map_response(uncached))
        .with_state(bus)
}

/// Extracts the query string as axum's `Query` does, but rejects a bad one with a [`ConsoleError`].
struct Params<T>(T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = ConsoleError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ConsoleError> {
        Ok(Self(Query::try_from_uri(&parts.uri)?.0))
    }
}

#[derive(Deserialize)]
struct TrafficQuery {
    after: Option<Position>,
}

#[derive(Deserialize)]
struct CausesQuery {
    position: Position,
}

#[derive(Deserialize)]
struct ResumeQuery {
    consumer: String,
}

async fn uncached(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

async fn respond<T: Serialize>(work: impl Future<Output = Result<T, Error>>) -> Response {
    let outcome = tokio::time::timeout(QUERY_TIMEOUT, work).await.unwrap_or(Err(Error::TimedOut));
    outcome.map(Json).map_err(ConsoleError::from).into_response()
}

async fn traffic<B: CommandBus>(State(bus): State<Bus<B>>, Params(query): Params<TrafficQuery>) -> Response {
    respond(Queries(&bus).traffic(query.after)).await
}

async fn progress<B: CommandBus>(State(bus): State<Bus<B>>) -> Response {
    respond(Queries(&bus).progress()).await
}

async fn log<B: CommandBus>(State(bus): State<Bus<B>>, Params(query): Params<LogQuery>) -> Response {
    respond(Queries(&bus).log(query)).await
}

async fn history<B: CommandBus>(State(bus): State<Bus<B>>, Params(query): Params<HistoryQuery>) -> Response {
    respond(Queries(&bus).history(query)).await
}

async fn causes<B: CommandBus>(State(bus): State<Bus<B>>, Params(query): Params<CausesQuery>) -> Response {
    respond(Queries(&bus).tree(query.position)).await
}

async fn deadlines<B: CommandBus>(State(bus): State<Bus<B>>, Params(query): Params<DeadlinesQuery>) -> Response {
    respond(Queries(&bus).deadlines(query)).await
}

async fn nodes<B: CommandBus>(State(bus): State<Bus<B>>) -> Response {
    Json(Queries(&bus).nodes()).into_response()
}

async fn dead_letters<B: CommandBus>(State(bus): State<Bus<B>>, Params(query): Params<DeadLettersQuery>) -> Response {
    respond(Queries(&bus).dead_letters(query)).await
}

/// Logs an operator's action. Call this before starting the action: if the client disconnects, the handler is dropped
/// while the action goes on, so a later log line might never be written.
fn audit(principal: &Principal, action: &str, consumer: &str, position: Option<Position>) {
    let position = position.map(Position::get);
    tracing::info!(principal = principal.id(), action, consumer, position, "an operator acts through the console");
}

/// Finds the dead letter, and logs the action that is about to be taken on it.
async fn audited<B: CommandBus>(
    bus: &Bus<B>,
    principal: &Principal,
    action: &str,
    id: &DeadLetterId,
) -> Result<DeadLetter, Error> {
    Queries(bus).dead_letter(id).await.inspect(|_| audit(principal, action, &id.consumer, Some(id.position)))
}

async fn retry<B: CommandBus>(
    State(bus): State<Bus<B>>,
    principal: Principal,
    Params(id): Params<DeadLetterId>,
) -> Response {
    respond(async { bus.dead_letters().retry(&audited(&bus, &principal, "retry", &id).await?).await }).await
}

async fn discard<B: CommandBus>(
    State(bus): State<Bus<B>>,
    principal: Principal,
    Params(id): Params<DeadLetterId>,
) -> Response {
    respond(async { bus.dead_letters().discard(&audited(&bus, &principal, "discard", &id).await?).await }).await
}

async fn resume<B: CommandBus>(
    State(bus): State<Bus<B>>,
    principal: Principal,
    Params(ResumeQuery { consumer }): Params<ResumeQuery>,
) -> Response {
    audit(&principal, "resume", &consumer, None);
    respond(bus.resume(&consumer)).await
}
