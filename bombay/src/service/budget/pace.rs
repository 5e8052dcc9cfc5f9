//! Slows a flood of requests that count in nobody's share, such as probes and wrong tokens.
//!
//! Taking turns would keep such a flood from blocking the runtime, but it would still use a whole core, which the store
//! may need.

use std::time::Duration;

use tokio::sync::Mutex;

/// This many requests pass between two pauses.
const BURST: u32 = 4;
const PAUSE: Duration = Duration::from_millis(1);

/// Counts the requests since the last pause. The lock is fair, and so is also their queue.
#[derive(Default)]
pub(in crate::service) struct Pace(Mutex<u32>);

impl Pace {
    pub(in crate::service) async fn wait(&self) {
        let mut passed = self.0.lock().await;
        if *passed == BURST {
            tokio::time::sleep(PAUSE).await;
            *passed = 0;
        }
        *passed += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_flood_pauses_after_each_burst() {
        let (pace, start) = (Pace::default(), tokio::time::Instant::now());
        futures_util::future::join_all((0..100 * BURST + 1).map(|_| pace.wait())).await;
        assert_eq!(start.elapsed(), 100 * PAUSE);
    }
}
