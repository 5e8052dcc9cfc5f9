//! The receiver's side of the mailbox: it takes the whole queue under one lock and works through it.
//!
//! The queue and the receiver's batch swap buffers, so a steady stream allocates nothing. Large buffers are freed once
//! a burst has been over for a second or two.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use core::mem;
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};
use core::time::Duration;

use super::{Mailbox, State, Status};
use crate::observe::{Meter, Trace};
use crate::platform::inline::Loan;
use crate::platform::{self, Shared, Timer};
use crate::send::WaitEdge;
use crate::signal::{Envelope, Signal};
use crate::wakeups::{Wakeups, register};
use crate::{Actor, Msg, StopReason};

/// Buffers of up to this many slots are never freed.
const KEPT_SLOTS: usize = 4;
/// The receiver spends one unit of the executor's cooperative budget each time it has taken this many messages.
const COOP_STRIDE: usize = 4;
const TRIM_PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct Inbox<A: Actor> {
    pub mailbox: Shared<Mailbox<A>>,
    batch: VecDeque<Envelope<A::Msg>>,
    /// The timer after which `trim` checks the buffers. It runs only while they are oversized.
    trimmer: Option<Timer>,
    /// The size of the largest batch since `trim` last checked the buffers.
    peak: u32,
    /// Whether a buffer had more than `KEPT_SLOTS` slots when the mailbox was last found empty.
    oversized: bool,
    /// Whether anyone waited for an inline actor's end when its mailbox was last found empty.
    is_watched: bool,
    /// Tells the entity registry whether an incarnation made any progress before it ended.
    pub has_taken_message: bool,
    meter: Meter,
}

/// Why an incarnation takes no further signal.
pub(crate) enum Interruption {
    /// The mailbox is closed, and everything that it accepted has been taken.
    Drained,
    Failure(Box<StopReason>),
}

/// The future of `Inbox::next`. It is written by hand because a `poll_fn` is not inlined into the actor loop. It leaves the
/// signal in the batch, since returning it would cost each message several slow copies through the stack.
pub(crate) struct Next<'a, A: Actor, F> {
    inbox: &'a mut Inbox<A>,
    on_idle: F,
}

impl<A: Actor, F: Fn() + Unpin> Future for Next<'_, A, F> {
    type Output = Result<(), Interruption>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { inbox, on_idle } = self.get_mut();
        inbox.poll_next(task, on_idle)
    }
}

impl<A: Actor> Inbox<A> {
    pub fn new(mailbox: Shared<Mailbox<A>>) -> Self {
        Self {
            mailbox,
            batch: VecDeque::new(),
            trimmer: None,
            peak: 0,
            oversized: false,
            is_watched: false,
            has_taken_message: false,
            meter: Meter::of::<A>(),
        }
    }

