//! [`Timestamp`], a moment on the wall clock, and how it is parsed, printed and stored.

use core::fmt::{self, Debug, Display};
use core::ops::{Add, Sub};
use core::str::FromStr;
use core::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::error::Error;

/// A moment in time, to the microsecond. It prints and parses as RFC 3339, and its arithmetic saturates. The store
/// keeps it as a number, and JSON has it as RFC 3339 text.
///
/// ```
/// use bombay::Timestamp;
/// use std::time::Duration;
///
/// let noon: Timestamp = "2007-03-16T12:00:00+01:00".parse()?;
/// assert_eq!((noon + Duration::from_secs(60)).to_string(), "2007-03-16T11:01:00Z");
/// # Ok::<(), bombay::Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The start of 1970 in UTC.
    pub const UNIX_EPOCH: Self = Self(0);
    /// The earliest timestamp.
    pub const MIN: Self = Self(i64::MIN);
    /// The latest timestamp.
    pub const MAX: Self = Self(i64::MAX);

    /// The moment that is `micros` microseconds after the Unix epoch.
    pub const fn from_unix_micros(micros: i64) -> Self {
        Self(micros)
    }

    /// Microseconds since the Unix epoch.
    pub const fn unix_micros(self) -> i64 {
        self.0
    }

    /// The time from `earlier` to this moment, or zero if `earlier` is not before it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.parse::<jiff::Timestamp>()
            .map(|moment| Self(moment.as_microsecond()))
            .map_err(|cause| Error::Invalid(alloc::format!("the time `{text}`: {cause}")))
    }
}

impl Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_microsecond(self.0) {
            Ok(moment) => Display::fmt(&moment, f),
            Err(_) => write!(f, "{} µs after 1970", self.0),
        }
    }
}

impl Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// The newtype name under which a timestamp is read from a human-readable format. It tells a
/// [`Shape`](super::shape::Shape) to describe the value as text, although a number is accepted too.
pub(super) const TIMESTAMP_NEWTYPE: &str = "bombay::Timestamp";

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() && jiff::Timestamp::from_microsecond(self.0).is_ok() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_i64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_newtype_struct(TIMESTAMP_NEWTYPE, TextOrMicros)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}

/// Reads a timestamp from text or from a number. Both are needed, because inside an untagged enum or a flattened struct
/// serde claims that even stored CBOR is human-readable.
struct TextOrMicros;

impl<'de> de::Visitor<'de> for TextOrMicros {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a time such as 2007-03-16T12:00:00Z")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<Timestamp, D::Error> {
        deserializer.deserialize_any(self)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, micros: i64) -> Result<Timestamp, E> {
        Ok(Timestamp(micros))
    }

    fn visit_u64<E: de::Error>(self, micros: u64) -> Result<Timestamp, E> {
        micros.try_into().map(Timestamp).map_err(E::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::codec;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        At { at: Timestamp },
    }

    #[test]
    fn a_time_is_stored_as_a_number_is_text_in_json_and_reads_back_from_both() {
        assert_eq!(codec::encode(&Timestamp(1)), codec::encode(&1));
        assert_eq!(serde_json::json!(Timestamp(1)), "1970-01-01T00:00:00.000001Z");
        for at in [Timestamp::MIN, Timestamp(-1), Timestamp(1), Timestamp::MAX] {
            assert_eq!(codec::decode(&codec::encode(&Untagged::At { at }).unwrap()), Ok(Untagged::At { at }));
            assert_eq!(serde_json::from_value::<Timestamp>(serde_json::json!(at)).unwrap(), at);
        }
    }
}
