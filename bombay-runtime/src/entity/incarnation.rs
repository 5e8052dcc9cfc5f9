//! The task of one incarnation: claim, start, serve, stop, release. It reports each step to the table.

use alloc::boxed::Box;

use super::hub::Hub;
use super::lifecycle::Input;
use super::table::{Launch, Seat};
use super::{Directory, EntityId};
use crate::actor::{Keeper, Tenancy, build};
use crate::platform::{Shared, catch_panic_async};
use crate::{Actor, BoxError, MaybeSend, MaybeSync, StopReason};

/// How the entities of one set are started.
pub(super) struct Recipe<D, S> {
    pub directory: D,
    pub start: S,
}

struct Post<Id, A: Actor> {
    hub: Shared<Hub<Id, A>>,
    seat: Seat,
}

impl<Id: EntityId, A: Actor> Keeper for Post<Id, A> {
    fn started(&self) {
        self.hub.step(self.seat, Input::Started);
    }

    fn idle(&self) {
        self.hub.rest(self.seat);
    }
}

struct Incarnation<Id: EntityId, A: Actor> {
    id: Id,
    post: Post<Id, A>,
    tenancy: Tenancy<A>,
    claimed: bool,
    retired: bool,
}

pub(super) fn launch<Id, A, D, S, F>(hub: Shared<Hub<Id, A>>, launch: Launch<Id, A>, recipe: Shared<Recipe<D, S>>)
where
    Id: EntityId,
    A: Actor,
    D: Directory<Id>,
    S: Fn(Id) -> F + MaybeSend + MaybeSync + 'static,
    F: Future<Output = Result<A, A::Error>> + MaybeSend,
{
    let Launch { id, seat, mailbox } = launch;
    let post = Post { hub: hub.clone(), seat };
    let mut this = Incarnation { id, post, tenancy: Tenancy::new(mailbox), claimed: false, retired: false };
    hub.spawner.spawn(async move {
        let mut actor = match Box::pin(this.start(&recipe)).await {
            Ok(actor) => actor,
            Err(reason) => return Box::pin(this.retire(&recipe.directory, None, reason)).await,
        };
        let served = this.tenancy.serve(&mut actor, &this.post).await;
        let reason = this.tenancy.settle(served);
        Box::pin(this.retire(&recipe.directory, Some(actor), reason)).await;
    });
}

impl<Id: EntityId, A: Actor> Incarnation<Id, A> {
    async fn start<D, S, F>(&mut self, recipe: &Recipe<D, S>) -> Result<A, StopReason>
    where
        D: Directory<Id>,
        S: Fn(Id) -> F,
        F: Future<Output = Result<A, A::Error>>,
    {
        if let Some(reason) = self.tenancy.mailbox.spent() {
            return Err(reason);
        }
        self.tenancy.mailbox.begin();
        build(&self.tenancy.mailbox, async {
            recipe.directory.claim(&self.id, self.post.seat.generation).await?;
            self.claimed = true;
            (recipe.start)(self.id.clone()).await.map_err(Into::<BoxError>::into)
        })
        .await
    }

    async fn retire(&mut self, directory: &impl Directory<Id>, actor: Option<A>, mut reason: StopReason) {
        let Post { hub, seat } = &self.post;
        hub.step(*seat, Input::Ended);
        // One that ends before its first message would be started again for that message, for ever.
        let hopeless = !self.tenancy.cx.inbox.served && self.tenancy.mailbox.has_backlog();
        if let Some(actor) = actor {
            reason = self.tenancy.wind_down(actor, reason).await;
        }
        if self.claimed {
            let _ = catch_panic_async(async { directory.release(&self.id, seat.generation).await }).await;
        }
        self.retired = true;
        self.tenancy.leave();
        hub.retire(&self.id, *seat, &self.tenancy.mailbox, &reason, hopeless);
    }
}

impl<Id: EntityId, A: Actor> Drop for Incarnation<Id, A> {
    fn drop(&mut self) {
        if !self.retired {
            self.tenancy.leave();
            self.tenancy.cx.inbox.put_back();
            self.post.hub.bury(&self.id, &self.tenancy.mailbox, &StopReason::Killed);
            self.post.hub.collapse();
        }
    }
}
