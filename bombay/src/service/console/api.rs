//! The JSON routes that the console's page calls. They are not a public API, and may change with any release.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::JsonRejection;
use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Console;
use super::actions::{Action, Letters};
use super::error::ConsoleError;
use super::queries::{self, DeadLetterId, Queries};
use crate::service::Principal;
use crate::wiring::CommandBus;
use crate::{Error, Position};

/// A query fails after this long. Without a limit, one that needs a node that has gone could wait for ever.
const QUERY_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) fn routes<B: CommandBus>(console: Console<B>) -> Router {
    /// A route that passes its parameters to one method of [`Queries`].
    macro_rules! query {
        ($method:ident) => {
            get(async |visit: Visit<B>, Params(query)| respond(async { visit.queries()?.$method(query).await }).await)
        };
    }
    Router::new()
        .route("/map", get(async |visit: Visit<B>| Json(visit.console.outline.map(visit.console.database_names()))))
        .route("/traffic", query!(traffic))
        .route("/progress", get(async |visit: Visit<B>| respond(async { visit.queries()?.progress().await }).await))
        .route("/activity", get(async |visit: Visit<B>| respond(async { Ok(visit.queries()?.activity().await) }).await))
        .route("/log", query!(log))
        .route("/matches", query!(matches))
        .route("/history", query!(history))
        .route("/entity", query!(entity))
        .route("/state", query!(state))
        .route("/workflows", query!(workflows))
        .route("/search", get(search::<B>))
        .route("/causes", get(causes::<B>))
        .route("/deadlines", query!(deadlines))
        .route("/nodes", get(async |visit: Visit<B>| respond(async { Ok(visit.queries()?.nodes()) }).await))
        .route(
            "/tenants",
            get(async |visit: Visit<B>, Params(query)| respond(queries::tenants(&visit.console.bus, query)).await),
        )
        .route("/letters", query!(dead_letters))
        .route("/actions", get(actions::<B>).post(act::<B>))
        // Scripts for the first release have no other way to act.
        .route("/letters/retry", post(async |visit: Visit<B>, Params(id)| visit.act(Action::Retry(one(id))).await))
        .route("/letters/discard", post(async |visit: Visit<B>, Params(id)| visit.act(Action::Discard(one(id))).await))
        .route("/consumers/resume", post(resume::<B>))
        .layer(middleware::map_response(uncached))
        .with_state(Arc::new(console))
}

/// Extracts the query string as axum's `Query` does, but rejects a bad one with a [`ConsoleError`].
struct Params<T>(T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = ConsoleError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ConsoleError> {
        Ok(Self(Query::try_from_uri(&parts.uri)?.0))
    }
}

/// Who asks, and about which database: the one that the request names, or else the first.
struct Visit<B: CommandBus> {
    console: Arc<Console<B>>,
    database: usize,
    principal: Principal,
}

#[derive(Deserialize)]
struct DatabaseQuery {
    database: Option<String>,
}

impl<B: CommandBus> FromRequestParts<Arc<Console<B>>> for Visit<B> {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console<B>>) -> Result<Self, Response> {
        let principal = Principal::from_request_parts(parts, &()).await.map_err(IntoResponse::into_response)?;
        let Params(DatabaseQuery { database: wanted }) =
            Params::from_request_parts(parts, &()).await.map_err(IntoResponse::into_response)?;
        let database = console.database_names().iter().position(|name| wanted.as_ref().is_none_or(|it| it == name));
        let unknown = || ConsoleError::from(Error::Invalid("the bus has no such database".into())).into_response();
        Ok(Self { console: console.clone(), database: database.ok_or_else(unknown)?, principal })
    }
}

impl<B: CommandBus> Visit<B> {
    fn queries(&self) -> Result<Queries<'_>, Error> {
        self.console.queries(self.database, &self.principal)
    }

    async fn act(self, action: Action) -> Response {
        answer(self.console.act(self.database, self.principal, action).await)
    }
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

fn answer(outcome: Result<impl Serialize, impl Into<ConsoleError>>) -> Response {
    outcome.map(Json).map_err(Into::into).into_response()
}

async fn respond<T: Serialize>(work: impl Future<Output = Result<T, Error>>) -> Response {
    answer(tokio::time::timeout(QUERY_TIMEOUT, work).await.unwrap_or(Err(Error::TimedOut)))
}

async fn causes<B: CommandBus>(visit: Visit<B>, Params(query): Params<CausesQuery>) -> Response {
    respond(async { visit.queries()?.tree(query.position).await }).await
}

async fn search<B: CommandBus>(visit: Visit<B>, Params(query): Params<queries::SearchQuery>) -> Response {
    let Visit { console, database, principal } = &visit;
    let all = console.database_names().into_iter().enumerate();
    let all = all.map(|(database, name)| (name, console.queries(database, principal))).collect();
    respond(queries::search(all, *database, query)).await
}

async fn actions<B: CommandBus>(visit: Visit<B>, Params(query): Params<queries::ActionsQuery>) -> Response {
    respond(async { visit.console.queries(0, &visit.principal)?.actions(query).await }).await
}

async fn act<B: CommandBus>(visit: Visit<B>, action: Result<Json<Action>, JsonRejection>) -> Response {
    match action {
        Ok(Json(action)) => visit.act(action).await,
        Err(rejection) => ConsoleError::from(Error::Invalid(rejection.body_text())).into_response(),
    }
}

fn one(id: DeadLetterId) -> Letters {
    Letters::Listed(vec![id])
}

async fn resume<B: CommandBus>(visit: Visit<B>, Params(ResumeQuery { consumer }): Params<ResumeQuery>) -> Response {
    visit.act(Action::Resume(consumer)).await
}
