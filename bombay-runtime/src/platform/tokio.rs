//! Time and random numbers on the current tokio runtime, which must have its timers enabled.

use alloc::boxed::Box;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;
use std::time::SystemTime;

use tokio::task::coop;
use tokio::time::{Instant, Sleep};

/// Waits for `duration`, counted from the first poll.
///
/// See [`run`](crate::run) for an example.
pub async fn sleep(duration: Duration) {
    tokio::time::sleep(duration).await;
}

/// Lets other tasks run.
pub async fn yield_now() {
    tokio::task::yield_now().await;
}

/// The wall-clock time since 1970. The clock can jump forwards or backwards.
pub fn unix_time() -> Duration {
    #[cfg(feature = "simulation")]
    if let Some(machine) = super::simulated::machine() {
        return machine.unix_time();
    }
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// A random number, not fit for secrets.
pub fn random_u64() -> u64 {
    #[cfg(feature = "simulation")]
    if let Some(machine) = super::simulated::machine() {
        return machine.random_u64();
    }
    // The thread's hash keys come from the operating system, and differ on each call.
    core::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

/// Measures time on a clock that never steps back.
pub struct Stopwatch(Instant);

impl Stopwatch {
    /// Starts a stopwatch at zero.
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// The time since the start.
    pub fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }
}

/// A timer that can be set again without allocating.
pub(crate) struct Timer(Pin<Box<Sleep>>);

impl Timer {
    pub fn after(delay: Duration) -> Self {
        Self(Box::pin(tokio::time::sleep(delay)))
    }

    pub fn reset(&mut self, delay: Duration) {
        self.0.as_mut().reset(Instant::now() + delay);
    }

    pub fn poll(&mut self, task: &mut Context<'_>) -> Poll<()> {
        self.0.as_mut().poll(task)
    }
}

/// Returns `Pending` now and then, so that a task which always finds work lets other tasks run.
#[inline]
pub(crate) fn poll_proceed(task: &mut Context<'_>) -> Poll<()> {
    // Dropping the guard would give the unit back. `made_progress` prevents that too, but leaves a call for each message.
    coop::poll_proceed(task).map(core::mem::forget)
}
