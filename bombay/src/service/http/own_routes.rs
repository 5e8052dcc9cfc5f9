//! Puts the application's own routes under the service's budget and its limit on bodies.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use bombay_runtime::platform::Mutex;
use hyper::body::{Frame, SizeHint};

use super::connection::Connection;
use super::{MAX_BODY_BYTES, admit};
use crate::service::Principal;
use crate::service::budget::{Budget, Reservation};
use crate::service::problem::{Code, Problem};

/// How the plain text starts with which axum's extractors refuse a large body.
const AXUM_REFUSAL: &[u8] = b"Failed to buffer the request body";

/// Wraps `routes`, which must then be wrapped in whatever authenticates their requests.
pub(in crate::service) fn with_budget(routes: Router, budget: Arc<Budget>) -> Router {
    // A `DefaultBodyLimit` of the application's is further in, and so replaces this one.
    routes.layer(DefaultBodyLimit::max(MAX_BODY_BYTES)).layer(from_fn_with_state(budget, within_budget))
}

async fn within_budget(State(budget): State<Arc<Budget>>, request: Request, next: Next) -> Result<Response, Problem> {
    let memory = admit(
        &budget,
        request.extensions().get::<Principal>(),
        Connection::of(request.extensions()),
        request.headers(),
    )?;
    drop(memory.account.turn().await);
    let meter = Arc::new(Mutex::new(Meter { memory, read: 0, refusal: None }));
    let response = next.run(request.map(|body| Body::new(MeteredBody { body, meter: meter.clone() }))).await;
    if let Some(refusal) = meter.lock().refusal.take() {
        return Err(refusal);
    }
    if response.status() != StatusCode::PAYLOAD_TOO_LARGE || response.body().size_hint().exact().is_none() {
        return Ok(response);
    }
    let (parts, body) = response.into_parts();
    let text = to_bytes(body, usize::MAX).await.unwrap_or_default();
    if text.starts_with(AXUM_REFUSAL) {
        return Err(Code::BodyTooLarge.because("the body is larger than this route takes"));
    }
    Ok(Response::from_parts(parts, text.into()))
}

struct Meter {
    memory: Reservation,
    read: usize,
    refusal: Option<Problem>,
}

impl Meter {
    /// Reserves twice the bytes, since an extractor copies the chunks into one buffer. A handler that reads more than
    /// [`MAX_BODY_BYTES`] is taken to stream its body, or to have a budget of its own.
    fn count(&mut self, bytes: usize) -> Result<(), axum::Error> {
        let counted = bytes.min(MAX_BODY_BYTES - self.read);
        self.read += counted;
        self.memory.grow(2 * counted).map_err(|refusal| axum::Error::new(self.refusal.insert(refusal).message.clone()))
    }
}

struct MeteredBody {
    body: Body,
    meter: Arc<Mutex<Meter>>,
}

impl HttpBody for MeteredBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context)?);
        if let Some(chunk) = frame.as_ref().and_then(Frame::data_ref) {
            self.meter.lock().count(chunk.len())?;
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
