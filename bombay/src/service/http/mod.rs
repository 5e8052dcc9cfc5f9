//! The HTTP routes of a service, and the middleware that authorizes requests to them.

mod budget;
mod post;
pub(super) mod probes;
mod socket;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use tokio::sync::Semaphore;

use self::budget::RequestBudget;
use super::auth::caller::AuthState;
use super::graphql::Executor;
use super::problem::{Code, Problem};
use super::{Credentials, Principal, Scope, console};

const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// A client that reads nothing for this long is disconnected.
pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(120);

/// What the handlers of the GraphQL routes share: the executor, and the limits on requests and WebSockets.
#[derive(Clone)]
pub(super) struct HttpState {
    pub(super) executor: Arc<Executor>,
    request_budget: RequestBudget,
    sockets: Arc<Semaphore>,
    /// A permit for each WebSocket that has not finished its handshake. This lower limit keeps anonymous clients from
    /// using up `sockets`.
    unauthenticated: Arc<Semaphore>,
}

impl HttpState {
    pub(super) fn new(executor: Arc<Executor>) -> Self {
        let [sockets, unauthenticated] =
            [socket::MAX_SOCKETS, socket::MAX_UNAUTHENTICATED].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { executor, request_budget: RequestBudget::new(), sockets, unauthenticated }
    }

    pub(super) fn routes(&self) -> Router {
        let sdl = self.executor.schema.sdl();
        Router::new()
            .route("/graphql", routing::post(post::graphql))
            .route("/graphql/ws", routing::get(socket::upgrade))
            .route("/sdl", routing::get(async || sdl))
            .with_state(self.clone())
    }

    /// Waits until every WebSocket has closed. The HTTP server does not track a connection after its upgrade, so a
    /// graceful shutdown has to wait here as well.
    pub(super) async fn sockets_closed(&self) {
        drop(self.sockets.acquire_many(socket::MAX_SOCKETS as u32).await);
    }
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

#[derive(Clone)]
struct Guard(Arc<AuthState>, Scope);

impl Guard {
    async fn admit(&self, headers: HeaderMap) -> Result<Principal, Problem> {
        let principal = self.0.authenticate(Credentials(headers)).await?.principal;
        principal.require(self.1).map(|()| principal)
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
pub(super) fn require_scope(routes: Router, auth: Arc<AuthState>, scope: Scope) -> Router {
    if routes.has_routes() {
        routes.route_layer(middleware::from_fn_with_state(Guard(auth, scope), authorize))
    } else {
        routes
    }
}

/// The console's page and its API. A browser cannot send a token when it navigates, so the page is served even with a
/// 401 or 403. That is safe because the page holds no data: it asks the operator for a token, and then calls the API.
pub(super) fn console_routes(name: String, api: Router, auth: Arc<AuthState>, scope: Scope) -> Router {
    let api = require_scope(api, auth.clone(), scope).layer(middleware::from_fn(same_site));
    let guard = Guard(auth, scope);
    let page = async move |headers: HeaderMap| match guard.admit(headers).await {
        Ok(_) => console::page(&name).into_response(),
        Err(problem) => problem.set_status(console::page(&name)),
    };
    Router::new().route("/console", routing::get(page)).nest("/console/api", api)
}
