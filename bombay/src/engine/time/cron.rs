//! The times that a cron pattern names, in a time zone.

use crate::{Error, Timestamp};

/// The first time after `after` that matches `pattern`.
#[cfg(feature = "cron")]
pub(crate) fn next_tick(pattern: &str, zone: &str, after: Timestamp) -> Result<Timestamp, Error> {
    let invalid =
        |cause: &dyn std::fmt::Display| Error::Invalid(format!("the schedule `{pattern}` in `{zone}`: {cause}"));
    let cron: croner::Cron = pattern.parse().map_err(|cause| invalid(&cause))?;
    let second = jiff::Timestamp::from_second(after.unix_micros().div_euclid(1_000_000));
    let mut next = second.and_then(|second| second.in_tz(zone)).map_err(|cause| invalid(&cause))?;
    let fields: Vec<&str> = pattern.split_whitespace().collect();
    let names_hours =
        fields.get(if fields.len() > 5 { 2 } else { 1 }).map_or(pattern != "@hourly", |hours| !hours.starts_with('*'));
    loop {
        next = cron.find_next_occurrence(&next, false).map_err(|_| invalid(&"no time to come matches it"))?;
        // An hour repeats when daylight saving time ends, and a pattern that names its hours must not tick twice in it.
        let is_repeated = next.time_zone().to_timestamp(next.datetime()).is_ok_and(|first| first < next.timestamp());
        if !(names_hours && is_repeated) {
            return Ok(Timestamp::from_unix_micros(next.timestamp().as_microsecond()));
        }
    }
}

#[cfg(not(feature = "cron"))]
pub(crate) fn next_tick(pattern: &str, _: &str, _: Timestamp) -> Result<Timestamp, Error> {
    Err(Error::Invalid(format!("the schedule `{pattern}` needs Bombay's `cron` feature")))
}
