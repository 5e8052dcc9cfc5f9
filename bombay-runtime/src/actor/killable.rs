//! The future that wraps each call of an actor's own code: its start function, its handler and its hooks.
//!
//! It marks the actor as the current one during each poll, so that a send knows its sender, and it checks for a kill
//! whenever the actor's code has to wait.

use core::pin::Pin;
use core::task::{Context, Poll};

use crate::mailbox::Mailbox;
use crate::platform::CurrentActor;
use crate::{Actor, BoxError, StopReason};

pin_project_lite::pin_project! {
    pub(super) struct Killable<'a, A: Actor, F> {
        #[pin]
        work: F,
        mailbox: &'a Mailbox<A>,
    }
}

/// Awaits `work` as the actor that owns `mailbox`. An error from `work`, or a kill, becomes the reason to stop.
#[inline]
pub(super) fn killable<A: Actor, F>(mailbox: &Mailbox<A>, work: F) -> Killable<'_, A, F> {
    Killable { work, mailbox }
}

impl<A: Actor, T, E: Into<BoxError>, F: Future<Output = Result<T, E>>> Future for Killable<'_, A, F> {
    type Output = Result<T, StopReason>;

    #[inline]
    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let mut current = CurrentActor { actor: this.mailbox.id().number, awaited_by: 0 };
        loop {
            if let Poll::Ready(done) = current.scope(|| this.work.as_mut().poll(task)) {
                return Poll::Ready(done.map_err(StopReason::failed));
            }
            let known = current.awaited_by;
            if this.mailbox.poll_killed(task.waker(), &mut current.awaited_by).is_ready() {
                return Poll::Ready(Err(StopReason::Killed));
            }
            // If the parent has just begun to wait for this actor to stop, poll `work` again. An ask to the parent then
            // fails, instead of leaving the two waiting for each other.
            if current.awaited_by == known {
                return Poll::Pending;
            }
        }
    }
}
