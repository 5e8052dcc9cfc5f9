//! What a running actor can do besides changing its state.

use alloc::boxed::Box;
use core::task::Poll;

use super::children::Children;
use crate::mailbox::{Inbox, Mailbox};
use crate::platform::{Shared, WeakShared};
use crate::{Actor, ActorId, ActorRef, LimitReached, StopReason, Supervision, Supervisor};

/// The handle that an actor's methods receive, with which the actor can stop itself, start timers and children, and
/// watch other actors.
pub struct Context<A: Actor> {
    pub(crate) inbox: Inbox<A>,
    /// Allocated on first use, because most actors start no jobs and no children.
    pub(super) children: Option<Box<Children>>,
    /// Set by `stop`. The actor loop checks it after each handler.
    pub(super) stopping: bool,
}

impl<A: Actor> Context<A> {
    pub(super) fn new(mailbox: Shared<Mailbox<A>>) -> Self {
        Self { inbox: Inbox::new(mailbox), children: None, stopping: false }
    }

    /// The id of this actor.
    pub fn id(&self) -> ActorId {
        self.inbox.mailbox.id()
    }

    /// Returns a strong reference to this actor. An actor that stores this reference keeps itself alive, so store a
    /// [`WeakRef`](crate::WeakRef) instead.
    pub fn myself(&self) -> ActorRef<A> {
        ActorRef::share(&self.inbox.mailbox)
    }

    /// Stops this actor when the current handler returns. Queued messages stay in the mailbox if the actor is then
    /// restarted, and otherwise become dead letters. To handle them before stopping, call `cx.myself().stop()` instead.
    pub fn stop(&mut self) {
        self.stopping = true;
    }

    /// Takes the next queued message without waiting, so that a handler can process several as a batch. Returns `None`
    /// if no message is queued, or if a system signal, such as a kill or an exit notice, comes first. A message that is
    /// taken counts as handled.
    pub fn try_next(&mut self) -> Option<A::Msg> {
        match self.inbox.poll_next_if(None, Ok) {
            Poll::Ready(Some((message, ..))) => Some(message),
            _ => None,
        }
    }

    /// Creates a supervisor for this actor's children. When this actor stops or restarts, the children are stopped
    /// before its `on_stop` runs. If the supervisor gives up, this actor fails with [`GaveUp`](crate::GaveUp).
    pub fn supervisor(&mut self, policy: Supervision) -> Supervisor {
        let owner: WeakShared<Mailbox<A>> = Shared::downgrade(&self.inbox.mailbox);
        let supervisor = Supervisor::owned_by(Some(owner), policy);
        if let Err(limit) = self.children().add_supervisor(&supervisor) {
            supervisor.group().close(&StopReason::failed(limit.clone()));
            self.fail_on_limit(limit);
        }
        supervisor
    }

    /// Watches `other`: [`Actor::on_exit`] is called once when `other` has ended for good, or at once if it already
    /// has. A restart of either actor is not reported. If `other` has 65,536 watchers already, this actor fails.
    pub fn watch<B: Actor>(&mut self, other: &ActorRef<B>) {
        if let Err(limit) = other.0.watched_by(&self.inbox.mailbox, false) {
            self.fail_on_limit(limit);
        }
    }

    /// Links this actor and `other`: they watch each other, and if either ends with a failure, the other fails too. The
    /// [`Fault`](crate::Fault) of such a failure is the [`Exit`](crate::Exit) of the actor that failed first, however
    /// many links lie between them.
    pub fn link<B: Actor>(&mut self, other: &ActorRef<B>) {
        let own = &self.inbox.mailbox;
        if let Err(limit) = other.0.watched_by(own, true).and_then(|()| own.watched_by(&other.0, true)) {
            self.fail_on_limit(limit);
        }
    }

    /// Undoes `watch` or `link`. An [`Exit`](crate::Exit) that is queued already still arrives.
    pub fn unwatch<B: Actor>(&mut self, other: &ActorRef<B>) {
        other.0.unwatched_by(self.id(), false);
        self.inbox.mailbox.unwatched_by(other.id(), true);
    }

    pub(super) fn children(&mut self) -> &mut Children {
        self.children.get_or_insert_with(|| Box::new(Children::new()))
    }

    /// Fails the incarnation with `limit` as its error, once the current handler has returned.
    pub(super) fn fail_on_limit(&self, limit: LimitReached) {
        self.inbox.mailbox.interrupt(&StopReason::failed(limit));
    }
}
