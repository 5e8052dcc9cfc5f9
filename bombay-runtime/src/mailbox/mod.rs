//! The mailbox: a lock around a queue that grows on demand. The receiver takes all the queued messages at once, as a
//! batch.
//!
//! Accepting and closing happen under that one lock, so a send either lands where the actor will read it or gets its
//! message back. The queue and the taken batch together never exceed the capacity, and senders who wait for room are
//! admitted strictly in the order in which they came. No message is dropped, and no hook or waker is called, while the
//! lock is held.

mod admission;
mod close;
mod control;
mod inbox;
mod status;
mod wait_queue;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use core::iter;
use core::task::Waker;

pub(crate) use close::DeadLetters;
pub use control::Control;
pub(crate) use inbox::{Inbox, Interruption};
pub use wait_queue::Ticket;
use wait_queue::WaitQueue;

use crate::observe::Meter;
use crate::platform::{self, Counter, Shared, SpinLock};
use crate::signal::Envelope;
use crate::supervision::Watchers;
use crate::{Actor, ActorId, Msg, StopReason};

pub(crate) const DEFAULT_CAPACITY: usize = 64;

pub struct Mailbox<A: Actor> {
    state: SpinLock<State<A::Msg>>,
    /// How many messages are left in the receiver's batch. It rises only under the lock, so a sender's stale read can
    /// only be too high, and never overfills the mailbox.
    taken: Counter,
    /// Not zero after a kill or an interrupt, so that the receiver notices one in the middle of a batch without taking
    /// the lock for each message.
    alerted: Counter,
    /// The number of strong references. The actor stops when it reaches zero.
    strong: Counter,
    /// The unique number in the actor's id.
    number: u64,
}

struct State<M: Msg> {
    queue: VecDeque<Envelope<M>>,
    /// How many messages are in `queue`, not counting system signals.
    queued: u32,
    capacity: u32,
    status: Status,
    /// Whether the mailbox opens again after it has drained. An entity's does, so its senders wait for the next
    /// incarnation instead of being refused.
    reopens: bool,
    killed: bool,
    /// Whether the receiver is waiting, so that a new signal must wake it. Otherwise the receiver is busy, as in a
    /// handler.
    listening: bool,
    has_started: bool,
    has_ended: bool,
    receiver: Option<Waker>,
    meter: Meter,
    cold: Option<Box<ColdState<M>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    /// The mailbox belongs to an entity that has not started yet.
    Opening,
    Open,
    /// No more messages are accepted, and those that were accepted will be handled.
    Draining,
    /// No more messages are accepted or handled.
    Closed,
}

/// The state that most actors never need. It is allocated on first use, so that their mailboxes stay small.
struct ColdState<M: Msg> {
    wait_queue: WaitQueue<M>,
    interrupt: Option<StopReason>,
    /// Why the mailbox closed. It is `None` after an orderly stop.
    failure: Option<StopReason>,
    dead_letters: Option<Shared<dyn DeadLetters<M>>>,
    watchers: Watchers,
    /// The number of the parent that is waiting for this actor to stop, or zero.
    awaited_by: u64,
}

impl<A: Actor> Mailbox<A> {
    /// An open mailbox with one strong reference.
    pub(crate) fn new(capacity: usize) -> Shared<Self> {
        Self::build(capacity, Status::Open)
    }

    /// A mailbox that serves one incarnation of an entity after another.
    pub(crate) fn for_entity(capacity: usize) -> Shared<Self> {
        Self::build(capacity, Status::Opening)
    }

    fn build(capacity: usize, status: Status) -> Shared<Self> {
        Shared::new(Self {
            state: SpinLock::new(State {
                queue: VecDeque::new(),
                queued: 0,
                capacity: capacity.clamp(1, 1 << 30) as u32,
                status,
                reopens: status == Status::Opening,
                killed: false,
                listening: false,
                has_started: false,
                has_ended: false,
                receiver: None,
                meter: Meter::of::<A>(),
                cold: None,
            }),
            taken: Counter::new(0),
            alerted: Counter::new(0),
            strong: Counter::new(1),
            number: platform::unique_number(),
        })
    }

    pub(crate) fn id(&self) -> ActorId {
        ActorId { number: self.number, type_name: A::__type_name() }
    }

    pub(crate) fn retain(&self) {
        self.strong.increment();
    }

    pub(crate) fn release(&self) {
        if self.strong.decrement() == 1 {
            self.stop();
        }
    }
}

impl<M: Msg> State<M> {
    fn cold(&mut self) -> &mut ColdState<M> {
        self.cold.get_or_insert_with(|| {
            Box::new(ColdState {
                wait_queue: WaitQueue::new(),
                interrupt: None,
                failure: None,
                dead_letters: None,
                watchers: Watchers::default(),
                awaited_by: 0,
            })
        })
    }

    #[inline]
    fn waiting(&self) -> usize {
        self.cold.as_ref().map_or(0, |cold| cold.wait_queue.len())
    }

    fn push(&mut self, envelope: Envelope<M>) {
        if envelope.is_message() {
            self.count_accepted();
        }
        self.push_with(|| envelope);
    }

    #[inline(always)]
    fn push_with(&mut self, envelope: impl FnOnce() -> Envelope<M>) {
        if self.queue.capacity() == 0 {
            // Reserve only one slot at first, because most actors never have two messages queued.
            self.queue.reserve_exact(1);
        }
        // Unlike `push_back`, this makes room first, so the envelope is built in its place and not copied there.
        self.queue.extend(iter::once_with(envelope));
    }

    #[inline(always)]
    fn count_accepted(&mut self) {
        self.queued += 1;
        self.meter.accepted();
    }

    #[inline]
    fn take_receiver(&mut self) -> Option<Waker> {
        self.listening = false;
        self.receiver.take()
    }

    /// Whether the mailbox has closed for good, or will as soon as it is empty.
    fn is_refusing_sends(&self) -> bool {
        self.status == Status::Closed || (self.status == Status::Draining && !self.reopens)
    }

    fn reason(&self) -> StopReason {
        let failure = self.cold.as_ref().and_then(|cold| cold.failure.clone());
        failure.unwrap_or(if self.killed { StopReason::Killed } else { StopReason::Stopped })
    }
}

#[cfg(all(test, feature = "multi-thread"))]
mod tests;
