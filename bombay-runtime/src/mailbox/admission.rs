//! The senders' side of the mailbox: a message is accepted, put in the wait queue, or handed back.

use alloc::boxed::Box;
use core::task::{Poll, Waker};

use super::{Mailbox, State, Status, Ticket};
use crate::limit::LIMIT;
use crate::observe::Trace;
use crate::platform::inline::hand_over;
use crate::platform::{CurrentActor, SpinLockGuard};
use crate::send::{Door, Offered, SendContext, WaitEdge};
use crate::signal::{Envelope, Signal};
use crate::wakeups::{Wakeups, register};
use crate::{Actor, Msg, SendError, SendErrorKind};

type Slot<A> = <<A as Actor>::Msg as Msg>::Slot;

impl<A: Actor> Mailbox<A> {
    /// Accepts a message, or puts it in the wait queue and returns its ticket. The message comes back in the error if
    /// it is refused, as when `max_waiting` others are waiting already. A caller that holds a lock passes `wakeups`.
    #[inline(always)]
    pub(crate) fn admit(
        &self,
        slot: impl FnOnce() -> Slot<A>,
        context: SendContext<'_>,
        max_waiting: usize,
        wakeups: Option<&mut Wakeups>,
    ) -> Offered<Ticket, A::Msg> {
        let edge = match context.pending_ask.map(|pending_ask| pending_ask.set_target(self.id())) {
            None => WaitEdge::NONE,
            Some(Ok(edge)) => edge,
            Some(Err(cycle)) => return Err(refusal(SendErrorKind::Deadlock(cycle), slot())),
        };
        let trace = Trace::current();
        // A handler that must start a new chain of spans could not leave the caller's span on the caller's thread.
        let is_handed_over = A::INLINE && context.is_ask && !trace.ends_chain();
        let mut state = self.state.lock();
        if state.status == Status::Open && state.waiting() == 0 && self.has_room(&state) {
            state.count_accepted();
            state.push_with(|| Envelope { signal: Signal::Message(slot()), trace, edge });
            if state.listening {
                let receiver = state.take_receiver();
                drop(state);
                match (wakeups, receiver) {
                    (Some(wakeups), receiver) if is_handed_over => wakeups.push_hand_over(receiver),
                    (Some(wakeups), receiver) => wakeups.push(receiver),
                    (None, Some(receiver)) if is_handed_over => hand_over(receiver),
                    (None, Some(receiver)) => receiver.wake(),
                    (None, None) => {}
                }
            }
            return Ok(None);
        }
        self.admit_slow(state, slot(), (trace, edge), context.waker, max_waiting, wakeups)
    }

    /// The path of `admit` for a mailbox that is full, is not open, or has other messages waiting.
    #[inline(never)]
    fn admit_slow(
        &self,
        state: SpinLockGuard<'_, State<A::Msg>>,
        slot: Slot<A>,
        (trace, edge): (Trace, WaitEdge),
        sender: Option<&Waker>,
        max_waiting: usize,
        wakeups: Option<&mut Wakeups>,
    ) -> Offered<Ticket, A::Msg> {
        let own = &mut Wakeups::default();
        // The guard is bound again, so that it is dropped before `own`.
        let (wakeups, mut state) = (wakeups.unwrap_or(own), state);
        match self.check_can_queue(&mut state, sender, max_waiting, wakeups) {
            Ok(sender) => {
                let ticket = state.cold().wait_queue.push(slot, trace, edge, sender);
                self.admit_waiters(&mut state, wakeups);
                let must_wait = sender.is_some() && state.waiting() > 0;

                // The receiver needs no waking here. It listens only while the mailbox is empty, and the first message
                // since then took the fast path in `admit`, which woke it.
                Ok(must_wait.then_some(ticket))
            }
            Err(kind) => {
                drop(state);
                Err(refusal(kind, slot))
            }
        }
    }

