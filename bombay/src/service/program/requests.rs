//! Passes the requests of one connection to the router, and tells the connection when each begins and ends.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::{Request, Response};
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

use crate::service::budget::Account;
use crate::service::http::connection::Connection;

pub(super) struct Requests {
    router: TowerToHyperService<Router>,
    connection: Arc<Connection>,
    anonymous: Arc<Account>,
    /// Whether the last request was anonymous or was refused, and so may have taken none of a principal's turns.
    owes_turn: AtomicBool,
}

impl Requests {
    pub(super) fn new(router: Router, connection: Arc<Connection>, anonymous: Arc<Account>) -> Arc<Self> {
        Arc::new(Self { router: TowerToHyperService::new(router), connection, anonymous, owes_turn: false.into() })
    }

    pub(super) async fn handle(
        self: Arc<Self>,
        mut request: Request<Incoming>,
    ) -> Result<Response<ResponseBody>, Infallible> {
        self.connection.begin_request();
        // Whose request this is, is not known yet. A connection's first never waits, so a probe gets past a flood.
        if self.owes_turn.load(Relaxed) {
            drop(self.anonymous.turn().await);
        }
        request.extensions_mut().insert(self.connection.clone());
        let response = self.router.call(request).await?;
        self.owes_turn.store(!self.connection.is_claimed() || !response.status().is_success(), Relaxed);
        Ok(response.map(|body| ResponseBody { body, connection: self.connection.clone() }))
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
