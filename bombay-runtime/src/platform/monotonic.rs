//! `sleep` and `Stopwatch`, for an executor that offers only a monotonic clock and a timer.

use core::future::poll_fn;
use core::time::Duration;

use super::{Timer, uptime};

/// Waits for `duration`, counted from the first poll.
pub async fn sleep(duration: Duration) {
    let mut timer = Timer::after(duration);
    poll_fn(|task| timer.poll(task)).await;
}

/// Measures time on a clock that never steps back.
pub struct Stopwatch(Duration);

impl Stopwatch {
    /// Starts a stopwatch at zero.
    pub fn start() -> Self {
        Self(uptime())
    }

    /// The time since the start.
    pub fn elapsed(&self) -> Duration {
        uptime().saturating_sub(self.0)
    }
}
