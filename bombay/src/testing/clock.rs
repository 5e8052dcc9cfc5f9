//! A clock that moves only when it is told to.

use std::time::Duration;

use tokio::sync::watch;

use crate::engine::lifecycle::settle::run_until;
use crate::engine::time::clock::Clock;
use crate::wiring::CommandBus;
use crate::{Bus, Error, Timestamp};

/// A clock for tests, which moves only when the test moves it. Give it to a bus with
/// [`Options::clock`](crate::Options::clock). All clones of a clock show the same time.
#[derive(Clone, Debug)]
pub struct TestClock(watch::Sender<Timestamp>);

impl TestClock {
    /// A clock that shows `time` until it is moved.
    pub fn at(time: Timestamp) -> Self {
        Self(watch::Sender::new(time))
    }

    /// The time that the clock shows.
    pub fn now(&self) -> Timestamp {
        *self.0.borrow()
    }

    /// Sets the clock in one jump: forwards to imitate downtime, or backwards to imitate a corrected system clock.
    pub fn set(&self, time: Timestamp) {
        self.0.send_replace(time);
    }

    /// Moves the clock forward to `end`, and never backwards. The clock stops at each time at which something is due
    /// and waits for `bus` to settle, so each deadline fires at exactly its own time.
    pub async fn run_until<B: CommandBus>(&self, bus: &Bus<B>, end: Timestamp) -> Result<(), Error> {
        if !matches!(&bus.node().context.clock, Clock::Virtual(time) if time.same_channel(&self.0)) {
            return Err(Error::Wiring("the bus was not opened with this clock".into()));
        }
        run_until(&bus.tenancy.databases, &self.0, end).await
    }

    /// As [`run_until`](Self::run_until), for a `duration` from now.
    pub async fn run_for<B: CommandBus>(&self, bus: &Bus<B>, duration: Duration) -> Result<(), Error> {
        self.run_until(bus, self.now() + duration).await
    }

    pub(crate) fn as_clock(&self) -> Clock {
        Clock::Virtual(self.0.clone())
    }
}

impl Default for TestClock {
    /// A clock that shows the start of 2030 in UTC.
    fn default() -> Self {
        Self::at(Timestamp::UNIX_EPOCH + Duration::from_secs(1_893_456_000))
    }
}

impl crate::Options {
    /// Makes the bus use `clock` in place of the system clock, for events, deadlines, schedules and retries.
    pub fn clock(mut self, clock: &TestClock) -> Self {
        self.clock = clock.as_clock();
        self
    }
}
