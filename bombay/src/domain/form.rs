//! A stored type with the type itself erased: all that the schema lock and a route need to know of it.

use alloc::string::String;
use alloc::vec::Vec;

use bombay_runtime::__private::cbor::{self, Fault};

use super::codec::{self, Stored};
use super::error::Error;
use super::key::{Key, bytes_of};
use super::shape::Shape;

#[derive(Clone, Copy)]
pub(crate) struct Form {
    pub(crate) shape: fn() -> Shape,
    /// Fails unless the bytes are a value of the type.
    pub(crate) read: fn(&[u8]) -> Result<(), Error>,
    /// Reads a value, and encodes it again.
    pub(crate) rewrite: fn(&[u8]) -> Result<Vec<u8>, Fault>,
}

impl Form {
    pub(crate) const fn of<T: Stored>() -> Self {
        Self {
            shape: Shape::of::<T>,
            read: |bytes| codec::decode::<T>(bytes).map(drop),
            rewrite: |bytes| Ok(cbor::encode_exact(&cbor::decode::<T>(bytes)?, &cbor::decode)?.bytes),
        }
    }
}

/// The type of an id or key, erased.
#[derive(Clone, Copy)]
pub(crate) struct KeyForm {
    pub(crate) shape: fn() -> Shape,
    /// The bytes of the key that a text stands for.
    pub(crate) parse: fn(&str) -> Option<Vec<u8>>,
    /// The text of the key that is stored as exactly these bytes.
    pub(crate) text: fn(&[u8]) -> Option<String>,
}

impl KeyForm {
    pub(crate) const fn of<K: Key>() -> Self {
        Self {
            shape: Shape::of_key::<K>,
            parse: |text| K::parse(text).as_ref().map(bytes_of),
            text: |bytes| K::read(bytes).filter(|key| bytes_of(key) == bytes).map(|key| key.text()),
        }
    }
}
