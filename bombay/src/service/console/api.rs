//! The JSON routes that the console's page calls. They are not a public API, and may change with any release.

use std::time::Duration;

use axum::extract::{FromRequestParts, Query};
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

/// The database that a request names, or else the first.
struct Database<B: CommandBus> {
    bus: Bus<B>,
    index: usize,
}

#[derive(Deserialize)]
struct DatabaseQuery {
    database: Option<String>,
}

impl<B: CommandBus> FromRequestParts<Bus<B>> for Database<B> {
    type Rejection = ConsoleError;

    async fn from_request_parts(parts: &mut Parts, bus: &Bus<B>) -> Result<Self, ConsoleError> {
        let DatabaseQuery { database } = Query::try_from_uri(&parts.uri)?.0;
        let index = bus.databases().iter().position(|(name, _)| database.as_ref().is_none_or(|wanted| wanted == name));
        Ok(Self {
            bus: bus.clone(),
            index: index.ok_or_else(|| Error::Invalid("the bus has no such database".into()))?,
        })
    }
}

impl<B: CommandBus> Database<B> {
    fn queries(&self) -> Result<Queries<'_>, Error> {
        self.bus.inspector(self.index).map(Queries)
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

async fn traffic<B: CommandBus>(database: Database<B>, Params(query): Params<TrafficQuery>) -> Response {
    respond(async { database.queries()?.traffic(query.after).await }).await
}

async fn progress<B: CommandBus>(database: Database<B>) -> Response {
    respond(async { database.queries()?.progress().await }).await
}

async fn log<B: CommandBus>(database: Database<B>, Params(query): Params<LogQuery>) -> Response {
    respond(async { database.queries()?.log(query).await }).await
}

async fn history<B: CommandBus>(database: Database<B>, Params(query): Params<HistoryQuery>) -> Response {
    respond(async { database.queries()?.history(query).await }).await
}

async fn causes<B: CommandBus>(database: Database<B>, Params(query): Params<CausesQuery>) -> Response {
    respond(async { database.queries()?.tree(query.position).await }).await
}

async fn deadlines<B: CommandBus>(database: Database<B>, Params(query): Params<DeadlinesQuery>) -> Response {
    respond(async { database.queries()?.deadlines(query).await }).await
}

async fn nodes<B: CommandBus>(database: Database<B>) -> Response {
    let names = database.bus.databases().into_iter().map(|(name, _)| name.into()).collect();
    respond(async { Ok(database.queries()?.nodes(names)) }).await
}

async fn dead_letters<B: CommandBus>(database: Database<B>, Params(query): Params<DeadLettersQuery>) -> Response {
    respond(async { database.queries()?.dead_letters(query).await }).await
}

/// Logs an operator's action. Call this before starting the action: if the client disconnects, the handler is dropped
/// while the action goes on, so a later log line might never be written.
fn audit(principal: &Principal, action: &str, consumer: &str, position: Option<Position>) {
    let position = position.map(Position::get);
    tracing::info!(principal = principal.id(), action, consumer, position, "an operator acts through the console");
}

/// Finds the dead letter, and logs the action that is about to be taken on it.
async fn audited<B: CommandBus>(
    database: &Database<B>,
    principal: &Principal,
    action: &str,
    id: &DeadLetterId,
) -> Result<DeadLetter, Error> {
    database.queries()?.dead_letter(id).await.inspect(|_| audit(principal, action, &id.consumer, Some(id.position)))
}

async fn retry<B: CommandBus>(
    database: Database<B>,
    principal: Principal,
    Params(id): Params<DeadLetterId>,
) -> Response {
    respond(async {
        database.bus.tenants().dead_letters().retry(&audited(&database, &principal, "retry", &id).await?).await
    })
    .await
}

async fn discard<B: CommandBus>(
    database: Database<B>,
    principal: Principal,
    Params(id): Params<DeadLetterId>,
) -> Response {
    respond(async {
        database.bus.tenants().dead_letters().discard(&audited(&database, &principal, "discard", &id).await?).await
    })
    .await
}

async fn resume<B: CommandBus>(
    database: Database<B>,
    principal: Principal,
    Params(ResumeQuery { consumer }): Params<ResumeQuery>,
) -> Response {
    audit(&principal, "resume", &consumer, None);
    respond(async { database.queries()?.0.resume(&consumer).await }).await
}
