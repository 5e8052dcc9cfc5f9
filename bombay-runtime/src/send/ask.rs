//! An ask in progress: a send, then a wait on the reply port.

use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use super::{AskError, Door, PendingAsk, SendContext, Tell};
use crate::platform::{self, CurrentActor, Stopwatch};
use crate::{Answer, Reply};

/// The future that `ask` returns. It sends the message, and then waits for the answer.
///
/// See [`ActorRef::ask`](crate::ActorRef::ask) for an example.
///
/// # Cancel safety
/// Dropping the future withdraws a message that is still waiting for room. A message that was already accepted is still
/// handled, and its answer is discarded.
#[must_use = "nothing is sent until this is awaited"]
pub struct Ask<D: Door, T> {
    tell: Tell<D>,
    answer: Answer<T>,
    pending_ask: Option<PendingAsk>,
}

impl<D: Door, T> Ask<D, T> {
    #[inline]
    pub(crate) fn new(send: impl FnOnce(Reply<T>) -> Tell<D>) -> Self {
        let (reply, answer) = Reply::channel();
        Self { tell: send(reply), answer, pending_ask: None }
    }

    /// Waits at most `limit` in total, first for room in the mailbox and then for the answer.
    pub async fn timeout(mut self, limit: Duration) -> Result<T, AskError<D::Msg>> {
        // The timer is set after the first poll, which may run an inline actor. That time counts too.
        let clock = Stopwatch::start();
        let expiry = async move { platform::sleep(limit.saturating_sub(clock.elapsed())).await };
        match platform::until(expiry, &mut self).await {
            Some(answered) => answered,
            None => Err(self.give_up(AskError::TimedOut)),
        }
    }

    /// Blocks this thread until the answer comes. Call this only on a thread that runs no async tasks.
    #[cfg(feature = "multi-thread")]
    pub fn blocking(self) -> Result<T, AskError<D::Msg>> {
        platform::block_on(self)
    }

    fn give_up(&mut self, if_sent: AskError<D::Msg>) -> AskError<D::Msg> {
        self.tell.give_up().map_or_else(AskError::NotSent, |()| if_sent)
    }
}

impl<D: Door, T> Future for Ask<D, T> {
    type Output = Result<T, AskError<D::Msg>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        if this.tell.is_unsent() {
            this.pending_ask = PendingAsk::by_current_actor(&this.answer);
        }
        let context = SendContext { waker: Some(task.waker()), pending_ask: this.pending_ask.as_mut(), is_ask: true };
        if this.tell.poll_as(context)?.is_ready()
            && let Poll::Ready(answered) = Pin::new(&mut this.answer).poll(task)
        {
            return Poll::Ready(Ok(answered?));
        }
        match &this.pending_ask {
            // The ask went to this actor's parent, which is waiting for this actor to stop and cannot answer until
            // then. Fail the ask to avoid a deadlock.
            Some(pending_ask) if pending_ask.target == CurrentActor::get().awaited_by => {
                Poll::Ready(Err(this.give_up(AskError::NoReply)))
            }
            _ => Poll::Pending,
        }
    }
}
