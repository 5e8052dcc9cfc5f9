//! Reads and writes CBOR within fixed limits of size and depth. A frame is first split into parts that are still
//! encoded, and each part is decoded once its type is known.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::convert::Infallible;
use core::fmt::Display;

use cbor4ii::core::RawValue;
use cbor4ii::core::dec::{self, Decode, Read, Reference};
use cbor4ii::core::enc::Encode;
use cbor4ii::core::types::{Array, Map};
use cbor4ii::core::utils::BufWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Rejection;

pub(super) const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 128;

pub(super) fn encode<T: Serialize + DeserializeOwned>(value: &T) -> Result<Vec<u8>, Rejection> {
    crate::cbor::encode_exact(value, &crate::cbor::decode).map(|exact| exact.bytes).map_err(rejection)
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Rejection> {
    crate::cbor::decode(bytes).map_err(rejection)
}

fn rejection(cause: crate::cbor::Fault) -> Rejection {
    match cause {
        crate::cbor::Fault::TooDeep => Rejection::TooDeep,
        cause => malformed(cause),
    }
}

/// Returns the payload if it is within the limits of size and depth.
pub(super) fn bounded(bytes: Vec<u8>) -> Result<Vec<u8>, Rejection> {
    check_size(&bytes)?;
    split::<RawValue<'_>>(&bytes, MAX_DEPTH)?;
    Ok(bytes)
}

pub(super) fn check_size(payload: &[u8]) -> Result<(), Rejection> {
    if payload.len() > MAX_BYTES { Err(Rejection::TooLarge) } else { Ok(()) }
}

/// A map with text keys, whose values are still encoded.
pub(super) struct Fields<'a>(Vec<(&'a str, RawValue<'a>)>);

impl<'a> Fields<'a> {
    pub fn of(bytes: &'a [u8]) -> Result<Self, Rejection> {
        split(bytes, MAX_DEPTH + 1).map(|Map(fields)| Self(fields))
    }

    pub fn raw(&self, name: &str) -> Option<&'a [u8]> {
        self.0.iter().find(|(key, _)| *key == name).map(|(_, value)| value.as_bytes())
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Rejection> {
        self.raw(name).map(decode).transpose()
    }
}

pub(super) fn items(bytes: &[u8]) -> Result<Vec<&[u8]>, Rejection> {
    Ok(split::<Vec<RawValue<'_>>>(bytes, MAX_DEPTH)?.iter().map(RawValue::as_bytes).collect())
}

/// Writes a map whose values are encoded already.
pub(super) fn map(fields: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = written(|out| Map::bounded(fields.len(), out));
    for (name, value) in fields {
        bytes.extend(plain(name));
        bytes.extend_from_slice(value);
    }
    bytes
}

/// Writes an array whose items are encoded already.
pub(super) fn array(items: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = written(|out| Array::bounded(items.len(), out));
    items.iter().for_each(|item| bytes.extend_from_slice(item));
    bytes
}

/// Encodes a number or a string.
pub(super) fn plain(value: impl Encode) -> Vec<u8> {
    written(|out| value.encode(out))
}

fn written<E>(write: impl FnOnce(&mut BufWriter) -> Result<(), E>) -> Vec<u8> {
    let mut out = BufWriter::new(Vec::new());
    // Writing fails only if memory runs out. The reader then refuses the truncated bytes as malformed.
    let _ = write(&mut out);
    out.into_inner()
}

fn split<'a, T: Decode<'a>>(bytes: &'a [u8], depth: usize) -> Result<T, Rejection> {
    let mut input = Input { bytes, steps: depth + 1 };
    match T::decode(&mut input) {
        Ok(value) if input.bytes.is_empty() => Ok(value),
        Ok(_) => Err(malformed("bytes follow the value")),
        Err(dec::Error::DepthOverflow { .. }) => Err(Rejection::TooDeep),
        Err(cause) => Err(malformed(cause)),
    }
}

pub(super) fn malformed(cause: impl Display) -> Rejection {
    Rejection::Malformed(cause.to_string())
}

/// Reads a slice with our own limit on nesting. cbor4ii's slice reader has a limit that cannot be set.
struct Input<'a> {
    bytes: &'a [u8],
    steps: usize,
}

impl<'a> Read<'a> for Input<'a> {
    type Error = Infallible;

    fn step_in(&mut self) -> bool {
        self.steps.checked_sub(1).map(|left| self.steps = left).is_some()
    }

    fn step_out(&mut self) {
        self.steps += 1;
    }

    fn fill<'b>(&'b mut self, want: usize) -> Result<Reference<'a, 'b>, Infallible> {
        Ok(Reference::Long(&self.bytes[..want.min(self.bytes.len())]))
    }

    fn advance(&mut self, count: usize) {
        self.bytes = &self.bytes[count.min(self.bytes.len())..];
    }
}
