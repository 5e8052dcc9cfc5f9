//! When a side effect may start: one command at a time for each id, and within its handler's concurrency and rate.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bombay_runtime::platform::{self, Mutex, Shared, Stopwatch};
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use crate::Error;
use crate::bus::stream::StreamId;
use crate::domain::effect::EffectSettings;

/// The most commands that may be running or waiting at one effect's target. A further one fails as busy.
const MAX_IN_FLIGHT: usize = 10_000;
/// A sleep can end this much late. Starts may catch up by as much, or a high rate would never be reached.
const TIMER_SLACK: Duration = Duration::from_millis(2);

type KeyLock = Arc<tokio::sync::Mutex<()>>;

/// A fair lock for each target id that has a command in flight, so that commands to one id run one at a time.
pub(crate) struct KeyLocks(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    by_stream: HashMap<StreamId, KeyLock>,
    in_flight: usize,
}

/// One command's place among those in flight. Once [`KeyLocks::lock`] has returned it, it is that command's turn.
pub(crate) struct Turn {
    locks: Shared<KeyLocks>,
    stream: StreamId,
    /// `None` if too many commands were in flight.
    lock: Option<KeyLock>,
    guard: Option<OwnedMutexGuard<()>>,
}

impl KeyLocks {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Queues::default()))
    }

    pub(crate) async fn lock(self: &Shared<Self>, stream: &StreamId) -> Result<Turn, Error> {
        let lock = {
            let mut queues = self.0.lock();
            queues.in_flight += 1;
            (queues.in_flight <= MAX_IN_FLIGHT).then(|| queues.by_stream.entry(stream.clone()).or_default().clone())
        };
        let mut turn = Turn { locks: self.clone(), stream: stream.clone(), lock, guard: None };
        turn.guard = Some(turn.lock.clone().ok_or(Error::Busy)?.lock_owned().await);
        Ok(turn)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.guard = None;
        let mut queues = self.locks.0.lock();
        queues.in_flight -= 1;
        // A count of two means this turn and the map, so no other command waits for the lock.
        if self.lock.take().is_some_and(|lock| Arc::strong_count(&lock) == 2) {
            queues.by_stream.remove(&self.stream);
        }
    }
}

/// The limits of each handler, by its command's type. The engines of all of a bus's databases share them.
pub(crate) struct Throttles(Mutex<HashMap<TypeId, Shared<Throttle>>>);

impl Throttles {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(HashMap::new()))
    }

    pub(super) fn of<C: 'static>(&self, settings: &EffectSettings) -> Shared<Throttle> {
        self.0.lock().entry(TypeId::of::<C>()).or_insert_with(|| Shared::new(Throttle::new(settings))).clone()
    }
}

/// The limits of one handler on this node.
pub(super) struct Throttle {
    permits: Arc<Semaphore>,
    /// The time between two starts.
    interval: Duration,
    age: Stopwatch,
    /// The `age` at which the next command may start. Those that wait for it queue at this fair lock.
    next_start: tokio::sync::Mutex<Duration>,
}

impl Throttle {
    pub(super) fn new(settings: &EffectSettings) -> Self {
        Self {
            permits: Semaphore::new(settings.concurrency.min(MAX_IN_FLIGHT)).into(),
            interval: Duration::try_from_secs_f64(settings.per_second.recip()).unwrap_or(Duration::MAX),
            age: Stopwatch::start(),
            next_start: tokio::sync::Mutex::new(Duration::ZERO),
        }
    }

    /// Whether a command may have to wait for its start.
    pub(super) fn is_limited(settings: &EffectSettings) -> bool {
        settings.concurrency < MAX_IN_FLIGHT || settings.per_second.is_finite()
    }

    /// Waits until one more command may start. It counts as running until the permit is dropped.
    pub(super) async fn admit(&self) -> Option<OwnedSemaphorePermit> {
        let permit = self.permits.clone().acquire_owned().await.ok();
        if !self.interval.is_zero() {
            let mut next_start = self.next_start.lock().await;
            if let Some(wait) = next_start.checked_sub(self.age.elapsed()).filter(|wait| !wait.is_zero()) {
                platform::sleep(wait).await;
            }
            *next_start =
                (*next_start).max(self.age.elapsed().saturating_sub(TIMER_SLACK)).saturating_add(self.interval);
        }
        permit
    }
}
