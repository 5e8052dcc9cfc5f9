//! An inline actor's future, in one allocation with its waker.

use alloc::boxed::Box;
use core::pin::Pin;
use core::task::{Context, Waker};

use super::Loan;
use crate::platform::{catch_panic, poll_proceed};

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
