//! Wakers that were taken out under a lock, and are called only after it has been released.
//!
//! A waker is foreign code. It may make a system call while other threads spin on the lock. It may also poll or drop
//! its task at once, and that task may need the same lock.

use alloc::vec::Vec;
use core::task::Waker;

/// This many wakers after the first need no allocation. That is enough to refill a mailbox of the default capacity.
const INLINE: usize = 64;

/// Calls its wakers, in order, when it is dropped. Declare it before the lock's guard, so that it is dropped after it.
/// Each waker belongs to a task that was waiting under that lock, so the limits on waiting tasks bound it too.
#[derive(Default)]
pub(crate) struct Wakeups {
    first: Option<Waker>,
    rest: Option<Rest>,
    /// A waker that another has replaced. It is dropped without being called.
    replaced: Option<Waker>,
}

struct Rest {
    inline: [Option<Waker>; INLINE],
    count: usize,
    spilled: Vec<Waker>,
}

impl Wakeups {
    #[inline]
    pub fn push(&mut self, waker: Option<Waker>) {
        match waker {
            Some(waker) if self.first.is_some() => self.push_rest(waker),
            Some(waker) => self.first = Some(waker),
            None => {}
        }
    }

    #[inline(never)]
    fn push_rest(&mut self, waker: Waker) {
        let empty = || Rest { inline: [const { None }; INLINE], count: 0, spilled: Vec::new() };
        let rest = self.rest.get_or_insert_with(empty);
        match rest.inline.get_mut(rest.count) {
            Some(place) => *place = Some(waker),
            None => rest.spilled.push(waker),
        }
        rest.count += 1;
    }

    /// Stores `waker` in `place`, unless the one there wakes the same task. Call this at most once for each lock.
    #[inline]
    pub fn register(&mut self, place: &mut Option<Waker>, waker: &Waker) {
        if !place.as_ref().is_some_and(|held| held.will_wake(waker)) {
            self.replaced = place.replace(waker.clone());
        }
    }

    /// Takes over the wakers that `other` would call.
    #[inline]
    pub fn append(&mut self, other: &mut Self) {
        other.drain(|waker| self.push(Some(waker)));
    }

    #[inline]
    fn drain(&mut self, mut take: impl FnMut(Waker)) {
        let Some(first) = self.first.take() else { return };
        take(first);
        if let Some(rest) = &mut self.rest {
            rest.drain(&mut take);
            self.rest = None;
        }
    }
}

impl Rest {
    #[inline(never)]
    fn drain(&mut self, take: &mut dyn FnMut(Waker)) {
        self.inline.iter_mut().map_while(Option::take).chain(self.spilled.drain(..)).for_each(take);
    }
}

impl Drop for Wakeups {
    #[inline]
    fn drop(&mut self) {
        self.drain(Waker::wake);
    }
}
