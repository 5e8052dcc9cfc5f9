//! Writes a value of the application's as JSON, and changes nothing silently.

use std::io::{self, Write};

use bombay_runtime::__private::cbor;
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{CompactFormatter, Formatter};

/// `value` as serde writes it in JSON. A NaN or an infinity is null there, so call [`check_finite`] too.
///
/// It goes through text, since `serde_json::to_value` fails on a wide integer and adds digits to an `f32`.
pub(crate) fn to_json(value: &impl Serialize) -> Result<Value, String> {
    let mut serializer = serde_json::Serializer::with_formatter(Vec::with_capacity(256), WideIntegers::default());
    // The extra level makes sure that the JSON can be parsed again once a unit variant has become an object.
    [value].serialize(&mut serializer).map_err(|cause| cause.to_string())?;
    let [json] = serde_json::from_slice(&serializer.into_inner()).map_err(|cause| cause.to_string())?;
    Ok(json)
}

pub(crate) fn to_finite_json(value: &impl Serialize) -> Result<Value, String> {
    check_finite(value).and_then(|()| to_json(value))
}

pub(crate) fn check_finite(value: &impl Serialize) -> Result<(), String> {
    match cbor::not_finite(value) {
        None => Ok(()),
        Some("") => Err("a number is NaN, or beyond the range of its type".into()),
        Some(field) => Err(format!("`{field}` is NaN, or beyond the range of its type")),
    }
}

/// Writes an integer of more than 64 bits as a string of digits.
#[derive(Default)]
struct WideIntegers {
    is_in_key: bool,
}

impl WideIntegers {
    fn write(&self, out: &mut (impl Write + ?Sized), number: impl std::fmt::Display, fits: bool) -> io::Result<()> {
        if fits || self.is_in_key { write!(out, "{number}") } else { write!(out, "\"{number}\"") }
    }
}

impl Formatter for WideIntegers {
    fn write_u128<W: Write + ?Sized>(&mut self, out: &mut W, number: u128) -> io::Result<()> {
        self.write(out, number, u64::try_from(number).is_ok())
    }

    fn write_i128<W: Write + ?Sized>(&mut self, out: &mut W, number: i128) -> io::Result<()> {
        self.write(out, number, (i64::MIN.into()..=u64::MAX.into()).contains(&number))
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, is_first: bool) -> io::Result<()> {
        self.is_in_key = true;
        CompactFormatter.begin_object_key(out, is_first)
    }

    fn end_object_key<W: Write + ?Sized>(&mut self, _: &mut W) -> io::Result<()> {
        self.is_in_key = false;
        Ok(())
    }
}
