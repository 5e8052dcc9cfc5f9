//! Times and dates as keys. Each is stored as a number, and its text is that of ISO 8601, or the number where the
//! calendar ends.
//!
//! The dates of all three crates have one encoding, and so do their moments, so a program can change its crate.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::{Key, bytes_of};
use crate::Timestamp;

/// Implements `Key` for a type that converts to and from a number. `$form` is the module that has that number's text.
macro_rules! numbered {
    ($type:ty as $form:ident, $to_number:expr, $from_number:expr) => {
        impl Key for $type {
            fn write(&self, bytes: &mut Vec<u8>) {
                let to_number: fn(&Self) -> $form::Number = $to_number;
                to_number(self).write(bytes);
            }

            fn read(bytes: &[u8]) -> Option<Self> {
                let from_number: fn($form::Number) -> Option<Self> = $from_number;
                from_number(Key::read(bytes)?)
            }

            fn text(&self) -> String {
                let to_number: fn(&Self) -> $form::Number = $to_number;
                $form::text(to_number(self)).unwrap_or_else(|| to_number(self).to_string())
            }

            fn parse(text: &str) -> Option<Self> {
                let beyond = || text.parse().ok().filter(|number| $form::text(*number).is_none());
                Self::read(&bytes_of(&$form::parse(text).or_else(beyond)?))
            }

            fn __examples() -> Vec<Self> {
                Key::parse($form::EXAMPLE).into_iter().collect()
            }
        }
    };
}

/// Microseconds since 1970.
mod micros {
    use super::*;

    pub(super) type Number = i64;
    pub(super) const EXAMPLE: &str = "2007-03-16T11:00:00Z";

    pub(super) fn text(micros: i64) -> Option<String> {
        jiff::Timestamp::from_microsecond(micros).ok().map(|moment| moment.to_string())
    }

    pub(super) fn parse(text: &str) -> Option<i64> {
        text.parse().ok().map(Timestamp::unix_micros)
    }
}

numbered!(Timestamp as micros, |time| time.unix_micros(), |micros| Some(Self::from_unix_micros(micros)));

/// Nanoseconds since 1970.
#[cfg(any(feature = "chrono", feature = "jiff", feature = "time"))]
mod nanos {
    use super::*;

    pub(super) type Number = i128;
    pub(super) const EXAMPLE: &str = micros::EXAMPLE;

    pub(super) fn text(nanos: i128) -> Option<String> {
        jiff::Timestamp::from_nanosecond(nanos).ok().map(|moment| moment.to_string())
    }

    pub(super) fn parse(text: &str) -> Option<i128> {
        text.parse().ok().map(jiff::Timestamp::as_nanosecond)
    }
}

/// A year, a month and a day, packed so that dates sort.
#[cfg(any(feature = "chrono", feature = "jiff", feature = "time"))]
mod days {
    use super::*;

    pub(super) type Number = i32;
    pub(super) const EXAMPLE: &str = "2007-03-16";

    pub(super) fn pack(year: i32, month: u8, day: u8) -> i32 {
        (year << 9) | (i32::from(month) << 5) | i32::from(day)
    }

    pub(super) fn unpack(number: i32) -> (i32, u8, u8) {
        (number >> 9, (number >> 5) as u8 & 15, number as u8 & 31)
    }

    pub(super) fn to_date(number: i32) -> Option<jiff::civil::Date> {
        let (year, month, day) = unpack(number);
        jiff::civil::Date::new(year.try_into().ok()?, month as i8, day as i8).ok()
    }

    pub(super) fn of_date(date: &jiff::civil::Date) -> i32 {
        pack(date.year().into(), date.month() as u8, date.day() as u8)
    }

    pub(super) fn text(number: i32) -> Option<String> {
        to_date(number).map(|date| date.to_string())
    }

    pub(super) fn parse(text: &str) -> Option<i32> {
        text.parse().ok().as_ref().map(of_date)
    }
}

#[cfg(feature = "jiff")]
numbered!(jiff::civil::Date as days, days::of_date, days::to_date);
#[cfg(feature = "jiff")]
numbered!(jiff::Timestamp as nanos, |time| time.as_nanosecond(), |nanos| Self::from_nanosecond(nanos).ok());

#[cfg(feature = "chrono")]
mod of_chrono {
    use chrono::{DateTime, Datelike, NaiveDate, Utc};

    use super::*;

    const SECOND: i128 = 1_000_000_000;

    numbered!(NaiveDate as days, |date| days::pack(date.year(), date.month() as u8, date.day() as u8), |number| {
        let (year, month, day) = days::unpack(number);
        Self::from_ymd_opt(year, month.into(), day.into())
    });
    numbered!(
        DateTime<Utc> as nanos,
        |time| i128::from(time.timestamp()) * SECOND + i128::from(time.timestamp_subsec_nanos()),
        |nanos| Self::from_timestamp(nanos.div_euclid(SECOND).try_into().ok()?, nanos.rem_euclid(SECOND) as u32)
    );
}

#[cfg(feature = "time")]
numbered!(time::Date as days, |date| days::pack(date.year(), date.month().into(), date.day()), |number| {
    let (year, month, day) = days::unpack(number);
    Self::from_calendar_date(year, month.try_into().ok()?, day).ok()
});
#[cfg(feature = "time")]
numbered!(time::OffsetDateTime as nanos, |time| time.unix_timestamp_nanos(), |nanos| {
    Self::from_unix_timestamp_nanos(nanos).ok()
});

#[cfg(all(test, feature = "chrono", feature = "jiff", feature = "time"))]
mod tests {
    use super::*;

    /// The bytes of the keys with these texts, which must read back and be in order.
    fn encoded<K: Key + Ord>(texts: &[&str]) -> Vec<Vec<u8>> {
        let keys: Vec<K> = texts.iter().map(|text| K::parse(text).unwrap()).collect();
        let bytes: Vec<_> = keys.iter().map(bytes_of).collect();
        assert!(keys.is_sorted() && bytes.is_sorted());
        assert_eq!(Vec::from_iter(bytes.iter().map(|bytes| K::read(bytes).unwrap().text())), texts);
        bytes
    }

    #[test]
    fn the_dates_and_moments_of_all_three_crates_sort_and_have_the_same_bytes() {
        let dates = ["-000001-12-31", "0001-01-01", "2024-02-29", "2024-10-01", "9999-12-31"];
        let bytes = encoded::<jiff::civil::Date>(&dates);
        assert_eq!(bytes[2], [0x80, 0x0F, 0xD0, 0x5D]);
        assert_eq!((&bytes, &bytes), (&encoded::<chrono::NaiveDate>(&dates), &encoded::<time::Date>(&dates)));

        let moments = ["1969-12-31T23:59:59.5Z", "1970-01-01T00:00:00Z", "2024-02-29T12:00:00.000000001Z"];
        let bytes = encoded::<jiff::Timestamp>(&moments);
        assert_eq!(bytes, encoded::<chrono::DateTime<chrono::Utc>>(&moments));
        assert_eq!(bytes, encoded::<time::OffsetDateTime>(&moments));
    }

    #[test]
    fn a_date_beyond_the_calendar_has_a_number_for_its_text_and_no_other_has() {
        let last = chrono::NaiveDate::MAX;
        assert_eq!(Key::parse(&last.text()), Some(last));
        assert_eq!(<Timestamp as Key>::parse("1"), None);
    }
}
