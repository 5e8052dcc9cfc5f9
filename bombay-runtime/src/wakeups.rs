//! Wakers that were taken out under a lock, and are called only after it has been released.
//!
//! A waker is foreign code. It may make a system call while other threads spin on the lock. It may also poll or drop
//! its task at once, and that task may need the same lock.

use alloc::vec::Vec;
use core::mem::ManuallyDrop;
use core::task::Waker;

use crate::platform::inline::hand_over;

/// This many wakers after the first need no allocation. That is enough to refill a mailbox of the default capacity.
const INLINE: usize = 64;

/// Calls its wakers, in order, when it is dropped. Declare it before the lock's guard, so that it is dropped after it.
/// Each waker belongs to a task that was waiting under that lock, so the limits on waiting tasks bound it too.
// `drop` empties the fields itself. The compiler's own code for them would be a function call on every send.
#[derive(Default)]
pub(crate) struct Wakeups {
    first: ManuallyDrop<Option<Waker>>,
    rest: ManuallyDrop<Option<Rest>>,
    /// Whether `first` belongs to an idle inline actor, which may run on this thread.
    hands_over: bool,
}

struct Rest {
    inline: [ManuallyDrop<Option<Waker>>; INLINE],
    count: usize,
    spilled: Vec<Waker>,
}

impl Wakeups {
    #[inline(always)]
    pub fn push(&mut self, waker: Option<Waker>) {
        match waker {
            Some(waker) if self.first.is_some() => self.push_rest(waker),
            Some(waker) => self.first = ManuallyDrop::new(Some(waker)),
            None => {}
        }
    }

    /// Like `push`, for the waker of an idle inline actor. If it is the first, the actor is offered this thread.
    #[inline(always)]
    pub fn push_hand_over(&mut self, actor: Option<Waker>) {
        self.hands_over |= self.is_empty() && actor.is_some();
        self.push(actor);
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    /// Takes over the wakers that `other` would call.
    pub fn append(&mut self, other: &mut Self) {
        self.push(other.first.take());
        other.drain_rest(&mut |waker| self.push(Some(waker)));
    }

    #[inline(never)]
    fn push_rest(&mut self, waker: Waker) {
        let empty = || Rest { inline: [const { ManuallyDrop::new(None) }; INLINE], count: 0, spilled: Vec::new() };
        let rest = self.rest.get_or_insert_with(empty);
        match rest.inline.get_mut(rest.count) {
            Some(place) => **place = Some(waker),
            None => rest.spilled.push(waker),
        }
        rest.count += 1;
    }

    #[cold]
    #[inline(never)]
    fn drain_rest(&mut self, take: &mut dyn FnMut(Waker)) {
        if let Some(rest) = &mut *self.rest {
            rest.inline.iter_mut().map_while(|waker| waker.take()).chain(rest.spilled.drain(..)).for_each(take);
        }
        *self.rest = None;
    }
}

impl Drop for Wakeups {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(first) = self.first.take() {
            if self.hands_over {
                hand_over(first)
            } else {
                first.wake()
            }
            if self.rest.is_some() {
                self.drain_rest(&mut Waker::wake);
            }
        }
    }
}

/// Stores `waker` in `place`, unless the one there wakes the same task. Returns the one that it replaces.
#[inline(always)]
#[must_use = "drop the replaced waker after the lock has been released"]
pub(crate) fn register(place: &mut Option<Waker>, waker: &Waker) -> Option<Waker> {
    if place.as_ref().is_some_and(|held| held.will_wake(waker)) { None } else { place.replace(waker.clone()) }
}
