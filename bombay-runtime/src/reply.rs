//! The reply port: one allocation that carries at most one value to the asker.
//!
//! The asker is woken exactly when the port is used or dropped, so it never waits on a port that is gone.

use alloc::vec::Vec;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};
use core::{fmt, mem};

use crate::platform::{Shared, SpinLock};
use crate::send::WaitEdge;
use crate::wakeups::{Wakeups, register};

enum Port<T> {
    Waiting(Option<Waker>, WaitEdge),
    Answered(T),
    Closed,
}

/// A reply port: the one-shot sender through which an actor answers an ask. Give a message variant a field of this type
/// to make it a question.
///
/// A `Reply` is an ordinary value: keep it to answer later, put it in another message to forward the question, or move
/// it to another thread. If it is dropped without an answer, the asker gets [`NoReply`].
///
/// [`Actor`](crate::Actor) shows a reply port in a message. This example holds both ends:
///
/// ```
/// # use bombay_runtime::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let (reply, answer) = Reply::channel();
/// reply.send(7);
/// assert_eq!(answer.await, Ok(7));
///
/// let (reply, answer) = Reply::<u64>::channel();
/// drop(reply);
/// assert_eq!(answer.await, Err(NoReply));
/// # Ok(()) }
/// ```
pub struct Reply<T>(Option<Shared<SpinLock<Port<T>>>>);

/// The receiving end of a [`Reply`]: a future that yields the answer.
///
/// See [`Reply`] for an example.
///
/// # Cancel safety
/// Awaiting a `&mut Answer` can be cancelled and resumed. Dropping the `Answer` itself discards the answer.
#[must_use = "the answer is discarded unless it is awaited"]
pub struct Answer<T>(Shared<SpinLock<Port<T>>>);

/// The reply port was dropped without an answer. The message may or may not have taken effect.
///
/// See [`Reply`] for an example.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the reply port was dropped without an answer")]
pub struct NoReply;

impl<T> Reply<T> {
    /// Creates a reply port and its receiving end, so that you can send a question now and await the answer later.
    pub fn channel() -> (Reply<T>, Answer<T>) {
        let port = Shared::new(SpinLock::new(Port::Waiting(None, WaitEdge::NONE)));
        (Reply(Some(port.clone())), Answer(port))
    }

    /// Sends the answer without waiting. If the asker has stopped waiting, the value is dropped.
    #[inline]
    pub fn send(mut self, value: T) {
        self.finish(Port::Answered(value), Waker::wake);
    }

    /// Like `send`, for a caller that holds a lock.
    pub(crate) fn send_with(mut self, value: T, wakeups: &mut Wakeups) {
        self.finish(Port::Answered(value), |asker| wakeups.push(Some(asker)));
    }

    /// Whether the asker has gone, so that nobody would read an answer.
    pub fn is_abandoned(&self) -> bool {
        self.0.as_ref().is_none_or(|port| Shared::strong_count(port) == 1)
    }

    /// Adds this port to `list`. Abandoned ports are removed before the list grows, so it stays within a small multiple
    /// of the askers who are still waiting.
    pub(crate) fn wait_in(self, list: &mut Vec<Self>, wakeups: &mut Wakeups) {
        if list.len() == list.capacity() {
            // An abandoned port may still hold its asker's waker.
            list.extract_if(.., |reply| reply.is_abandoned())
                .for_each(|mut reply| reply.finish(Port::Closed, |asker| wakeups.push(Some(asker))));
            list.reserve(list.len());
        }
        list.push(self);
    }

    #[inline(never)]
    fn close(&mut self) {
        self.finish(Port::Closed, Waker::wake);
    }

    // Inlined, so that the answer is written straight to the port, without a copy on the stack.
    #[inline(always)]
    fn finish(&mut self, outcome: Port<T>, wake: impl FnOnce(Waker)) {
        let Some(port) = self.0.take() else { return };
        let before = mem::replace(&mut *port.lock(), outcome);
        if let Port::Waiting(Some(asker), _) = before {
            wake(asker);
        }
    }
}

impl<T> Drop for Reply<T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_some() {
            self.close();
        }
    }
}

impl<T> Answer<T> {
    /// Stores `edge` in the port, so that it leaves the wait-for graph as soon as the port is used or dropped.
    pub(crate) fn hold(&self, edge: WaitEdge) {
        if let Port::Waiting(_, held) = &mut *self.0.lock() {
            *held = edge;
        }
    }
}

impl<T> Future for Answer<T> {
    type Output = Result<T, NoReply>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let mut port = self.0.lock();
        if let Port::Waiting(asker, _) = &mut *port {
            let _replaced = register(asker, task.waker());
            drop(port);
            return Poll::Pending;
        }
        Poll::Ready(match mem::replace(&mut *port, Port::Closed) {
            Port::Answered(value) => Ok(value),
            _ => Err(NoReply),
        })
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reply")
    }
}

impl<T> fmt::Debug for Answer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Answer")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_list_forgets_the_askers_who_have_gone() {
        let (mut list, (reply, _answer)) = (Vec::with_capacity(4), Reply::<()>::channel());
        reply.wait_in(&mut list, &mut Wakeups::default());
        let lengths = [(); 4].map(|()| {
            let (abandoned, _) = Reply::channel();
            abandoned.wait_in(&mut list, &mut Wakeups::default());
            list.len()
        });
        assert!(lengths == [2, 3, 4, 2] && !list[0].is_abandoned() && list[1].is_abandoned());
    }
}
