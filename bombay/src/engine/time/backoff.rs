//! Waiting longer after each failure in a row.

use std::time::Duration;

use crate::Error;

/// The wait after `failures` failures in a row. It starts at `first` and doubles, up to `longest`.
pub(crate) fn exponential(first: Duration, failures: u32, longest: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(longest.max(first))
}

/// Counts a background task's failures in a row, and spaces out its attempts.
#[derive(Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    /// After this many failures in a row a task counts as stalled, and callers that wait for it get an error.
    const STALLED: u32 = 5;

    /// Logs a failure of `task`. Once the task counts as stalled, this returns the error for its callers.
    pub(crate) fn record(&mut self, task: &str, error: Error) -> Option<Error> {
        self.failures = self.failures.saturating_add(1);
        tracing::warn!(task, %error, attempt = self.failures, "starting again from what is stored");
        (self.failures >= Self::STALLED).then(|| Error::Stopped { consumer: task.into(), reason: error.to_string() })
    }

    pub(crate) async fn pause(&self) {
        let wait = exponential(Duration::from_millis(5), self.failures, Duration::from_secs(5));
        bombay_runtime::platform::sleep(wait).await;
    }
}
