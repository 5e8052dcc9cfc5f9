//! The wall clock, which events are dated by and deadlines follow: the platform's, or one that a test or a replay moves.

use std::future::pending;
use std::time::Duration;

use bombay_runtime::platform;
use tokio::sync::watch;

use crate::Timestamp;

/// The longest single sleep. A sleep is timed by the monotonic clock, so a long one is cut into pieces in order to
/// notice when the wall clock jumps.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// Where the clock of a replay starts, in the year 1. A timer that an earlier replay has left then fires at its own time.
pub(crate) const BEFORE_HISTORY: Timestamp = Timestamp::from_unix_micros(-62_135_596_800_000_000);

#[derive(Clone)]
pub(crate) enum Clock {
    Platform,
    Virtual(watch::Sender<Timestamp>),
}

impl Clock {
    pub(crate) fn now(&self) -> Timestamp {
        match self {
            Self::Platform => Timestamp::UNIX_EPOCH + platform::unix_time(),
            Self::Virtual(time) => *time.borrow(),
        }
    }

    /// Whether `time` has come. `Timestamp::MAX` stands for never.
    pub(crate) fn has_reached(&self, time: Timestamp) -> bool {
        time != Timestamp::MAX && time <= self.now()
    }

    pub(crate) async fn reached(&self, time: Timestamp) {
        match self {
            _ if time == Timestamp::MAX => pending().await,
            Self::Platform => {
                while !self.has_reached(time) {
                    platform::sleep(time.since(self.now()).min(LONGEST_SLEEP)).await;
                }
            }
            Self::Virtual(now) => drop(now.subscribe().wait_for(|now| *now >= time).await),
        }
    }
}
