//! The lock of a mailbox or a reply port, which is held for a few instructions and taken for every message.
//!
//! To unlock, a mutex must check for sleeping waiters, with a second atomic exchange that costs as much as the one that
//! locked it. Here a waiter spins, yields and then sleeps on a timer, so unlocking is a plain store.

use core::hint::spin_loop;
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::time::Duration;
use std::thread;

use spin::mutex::SpinMutex;
pub(crate) use spin::mutex::SpinMutexGuard as SpinLockGuard;

const SPINS: u32 = 6;
const YIELDS: u32 = 4;
const SLEEP: Duration = Duration::from_micros(50);

pub(crate) struct SpinLock<T>(SpinMutex<T>);

// `Mutex` has these impls too. Without them, actor references and reply ports could not cross a `catch_unwind`.
impl<T> UnwindSafe for SpinLock<T> {}
impl<T> RefUnwindSafe for SpinLock<T> {}

impl<T> SpinLock<T> {
    pub fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> SpinLockGuard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.wait())
    }

    #[cold]
    fn wait(&self) -> SpinLockGuard<'_, T> {
        let mut attempt = 0_u32;
        loop {
            if attempt < SPINS {
                (0..1 << attempt).for_each(|_| spin_loop());
            } else if attempt < SPINS + YIELDS {
                thread::yield_now();
            } else {
                // The holder was preempted, and a yield would not let it run if its priority is lower.
                thread::sleep(SLEEP);
            }
            if !self.0.is_locked()
                && let Some(guard) = self.0.try_lock()
            {
                return guard;
            }
            attempt = attempt.saturating_add(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiters_get_in_one_at_a_time_after_a_holder_that_was_held_up() {
        let lock = SpinLock::new(0);
        thread::scope(|scope| {
            let held = lock.lock();
            for _ in 0..8 {
                scope.spawn(|| (0..10_000).for_each(|_| *lock.lock() += 1));
            }
            thread::sleep(SLEEP * 100);
            assert_eq!(*held, 0);
        });
        assert_eq!(*lock.lock(), 80_000);
    }
}
