//! Changes and reads a mailbox's status: opening, draining, killing and interrupting. None of these needs room in the
//! queue, so they work on a full mailbox.

use core::task::{Poll, Waker};

use super::{Mailbox, State, Status};
use crate::wakeups::{Wakeups, register};
use crate::{Actor, Msg, StopReason};

impl<M: Msg> State<M> {
    /// Stops accepting messages. Waiting senders get theirs back, unless the mailbox reopens for another incarnation.
    pub(super) fn drain(&mut self, wakeups: &mut Wakeups) {
        if self.status == Status::Open || (self.status == Status::Opening && !self.reopens) {
            self.status = Status::Draining;
        }
        if !self.reopens && self.waiting() > 0 {
            for accepted in self.cold().wait_queue.refuse_waiting(wakeups) {
                self.push(accepted.admit(wakeups));
            }
        }
    }
}

impl<A: Actor> Mailbox<A> {
    /// Ends the actor once it has handled what was accepted.
    pub(crate) fn stop(&self) {
        self.stop_with(&mut Wakeups::default());
    }

    /// Like `stop`, but an idle inline actor ends on this thread. Only an explicit stop does this, since a reference can
    /// be dropped anywhere, also under a lock.
    pub(crate) fn stop_here(&self) {
        let wakeups = &mut Wakeups::default();
        let mut state = self.state.lock();
        state.drain(wakeups);
        if A::INLINE && state.listening {
            wakeups.push_hand_over(state.take_receiver());
        } else {
            wakeups.push(state.take_receiver());
        }
    }

    /// Like `stop`, for a caller that holds a lock of its own.
    pub(crate) fn stop_with(&self, wakeups: &mut Wakeups) {
        let mut state = self.state.lock();
        state.drain(wakeups);
        wakeups.push(state.take_receiver());
    }

    /// Like `stop`, but an entity's mailbox does not reopen for another incarnation.
    pub(crate) fn stop_for_good(&self, wakeups: &mut Wakeups) {
        self.state.lock().reopens = false;
        self.stop_with(wakeups);
    }

    /// Ends the actor at its next await.
    pub(crate) fn kill(&self) {
        let wakeups = &mut Wakeups::default();
        let mut state = self.state.lock();
        if !state.has_ended {
            state.killed = true;
            state.drain(wakeups);
            self.alerted.set(1);
            wakeups.push(state.take_receiver());
        }
    }

    /// Ends the incarnation before its next message. If this is called several times, the first reason is kept.
    pub(crate) fn interrupt(&self, reason: &StopReason) {
        let wakeups = &mut Wakeups::default();
        let mut state = self.state.lock();
        state.cold().interrupt.get_or_insert_with(|| reason.clone());
        self.alerted.set(1);
        wakeups.push(state.take_receiver());
    }

    /// Discards a pending interrupt before a new incarnation starts, since it was meant for the previous one.
    pub(crate) fn clear_interrupt(&self) {
        let stale = self.state.lock().cold.as_mut().and_then(|cold| cold.interrupt.take());
        drop(stale);
    }

    /// Records that an incarnation has started.
    pub(crate) fn mark_started(&self) {
        let wakeups = &mut Wakeups::default();
        let mut state = self.state.lock();
        state.has_started = true;
        if let Some(cold) = &mut state.cold {
            cold.watchers.started(wakeups);
        }
    }

    /// Opens the mailbox of an entity that has started, and accepts the messages that waited for that.
    pub(crate) fn open(&self, wakeups: &mut Wakeups) {
        let mut state = self.state.lock();
        if state.status == Status::Opening {
            state.status = Status::Open;
            self.admit_waiters(&mut state, wakeups);
            if let Some(cold) = &mut state.cold {
                cold.wait_queue.trim();
            }
        }
    }

    /// Prepares an entity's mailbox for its next incarnation, and returns whether any message is left for one. If none
    /// is, the mailbox refuses sends from now on.
    pub(crate) fn renew(&self) -> bool {
        let mut state = self.state.lock();
        let wanted = state.queued > 0 || (state.reopens && state.waiting() > 0);
        state.killed = false;
        state.reopens &= wanted;
        if state.status != Status::Closed {
            state.status = if state.reopens { Status::Opening } else { Status::Draining };
        }
        wanted
    }

    /// Whether accepted messages are waiting to be taken.
    pub(crate) fn has_backlog(&self) -> bool {
        self.backlog(&self.state.lock()) > 0
    }

    /// Why the actor has ended for good, if it has.
    pub(crate) fn end_reason(&self) -> Option<StopReason> {
        let state = self.state.lock();
        state.has_ended.then(|| state.reason())
    }

    pub(crate) fn is_killed(&self) -> bool {
        self.state.lock().killed
    }

    pub(crate) fn is_refusing_sends(&self) -> bool {
        self.state.lock().is_refusing_sends()
    }

    /// Returns the stop reason if the actor must not be restarted: it was killed, or was stopped and has no messages
    /// left.
    pub(crate) fn finished(&self) -> Option<StopReason> {
        let state = self.state.lock();
        (state.killed || (state.is_refusing_sends() && self.backlog(&state) == 0)).then(|| state.reason())
    }

    /// Returns `Ready` once `finished` returns a reason.
    pub(crate) fn poll_finished(&self, waker: &Waker) -> Poll<()> {
        let _replaced = register(&mut self.state.lock().receiver, waker);
        if self.finished().is_some() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Returns `Ready` if the actor was killed. This is called whenever the actor's own code has to wait.
    ///
    /// If the actor was not killed, this moves waiting messages into any free room in the queue. It also sets
    /// `awaited_by` to the number of the parent that is waiting for the actor to stop, or to zero.
    pub(crate) fn poll_killed(&self, waker: &Waker, awaited_by: &mut u64) -> Poll<()> {
        let wakeups = &mut Wakeups::default();
        let mut state = self.state.lock();
        if state.killed {
            return Poll::Ready(());
        }
        self.admit_waiters(&mut state, wakeups);
        let _replaced = register(&mut state.receiver, waker);
        *awaited_by = state.cold.as_ref().map_or(0, |cold| cold.awaited_by);
        drop(state);
        Poll::Pending
    }
}
