//! The console's routes. They are its own, and may change with any release.

use std::time::Duration;

use axum::extract::{FromRequestParts, Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::fault::Fault;
use super::queries::{DeadlinesQuery, HistoryQuery, LetterId, LettersQuery, LogQuery, Map, Queries};
use crate::service::Principal;
use crate::wiring::CommandBus;
use crate::{Bus, DeadLetter, Error, Position};

/// A cluster that has lost a node may keep a question waiting.
const PATIENCE: Duration = Duration::from_secs(15);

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
        .route("/letters", get(letters::<B>))
        .route("/letters/retry", post(retry::<B>))
        .route("/letters/discard", post(discard::<B>))
        .route("/consumers/resume", post(resume::<B>))
        .layer(middleware::map_response(uncached))
        .with_state(bus)
}

/// The query string, rejected in the console's own shape.
struct Asked<T>(T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Asked<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Fault> {
        Ok(Self(Query::try_from_uri(&parts.uri)?.0))
    }
}

#[derive(Deserialize)]
struct Since {
    after: Option<Position>,
}

#[derive(Deserialize)]
struct At {
    position: Position,
}

#[derive(Deserialize)]
struct Named {
    consumer: String,
}

async fn uncached(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

async fn answer<T: Serialize>(work: impl Future<Output = Result<T, Error>>) -> Response {
    let outcome = tokio::time::timeout(PATIENCE, work).await.unwrap_or(Err(Error::TimedOut));
    outcome.map(Json).map_err(Fault::from).into_response()
}

async fn traffic<B: CommandBus>(State(bus): State<Bus<B>>, Asked(since): Asked<Since>) -> Response {
    answer(Queries(&bus).traffic(since.after)).await
}

async fn progress<B: CommandBus>(State(bus): State<Bus<B>>) -> Response {
    answer(Queries(&bus).progress()).await
}

async fn log<B: CommandBus>(State(bus): State<Bus<B>>, Asked(query): Asked<LogQuery>) -> Response {
    answer(Queries(&bus).log(query)).await
}

async fn history<B: CommandBus>(State(bus): State<Bus<B>>, Asked(query): Asked<HistoryQuery>) -> Response {
    answer(Queries(&bus).history(query)).await
}

async fn causes<B: CommandBus>(State(bus): State<Bus<B>>, Asked(at): Asked<At>) -> Response {
    answer(Queries(&bus).tree(at.position)).await
}

async fn deadlines<B: CommandBus>(State(bus): State<Bus<B>>, Asked(query): Asked<DeadlinesQuery>) -> Response {
    answer(Queries(&bus).deadlines(query)).await
}

async fn nodes<B: CommandBus>(State(bus): State<Bus<B>>) -> Response {
    Json(Queries(&bus).nodes()).into_response()
}

async fn letters<B: CommandBus>(State(bus): State<Bus<B>>, Asked(query): Asked<LettersQuery>) -> Response {
    answer(Queries(&bus).letters(query)).await
}

/// Logged before the act, which goes on even if the caller hangs up.
fn audit(who: &Principal, action: &str, consumer: &str, position: Option<Position>) {
    let position = position.map(Position::get);
    tracing::info!(principal = who.id(), action, consumer, position, "an operator acts through the console");
}

async fn audited<B: CommandBus>(
    bus: &Bus<B>,
    who: &Principal,
    action: &str,
    id: &LetterId,
) -> Result<DeadLetter, Error> {
    Queries(bus).letter(id).await.inspect(|_| audit(who, action, &id.consumer, Some(id.position)))
}

async fn retry<B: CommandBus>(State(bus): State<Bus<B>>, who: Principal, Asked(id): Asked<LetterId>) -> Response {
    answer(async { bus.dead_letters().retry(&audited(&bus, &who, "retry", &id).await?).await }).await
}

async fn discard<B: CommandBus>(State(bus): State<Bus<B>>, who: Principal, Asked(id): Asked<LetterId>) -> Response {
    answer(async { bus.dead_letters().discard(&audited(&bus, &who, "discard", &id).await?).await }).await
}

async fn resume<B: CommandBus>(
    State(bus): State<Bus<B>>,
    who: Principal,
    Asked(Named { consumer }): Asked<Named>,
) -> Response {
    audit(&who, "resume", &consumer, None);
    answer(bus.resume(&consumer)).await
}
