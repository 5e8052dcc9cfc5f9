//! Wraps each piece of an actor's own code, so that it runs as that actor and can be killed at an await.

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

/// Awaits `work`. Its error, or a kill, is the reason to stop.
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
            // Once more if the parent has begun to wait, so that an ask to it gives up.
            if current.awaited_by == known {
                return Poll::Pending;
            }
        }
    }
}
