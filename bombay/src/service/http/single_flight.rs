//! Middleware by which concurrent requests for a probe share one answer, so that a flood of them makes no queue.

use std::sync::Arc;

use axum::body::{Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::routing::MethodRouter;
use bombay_runtime::platform::Mutex;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, WeakShared};

type Answer = (StatusCode, HeaderMap, Bytes);
/// The reference is weak, so that a check ends when nobody waits for it.
type InFlight = Arc<Mutex<Option<WeakShared<BoxFuture<'static, Answer>>>>>;

/// Wraps a GET route whose answer is small and does not depend on the request.
pub(super) fn single_flight<S: Clone + Send + Sync + 'static>(route: MethodRouter<S>) -> MethodRouter<S> {
    route.route_layer(from_fn_with_state(InFlight::default(), share))
}

async fn share(State(in_flight): State<InFlight>, mut request: Request, next: Next) -> Answer {
    // Those who join a HEAD request may want the body.
    *request.method_mut() = Method::GET;
    let check = async {
        let (parts, body) = next.run(request).await.into_parts();
        (parts.status, parts.headers, to_bytes(body, usize::MAX).await.unwrap_or_default())
    };
    let answer = {
        let mut in_flight = in_flight.lock();
        let running = in_flight.as_ref().and_then(WeakShared::upgrade).filter(|check| check.peek().is_none());
        let answer = running.unwrap_or_else(|| check.boxed().shared());
        *in_flight = answer.downgrade();
        answer
    };
    answer.await
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use axum::{Router, routing};
    use futures_util::future::join_all;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn concurrent_requests_share_one_check_and_a_later_one_has_its_own() {
        static CHECKS: AtomicUsize = AtomicUsize::new(0);
        let check = async || {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            CHECKS.fetch_add(1, SeqCst).to_string()
        };
        let router = Router::new().route("/", single_flight(routing::get(check)));
        let ask = async || {
            let response = router.clone().oneshot(Request::<axum::body::Body>::default()).await.unwrap();
            to_bytes(response.into_body(), usize::MAX).await.unwrap()
        };
        assert_eq!(join_all((0..20).map(|_| ask())).await, ["0"; 20]);
        assert_eq!(ask().await, "1");
    }
}
