//! Notices that a consumer has work and makes no progress, and limits how long it waits for the application's code.
//!
//! A consumer that hangs cannot report that itself. So it only notes when it last made progress, and whoever asks for
//! its status works out the rest.

use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::{self, Mutex, Stopwatch};

use super::Delivery;
use super::options::DEFAULT_TIME_LIMIT;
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
    /// Whether a step has begun and not succeeded, and whether that was so already when the present step began. What
    /// the consumer does again after a failure is no progress.
    is_stepping: bool,
    is_repeating: bool,
    /// How many calls have begun, which gives each its number.
    calls: u64,
    /// When calls have ended lately, by rising number and time. See [`Watchdog::note_end`].
    ended: VecDeque<(u64, Stopwatch)>,
    /// The records that ran out of time, each with its ordering key. Only those that are parked or in the
    /// window are kept, which bounds this map.
    timed_out: BTreeMap<Position, Vec<u8>>,
}

impl Watchdog {
    pub(super) fn new(consumer: String, limit: Duration) -> Self {
        Self { consumer, limit, state: Mutex::new(State::default()) }
    }

    pub(super) fn begin_step(&self) {
        let mut state = self.state.lock();
        state.is_repeating = std::mem::replace(&mut state.is_stepping, true);
        state.waiting.get_or_insert_with(Stopwatch::start);
    }

    /// Notes that a step has succeeded. A consumer that has stopped, or has calls under way, still `has_work`.
    pub(super) fn end_step(&self, has_work: bool) {
        let mut state = self.state.lock();
        (state.is_stepping, state.is_repeating) = (false, false);
        state.waiting.take_if(|_| !has_work);
    }

    /// Forgets the records that ran out of time and no longer hold up their keys.
    pub(super) fn follow(&self, holds_up: impl Fn(Position, &[u8]) -> bool) {
        self.state.lock().timed_out.retain(|position, key| holds_up(*position, key));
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

    /// Whether the consumer has had work and made no progress for the time limit.
    pub(super) fn has_run_out(&self) -> bool {
        self.stalled_for() >= self.limit
    }

    /// Notes that a call has done its work.
    pub(super) fn note_progress(&self) {
        let mut state = self.state.lock();
        if !state.is_repeating {
            state.waiting = Some(Stopwatch::start());
        }
    }

    /// Notes that the call `number` has ended. Only the latest end below each number matters, and only to within a
    /// 64th of the limit, so about 64 are kept.
    fn note_end(&self, number: u64) {
        let ended = &mut self.state.lock().ended;
        ended.truncate(ended.partition_point(|(earlier, _)| *earlier < number));
        if ended.back().is_none_or(|(_, since)| since.elapsed() > self.limit / 64) {
            ended.push_back((number, Stopwatch::start()));
        }
        ended.drain(..ended.partition_point(|(_, since)| since.elapsed() > self.limit));
    }

    /// What is left of the limit since a call that began before the call `number` last ended.
    fn left_in_line(&self, number: u64) -> Duration {
        let ended = &self.state.lock().ended;
        let last = ended.iter().rfind(|(earlier, _)| *earlier < number);
        last.map_or(Duration::ZERO, |(_, since)| self.limit.saturating_sub(since.elapsed()))
    }

    /// Runs `work` for `delivery`, and cancels it once the time limit has passed.
    pub(super) async fn limit<T>(&self, delivery: &Delivery, work: impl Future<Output = T>) -> Result<T, Error> {
        platform::timeout(self.limit, work).await.ok_or_else(|| self.time_out(delivery))
    }

    /// Like [`limit`](Self::limit), but cancels `work` only while `is_in_application` is true.
    ///
    /// The limit also starts again whenever an earlier call of this consumer ends. Commands are sent many at once, so
    /// one may be waiting its turn at a rate limiter, which is no hang.
    pub(super) async fn limit_in_line<T>(
        &self,
        delivery: &Delivery,
        is_in_application: impl Fn() -> bool,
        work: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let (mut work, mut left) = (pin!(work), self.limit);
        let number = {
            let calls = &mut self.state.lock().calls;
            std::mem::replace(calls, *calls + 1)
        };
        while !left.is_zero() {
            if let Some(output) = platform::timeout(left, &mut work).await {
                self.note_end(number);
                return Ok(output);
            }
            left = if is_in_application() { self.left_in_line(number) } else { self.limit };
        }
        Err(self.time_out(delivery))
    }

    fn time_out(&self, delivery: &Delivery) -> Error {
        self.state.lock().timed_out.insert(delivery.record.position, delivery.ordering_key.clone());
        #[cfg(feature = "metrics")]
        metrics::counter!("bombay_consumer_timeouts_total", "consumer" => self.consumer.clone()).increment(1);
        Error::Handler(format!("it did not finish within {:?}, the consumer's `time_limit`", self.limit))
    }
}
