//! The bank counts days as they pass in Amsterdam.

use std::sync::LazyLock;

use bombay::Timestamp;
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;

pub static AMSTERDAM: LazyLock<TimeZone> =
    LazyLock::new(|| TimeZone::get("Europe/Amsterdam").expect("the zones are built in"));

pub fn timestamp(moment: jiff::Timestamp) -> Timestamp {
    Timestamp::from_unix_micros(moment.as_microsecond())
}

pub fn day_of(time: Timestamp) -> Date {
    jiff::Timestamp::from_microsecond(time.unix_micros()).map_or(Date::MAX, |time| AMSTERDAM.to_datetime(time).date())
}

/// An offer that is `sent` lapses at 09:15 on the 31st day after.
pub fn lapse_time(sent: Timestamp) -> Timestamp {
    AMSTERDAM.to_timestamp(day_of(sent).saturating_add(31.days()).at(9, 15, 0, 0)).map_or(Timestamp::MAX, timestamp)
}
