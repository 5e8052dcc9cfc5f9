//! Stored values as text for people. CBOR looks like JSON, with bare field names and every digit of a number.

use std::fmt::{self, Write};

use ciborium::Value;

use super::codec;
use super::personal::disclosure::{Disclosed, disclosed};

/// The most bytes that are shown of one personal value in a state.
#[cfg(feature = "personal")]
const PERSONAL_BYTES: usize = 10_000;

/// The text of `stored`, cut off with an ellipsis after `max_bytes`. A null or an empty map gives an empty string.
pub(crate) fn readable(stored: &[u8], max_bytes: usize) -> String {
    bounded(max_bytes, |out| match codec::tree(stored) {
        _ if stored.is_empty() => Ok(()),
        Ok(Value::Null) => Ok(()),
        Ok(Value::Map(fields)) if fields.is_empty() => Ok(()),
        Ok(value) => write_value(out, &value),
        Err(_) => out.write_str("not CBOR: ").and_then(|()| write_bytes(out, stored)),
    })
}

/// The `Debug` text of `value` on several lines, cut off in the same way.
pub(crate) fn debugged(value: &dyn fmt::Debug, max_bytes: usize) -> String {
    bounded(max_bytes, |out| write!(out, "{value:#?}"))
}

/// The text of a personal value's stored bytes. Outside a disclosure it is `Personal(..)`.
#[cfg(feature = "personal")]
pub(crate) fn personal(stored: &[u8]) -> String {
    bounded(PERSONAL_BYTES, |out| write_personal(out, disclosed(stored).unwrap_or(Disclosed::Nothing)))
}

fn bounded(max_bytes: usize, write: impl FnOnce(&mut Bounded) -> fmt::Result) -> String {
    let mut out = Bounded { text: String::new(), max_bytes };
    if write(&mut out).is_err() { out.text + "…" } else { out.text }
}

/// A writer that fails once it is full, which stops the formatting of a large value early.
struct Bounded {
    text: String,
    max_bytes: usize,
}

impl Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        let fits = more.floor_char_boundary(self.max_bytes - self.text.len());
        self.text.push_str(&more[..fits]);
        if fits == more.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// This recursion cannot overflow the stack, because the decoder has limited the depth of `value`.
fn write_value(out: &mut Bounded, value: &Value) -> fmt::Result {
    match value {
        Value::Integer(number) => write!(out, "{}", i128::from(*number)),
        Value::Float(number) => write!(out, "{number:?}"),
        Value::Bool(truth) => write!(out, "{truth}"),
        Value::Text(text) => write!(out, "{text:?}"),
        Value::Bytes(bytes) => match disclosed(bytes) {
            Some(personal) => write_personal(out, personal),
            None => write_bytes(out, bytes),
        },
        Value::Array(items) => write_list(out, ['[', ']'], items, write_value),
        Value::Map(entries) => write_list(out, ['{', '}'], entries, write_entry),
        Value::Tag(tag, inner) => match (tag, bignum(inner)) {
            (2, Some(number)) => write!(out, "{number}"),
            (3, Some(number)) if number < u128::MAX => write!(out, "-{}", number + 1),
            _ => {
                write!(out, "{tag}(")?;
                write_value(out, inner)?;
                out.write_char(')')
            }
        },
        _ => out.write_str("null"),
    }
}

fn write_personal(out: &mut Bounded, personal: Disclosed) -> fmt::Result {
    out.write_str("Personal(")?;
    match personal {
        Disclosed::Nothing => out.write_str(".."),
        Disclosed::Value(content) => write_value(out, &codec::tree(&content).unwrap_or(Value::Null)),
        Disclosed::Erased => out.write_str("erased"),
        Disclosed::KeyUnavailable => out.write_str("its key is unavailable"),
    }?;
    out.write_char(')')
}

/// The magnitude of a number of more than 64 bits, which CBOR keeps as tagged bytes.
fn bignum(value: &Value) -> Option<u128> {
    let bytes = value.as_bytes().filter(|bytes| bytes.len() <= 16)?;
    Some(bytes.iter().fold(0, |number, byte| number << 8 | u128::from(*byte)))
}

fn write_entry(out: &mut Bounded, (key, value): &(Value, Value)) -> fmt::Result {
    let is_name = |text: &&str| {
        text.starts_with(char::is_alphabetic) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match key.as_text().filter(is_name) {
        Some(name) => out.write_str(name)?,
        None => write_value(out, key)?,
    }
    out.write_str(": ")?;
    write_value(out, value)
}

fn write_list<T>(
    out: &mut Bounded,
    [open, close]: [char; 2],
    items: &[T],
    write_item: fn(&mut Bounded, &T) -> fmt::Result,
) -> fmt::Result {
    out.write_char(open)?;
    for (index, item) in items.iter().enumerate() {
        out.write_str(if index == 0 { "" } else { ", " })?;
        write_item(out, item)?;
    }
    out.write_char(close)
}

fn write_bytes(out: &mut Bounded, bytes: &[u8]) -> fmt::Result {
    out.write_str("h'")?;
    bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"))?;
    out.write_char('\'')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(value: impl serde::Serialize, max_bytes: usize) -> String {
        readable(&codec::encode(&value).unwrap(), max_bytes)
    }

    #[test]
    fn numbers_keep_every_digit() {
        let all = format!("[{}, {}, {}, {}, 1.0]", u64::MAX, i64::MIN, u128::MAX, i128::MIN);
        assert_eq!(shown((u64::MAX, i64::MIN, u128::MAX, i128::MIN, 1.0), 200), all);
    }

    #[test]
    fn only_a_plain_name_goes_without_quotes() {
        let value = serde_json::json!({ "1": null, "a b": "x\n\"", "name": [true] });
        assert_eq!(shown(value, 200), r#"{"1": null, "a b": "x\n\"", name: [true]}"#);
    }

    #[test]
    fn a_long_value_is_cut_between_characters() {
        assert_eq!(shown("ééé", 4), "\"é…");
        assert_eq!(shown("ééé", 8), "\"ééé\"");
    }

    #[test]
    fn damaged_bytes_are_shown_as_they_are() {
        assert_eq!(readable(&[0x82, 0x01], 200), "not CBOR: h'8201'");
        assert!(readable(&[0x81; 100_000], 20).ends_with('…'));
    }
}
