//! A send in progress. The message is in one place at a time: in this future, in the wait queue, or in the mailbox.

use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::{Door, SendContext, SendError};
use crate::platform;

/// The future that `tell` returns. It waits for room in the mailbox, and is ready once the message is accepted.
///
/// Messages are accepted in the order in which their sends were first polled.
///
/// See [`ActorRef::tell`](crate::ActorRef::tell) for an example.
///
/// # Cancel safety
/// Dropping the future withdraws and drops a message that is still waiting for room. A message that was accepted before
/// the drop stays in the mailbox and is handled once. To learn which of the two happened, use [`Tell::timeout`].
#[must_use = "nothing is sent until this is awaited"]
pub struct Tell<D: Door> {
    door: D,
    unsent: Option<D::Parcel>,
    waiting: Option<D::Ticket>,
}

type Sent<D> = Result<(), SendError<<D as Door>::Msg>>;

impl<D: Door> Tell<D> {
    #[inline]
    pub(crate) fn new(door: D, parcel: D::Parcel) -> Self {
        Self { door, unsent: Some(parcel), waiting: None }
    }

    /// Waits at most `limit` for room in the mailbox. If there is still none, the error holds the unsent message.
    pub async fn timeout(mut self, limit: Duration) -> Result<(), SendError<D::Msg>> {
        match platform::timeout(limit, &mut self).await {
            Some(sent) => sent,
            None => self.give_up(),
        }
    }

    /// Blocks this thread until the message is accepted. Call this only on a thread that runs no async tasks.
    #[cfg(feature = "multi-thread")]
    pub fn blocking(self) -> Result<(), SendError<D::Msg>> {
        platform::block_on(self)
    }

    /// Like `timeout`, for a message that holds a reply port. As with an ask, an idle inline actor runs on this thread.
    #[cfg(feature = "zenoh")]
    pub(crate) async fn timeout_as_ask(mut self, limit: Duration) -> Sent<D> {
        let sending = core::future::poll_fn(|task| {
            self.poll_as(SendContext { waker: Some(task.waker()), pending_ask: None, is_ask: true })
        });
        platform::timeout(limit, sending).await.unwrap_or_else(|| self.give_up())
    }

    pub(super) fn is_unsent(&self) -> bool {
        self.unsent.is_some()
    }

    /// Ends the send without waiting: the message is accepted, or comes back in the error.
    pub(crate) fn give_up(&mut self) -> Sent<D> {
        if let Some(parcel) = self.unsent.take() {
            return self.door.offer(|| parcel, SendContext::default()).map(drop);
        }
        match self.waiting.take().map(|ticket| self.door.poll_ticket(&ticket, None)) {
            Some(Poll::Ready(sent)) => sent,
            _ => Ok(()),
        }
    }

    // Inlined, so that the message is written straight to its slot, without a copy on the stack.
    #[inline(always)]
    pub(super) fn poll_as(&mut self, context: SendContext<'_>) -> Poll<Sent<D>> {
        if self.is_unsent() {
            self.waiting = self.door.offer(|| self.unsent.take().expect("it is unsent"), context)?;
            return if self.waiting.is_some() { Poll::Pending } else { Poll::Ready(Ok(())) };
        }
        let Some(ticket) = &self.waiting else { return Poll::Ready(Ok(())) };
        let sent = ready!(self.door.poll_ticket(ticket, context.waker));
        self.waiting = None;
        Poll::Ready(sent)
    }
}

impl<D: Door> Future for Tell<D> {
    type Output = Result<(), SendError<D::Msg>>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        // A send yields at most once, or a task that joins many of them would poll each over and over.
        let yielding = self.is_unsent() && platform::poll_proceed(task).is_pending();
        // Offer the message before yielding, or a later send of the same task could overtake this one.
        ready!(self.poll_as(SendContext { waker: Some(task.waker()), ..SendContext::default() }))?;
        if yielding { Poll::Pending } else { Poll::Ready(Ok(())) }
    }
}

impl<D: Door> Unpin for Tell<D> {}

impl<D: Door> Drop for Tell<D> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(ticket) = &self.waiting {
            let _ = self.door.poll_ticket(ticket, None);
        }
    }
}
