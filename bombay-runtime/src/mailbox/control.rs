//! The `Control` trait, through which supervisors and watchers act on a mailbox without knowing its message type.

use alloc::boxed::Box;

use super::{Mailbox, State, Status};
use crate::platform::{MaybeSend, MaybeSync, Shared, WeakShared};
use crate::signal::{Envelope, Signal};
use crate::wakeups::Wakeups;
use crate::{Actor, ActorId, Answer, Exit, LimitReached, Reply, StopReason};

/// The operations on an actor that do not depend on its message type.
pub trait Control: MaybeSend + MaybeSync {
    fn id(&self) -> ActorId;
    /// Counts one more strong reference.
    fn retain(&self);
    /// Counts one strong reference less, and stops the actor if that was the last.
    fn release(&self);
    fn is_refusing_sends(&self) -> bool;
    fn stop(&self);
    fn kill(&self);
    fn interrupt(&self, reason: &StopReason);
    /// Queues the exit of a watched actor, whether or not the mailbox has room.
    fn notify(&self, exit: Exit);
    /// Records that `parent` is waiting for this actor to stop. The actor's asks to `parent` then fail, since they
    /// would deadlock.
    fn awaited_by(&self, parent: ActorId);
    /// Returns a future that is ready when the actor has ended for good.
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
        let wakeups = &mut Wakeups::default();
        let mut state = self.state.lock();
        if state.status != Status::Closed {
            state.push(Envelope::system(Signal::Exit(Box::new(exit))));
            wakeups.push(state.take_receiver());
        }
    }

    fn awaited_by(&self, parent: ActorId) {
        let wakeups = &mut Wakeups::default();
        let mut state = self.state.lock();
        state.cold().awaited_by = parent.number;
        wakeups.push(state.take_receiver());
    }

    fn ended(&self) -> Answer<StopReason> {
        let (reply, answer) = Reply::channel();
        let wakeups = &mut Wakeups::default();
        let mut state = self.state.lock();
        if state.has_ended {
            reply.send(state.reason());
        } else {
            state.cold().watchers.await_end(reply, wakeups);
            Self::ensure_task(&mut state, wakeups);
        }
        answer
    }
}

impl<A: Actor> Mailbox<A> {
    /// Wakes an inline actor, which gives it a task. Without one it would not end when its executor does, and whoever
    /// waits for that would wait for ever.
    fn ensure_task(state: &mut State<A::Msg>, wakeups: &mut Wakeups) {
        if A::INLINE {
            wakeups.push(state.take_receiver());
        }
    }

    /// Returns a future that is ready when the actor has first started, or has ended without starting.
    pub(crate) fn started(&self) -> Answer<Result<(), StopReason>> {
        let (reply, answer) = Reply::channel();
        let wakeups = &mut Wakeups::default();
        let mut state = self.state.lock();
        if state.has_started {
            reply.send(Ok(()));
        } else if state.has_ended {
            reply.send(Err(state.reason()));
        } else {
            state.cold().watchers.await_start(reply, wakeups);
        }
        answer
    }

    /// Registers `watcher` to be told of this actor's end. If the actor has ended already, it is told at once.
    pub(crate) fn watched_by<B: Actor>(&self, watcher: &Shared<Mailbox<B>>, linked: bool) -> Result<(), LimitReached> {
        let wakeups = &mut Wakeups::default();
        let mut state = self.state.lock();
        if !state.has_ended {
            Self::ensure_task(&mut state, wakeups);
            let weak: WeakShared<Mailbox<B>> = Shared::downgrade(watcher);
            return state.cold().watchers.add(watcher.id(), weak, linked);
        }
        let exit = Exit { actor: self.id(), reason: state.reason(), linked };
        drop(state);
        watcher.notify(exit);
        Ok(())
    }

    /// Removes `watcher`. With `only_link`, it is removed only if it is linked.
    pub(crate) fn unwatched_by(&self, watcher: ActorId, only_link: bool) {
        if let Some(cold) = &mut self.state.lock().cold {
            cold.watchers.remove(watcher, only_link);
        }
    }
}
