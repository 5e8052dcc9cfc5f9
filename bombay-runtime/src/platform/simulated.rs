//! Lets a simulation replace spawning, the wall clock and random numbers, on one thread and for the length of a poll.

use alloc::sync::Arc;
use core::cell::RefCell;
use core::time::Duration;

use super::BoxFuture;

/// One simulated process. Its monotonic clock is tokio's, which the simulation has paused.
pub trait Machine {
    /// Polls `task` for as long as the process lives.
    fn spawn(self: Arc<Self>, task: BoxFuture<'static, ()>);
    /// The wall clock, as time since 1970.
    fn unix_time(&self) -> Duration;
    /// A random number derived from the simulation's seed.
    fn random_u64(&self) -> u64;
}

std::thread_local! {
    static MACHINE: RefCell<Option<Arc<dyn Machine>>> = const { RefCell::new(None) };
}

/// Runs `work` with `machine` as the source of tasks, wall-clock time and random numbers.
pub fn on_machine<T>(machine: Arc<dyn Machine>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Arc<dyn Machine>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            MACHINE.replace(self.0.take());
        }
    }
    let _restore = Restore(MACHINE.replace(Some(machine)));
    work()
}

pub(super) fn machine() -> Option<Arc<dyn Machine>> {
    MACHINE.try_with(|machine| machine.borrow().clone()).ok()?
}
