//! An inline actor's future, in one allocation with its waker.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::pin::Pin;
use core::task::{Context, Waker};

use super::Loan;
use crate::platform::{catch_panic, poll_proceed, thread_local};

pub(super) type Work = Pin<Box<dyn Run + Send>>;

/// What a poll has left the future doing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Polled {
    /// It waits for a message.
    Idle,
    /// It waits for something else, such as a timer in a handler.
    Waiting,
    /// It has returned or panicked.
    Ended,
}

pub(super) trait Run {
    fn poll_in_task(self: Pin<&mut Self>) -> Polled;

    fn poll_on_loan(self: Pin<&mut Self>) -> Polled;

    /// Spends one unit of the calling task's budget. If none is left, the executor wakes the future later.
    fn spend_budget(&self) -> bool;
}

pin_project_lite::pin_project! {
    struct WithWaker<F> {
        #[pin]
        future: F,
        // The waker is kept so that a poll changes no reference count. It refers to the `InlineTask` that holds this
        // future, and that cycle ends with the future.
        waker: Waker,
    }
}

pub(super) fn work(future: impl Future<Output = ()> + Send + 'static, waker: Waker) -> Work {
    Box::pin(WithWaker { future, waker })
}

/// A panic in a destructor must not reach the caller, who may be another actor.
pub(super) fn discard(work: Work) {
    let _ = catch_panic(|| drop(work));
}

/// Like `discard`, for a future that has not ended, when the executor has shut down. Dropping it can wake another actor,
/// whose future the executor then drops at once. Those are queued, or a long chain of actors would overflow the stack.
pub(super) fn abandon(work: Work) {
    thread_local! {
        /// It is `Some` while this thread is in `abandon`.
        #[allow(clippy::missing_const_for_thread_local)]
        static QUEUED: RefCell<Option<Vec<Work>>> = RefCell::new(None);
    }
    let mut next = Some(work);
    // On a thread that is ending, the queue may be gone already.
    let _ = QUEUED.try_with(|queued| {
        if let Some(queued) = &mut *queued.borrow_mut() {
            return queued.extend(next.take());
        }
        queued.replace(Some(Vec::new()));
        while let Some(work) = next.take() {
            discard(work);
            next = queued.borrow_mut().as_mut().and_then(Vec::pop);
        }
        queued.replace(None);
    });
    next.into_iter().for_each(discard);
}

#[inline]
fn poll(future: Pin<&mut impl Future>, waker: &Waker) -> Polled {
    match catch_panic(|| future.poll(&mut Context::from_waker(waker)).is_pending()) {
        Ok(true) => Polled::Waiting,
        _ => Polled::Ended,
    }
}

impl<F: Future> Run for WithWaker<F> {
    fn poll_in_task(self: Pin<&mut Self>) -> Polled {
        let this = self.project();
        poll(this.future, this.waker)
    }

    fn poll_on_loan(self: Pin<&mut Self>) -> Polled {
        let this = self.project();
        match Loan::scope(this.waker, || poll(this.future, this.waker)) {
            (Polled::Waiting, true) => Polled::Idle,
            (polled, _) => polled,
        }
    }

    fn spend_budget(&self) -> bool {
        poll_proceed(&mut Context::from_waker(&self.waker)).is_ready()
    }
}
