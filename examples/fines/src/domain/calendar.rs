//! The office counts days as they pass in Rome, where two of them each year are not 24 hours long.

use std::sync::LazyLock;

use bombay::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

pub static ROME: LazyLock<TimeZone> = LazyLock::new(|| TimeZone::get("Europe/Rome").expect("the zones are built in"));

pub fn start_of(day: Date) -> Timestamp {
    let midnight = ROME.to_timestamp(day.into());
    midnight.map_or(Timestamp::MAX, |midnight| Timestamp::from_unix_micros(midnight.as_microsecond()))
}

pub fn day_of(time: Timestamp) -> Date {
    jiff::Timestamp::from_microsecond(time.unix_micros()).map_or(Date::MAX, |time| ROME.to_datetime(time).date())
}
