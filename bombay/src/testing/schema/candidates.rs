//! The values from which the schema lock makes its samples.
//!
//! A lock fails when a type's samples are new. So a change here needs a new format of the lock, in which locks of the
//! older format are not asked for the new samples.

use ciborium::Value;

use crate::domain::shape::Shape;

/// Which end of a type's range a sample is taken from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    High,
    Low,
    Zero,
    /// As `Zero`, and every option, list and map is empty.
    Empty,
    /// Ordinary values, for a type that checks its parts against each other, as a date does.
    Plain,
}

/// No machine is in a zone with this offset, so a time that still has it has kept the one that it was given.
pub(super) const RARE_OFFSET: &str = "+01:23";

/// Text in the forms that types commonly insist on. Of two forms that a type takes, the richer one comes first.
#[rustfmt::skip]
const TEXTS: &[&str] = &[
    "2001-02-03T04:05:06.789+01:00[Europe/Rome]", "2001-02-03T04:05:06.789+01:23", "2001-02-03T04:05:06.789Z",
    "2001-02-03T04:05:06.789", "2001-02-03 04:05:06.789 +01:00:00", "2001-02-03 04:05:06.789", "2001-02-03",
    "04:05:06.789", "04:05", "2001-02", "PT1H2M3S", "Europe/Rome", "+01:00", "Monday", "February",
    "12.34", "1", "1234", "12345", "123456", "1234567890", "4111111111111111", "9780306406157", "1.2.3",
    "ann@example.com", "https://example.com/a", "example.com", "192.0.2.1", "192.0.2.1:80", "2001:db8::1",
    "[2001:db8::1]:80", "192.0.2.0/24", "+12025550123", "DE89370400440532013000",
    "01234567-89ab-4def-8123-456789abcdef", "01ARZ3NDEKTSV4RRFFQ69G5FAV", "0123456789abcdef0123456789abcdef",
    "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", "#a1b2c3",
    "EUR", "DE", "en", "en-US", "a", "A", "abc", "abcdefgh", "ABC123", "ABC-1234", "A1", "a-1",
];

/// What to try for a value that has no parts, in order.
pub(super) fn for_leaf(shape: &Shape, tone: Tone) -> Vec<Value> {
    let by_tone = |high: Value, low: Value, zero: Value| match tone {
        Tone::High => vec![high],
        Tone::Low => vec![low],
        Tone::Zero | Tone::Empty => vec![zero],
        Tone::Plain => Vec::new(),
    };
    let (first, rest): (Vec<Value>, Vec<Value>) = match shape {
        Shape::Unit => (vec![Value::Null], Vec::new()),
        Shape::Bool => (by_tone(true.into(), false.into(), false.into()), vec![true.into(), false.into()]),
        Shape::F32 => (by_tone(1.5.into(), (-1.5).into(), 0.0.into()), vec![1.0.into(), 0.5.into()]),
        Shape::F64 => (by_tone(1234.1.into(), (-0.1).into(), 0.0.into()), vec![1.0.into(), 0.5.into()]),
        Shape::Char => (by_tone("é".into(), "é".into(), "é".into()), vec!["A".into(), "1".into()]),
        Shape::Text => (by_tone(" Any text é".into(), "".into(), "".into()), texts().collect()),
        Shape::Bytes => {
            let bytes = |length| Value::Bytes(vec![0xFF; length]);
            (by_tone(bytes(3), bytes(0), bytes(0)), [16, 32, 64, 20, 12, 8, 6, 4, 1].map(bytes).into())
        }
        Shape::Unknown => {
            let others = [1.into(), 1.5.into(), true.into(), Value::Array(Vec::new()), Value::Map(Vec::new())];
            let first = by_tone(" Any text é".into(), (-1).into(), Value::Null);
            (first, texts().chain(others).collect())
        }
        integer => {
            let (low, high) = integer_range(integer).unwrap_or_default();
            (by_tone(high.into(), low.into(), 0.into()), [1, 0, 2, 18, 100, 200, 2001, 8080].map(Value::from).into())
        }
    };
    [first, rest].concat()
}

fn texts() -> impl Iterator<Item = Value> {
    TEXTS.iter().map(|text| Value::from(*text))
}

pub(super) fn integer_range(shape: &Shape) -> Option<(i128, u128)> {
    Some(match shape {
        Shape::U8 => (0, u8::MAX.into()),
        Shape::U16 => (0, u16::MAX.into()),
        Shape::U32 => (0, u32::MAX.into()),
        Shape::U64 => (0, u64::MAX.into()),
        Shape::U128 => (0, u128::MAX),
        Shape::I8 => (i8::MIN.into(), i8::MAX as u128),
        Shape::I16 => (i16::MIN.into(), i16::MAX as u128),
        Shape::I32 => (i32::MIN.into(), i32::MAX as u128),
        Shape::I64 => (i64::MIN.into(), i64::MAX as u128),
        Shape::I128 => (i128::MIN, i128::MAX as u128),
        _ => return None,
    })
}

/// Texts to try as an id or key, in groups. A sample is kept of the first in each group that the key's type takes.
pub(super) fn for_key(own: &[&str]) -> [Vec<String>; 2] {
    let uuid = "01234567-89ab-4def-8123-456789abcdef";
    [["1", uuid, "()", "1%2F1", "1%2F1%2F1"], [" Any text é", "0", uuid, "()", "a%2Fa"]].map(|common| {
        let parts: Vec<&str> = common.iter().chain(own).copied().collect();
        let mut texts: Vec<String> = parts.iter().map(|part| (*part).into()).collect();
        let mut longest = texts.clone();
        for _ in 1..if parts.len() <= 12 { 4 } else { 2 } {
            longest =
                longest.iter().flat_map(|start| parts.iter().map(move |part| format!("{start}/{part}"))).collect();
            texts.extend_from_slice(&longest);
        }
        texts.into_iter().chain(TEXTS.iter().map(|text| (*text).into())).collect()
    })
}
