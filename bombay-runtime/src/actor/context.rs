//! What a running actor can do besides changing its state.

use crate::mailbox::{Inbox, Mailbox};
use crate::platform::Shared;
use crate::{Actor, ActorId, ActorRef};

/// An actor's view of the runtime, passed to its handler.
pub struct Context<A: Actor> {
    pub(crate) inbox: Inbox<A>,
    pub(super) stopping: bool,
}

impl<A: Actor> Context<A> {
    pub(super) fn new(mailbox: Shared<Mailbox<A>>) -> Self {
        Self {
            inbox: Inbox::new(mailbox),
            stopping: false,
        }
    }

    /// Which actor this is.
    pub fn id(&self) -> ActorId {
        self.inbox.mailbox.id()
    }

    /// A strong reference to this actor. One that the actor stores keeps it alive; store a weak one instead.
    pub fn myself(&self) -> ActorRef<A> {
        ActorRef::share(&self.inbox.mailbox)
    }

    /// Ends this incarnation when the handler returns. Queued messages go to the next incarnation if there is
    /// one, and otherwise to the dead letters. To handle them first, call `cx.myself().stop()`.
    pub fn stop(&mut self) {
        self.stopping = true;
    }

    /// Takes the next message if one is queued and no system signal is ahead of it, so that a handler can
    /// treat several as a batch. A message that is taken counts as handled.
    pub fn try_next(&mut self) -> Option<A::Msg> {
        self.inbox.next_message(None)?.into_message()
    }
}
