//! A mailbox as supervisors and watchers see it, without its message type. No message passes through here.

use alloc::boxed::Box;

use super::{Mailbox, Status, wake};
use crate::platform::{MaybeSend, MaybeSync, Shared, WeakShared};
use crate::signal::{Envelope, Signal};
use crate::{Actor, ActorId, Answer, Exit, LimitReached, Reply, StopReason};

/// What can be done to any actor.
pub trait Control: MaybeSend + MaybeSync {
    fn id(&self) -> ActorId;
    /// Counts one more strong reference.
    fn retain(&self);
    fn release(&self);
    fn is_refusing_sends(&self) -> bool;
    fn stop(&self);
    fn kill(&self);
    fn interrupt(&self, reason: &StopReason);
    /// Queues a notice, whether or not there is room.
    fn notify(&self, exit: Exit);
    /// From now on the actor's asks to `parent` fail, because `parent` waits for it to stop.
    fn awaited_by(&self, parent: ActorId);
    /// Is answered when the actor has ended for good.
    fn ended(&self) -> Answer<StopReason>;
}

impl<A: Actor> Control for Mailbox<A> {
    fn id(&self) -> ActorId {
        self.id()
    }

    fn retain(&self) {
        self.retain();
    }

    fn release(&self) {
        self.release();
    }

    fn is_refusing_sends(&self) -> bool {
        self.is_refusing_sends()
    }

    fn stop(&self) {
        self.stop();
    }

    fn kill(&self) {
        self.kill();
    }

    fn interrupt(&self, reason: &StopReason) {
        self.interrupt(reason);
    }

    fn notify(&self, exit: Exit) {
        let mut state = self.state.lock();
        if state.status != Status::Closed {
            state.push(Envelope::system(Signal::Exit(Box::new(exit))));
            wake(state);
        }
    }

    fn awaited_by(&self, parent: ActorId) {
        let mut state = self.state.lock();
        state.cold().awaited_by = parent.number;
        wake(state);
    }

    fn ended(&self) -> Answer<StopReason> {
        let (reply, answer) = Reply::channel();
        let mut state = self.state.lock();
        if state.has_ended {
            reply.send(state.reason());
        } else {
            state.cold().watchers.await_end(reply);
        }
        answer
    }
}

impl<A: Actor> Mailbox<A> {
    /// Is answered when the actor has first started, or has ended without doing so.
    pub(crate) fn started(&self) -> Answer<Result<(), StopReason>> {
        let (reply, answer) = Reply::channel();
        let mut state = self.state.lock();
        if state.has_started {
            reply.send(Ok(()));
        } else if state.has_ended {
            reply.send(Err(state.reason()));
        } else {
            state.cold().watchers.await_start(reply);
        }
        answer
    }

    /// Has `watcher` told of this actor's end, at once if that has come.
    pub(crate) fn watched_by<B: Actor>(&self, watcher: &Shared<Mailbox<B>>, linked: bool) -> Result<(), LimitReached> {
        let mut state = self.state.lock();
        if !state.has_ended {
            let weak: WeakShared<Mailbox<B>> = Shared::downgrade(watcher);
            return state.cold().watchers.add(watcher.id(), weak, linked);
        }
        let exit = Exit { actor: self.id(), reason: state.reason(), linked };
        drop(state);
        watcher.notify(exit);
        Ok(())
    }

    /// Forgets `watcher`, or only a link to it.
    pub(crate) fn unwatched_by(&self, watcher: ActorId, only_link: bool) {
        if let Some(cold) = &mut self.state.lock().cold {
            cold.watchers.remove(watcher, only_link);
        }
    }
}
