//! The sends that wait for room, with their messages, in the order in which they came.
//!
//! Only the holder of a ticket can withdraw its message. So if the holder finds its ticket gone, the message was
//! accepted.

use alloc::collections::VecDeque;
use core::task::Waker;

use crate::Msg;
use crate::observe::Trace;
use crate::send::WaitEdge;
use crate::signal::{Envelope, Signal};
use crate::wakeups::Wakeups;

/// Identifies one message in a mailbox's wait queue.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

pub(super) struct Waiter<M: Msg> {
    ticket: Ticket,
    /// The waker to call when the message is accepted. It is `None` if the send has already reported success, and the
    /// message waits here only to keep its place in the order.
    pub sender: Option<Waker>,
    pub slot: M::Slot,
    trace: Trace,
    edge: WaitEdge,
}

impl<M: Msg> Waiter<M> {
    /// Wakes the sender, and returns the message for the mailbox's queue.
    pub fn admit(self, wakeups: &mut Wakeups) -> Envelope<M> {
        wakeups.push(self.sender);
        Envelope { signal: Signal::Message(self.slot), trace: self.trace, edge: self.edge }
    }
}

pub(super) struct WaitQueue<M: Msg> {
    waiters: VecDeque<Waiter<M>>,
    issued: u64,
}

impl<M: Msg> WaitQueue<M> {
    pub fn new() -> Self {
        Self { waiters: VecDeque::new(), issued: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    pub fn push(&mut self, slot: M::Slot, trace: Trace, edge: WaitEdge, sender: Option<&Waker>) -> Ticket {
        self.issued += 1;
        let ticket = Ticket(self.issued);
        if self.waiters.capacity() == 0 {
            self.waiters.reserve_exact(1);
        }
        self.waiters.push_back(Waiter { ticket, sender: sender.cloned(), slot, trace, edge });
        ticket
    }

    pub fn pop(&mut self) -> Option<Waiter<M>> {
        self.waiters.pop_front()
    }

    fn position(&self, ticket: Ticket) -> Option<usize> {
        self.waiters.binary_search_by_key(&ticket, |waiter| waiter.ticket).ok()
    }

    pub fn find(&mut self, ticket: Ticket) -> Option<&mut Waiter<M>> {
        self.position(ticket).map(|position| &mut self.waiters[position])
    }

    pub fn remove(&mut self, ticket: Ticket) -> Option<Waiter<M>> {
        self.waiters.remove(self.position(ticket)?)
    }

    /// Wakes the waiting senders, so that they take their messages back. Removes and returns the messages whose sends
    /// have already reported success, since those must still be delivered.
    pub fn refuse_waiting(&mut self, wakeups: &mut Wakeups) -> VecDeque<Waiter<M>> {
        let (waiting, accepted) = self.waiters.drain(..).partition(|waiter| waiter.sender.is_some());
        self.waiters = waiting;
        self.waiters.iter().for_each(|waiter| wakeups.push(waiter.sender.clone()));
        accepted
    }

    pub fn capacity(&self) -> usize {
        self.waiters.capacity()
    }

    pub fn trim(&mut self) {
        self.waiters.shrink_to_fit();
    }
}
