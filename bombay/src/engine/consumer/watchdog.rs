//! Notices that a consumer has work and makes no progress, and limits how long it waits for the application's code.
//!
//! A consumer that hangs cannot report that itself. So it only notes when it last made progress, and whoever asks for
//! its status works out the rest.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::{self, Mutex, Stopwatch};

use super::Delivery;
use super::options::DEFAULT_TIME_LIMIT;
use super::parking::Parking;
use crate::{Error, Position};

pub(crate) struct Watchdog {
    consumer: String,
    limit: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The time since the consumer last made progress, or `None` while it has no work.
    waiting: Option<Stopwatch>,
    /// Whether the last step failed. What the consumer does again after a failure is no progress.
    is_repeating: bool,
    /// The records that ran out of time, each with its ordering key. Only parked ones outlast a step, so `max_parked`
    /// bounds this map.
    timed_out: BTreeMap<Position, Vec<u8>>,
}

impl Watchdog {
    pub(super) fn new(consumer: String, limit: Duration) -> Self {
        Self { consumer, limit, state: Mutex::new(State::default()) }
    }

    pub(super) fn begin_step(&self) {
        let mut state = self.state.lock();
        state.is_repeating = state.waiting.is_some();
        state.waiting.get_or_insert_with(Stopwatch::start);
    }

    /// Notes that a step has succeeded. A consumer that `is_stopped` still has its work before it.
    pub(super) fn end_step(&self, is_stopped: bool) {
        self.state.lock().waiting.take_if(|_| !is_stopped);
    }

    /// Forgets the records that ran out of time and no longer hold up their keys.
    pub(super) fn follow(&self, parking: &Parking) {
        self.state.lock().timed_out.retain(|position, key| parking.first_in(key) == Some(*position));
    }

    /// For how long the consumer has had work and made no progress.
    pub(crate) fn stalled_for(&self) -> Duration {
        self.state.lock().waiting.as_ref().map_or(Duration::ZERO, Stopwatch::elapsed)
    }

    /// Why the consumer counts as stalled, if it does. It still runs, so those who wait for it go on waiting.
    pub(crate) fn trouble(&self) -> Option<Error> {
        // A short limit is meant for the application's code, and must not make every slow commit a stall.
        let (limit, patience) = (self.limit, self.limit.max(DEFAULT_TIME_LIMIT));
        let timed_out = self.state.lock().timed_out.keys().next().copied();
        let reason = match timed_out {
            Some(position) => format!("the event at position {position} took over {limit:?}, and holds up its key"),
            None if self.stalled_for() > patience => format!("it has made no progress for over {patience:?}"),
            None => return None,
        };
        Some(Error::Stopped { consumer: self.consumer.clone(), reason })
    }

    /// Runs `work` for `delivery`, and cancels it once the time limit has passed while `is_in_application` is true.
    ///
    /// The limit starts again whenever other work of this consumer finishes. Commands are sent many at once, so one
    /// may be waiting its turn at a rate limiter, which is no hang.
    pub(super) async fn limit<T>(
        &self,
        delivery: &Delivery,
        is_in_application: impl Fn() -> bool,
        work: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let (mut work, mut left) = (pin!(work), self.limit);
        while !left.is_zero() {
            if let Some(output) = platform::timeout(left, &mut work).await {
                let mut state = self.state.lock();
                if !state.is_repeating {
                    state.waiting = Some(Stopwatch::start());
                }
                return Ok(output);
            }
            left = if is_in_application() { self.limit.saturating_sub(self.stalled_for()) } else { self.limit };
        }
        self.state.lock().timed_out.insert(delivery.record.position, delivery.ordering_key.clone());
        #[cfg(feature = "metrics")]
        metrics::counter!("bombay_consumer_timeouts_total", "consumer" => self.consumer.clone()).increment(1);
        Err(Error::Handler(format!("it did not finish within {:?}, the consumer's `time_limit`", self.limit)))
    }
}
