//! The hybrid logical clock: stamps that stay close to the wall clock, but never go back or repeat.
//!
//! A stamp has the form of an NTP timestamp: seconds since 1970 in the high 32 bits, and a fraction of a second in the
//! low 32. The caller passes in the wall time for each stamp, since in a test or a simulation every bus can have its
//! own wall clock.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::Timestamp;

/// A stamp's 32 bits of seconds run out in 2106. Times and stamps from outside are capped an hour before that, so that
/// counting on from them cannot overflow.
const LATEST: Duration = Duration::from_secs(u32::MAX as u64 - 3_600);
/// No clock can have counted up to here, so a stored stamp above it is damaged.
const UNREACHABLE: u64 = (u32::MAX as u64) << 32;

/// A hybrid logical clock. It holds the last stamp that was given out or observed.
pub(crate) struct HybridClock(AtomicU64);

fn ntp(time: Duration) -> u64 {
    (time.as_secs() << 32) + (u64::from(time.subsec_nanos()) << 32) / 1_000_000_000
}

impl HybridClock {
    /// A clock whose stamps are above `stored`, the highest that the store has committed.
    pub(crate) fn above(stored: u64) -> Self {
        Self(AtomicU64::new(if stored > UNREACHABLE { 0 } else { stored }))
    }

    /// A stamp above `cause`, above every earlier stamp, and no lower than the wall time `now`.
    pub(crate) fn stamp(&self, now: Timestamp, cause: u64) -> u64 {
        self.observe(ntp(now.since(Timestamp::UNIX_EPOCH).min(LATEST)).max(cause));
        self.tick()
    }

    /// A stamp above every earlier one.
    pub(crate) fn tick(&self) -> u64 {
        self.0.fetch_add(1, SeqCst) + 1
    }

    /// Moves the clock past a stamp from elsewhere, so that what happens here next sorts after it.
    pub(crate) fn observe(&self, stamp: u64) {
        self.0.fetch_max(stamp.min(ntp(LATEST)), SeqCst);
        self.tick();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn n21_a_stamp_holds_the_wall_time_in_the_stored_layout() {
        let now = Timestamp::UNIX_EPOCH + Duration::from_millis(1_893_456_000_250);
        assert_eq!(HybridClock::above(0).stamp(now, 0), (1_893_456_000 << 32) + (1 << 30) + 2);
    }

    #[test]
    fn n21_no_time_or_stamp_makes_the_clock_overflow_or_go_back() {
        for stored in [0, UNREACHABLE, u64::MAX] {
            let clock = HybridClock::above(stored);
            let inputs = [(Timestamp::MIN, 0), (Timestamp::MAX, 0), (Timestamp::MIN, u64::MAX), (Timestamp::MIN, 0)];
            assert!(inputs.map(|(now, cause)| clock.stamp(now, cause)).is_sorted_by(|a, b| a < b));
        }
    }
}
