//! When a scheduled command is sent.

use crate::Timestamp;
use crate::engine::journal::schedule::When;

/// When a scheduled command is sent. A [`Timestamp`] converts into a schedule that fires once, at that time.
///
/// See [`Bus::schedule`](crate::Bus::schedule) for an example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule(pub(super) When);

impl From<Timestamp> for Schedule {
    fn from(time: Timestamp) -> Self {
        Self(When::Once(time))
    }
}

impl Schedule {
    /// A schedule that fires at every time that matches the cron `pattern`, in the local time of the IANA time `zone`.
    /// If such times pass while no bus is open, the schedule fires once for them all at the next start.
    ///
    /// ```
    /// let weekdays_at_nine = bombay::Schedule::cron("0 9 * * MON-FRI", "Europe/Rome")?;
    /// # Ok::<(), bombay::Error>(())
    /// ```
    #[cfg(feature = "cron")]
    pub fn cron(pattern: &str, zone: &str) -> Result<Self, crate::Error> {
        crate::engine::time::cron::next_tick(pattern, zone, Timestamp::UNIX_EPOCH)?;
        Ok(Self(When::Cron { pattern: pattern.into(), zone: zone.into() }))
    }
}
