//! Runs tasks as loom threads, for model checking. Time stands still, so no timer ever fires.

use core::task::{Context, Poll};
use core::time::Duration;

pub(crate) use loom::future::block_on;

#[derive(Clone)]
pub(crate) struct Spawner;

impl Spawner {
    pub const AMBIENT: Self = Self;

    pub fn current() -> Self {
        Self
    }

    pub fn for_inline(self) -> Option<Self> {
        Some(self)
    }

    pub fn is_current(&self) -> bool {
        true
    }

    pub fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        loom::thread::Builder::new().stack_size(1 << 16).spawn(|| block_on(future)).expect("loom starts a thread");
    }
}

/// Never returns, because time stands still under loom.
pub async fn sleep(_: Duration) {
    core::future::pending().await
}

/// Lets other tasks run.
pub async fn yield_now() {
    loom::thread::yield_now();
}

/// The wall clock, which stands still at 1970.
pub fn unix_time() -> Duration {
    Duration::ZERO
}

/// Returns zero, because each run of a loom model must be deterministic.
pub fn random_u64() -> u64 {
    0
}

/// A clock that stands still.
pub struct Stopwatch;

impl Stopwatch {
    /// Creates a stopwatch, which stays at zero.
    pub fn start() -> Self {
        Self
    }

    /// Returns zero, because time stands still under loom.
    pub fn elapsed(&self) -> Duration {
        Duration::ZERO
    }
}

pub(crate) struct Timer;

impl Timer {
    pub fn after(_: Duration) -> Self {
        Self
    }

    pub fn reset(&mut self, _: Duration) {}

    pub fn poll(&mut self, _: &mut Context<'_>) -> Poll<()> {
        Poll::Pending
    }
}

pub(crate) fn poll_proceed(_: &mut Context<'_>) -> Poll<()> {
    Poll::Ready(())
}
