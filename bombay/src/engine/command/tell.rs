//! Commands sent with `tell`. The sender goes on as soon as the command is queued, so a later failure becomes a dead
//! letter.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use bombay_runtime::platform::{self, BoxFuture, Shared};
use tokio::sync::{Semaphore, watch};

use super::router::Router;
use crate::Error;
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::domain::tenant;
use crate::engine::context::EngineContext;
use crate::engine::journal::BUS;
use crate::engine::journal::record::{Body, StoredCommand, StoredIntent, ToldTerms};
use crate::store::port::Commit;

/// The most told commands that may be unanswered at once. A further `tell` waits for a permit.
const MAX_IN_FLIGHT: usize = 10_000;

/// The told commands that have not been answered yet.
pub(crate) struct Tells {
    permits: Arc<Semaphore>,
    /// Each command holds a receiver until it is answered, so the channel is closed while no command is in flight.
    in_flight: watch::Sender<()>,
}

/// When dropped, moves an unfinished command to a background task, so that the command runs to its end and a failure
/// still becomes a dead letter.
struct DetachOnDrop(Option<BoxFuture<'static, Outcome>>);

impl Drop for DetachOnDrop {
    fn drop(&mut self) {
        if let Some(sending) = self.0.take() {
            platform::spawn(async move { drop(sending.await) });
        }
    }
}

impl Tells {
    pub(crate) fn new() -> Self {
        Self { permits: Semaphore::new(MAX_IN_FLIGHT).into(), in_flight: watch::Sender::new(()) }
    }

    /// Sends the command, and returns once it is in its target's queue. Until then it is polled in the sender's own
    /// task, which keeps one sender's commands in order.
    pub(crate) async fn send(
        &self,
        context: &Shared<EngineContext>,
        router: &Shared<Router>,
        call: &Call,
    ) -> Result<(), Failure> {
        let in_flight = (self.permits.clone().acquire_owned().await, self.in_flight.subscribe());
        context.check_writable()?;
        let (context, router, told) = (context.clone(), router.clone(), call.clone());
        let mut sending = DetachOnDrop(Some(Box::pin(async move {
            let outcome = router.send(&told).await;
            if let Err(failure) = &outcome
                && told.is_admitted()
                && let Err(error) = record_failure(&context, &told, failure).await
            {
                tracing::error!(command = told.name(), %failure, %error, "a told command failed, and no dead letter could be stored");
            }
            drop(in_flight);
            outcome
        })));
        poll_fn(|cx| {
            let Some(Poll::Ready(outcome)) = sending.0.as_mut().map(|sending| sending.as_mut().poll(cx)) else {
                return if call.is_admitted() { Poll::Ready(Ok(())) } else { Poll::Pending };
            };
            sending.0 = None;
            Poll::Ready(if call.is_admitted() { Ok(()) } else { outcome.map(drop) })
        })
        .await
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn is_idle(&self) -> bool {
        self.in_flight.is_closed()
    }

    /// Waits until every told command has been answered.
    pub(crate) async fn idle(&self) {
        self.in_flight.closed().await;
    }
}

/// Writes the failed command to the log as a note, which the consumer named `bus` turns into a dead letter.
pub(crate) async fn record_failure(context: &EngineContext, call: &Call, failure: &Failure) -> Result<(), Error> {
    let reason = format!("`{}` was told, and {failure}", call.name());
    let intents = vec![StoredIntent::Undelivered(StoredCommand::of(call), reason)];
    let needs_other_release = matches!(failure, Failure::NotSent(cause) if cause.needs_other_release());
    let payload = codec::encode(&ToldTerms { needs_other_release, facts: call.all_facts().cloned() })?;
    let note = Body { intents, ..Body::new(call.name(), payload, context.stamp_call(call)) }
        .into_note(tenant::about(&StreamKind::Told.prefix(BUS), call.stream()), context.store.format())?;
    context.commit(Commit { notes: vec![note], ..Commit::default() }).await?;
    Ok(())
}
