//! Closes a mailbox. Each message that was accepted and never handled becomes a dead letter, exactly once.
//!
//! There are three steps: `refuse_sends` turns senders away, `close` empties the queue, and `end` tells the watchers.

use core::mem;

use super::{Mailbox, Status};
use crate::observe;
use crate::platform::{MaybeSend, MaybeSync, Shared, catch_panic};
use crate::signal::Envelope;
use crate::wakeups::Wakeups;
use crate::{Actor, StopReason};

/// A dead-letter hook.
pub(crate) trait DeadLetters<M>: Fn(M, &StopReason) + MaybeSend + MaybeSync {}
impl<M, F: Fn(M, &StopReason) + MaybeSend + MaybeSync> DeadLetters<M> for F {}

impl<A: Actor> Mailbox<A> {
    pub(crate) fn set_dead_letters(&self, hook: Shared<dyn DeadLetters<A::Msg>>) {
        let mut state = self.state.lock();
        if state.status != Status::Closed {
            let replaced = state.cold().dead_letters.replace(hook);
            drop(state);
            drop(replaced);
        }
    }

    /// Refuses every sender from now on. The messages that were accepted stay in the queue.
    pub(crate) fn refuse_sends(&self, reason: &StopReason, wakeups: &mut Wakeups) {
        let mut state = self.state.lock();
        if state.status != Status::Closed {
            state.reopens = false;
            state.drain(wakeups);
            state.status = Status::Closed;
            if reason.is_failure() {
                state.cold().failure = Some(reason.clone());
            }
        }
    }

    /// Refuses every sender, and passes the queue to the dead-letter hook. The receiver must have called
    /// `Inbox::put_back`, or the messages in its batch would be missed.
    pub(crate) fn close(&self, reason: &StopReason) {
        self.refuse_sends(reason, &mut Wakeups::default());
        let hook = self.state.lock().cold.as_mut().and_then(|cold| cold.dead_letters.take());
        self.close_into(reason, |message| {
            if let Some(hook) = &hook {
                hook(message, reason);
            }
        });
    }

    /// Passes each queued message to `hook`. The mailbox must be refusing sends already.
    pub(crate) fn close_into(&self, reason: &StopReason, hook: impl Fn(A::Msg)) {
        let mut state = self.state.lock();
        let letters = mem::take(&mut state.queued);
        state.meter.left(letters);
        let left = mem::take(&mut state.queue);
        drop(state);
        if letters > 0 {
            observe::dead_letters(self.id(), letters, reason);
        }
        for message in left.into_iter().filter_map(Envelope::into_message) {
            // If the hook panics on one message, it still gets the next.
            let _ = catch_panic(|| hook(message));
        }
    }

    /// Records that a closed mailbox's actor has ended for good, and tells its watchers.
    pub(crate) fn end(&self, reason: &StopReason) {
        let mut state = self.state.lock();
        state.has_ended = true;
        state.killed = false;
        let receiver = state.receiver.take();
        if reason.is_failure() {
            state.cold().failure = Some(reason.clone());
        }
        let watchers = state.cold.as_mut().map(|cold| mem::take(&mut cold.watchers));
        drop(state);
        drop(receiver);
        if let Some(watchers) = watchers {
            watchers.ended(self.id(), reason);
        }
    }
}
