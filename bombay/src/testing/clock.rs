//! A clock that moves only when it is told to.

use std::time::Duration;

use tokio::sync::watch;

use crate::engine::lifecycle::settle::run_until;
use crate::engine::time::clock::Clock;
use crate::wiring::CommandBus;
use crate::{Bus, Error, Timestamp};

/// A clock for tests, which moves only when the test moves it. Give it to a bus with
/// [`Options::clock`](crate::Options::clock). All clones of a clock show the same time.
///
/// ```
/// # use {bombay::testing::*, book::*};
/// # use bombay::{Options, Store};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// let clock = TestClock::default();
/// let library = Library::open(Options::new(Store::memory()).clock(&clock)).await?;
/// library.ask(&Barcode(7), Shelve).await?;
/// library.ask(&Barcode(7), Lend { member: "ann".into() }).await?;
///
/// clock.run_for(&library, THREE_WEEKS).await?;
/// let ann = library.view::<Member>().get(&"ann".into()).await?.unwrap_or_default();
/// assert_eq!(ann.overdue, 1);
/// # Ok(()) }
/// ```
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
    ///
    /// See [`TestClock`] for an example.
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
    ///
    /// See [`TestClock`] for an example.
    pub fn clock(mut self, clock: &TestClock) -> Self {
        self.clock = clock.as_clock();
        self
    }
}
