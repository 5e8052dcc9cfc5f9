//! A stored type with the type itself erased: all that the schema lock and a route need to know of it.

use alloc::vec::Vec;

use bombay_runtime::__private::cbor::{self, Fault};

use super::codec::{self, Stored};
use super::error::Error;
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
