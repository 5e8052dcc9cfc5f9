//! The bus's two clocks: wall time, which deadlines follow, and the hybrid logical clock.

use std::future::pending;
use std::time::Duration;

use bombay_runtime::platform;
use tokio::sync::watch;
use uhlc::{HLC, HLCBuilder, ID, NTP64};

use crate::Timestamp;

/// A sleep is timed by a steady clock, so a step of the wall clock is noticed only on waking.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
/// NTP's layout ends in 2106. From an hour before that, only the counter moves.
const NTP_RANGE: Duration = Duration::from_secs(u32::MAX as u64);
const NTP_LIMIT: Duration = Duration::from_secs(u32::MAX as u64 - 3_600);

#[derive(Clone)]
pub(crate) enum Clock {
    Platform,
    Test(watch::Sender<Timestamp>),
}

impl Clock {
    pub(crate) fn now(&self) -> Timestamp {
        match self {
            Self::Platform => Timestamp::UNIX_EPOCH + platform::unix_time(),
            Self::Test(time) => *time.borrow(),
        }
    }

    /// `Timestamp::MAX` stands for never.
    pub(super) fn has_reached(&self, time: Timestamp) -> bool {
        time != Timestamp::MAX && time <= self.now()
    }

    pub(super) async fn reached(&self, time: Timestamp) {
        match self {
            _ if time == Timestamp::MAX => pending().await,
            Self::Platform => {
                while !self.has_reached(time) {
                    platform::sleep(time.since(self.now()).min(LONGEST_SLEEP)).await;
                }
            }
            Self::Test(now) => drop(now.subscribe().wait_for(|now| *now >= time).await),
        }
    }
}

/// uhlc can read only a global clock, so it gets none and is told the time with each stamp.
pub(crate) struct Logical(HLC);

impl Logical {
    pub(super) fn above(mark: u64) -> Self {
        let node = ID::from(std::num::NonZeroU64::new(platform::random_u64()).unwrap_or(std::num::NonZeroU64::MIN));
        let clock =
            Self(HLCBuilder::new().with_id(node).with_clock(uhlc::zero_clock).with_max_delta(NTP_RANGE).build());
        clock.observe(NTP64(mark));
        clock
    }

    /// Above `cause`, above every earlier stamp, and no lower than the wall clock.
    pub(super) fn stamp(&self, now: Timestamp, cause: u64) -> u64 {
        self.observe(
            NTP64::from(now.since(Timestamp::UNIX_EPOCH).min(NTP_LIMIT)).max(NTP64(cause).min(NTP_LIMIT.into())),
        );
        self.ceiling()
    }

    /// Above every stamp so far.
    pub(crate) fn ceiling(&self) -> u64 {
        self.0.new_timestamp().get_time().as_u64()
    }

    /// Takes in a stamp from another node.
    pub(crate) fn observe_stamp(&self, stamp: u64) {
        self.observe(NTP64(stamp).min(NTP_LIMIT.into()));
    }

    fn observe(&self, time: NTP64) {
        // Refused only past `NTP_RANGE`, which no stamp of Bombay's reaches.
        let _ = self.0.update_with_timestamp(&uhlc::Timestamp::new(time, *self.0.get_id()));
    }
}

/// The wait before attempt number `attempt + 1`: doubling from `first`, up to `longest`.
pub(super) fn backoff(first: Duration, attempt: u32, longest: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(attempt.saturating_sub(1))).min(longest.max(first))
}
