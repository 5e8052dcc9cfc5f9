//! The task of a supervised actor. It runs the actor, and after each restart a new instance on the same mailbox.

use alloc::boxed::Box;
use core::future::poll_fn;

use super::Group;
use super::policy::ChildHistory;
use crate::actor::{self, Runner, build};
use crate::mailbox::Mailbox;
use crate::platform::{self, Shared};
use crate::{Actor, ActorId, MaybeSend, StopReason, observe};

struct Child<A: Actor, S> {
    // `runner` is dropped before `membership`, so that the actor has ended by the time it is removed from its group.
    runner: Runner<A>,
    start: S,
    // The membership is boxed to keep the task small, since it is used only when the actor restarts or ends.
    membership: Box<Membership>,
}

struct Membership {
    group: Shared<Group>,
    id: ActorId,
    record: ChildHistory,
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.group.remove_child(self.id);
    }
}

pub(super) fn launch<A, S, F>(group: Shared<Group>, mailbox: Shared<Mailbox<A>>, record: ChildHistory, start: S)
where
    A: Actor,
    S: FnMut() -> F + MaybeSend + 'static,
    F: Future<Output = Result<A, A::Error>> + MaybeSend,
{
    let membership = Box::new(Membership { group, id: mailbox.id(), record });
    let mut child = Child { runner: Runner::new(mailbox), start, membership };
    actor::launch::<A>(async move {
        loop {
            let Some(mut actor) = Box::pin(child.start()).await else {
                return;
            };
            let served = child.runner.serve(&mut actor, &()).await;
            let reason = child.runner.finish_serving(served);
            if !Box::pin(child.recover(Some(actor), reason)).await {
                return;
            }
        }
    });
}

impl<A: Actor, S: FnMut() -> F, F: Future<Output = Result<A, A::Error>>> Child<A, S> {
    /// Builds the actor, and retries a failed start for as long as the supervisor allows.
    async fn start(&mut self) -> Option<A> {
        loop {
            self.runner.mailbox.clear_interrupt();
            let reason = match build(&self.runner.mailbox, async { (self.start)().await }).await {
                Ok(actor) => return Some(actor),
                Err(reason) => reason,
            };
            if !Box::pin(self.recover(None, reason)).await {
                return None;
            }
        }
    }

    /// Winds an incarnation down and, if the supervisor restarts it, waits out the backoff. Returns whether to restart.
    async fn recover(&mut self, actor: Option<A>, mut reason: StopReason) -> bool {
        let Membership { group, id, record } = &mut *self.membership;
        let delay = match self.runner.mailbox.finished() {
            Some(_) => None,
            None => group.decide(*id, record, &reason),
        };
        if delay.is_none() {
            self.runner.mailbox.close(&reason);
        }
        if let Some(actor) = actor {
            reason = self.runner.wind_down(actor, reason).await;
        }
        if let Some(delay) = delay {
            observe::restarting(*id, delay);
            let mailbox = &self.runner.mailbox;
            let pause =
                async { if delay.is_zero() { platform::yield_now().await } else { platform::sleep(delay).await } };
            platform::unless_cancelled(poll_fn(|task| mailbox.poll_finished(task.waker())), pause).await;
            let Some(last) = mailbox.finished() else {
                return true;
            };
            reason = last;
            mailbox.close(&reason);
        }
        self.runner.end(&reason);
        false
    }
}
