//! Passes the requests of one connection to the router, and tells the connection when each begins and ends.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::{Method, Request, Response, header};
use axum::response::IntoResponse;
use bombay_runtime::platform::Mutex;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

use crate::service::graphql::Executor;
use crate::service::http::connection::Connection;
use crate::service::http::endpoint;

/// A connection that sends requests less often than this, as a probe does, never waits in the queue of a flood.
const FLOOD_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Requests {
    router: TowerToHyperService<Router>,
    executor: Arc<Executor>,
    connection: Arc<Connection>,
    /// When the last request that took no turn of its own was answered.
    last_unpaid: Mutex<Option<Instant>>,
}

impl Requests {
    pub(super) fn new(router: Router, executor: Arc<Executor>, connection: Arc<Connection>) -> Arc<Self> {
        Arc::new(Self { router: TowerToHyperService::new(router), executor, connection, last_unpaid: Mutex::default() })
    }

    pub(super) async fn handle(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<ResponseBody>, Infallible> {
        self.connection.begin_request();
        let response = self.respond(request).await;
        // A request that was refused, or is in nobody's share, may have taken no turn. It waits now, so that a flood of
        // them has a queue of its own and does not fill the runtime's.
        let is_admitted = self.connection.is_admitted();
        if !is_admitted || !response.status().is_success() {
            if self.last_unpaid.lock().is_some_and(|last| last.elapsed() < FLOOD_INTERVAL) {
                let account = self.connection.account();
                if is_admitted { drop(account.turn().await) } else { account.budget.pace.wait().await }
            }
            *self.last_unpaid.lock() = Some(Instant::now());
        }
        Ok(response.map(|body| ResponseBody { body, connection: self.connection.clone() }))
    }

    /// Most requests are for GraphQL, and go straight to its handler. The router would add a dozen allocations. A
    /// browser's request needs the router's headers for CORS.
    async fn respond(&self, mut request: Request<Incoming>) -> Response<Body> {
        if request.method() == Method::POST
            && request.uri().path() == endpoint::PATH
            && !request.headers().contains_key(header::ORIGIN)
        {
            let (parts, body) = request.into_parts();
            // The future is boxed, since hyper keeps room for this one for as long as the connection is open.
            return Box::pin(endpoint::graphql(&self.executor, Some(&self.connection), parts, Body::new(body))).await;
        }
        request.extensions_mut().insert(self.connection.clone());
        self.router.call(request).await.into_response()
    }
}

/// A response's body. The request ends when the server has taken all of it, and drops it.
pub(super) struct ResponseBody {
    body: Body,
    connection: Arc<Connection>,
}

impl Drop for ResponseBody {
    fn drop(&mut self) {
        self.connection.end_request();
    }
}

impl HttpBody for ResponseBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
