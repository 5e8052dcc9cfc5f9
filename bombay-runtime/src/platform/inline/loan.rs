//! What a thread knows of the hand-overs that are running on it.

use core::cell::Cell;
use core::ptr;
use core::task::{Context, Poll, Waker};

use crate::platform::{CurrentActor, thread_local};

/// The most hand-overs inside each other. Each adds its handler's frames to the stack of the first caller.
const MAX_DEPTH: u8 = 8;

/// A caller's thread, lent to an actor for one poll.
#[derive(Clone, Copy)]
pub(crate) struct Loan {
    /// The data pointer of the actor's waker.
    borrower: *const (),
    depth: u8,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Begun,
    HasTakenMessage,
    /// The actor has found its mailbox empty.
    Idle,
}

thread_local! {
    // loom's `thread_local!` has no `const` form. The compiler still evaluates these initializers at compile time.
    #[allow(clippy::missing_const_for_thread_local)]
    static INNERMOST: Cell<Loan> = Cell::new(Loan { borrower: ptr::null(), depth: 0, progress: Progress::Begun });
    /// The data pointer of the waker that `hand_over` is calling. A wake that this waker merely passes on does not
    /// match it, which matters because the code in between may hold a lock.
    #[allow(clippy::missing_const_for_thread_local)]
    static OFFERED: Cell<*const ()> = Cell::new(ptr::null());
}

/// Wakes an idle actor, and offers it this thread. The caller must hold no lock.
#[inline]
pub(crate) fn hand_over(actor: Waker) {
    OFFERED.with(|offered| offered.set(actor.data()));
    actor.wake();
    OFFERED.with(|offered| offered.set(ptr::null()));
}

/// Whether the wake that is under way is a hand-over to the waker with this data pointer. It is true only once.
#[inline]
pub(super) fn take_offer(waker: *const ()) -> bool {
    OFFERED.with(|offered| offered.replace(ptr::null())) == waker
}

impl Loan {
    /// Whether this thread can be lent. Code that runs while a panic unwinds would poison the locks that it takes.
    #[inline]
    pub(super) fn is_possible() -> bool {
        INNERMOST.with(Cell::get).depth < MAX_DEPTH && !std::thread::panicking()
    }

    /// Runs `poll`, which must not panic, as a loan to the actor that has this waker. Also returns whether the actor
    /// has become idle.
    #[inline]
    pub(super) fn scope<T>(borrower: &Waker, poll: impl FnOnce() -> T) -> (T, bool) {
        let outer = INNERMOST.with(Cell::get);
        let loan = Self { borrower: borrower.data(), depth: outer.depth + 1, progress: Progress::Begun };
        INNERMOST.with(|innermost| innermost.set(loan));
        // The caller may be an actor, which must not count as the sender of what this poll sends.
        let polled = CurrentActor::NONE.scope(poll);
        (polled, INNERMOST.with(|innermost| innermost.replace(outer)).progress == Progress::Idle)
    }

    /// The loan in which `task` is being polled, or `None` if its own task polls it.
    #[inline]
    pub fn of(task: &Context<'_>) -> Option<Self> {
        Some(INNERMOST.with(Cell::get)).filter(|loan| loan.borrower == task.waker().data())
    }

    /// Lets the actor take one message, and leaves any further ones to its own task. Otherwise a stream of messages from
    /// other threads could keep the caller waiting for ever.
    #[inline]
    pub fn poll_take_message(self, task: &Context<'_>) -> Poll<()> {
        if self.progress == Progress::HasTakenMessage {
            task.waker().wake_by_ref();
            return Poll::Pending;
        }
        self.record(Progress::HasTakenMessage);
        Poll::Ready(())
    }

    #[inline]
    pub fn mark_idle(self) {
        self.record(Progress::Idle);
    }

    #[inline]
    fn record(self, progress: Progress) {
        INNERMOST.with(|innermost| innermost.set(Self { progress, ..self }));
    }
}
