//! The timer, which sleeps until the first entry of the due queue is due, and then calls a function to fire the due
//! entries.
//!
//! The queue itself is in the store. Only the time of its earliest entry is kept in memory.

use std::pin::pin;

use futures_util::future::select;
use tokio::sync::watch;

use super::backoff::Backoff;
use super::clock::Clock;
use crate::{Error, Timestamp};

pub(crate) struct Timer(watch::Sender<State>);

struct State {
    /// No entry is due before this time. Scans start here, so that they skip the deletion markers that fired entries
    /// leave in the store.
    earliest: Timestamp,
    /// Where the scan that is running began. `earliest` then covers only the entries that were added since.
    firing_from: Option<Timestamp>,
    /// The error for callers that wait for the timer. It is set while firing has failed several times in a row.
    stalled: Option<Error>,
}

impl Timer {
    pub(crate) fn new() -> Self {
        Self(watch::Sender::new(State { earliest: Timestamp::MIN, firing_from: None, stalled: None }))
    }

    /// Makes the timer look at the queue no later than `time`. Call it after adding an entry for that time.
    pub(crate) fn wake_by(&self, time: Timestamp) {
        self.0.send_if_modified(|state| {
            let is_earlier = time < state.earliest;
            state.earliest = state.earliest.min(time);
            is_earlier
        });
    }

    /// Makes the timer read the queue from its start, to find entries that this process did not add.
    pub(crate) fn rescan(&self) {
        self.wake_by(Timestamp::MIN);
    }

    /// The earliest time at which an entry may be due; `Timestamp::MAX` if the queue is empty.
    pub(crate) fn next_due(&self) -> Timestamp {
        let state = self.0.borrow();
        state.earliest.min(state.firing_from.unwrap_or(Timestamp::MAX))
    }

    #[cfg(feature = "service")]
    pub(crate) fn is_stalled(&self) -> bool {
        self.0.borrow().stalled.is_some()
    }

    /// Waits until everything that is due has been fired. It fails rather than wait for a timer that has stalled.
    pub(crate) async fn idle(&self, clock: &Clock) -> Result<(), Error> {
        let is_idle = |state: &State| state.firing_from.is_none() && !clock.has_reached(state.earliest);
        let mut states = self.0.subscribe();
        let state = states.wait_for(|state| state.stalled.is_some() || is_idle(state)).await;
        state.ok().and_then(|state| state.stalled.clone()).map_or(Ok(()), Err)
    }

    /// Runs for ever. `fire` fires the due entries from a given time on, and returns the time of the next entry.
    pub(crate) async fn run<F>(&self, clock: &Clock, fire: impl Fn(Timestamp) -> F)
    where
        F: Future<Output = Result<Timestamp, Error>>,
    {
        let (mut states, mut backoff) = (self.0.subscribe(), Backoff::default());
        loop {
            let mut earliest = states.borrow_and_update().earliest;
            if !clock.has_reached(earliest) {
                select(pin!(clock.reached(earliest)), pin!(states.changed())).await;
                continue;
            }
            // An entry that is added during the scan lowers `earliest` again, so it is not missed.
            self.0.send_modify(|state| {
                earliest = std::mem::replace(&mut state.earliest, Timestamp::MAX);
                state.firing_from = Some(earliest);
            });
            let next = fire(earliest).await;
            self.0.send_modify(|state| {
                state.earliest = state.earliest.min(*next.as_ref().unwrap_or(&earliest));
                state.firing_from = None;
                state.stalled = next.clone().err().and_then(|error| backoff.record("the timer", error));
            });
            match next {
                Ok(_) => backoff = Backoff::default(),
                Err(_) => backoff.pause().await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// The lease manager rescans the queue at any moment, and a test clock jumps to whatever `next_due` says.
    #[test]
    fn an_entry_stays_due_while_the_queue_is_being_read() {
        let (timer, clock) = (Timer::new(), Clock::Virtual(watch::Sender::new(Timestamp::UNIX_EPOCH)));
        let mut running = pin!(timer.run(&clock, |_| std::future::pending()));
        assert!(running.as_mut().now_or_never().is_none());
        assert_eq!(timer.next_due(), Timestamp::MIN);
    }
}
