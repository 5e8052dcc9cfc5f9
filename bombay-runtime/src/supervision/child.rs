//! The task of a supervised actor: one incarnation after another, on one mailbox.

use alloc::boxed::Box;
use core::future::poll_fn;

use super::Group;
use super::policy::Record;
use crate::actor::{Tenancy, build};
use crate::mailbox::Mailbox;
use crate::platform::{self, Shared};
use crate::{Actor, ActorId, MaybeSend, StopReason, observe};

struct Child<A: Actor, S> {
    // Dropped before the membership, so that the actor has ended by the time its group forgets it.
    tenancy: Tenancy<A>,
    start: S,
    // Boxed because an idle actor has no use for it.
    membership: Box<Membership>,
}

struct Membership {
    group: Shared<Group>,
    id: ActorId,
    record: Record,
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.group.strike(self.id);
    }
}

pub(super) fn launch<A, S, F>(group: Shared<Group>, mailbox: Shared<Mailbox<A>>, record: Record, start: S)
where
    A: Actor,
    S: FnMut() -> F + MaybeSend + 'static,
    F: Future<Output = Result<A, A::Error>> + MaybeSend,
{
    let membership = Box::new(Membership { group, id: mailbox.id(), record });
    let mut child = Child { tenancy: Tenancy::new(mailbox), start, membership };
    platform::spawn(async move {
        loop {
            let Some(mut actor) = Box::pin(child.start()).await else {
                return;
            };
            let served = child.tenancy.serve(&mut actor, &()).await;
            let reason = child.tenancy.settle(served);
            if !Box::pin(child.recover(Some(actor), reason)).await {
                return;
            }
        }
    });
}

impl<A: Actor, S: FnMut() -> F, F: Future<Output = Result<A, A::Error>>> Child<A, S> {
    /// Builds the actor, for as long as the supervisor lets it try.
    async fn start(&mut self) -> Option<A> {
        loop {
            self.tenancy.mailbox.begin();
            let reason = match build(&self.tenancy.mailbox, async { (self.start)().await }).await {
                Ok(actor) => return Some(actor),
                Err(reason) => reason,
            };
            if !Box::pin(self.recover(None, reason)).await {
                return None;
            }
        }
    }

    /// Winds an incarnation down, and returns whether another is to follow now.
    async fn recover(&mut self, actor: Option<A>, mut reason: StopReason) -> bool {
        let Membership { group, id, record } = &mut *self.membership;
        let delay = match self.tenancy.mailbox.spent() {
            Some(_) => None,
            None => group.judge(*id, record, &reason),
        };
        if delay.is_none() {
            self.tenancy.mailbox.close(&reason);
        }
        if let Some(actor) = actor {
            reason = self.tenancy.wind_down(actor, reason).await;
        }
        if let Some(delay) = delay {
            observe::restarting(*id, delay);
            let mailbox = &self.tenancy.mailbox;
            let pause =
                async { if delay.is_zero() { platform::yield_now().await } else { platform::sleep(delay).await } };
            platform::unless(poll_fn(|task| mailbox.poll_spent(task.waker())), pause).await;
            let Some(last) = mailbox.spent() else {
                return true;
            };
            reason = last;
            mailbox.close(&reason);
        }
        self.tenancy.end(&reason);
        false
    }
}
