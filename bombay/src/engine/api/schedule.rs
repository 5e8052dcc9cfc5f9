//! When a scheduled command is sent.

use crate::Timestamp;
use crate::engine::journal::schedule::When;

/// When a scheduled command is sent. A [`Timestamp`] converts into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule(pub(super) When);

impl From<Timestamp> for Schedule {
    fn from(time: Timestamp) -> Self {
        Self(When::Once(time))
    }
}

impl Schedule {
    /// Every time that matches a cron `pattern`, on the wall clocks of an IANA time `zone`.
    /// Ticks that are missed while no bus is open become one tick at the next start.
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