    /// Decides whether a message may join the wait queue. Returns the waker to call when the message is accepted, or
    /// `None` if the send can report success at once.
    fn check_can_queue<'w>(
        &self,
        state: &mut State<A::Msg>,
        sender: Option<&'w Waker>,
        max_waiting: usize,
        wakeups: &mut Wakeups,
    ) -> Result<Option<&'w Waker>, SendErrorKind> {
        if state.is_refusing_sends() {
            return Err(SendErrorKind::Unavailable(state.reason()));
        }
        self.admit_waiters(state, wakeups);
        let fits = self.backlog(state) + state.waiting() < state.capacity as usize;
        if !fits {
            state.meter.full();
        }
        let from_itself = CurrentActor::get().actor == self.number;
        match sender {
            Some(_) if from_itself && fits => Ok(None),
            Some(_) if from_itself => Err(SendErrorKind::Deadlock(Box::new([self.id()]))),
            Some(_) if fits || state.waiting() < max_waiting => Ok(sender),
            None if state.status == Status::Draining => Err(SendErrorKind::Draining),
            None if fits => Ok(None),
            _ => Err(SendErrorKind::Busy),
        }
    }

    /// How many accepted messages the actor has yet to take, from the queue and from its batch.
    #[inline]
    pub(super) fn backlog(&self, state: &State<A::Msg>) -> usize {
        state.queued as usize + self.taken.get()
    }

    #[inline]
    fn has_room(&self, state: &State<A::Msg>) -> bool {
        self.backlog(state) < state.capacity as usize
    }

    /// How many messages are queued, waiting for room or being handled. It is `None` if the mailbox refuses sends.
    pub(crate) fn load(&self) -> Option<usize> {
        let state = self.state.lock();
        (!state.is_refusing_sends()).then(|| self.backlog(&state) + state.waiting() + usize::from(!state.listening))
    }

    /// Accepts messages from the head of the wait queue while there is room.
    #[inline]
    pub(super) fn admit_waiters(&self, state: &mut State<A::Msg>, wakeups: &mut Wakeups) {
        while state.waiting() > 0
            && state.status == Status::Open
            && self.has_room(state)
            && let Some(waiter) = state.cold().wait_queue.pop()
        {
            state.push(waiter.admit(wakeups));
        }
    }

    /// Takes a message out of the wait queue and returns it in the error. Returns `Ok` if the message has been accepted
    /// already.
    fn withdraw(mut state: SpinLockGuard<'_, State<A::Msg>>, ticket: Ticket) -> Result<(), SendError<A::Msg>> {
        let kind = if state.is_refusing_sends() {
            SendErrorKind::Unavailable(state.reason())
        } else {
            SendErrorKind::TimedOut
        };
        let waiter = state.cold().wait_queue.remove(ticket);
        drop(state);
        waiter.map_or(Ok(()), |waiter| Err(refusal(kind, waiter.slot)))
    }
}

#[cold]
#[inline(never)]
fn refusal<M: Msg>(kind: SendErrorKind, slot: M::Slot) -> SendError<M> {
    SendError::new(kind, M::unpack(slot))
}

impl<A: Actor> Door for &Mailbox<A> {
    type Msg = A::Msg;
    type Parcel = Slot<A>;
    type Ticket = Ticket;

    #[inline(always)]
    fn offer(&self, slot: impl FnOnce() -> Slot<A>, context: SendContext<'_>) -> Offered<Ticket, A::Msg> {
        self.admit(slot, context, LIMIT, None)
    }

    fn poll_ticket(&self, ticket: &Ticket, waker: Option<&Waker>) -> Poll<Result<(), SendError<A::Msg>>> {
        let mut state = self.state.lock();
        if let Some(waker) = waker
            && !state.is_refusing_sends()
            && let Some(waiter) = state.cold().wait_queue.find(*ticket)
        {
            let _replaced = register(&mut waiter.sender, waker);
            drop(state);
            return Poll::Pending;
        }
        Poll::Ready(Mailbox::<A>::withdraw(state, *ticket))
    }
}
