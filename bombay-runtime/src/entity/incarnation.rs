//! The task of one incarnation of an entity. It claims the id in the directory, starts the actor, handles messages,
//! stops the actor and releases the id, and reports its progress to the registry.

use alloc::boxed::Box;

use super::lifecycle::Input;
use super::registry::EntityRegistry;
use super::table::{IncarnationKey, Launch};
use super::{Directory, EntityId};
use crate::actor::{LifecycleObserver, Runner, build};
use crate::platform::{Shared, catch_panic_async, inline};
use crate::{Actor, BoxError, MaybeSend, MaybeSync, StopReason};

/// The directory and the start function that all the entities of one `Entities` share.
pub(super) struct Factory<D, S> {
    pub directory: D,
    pub start: S,
}

/// Reports one incarnation's progress to the registry.
struct Reporter<Id, A: Actor> {
    registry: Shared<EntityRegistry<Id, A>>,
    incarnation: IncarnationKey,
}

impl<Id: EntityId, A: Actor> LifecycleObserver for Reporter<Id, A> {
    fn started(&self) {
        self.registry.step(self.incarnation, Input::Started);
    }

    fn idle(&self) {
        self.registry.mark_idle(self.incarnation);
    }
}

struct Incarnation<Id: EntityId, A: Actor> {
    id: Id,
    reporter: Reporter<Id, A>,
    runner: Runner<A>,
    claimed: bool,
    retired: bool,
}

pub(super) fn launch<Id, A, D, S, F>(
    registry: Shared<EntityRegistry<Id, A>>,
    launch: Launch<Id, A>,
    factory: Shared<Factory<D, S>>,
) where
    Id: EntityId,
    A: Actor,
    D: Directory<Id>,
    S: Fn(Id) -> F + MaybeSend + MaybeSync + 'static,
    F: Future<Output = Result<A, A::Error>> + MaybeSend,
{
    let Launch { id, incarnation, mailbox } = launch;
    let reporter = Reporter { registry: registry.clone(), incarnation };
    let mut this = Incarnation { id, reporter, runner: Runner::new(mailbox), claimed: false, retired: false };
    let run = async move {
        let mut actor = match Box::pin(this.start(&factory)).await {
            Ok(actor) => actor,
            Err(reason) => return Box::pin(this.retire(&factory.directory, None, reason)).await,
        };
        let served = this.runner.serve(&mut actor, &this.reporter).await;
        let reason = this.runner.finish_serving(served);
        Box::pin(this.retire(&factory.directory, Some(actor), reason)).await;
    };
    // A `tell` or the end of another entity can start an entity too, and those must not run it.
    if A::INLINE { inline::start_in_task(&registry.spawner, run) } else { registry.spawner.spawn(run) }
}

impl<Id: EntityId, A: Actor> Incarnation<Id, A> {
    async fn start<D, S, F>(&mut self, factory: &Factory<D, S>) -> Result<A, StopReason>
    where
        D: Directory<Id>,
        S: Fn(Id) -> F,
        F: Future<Output = Result<A, A::Error>>,
    {
        if let Some(reason) = self.runner.mailbox.finished() {
            return Err(reason);
        }
        self.runner.mailbox.clear_interrupt();
        build(&self.runner.mailbox, async {
            factory.directory.claim(&self.id, self.reporter.incarnation.generation).await?;
            self.claimed = true;
            (factory.start)(self.id.clone()).await.map_err(Into::<BoxError>::into)
        })
        .await
    }

    async fn retire(&mut self, directory: &impl Directory<Id>, actor: Option<A>, mut reason: StopReason) {
        let Reporter { registry, incarnation } = &self.reporter;
        registry.step(*incarnation, Input::Ended);
        // An incarnation that ended without taking any of its queued messages is not started again, or those messages
        // would restart the entity for ever.
        let made_no_progress = !self.runner.cx.inbox.has_taken_message && self.runner.mailbox.has_backlog();
        if let Some(actor) = actor {
            reason = self.runner.wind_down(actor, reason).await;
        }
        if self.claimed {
            let _ = catch_panic_async(async { directory.release(&self.id, incarnation.generation).await }).await;
        }
        self.retired = true;
        self.runner.detach();
        registry.retire(&self.id, *incarnation, &self.runner.mailbox, &reason, made_no_progress);
    }
}

impl<Id: EntityId, A: Actor> Drop for Incarnation<Id, A> {
    fn drop(&mut self) {
        if !self.retired {
            self.runner.detach();
            self.runner.cx.inbox.put_back();
            self.reporter.registry.close_mailbox(&self.id, &self.runner.mailbox, &StopReason::Killed);
            self.reporter.registry.abort();
        }
    }
}
