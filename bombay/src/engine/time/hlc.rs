//! The hybrid logical clock.

use std::time::Duration;

use bombay_runtime::platform;
use uhlc::{HLC, HLCBuilder, ID, NTP64};

use crate::Timestamp;

/// NTP's layout ends in 2106. From an hour before that, only the counter moves.
const NTP_RANGE: Duration = Duration::from_secs(u32::MAX as u64);
const NTP_LIMIT: Duration = Duration::from_secs(u32::MAX as u64 - 3_600);

/// uhlc can read only a global clock, so it gets none and is told the time with each stamp.
pub(crate) struct HybridClock(HLC);

impl HybridClock {
    pub(crate) fn above(mark: u64) -> Self {
        let node = ID::from(std::num::NonZeroU64::new(platform::random_u64()).unwrap_or(std::num::NonZeroU64::MIN));
        let clock =
            Self(HLCBuilder::new().with_id(node).with_clock(uhlc::zero_clock).with_max_delta(NTP_RANGE).build());
        clock.raise(NTP64(mark));
        clock
    }

    /// Above `cause`, above every earlier stamp, and no lower than the wall clock.
    pub(crate) fn stamp(&self, now: Timestamp, cause: u64) -> u64 {
        self.raise(
            NTP64::from(now.since(Timestamp::UNIX_EPOCH).min(NTP_LIMIT)).max(NTP64(cause).min(NTP_LIMIT.into())),
        );
        self.tick()
    }

    /// Above every stamp so far.
    pub(crate) fn tick(&self) -> u64 {
        self.0.new_timestamp().get_time().as_u64()
    }

    /// Takes in a stamp from another node.
    pub(crate) fn observe(&self, stamp: u64) {
        self.raise(NTP64(stamp).min(NTP_LIMIT.into()));
    }

    fn raise(&self, time: NTP64) {
        // Refused only past `NTP_RANGE`, which no stamp of Bombay's reaches.
        let _ = self.0.update_with_timestamp(&uhlc::Timestamp::new(time, *self.0.get_id()));
    }
}