    /// Waits until `pop` has a signal, and calls `on_idle` whenever it finds the mailbox empty.
    pub fn next<F: Fn() + Unpin>(&mut self, on_idle: F) -> Next<'_, A, F> {
        Next { inbox: self, on_idle }
    }

    #[inline(always)]
    fn poll_next(&mut self, task: &mut Context<'_>, on_idle: impl FnOnce()) -> Poll<Result<(), Interruption>> {
        let loan = if A::INLINE { Loan::of(task) } else { None };
        // A loan has been paid for already.
        if loan.is_none() && self.batch.len().is_multiple_of(COOP_STRIDE) {
            ready!(platform::poll_proceed(task));
        }
        if (self.batch.is_empty() || self.mailbox.alerted.get() != 0)
            && let Some(end) = self.refill(task.waker())
        {
            return Poll::Ready(Err(end));
        }
        if !self.batch.is_empty() {
            return loan.map_or(Poll::Ready(()), |loan| loan.poll_take_message(task)).map(Ok);
        }
        if self.oversized {
            self.trim(task);
        }
        // An actor that is watched gets a task, as in `Mailbox::ensure_task`.
        if let Some(loan) = loan.filter(|_| !self.is_watched) {
            loan.mark_idle();
        }
        on_idle();
        Poll::Pending
    }

    /// Takes the next signal if it is a message that `pick` accepts. Returns `None` if something else is next, and
    /// `Pending` if the mailbox is empty.
    pub fn poll_next_if<T>(
        &mut self,
        waker: Option<&Waker>,
        pick: impl FnOnce(A::Msg) -> Result<T, A::Msg>,
    ) -> Poll<Option<(T, Trace, WaitEdge)>> {
        if self.mailbox.alerted.get() != 0 {
            return Poll::Ready(None);
        }
        if self.batch.is_empty() {
            let wakeups = &mut Wakeups::default();
            let mut state = self.mailbox.state.lock();
            let _replaced = Self::swap(&self.mailbox, &mut state, &mut self.batch, &mut self.peak, waker, wakeups);
            drop(state);
        }
        let Some(Envelope { mut signal, trace, edge }) = self.batch.pop_front() else {
            return Poll::Pending;
        };
        if let Signal::Message(slot) = signal {
            match pick(Msg::unpack(slot)) {
                Ok(picked) => {
                    self.count_taken();
                    return Poll::Ready(Some((picked, trace, edge)));
                }
                Err(message) => signal = Signal::Message(message.pack()),
            }
        }
        self.batch.push_front(Envelope { signal, trace, edge });
        Poll::Ready(None)
    }

    /// Takes the signal that `next` has waited for.
    #[inline(always)]
    pub fn pop(&mut self) -> Envelope<A::Msg> {
        if self.batch.front().is_some_and(Envelope::is_message) {
            self.count_taken();
        }
        self.batch.pop_front().expect("`next` has filled the batch")
    }

    #[inline]
    fn count_taken(&mut self) {
        self.has_taken_message = true;
        self.meter.left(1);
        self.mailbox.taken.set(self.mailbox.taken.get() - 1);
    }

    /// Fills an empty batch, or returns why the incarnation ends.
    fn refill(&mut self, waker: &Waker) -> Option<Interruption> {
        let wakeups = &mut Wakeups::default();
        let _replaced;
        let mut state = self.mailbox.state.lock();
        if state.killed {
            return Some(Interruption::Failure(Box::new(StopReason::Killed)));
        }
        if self.mailbox.alerted.get() != 0 {
            self.mailbox.alerted.set(0);
            if let Some(reason) = state.cold.as_mut().and_then(|cold| cold.interrupt.take()) {
                return Some(Interruption::Failure(Box::new(reason)));
            }
        }
        if self.batch.is_empty() {
            _replaced = Self::swap(&self.mailbox, &mut state, &mut self.batch, &mut self.peak, Some(waker), wakeups);
        }
        if !self.batch.is_empty() {
            return None;
        }
        self.is_watched = A::INLINE && state.cold.as_ref().is_some_and(|cold| cold.watchers.are_waiting());
        let wait_queue = state.cold.as_ref().map_or(0, |cold| cold.wait_queue.capacity());
        self.oversized = state.queue.capacity().max(wait_queue) > KEPT_SLOTS;
        (state.status != Status::Open).then_some(Interruption::Drained)
    }

    /// Moves the whole queue into the empty `batch`. If the queue is empty too, it registers `waker`, and returns
    /// the waker that this replaces.
    #[inline]
    fn swap(
        mailbox: &Mailbox<A>,
        state: &mut State<A::Msg>,
        batch: &mut VecDeque<Envelope<A::Msg>>,
        peak: &mut u32,
        waker: Option<&Waker>,
        wakeups: &mut Wakeups,
    ) -> Option<Waker> {
        mailbox.admit_waiters(state, wakeups);
        state.listening = state.queue.is_empty() && waker.is_some();
        if !state.queue.is_empty() {
            mem::swap(&mut state.queue, batch);
            *peak = state.queued.max(*peak);
            mailbox.taken.set(mem::take(&mut state.queued) as usize);
            return None;
        }
        // Give the senders the larger buffer, so that an actor which keeps up never allocates a second one.
        if batch.capacity() > state.queue.capacity() {
            mem::swap(&mut state.queue, batch);
        }
        register(&mut state.receiver, waker?)
    }

    /// Frees the buffers after a period in which they were mostly empty.
    fn trim(&mut self, task: &mut Context<'_>) {
        let timer = self.trimmer.get_or_insert_with(|| Timer::after(TRIM_PERIOD));
        while timer.poll(task).is_ready() {
            let mut state = self.mailbox.state.lock();
            if mem::take(&mut self.peak) as usize * 4 <= state.queue.capacity() {
                state.queue.shrink_to_fit();
                if let Some(cold) = &mut state.cold {
                    cold.wait_queue.trim();
                }
                self.batch.shrink_to_fit();
                self.trimmer = None;
                return;
            }
            timer.reset(TRIM_PERIOD);
        }
    }

    /// Returns the rest of the batch to the head of the queue, for the next incarnation or the dead letters.
    pub fn put_back(&mut self) {
        if !self.batch.is_empty() || self.mailbox.taken.get() > 0 {
            let mut state = self.mailbox.state.lock();
            self.batch.append(&mut state.queue);
            mem::swap(&mut state.queue, &mut self.batch);
            state.queued = state.queue.iter().filter(|envelope| envelope.is_message()).count() as u32;
            self.mailbox.taken.set(0);
        }
    }
}
