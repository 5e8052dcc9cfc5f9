//! The HTTP routes of a service, and the middleware that authorizes requests to them.

mod accept;
mod blobs;
pub(super) mod connection;
pub(super) mod cors;
pub(super) mod endpoint;
pub(super) mod idle;
mod multipart;
mod own_routes;
pub(super) mod probes;
mod request;
mod single_flight;
mod socket;
mod upgrade;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};

use self::connection::Connection;
use self::cors::Origins;
use self::idle::IdleQueue;
pub(super) use self::own_routes::with_budget;
use super::auth::caller::AuthState;
use super::blobs::Transfers;
use super::budget::{Budget, Reservation};
use super::graphql::{Executor, cost};
use super::problem::{Code, Problem};
use super::{Credentials, Principal, Scope, console};
use crate::engine::tenant::tenancy::no_tenant;

const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// A client that reads nothing for this long is disconnected.
pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_BODY_BYTES: usize = 16 << 20;
/// Parsing more JSON than this is too long a step for the runtime's workers.
const LIGHT_JSON_BYTES: usize = 8 << 10;

/// What the handlers of the GraphQL routes share.
#[derive(Clone)]
pub(super) struct HttpState {
    pub(super) executor: Arc<Executor>,
    /// The WebSockets that have not yet authenticated.
    handshakes: Arc<IdleQueue>,
    pub(super) origins: Arc<Origins>,
}

impl HttpState {
    pub(super) fn new(executor: Arc<Executor>, origins: Origins) -> Self {
        Self { executor, handshakes: Arc::default(), origins: origins.into() }
    }

    pub(super) fn routes(&self) -> Router {
        let sdl = (
            [(header::CONTENT_TYPE, "text/plain; charset=utf-8")],
            Bytes::from(self.executor.schemas.validating.sdl()),
        );
        let has_own_urls = self.executor.transfers.as_ref().is_some_and(Transfers::has_own_urls);
        (if has_own_urls { blobs::routes() } else { Router::new() })
            .route(endpoint::PATH, routing::post(endpoint::routed).fallback(endpoint::unrouted))
            .route("/graphql/ws", routing::get(upgrade::upgrade))
            .route("/sdl", routing::get(async || sdl))
            .with_state(self.clone())
    }
}

/// Counts a request, and the connection that it came on, in its principal's share.
fn admit(
    budget: &Arc<Budget>,
    principal: Option<&Principal>,
    connection: Option<&Arc<Connection>>,
    headers: &HeaderMap,
) -> Result<Reservation, Problem> {
    let account = principal.map_or_else(|| budget.anonymous(), |principal| budget.account(principal));
    if let Some(connection) = connection {
        connection.admit(&account)?;
    }
    cost::reserve_request(&account, headers)
}

/// Whether a page on another site made the request. A browser adds the user's cookies to such a request, so they do not
/// prove that the user meant to send it.
fn is_cross_site(headers: &HeaderMap) -> bool {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let site = header("origin").map(|origin| origin.split_once("://").map_or(origin, |(_, host)| host));
    let is_ours =
        header("sec-fetch-site") == Some("same-origin") || [header("host"), header("x-forwarded-host")].contains(&site);
    site.is_some() && !is_ours
}

/// Which tenants a route is about, in a service that has tenants.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    OwnTenant,
    AllTenants,
}

#[derive(Clone)]
struct Guard(Arc<AuthState>, Scope, Reach);

impl Guard {
    async fn admit(&self, headers: HeaderMap) -> Result<Principal, Problem> {
        let principal = self.0.authenticate(Credentials(headers)).await?.principal;
        principal.require(self.1)?;
        if self.2 == Reach::OwnTenant && self.0.lacks_tenant(&principal) {
            return Err(Code::Forbidden.because(no_tenant()));
        }
        Ok(principal)
    }
}

async fn authorize(State(guard): State<Guard>, mut request: Request, next: Next) -> Result<Response, Problem> {
    let principal = guard.admit(request.headers().clone()).await?;
    request.extensions_mut().insert(principal);
    Ok(next.run(request).await)
}

async fn same_site(request: Request, next: Next) -> Result<Response, Problem> {
    if is_cross_site(request.headers()) {
        return Err(Code::Forbidden.because("only the console's own page may ask this"));
    }
    Ok(next.run(request).await)
}

/// Wraps `routes` so that only principals with `scope` reach them.
pub(super) fn require_scope(routes: Router, auth: Arc<AuthState>, scope: Scope, reach: Reach) -> Router {
    if routes.has_routes() {
        routes.route_layer(middleware::from_fn_with_state(Guard(auth, scope, reach), authorize))
    } else {
        routes
    }
}

/// The console's page and its API. A browser cannot send a token when it navigates, so the page is served even with a
/// 401 or 403. That is safe because the page holds no data: it asks the operator for a token, and then calls the API.
pub(super) fn console_routes(name: String, api: Router, auth: Arc<AuthState>, scope: Scope) -> Router {
    let api = require_scope(api, auth.clone(), scope, Reach::AllTenants).layer(middleware::from_fn(same_site));
    let guard = Guard(auth, scope, Reach::AllTenants);
    let page = async move |headers: HeaderMap| match guard.admit(headers).await {
        Ok(_) => console::page(&name).into_response(),
        Err(problem) => problem.set_status(console::page(&name)),
    };
    Router::new().route("/console", routing::get(page)).nest("/console/api", api)
}
