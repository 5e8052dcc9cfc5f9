//! The one encoding of everything stored: CBOR through serde, within fixed limits.

use alloc::format;
use alloc::vec::Vec;
use core::any::type_name;
use core::convert::Infallible;
use core::fmt::Display;

use cbor4ii::core::Value;
use cbor4ii::core::dec::{Decode, Read, Reference};
use cbor4ii::core::enc::Encode;
use cbor4ii::core::utils::BufWriter;
use cbor4ii::serde::Deserializer;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::Error;

pub(crate) const MAX_BYTES: usize = 1 << 20;
pub(crate) const MAX_DEPTH: usize = 128;

/// A type that can be stored and sent: any type with serde's `Serialize` and `Deserialize`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored",
    label = "needs serde's `Serialize` and `Deserialize`",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to `{Self}`"
)]
pub trait Stored: Serialize + DeserializeOwned + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + 'static> Stored for T {}

/// Encodes one of Bombay's own records, whose parts were checked when they came in.
pub(crate) fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, Error> {
    cbor4ii::serde::to_vec(Vec::with_capacity(128), value).map_err(unstorable::<T>)
}

/// Encodes one of the application's values.
pub(crate) fn encode_bounded<T: Serialize>(value: &T) -> Result<Vec<u8>, Error> {
    let bytes = encode(value)?;
    check_limits(&bytes)?;
    Ok(bytes)
}

/// Encodes a value that will be read later, when nobody could be told that it cannot be.
pub(crate) fn encode_readable<T: Stored>(value: &T) -> Result<Vec<u8>, Error> {
    let bytes = encode_bounded(value)?;
    decode::<T>(&bytes).map_err(unstorable::<T>)?;
    Ok(bytes)
}

pub(crate) fn check_limits(bytes: &[u8]) -> Result<(), Error> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::TooLarge(bytes.len()));
    }
    // Each level takes a byte, so a short value cannot be too deep.
    if bytes.len() > MAX_DEPTH && depth(&tree(bytes)?) > MAX_DEPTH {
        return Err(Error::TooDeep);
    }
    Ok(())
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Error> {
    T::deserialize(&mut deserializer(bytes)).map_err(unreadable::<T>)
}

pub(super) fn deserializer(bytes: &[u8]) -> Deserializer<Reader<'_>> {
    Deserializer::new(Reader::new(bytes))
}

/// The bytes as an untyped tree.
pub(crate) fn tree(bytes: &[u8]) -> Result<Value, Error> {
    Value::decode(&mut Reader::new(bytes)).map_err(|cause| match cause {
        cbor4ii::core::dec::Error::DepthOverflow { .. } => Error::TooDeep,
        cause => Error::Unreadable(format!("a stored value: {cause}")),
    })
}

pub(super) fn encode_tree(tree: &Value) -> Result<Vec<u8>, Error> {
    let mut writer = BufWriter::new(Vec::new());
    tree.encode(&mut writer).map_err(unstorable::<Value>)?;
    Ok(writer.into_inner())
}

pub(super) fn unstorable<T>(cause: impl Display) -> Error {
    Error::Unstorable(format!("`{}`: {cause}", type_name::<T>()))
}

pub(super) fn unreadable<T>(cause: impl Display) -> Error {
    Error::Unreadable(format!("`{}`: {cause}", type_name::<T>()))
}

fn depth(value: &Value) -> usize {
    let inner = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Map(entries) => entries.iter().map(|(k, v)| depth(k).max(depth(v))).max(),
        _ => return 0,
    };
    1 + inner.unwrap_or(0)
}

/// cbor4ii's own reader stops short of `MAX_DEPTH`, because it counts several steps per level.
pub(super) struct Reader<'a> {
    rest: &'a [u8],
    steps_left: usize,
}

impl<'a> Reader<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, steps_left: 4 * MAX_DEPTH }
    }
}

impl<'a> Read<'a> for Reader<'a> {
    type Error = Infallible;

    fn fill<'b>(&'b mut self, want: usize) -> Result<Reference<'a, 'b>, Infallible> {
        Ok(Reference::Long(self.rest.get(..want).unwrap_or(self.rest)))
    }

    fn advance(&mut self, count: usize) {
        self.rest = self.rest.get(count..).unwrap_or_default();
    }

    fn step_in(&mut self) -> bool {
        let allowed = self.steps_left > 0;
        self.steps_left -= usize::from(allowed);
        allowed
    }

    fn step_out(&mut self) {
        self.steps_left += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::boxed::Box;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Nest {
        inner: Option<Box<Nest>>,
    }

    fn nest(levels: usize) -> Nest {
        (1..levels).fold(Nest { inner: None }, |inner, _| Nest { inner: Some(Box::new(inner)) })
    }

    #[test]
    fn a_value_reads_back_at_the_depth_limit_and_is_refused_past_it() {
        assert_eq!(decode(&encode_bounded(&nest(128)).unwrap()), Ok(nest(128)));
        assert_eq!(encode_bounded(&nest(129)), Err(Error::TooDeep));
        assert_eq!(encode_bounded(&nest(700)), Err(Error::TooDeep));
    }

    #[test]
    fn a_value_is_stored_at_the_size_limit_and_refused_past_it() {
        let header = 5;
        assert!(encode_bounded(&"x".repeat(MAX_BYTES - header)).is_ok());
        let over = encode_bounded(&"x".repeat(MAX_BYTES - header + 1));
        assert_eq!(over, Err(Error::TooLarge(MAX_BYTES + 1)));
    }

    #[test]
    fn wide_numbers_and_odd_values_pass_the_limit_check_and_read_back() {
        let odd = (u128::MAX, i128::MIN, -0.5f32, (), 'é', "x".repeat(200));
        assert_eq!(decode(&encode_bounded(&odd).unwrap()), Ok(odd));
    }
}
